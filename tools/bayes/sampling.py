"""Hamiltonian Monte Carlo over the weights, as a check on the Gaussian approximation."""

from dataclasses import dataclass

import mici
import numpy as np

from .fitting import Fit
from .regressor import Regressor


@dataclass(frozen=True, eq=False)
class WeightSamples:
    weights: np.ndarray  # (chains, draws, weights)
    acceptance: float
    divergences: int

    def predict(self, regressor: Regressor, inputs: np.ndarray) -> np.ndarray:
        """Return the outputs under every draw, shaped (chains, draws, examples, outputs)."""
        scaled = regressor.scaling(inputs)
        return np.array(
            [[regressor.network.predict(draw, scaled) for draw in chain] for chain in self.weights]
        )


def sample_weights(
    fit: Fit, rng: np.random.Generator, *, chains: int, draws: int, depth: int = 7
) -> WeightSamples:
    """Sample exp(−S(w)) at the fit's α and β with the No-U-Turn sampler.

    Each of the `chains` makes `draws // 2` warm-up draws and then `draws` draws, of up to 2**depth leapfrog
    steps each. The Gaussian approximation is only the metric: it affects the speed, not the distribution.
    """
    if not fit.prior.is_gaussian:
        raise ValueError("sampling needs a Gaussian prior: gaussian, groups or ard")
    cholesky_factor = np.linalg.cholesky(fit.posterior.covariance).astype(np.float32)

    def compute_gradient_and_energy(whitened: np.ndarray) -> tuple[np.ndarray, float]:
        energy, gradient = fit.evaluate_smooth_objective(
            fit.weights + cholesky_factor @ whitened.astype(np.float32)
        )
        return (gradient.astype(np.float32) @ cholesky_factor).astype(np.float64), energy

    system = mici.systems.EuclideanMetricSystem(
        lambda whitened: compute_gradient_and_energy(whitened)[1],
        grad_neg_log_dens=compute_gradient_and_energy,
    )
    integrator = mici.integrators.LeapfrogIntegrator(system)
    sampler = mici.samplers.DynamicMultinomialHMC(system, integrator, rng, max_tree_depth=depth)
    # Start near the mode: a draw from the approximation has a very low true posterior density.
    starts = 0.1 * rng.standard_normal((chains, len(fit.weights)))
    _, traces, statistics = sampler.sample_chains(draws // 2, draws, list(starts), display_progress=False)
    whitened = np.array(traces.get("pos", []))
    if whitened.shape[:2] != (chains, draws) or np.isnan(whitened).any():
        raise KeyboardInterrupt  # mici catches it, and returns the chains unfinished
    return WeightSamples(
        fit.weights + whitened @ cholesky_factor.T,
        float(np.mean(statistics["accept_stat"])),
        int(np.sum(statistics["diverging"])),
    )


def compute_split_r_hat(draws: np.ndarray) -> np.ndarray:
    """Return Gelman and Rubin's R̂ over half chains of `draws` (chains, draws, ...); 1 if they agree."""
    length = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :length], draws[:, -length:]])
    within, between = halves.var(axis=1, ddof=1).mean(axis=0), halves.mean(axis=1).var(axis=0, ddof=1)
    return np.sqrt((length - 1) / length + between / np.maximum(within, np.finfo(np.float32).tiny))
