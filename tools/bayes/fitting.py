"""Find the most probable weights, re-estimate α and β, and repeat."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .data_error import DataError
from .evidence import estimate_gaussian_alpha, estimate_laplace_alpha, estimate_noise_precision
from .optimise import Preconditioner, minimise
from .posterior import Posterior, invert_positive_definite
from .priors import INITIAL_ALPHA, MAX_ALPHA, MIN_ALPHA, Prior

INITIAL_BETA = 10.0
# Levenberg–Marquardt damping of the preconditioner, because the Hessian changes within a cycle.
_DAMPING = 0.3


class CollapseError(ValueError):
    """The Laplace prior set every weight of a group to zero."""

    def __init__(self, group: str) -> None:
        super().__init__(
            f"the prior removed all {group}, so the network ignores its inputs: "
            "the examples are too few, or the inputs carry no information about the targets"
        )


@dataclass(frozen=True)
class Schedule:
    """The length of training. α and β are re-estimated between cycles."""

    cycles: int = 10
    steps: int = 200  # optimiser steps per cycle
    first_steps: int = 25  # steps of the first cycle; doubled in each cycle up to `steps`

    def get_step_count(self, cycle: int) -> int:
        """Early cycles are short: convergence under the weak initial prior saturates units for good."""
        return min(self.steps, self.first_steps * 2**cycle)

    def __post_init__(self) -> None:
        if min(self.cycles, self.steps, self.first_steps) < 1:
            raise ValueError(f"cycles, steps and first_steps must be at least 1, got {self}")


@dataclass(frozen=True, eq=False)
class Fit:
    """Weights, and the hyperparameters under which they were optimised."""

    error: DataError
    weights: np.ndarray
    prior: Prior
    beta: float = INITIAL_BETA

    @property
    def mean_squared_error(self) -> float:
        return 2 * self.error(self.weights)[0] / self.error.target_count

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.error, self.weights, self.prior, self.beta)

    @property
    def gamma(self) -> float:
        """The number of well-determined parameters; without a Gaussian prior, of non-zero ones."""
        return self.posterior.gamma if self.prior.is_gaussian else float(np.count_nonzero(self.weights))

    @cached_property
    def _l2_weights(self) -> np.ndarray:
        return self.prior.alpha_per_weight * self.prior.is_gaussian

    def evaluate_smooth_objective(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Return S = β·E_D + Σ α_c·E_c and its gradient, without the non-smooth Laplace term."""
        value, gradient = self.error(weights)
        penalty_gradient = self._l2_weights * weights
        return self.beta * value + penalty_gradient @ weights / 2, self.beta * gradient + penalty_gradient

    def optimise_weights(self, steps: int) -> "Fit":
        """Minimise S from these weights, at fixed α and β."""
        l1_weights = self.prior.alpha_per_weight * self.prior.sparse
        weights = minimise(
            self.evaluate_smooth_objective, self.weights, l1_weights, steps, self._make_preconditioner()
        )
        return replace(self, weights=weights)

    def reestimate_hyperparameters(self, strength: float = 1.0) -> "Fit":
        """Return the same weights with new α and β. `strength` multiplies a Laplace prior's α."""
        energy = self.prior.compute_energy(self.weights)
        if self.prior.is_gaussian:
            alpha = estimate_gaussian_alpha(self.posterior.gamma_by_group, 2 * energy)
        else:
            alpha = strength * estimate_laplace_alpha(self.prior.sum_by_group(self.weights != 0), energy)
        target_count = self.error.target_count
        beta = estimate_noise_precision(target_count, self.gamma, target_count * self.mean_squared_error)
        return replace(self, prior=replace(self.prior, alpha=np.clip(alpha, MIN_ALPHA, MAX_ALPHA)), beta=beta)

    def _make_preconditioner(self) -> Preconditioner:
        curvature = self.beta * self.error.hessian(self.weights, True)
        diagonal = (1 + _DAMPING) * np.diag(curvature) + self.prior.precisions + INITIAL_ALPHA
        # Most zero weights stay zero, so their off-diagonal terms are dropped.
        curvature *= np.outer(self.weights != 0, self.weights != 0)
        np.fill_diagonal(curvature, diagonal)
        inverse = invert_positive_definite(curvature)[0].astype(np.float32)
        return lambda vector: (inverse @ vector.astype(np.float32)).astype(np.float64)


def iterate_cycles(start: Fit, schedule: Schedule, strength: float = 1.0) -> Iterator[Fit]:
    """Yield the fit after each cycle. The first cycle keeps the hyperparameters of `start`."""
    fit = start
    for cycle in range(schedule.cycles):
        fit = (fit.reestimate_hyperparameters(strength) if cycle else fit).optimise_weights(
            schedule.get_step_count(cycle)
        )
        if fit.prior.sparse:
            for name, energy in zip(fit.prior.names, fit.prior.compute_energy(fit.weights), strict=True):
                if energy == 0:
                    raise CollapseError(name)
        yield fit
