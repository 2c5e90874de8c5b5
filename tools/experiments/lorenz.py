"""Regenerate the Lorenz system from noisy samples of x, with a Bayesian RBF network in a free run."""

from dataclasses import asdict, dataclass

import numpy as np

from ..oscillator import (
    BayesianNetwork,
    Embedding,
    FreeRunError,
    Oscillator,
    choose_embedding,
    fit_oscillator,
    grid,
    kaplan_yorke_dimension,
    lorenz,
    lyapunov_exponents,
)
from .context import ExperimentContext
from .statistics import summarise_rows

TRAINING_SAMPLES = 3000
MAX_SWEPT_CENTRES = 1296


@dataclass(frozen=True)
class Configuration:
    dimension: int
    lag: int
    points: int
    denoising_rounds: int = 0

    def fit(self, signal: np.ndarray) -> tuple[Oscillator, BayesianNetwork]:
        network = BayesianNetwork(grid(self.dimension, self.points))
        embedding = Embedding(self.dimension, self.lag)
        return fit_oscillator(signal, embedding, network, self.denoising_rounds), network


# A lag of 2 makes the delay line five samples long, and its two spare exponents hide the true λ₂ and λ₃.
CONFIGURATIONS = {"rank": Configuration(3, 2, 4), "refined": Configuration(3, 1, 6, denoising_rounds=4)}


def run(context: ExperimentContext) -> dict:
    steps = context.select(30_000, 2000)
    jacobians = lorenz.compute_step_jacobians(lorenz.simulate_orbit(steps, context.rng))
    example = lorenz.observe(TRAINING_SAMPLES, 40, context.rng)
    _plot_attractors(context, example)
    return {
        "true_equations": _compute_invariants(lyapunov_exponents(jacobians, 3)),
        "true_lobe_changes": _compute_lobe_change_rate(lorenz.simulate_orbit(steps, context.rng)[:, 0]),
        "embedding_chosen_from_data": asdict(choose_embedding(example)),
        "designs": {name: asdict(configuration) for name, configuration in CONFIGURATIONS.items()},
        "invariants": _tabulate_invariants(context, steps),
        "sweep": _sweep_grids(context),
    }


def _compute_invariants(exponents_per_sample: np.ndarray) -> dict[str, float]:
    exponents = exponents_per_sample / lorenz.STEP
    named = {f"exponent_{index}": float(exponent) for index, exponent in enumerate(exponents, 1)}
    return named | {"kaplan_yorke_dimension": kaplan_yorke_dimension(exponents)}


def _compute_lobe_change_rate(x: np.ndarray) -> float:
    """Return the sign changes of x per time unit."""
    return float(np.mean(x[1:] * x[:-1] < 0) / lorenz.STEP)


def _measure_model(configuration: Configuration, signal: np.ndarray, steps: int) -> dict[str, float]:
    """Return the metrics of one model. A failed free run has no invariants."""
    oscillator, network = configuration.fit(signal)
    metrics = {"snr_db": network.snr_db_, "regularisation": network.regularisation_}
    try:
        invariants = _compute_invariants(oscillator.lyapunov_exponents(steps))
        return metrics | invariants | {"lobe_changes": _compute_lobe_change_rate(oscillator.run(steps))}
    except FreeRunError:
        return metrics


def _tabulate_invariants(context: ExperimentContext, steps: int) -> list[dict]:
    table = []
    for snr_db in context.select((40, 35, 30, 25), (40,)):
        signals = [
            lorenz.observe(TRAINING_SAMPLES, snr_db, rng) for rng in context.rng.spawn(context.select(10, 2))
        ]
        for name, configuration in CONFIGURATIONS.items():
            models = [_measure_model(configuration, signal, steps) for signal in signals]
            sustained_count = sum("exponent_1" in model for model in models)
            row = {"design": name, "true_snr_db": snr_db, "models": len(models), "sustained": sustained_count}
            table.append(row | summarise_rows(models))
    return table


def _sweep_grids(context: ExperimentContext) -> list[dict]:
    """Vary the dimension and the grid of Rank's configuration."""
    snrs_db = context.select((10, 20, 25, 30, 40), (20, 40))
    signals = [lorenz.observe(TRAINING_SAMPLES, snr_db, context.rng) for snr_db in snrs_db]
    dimensions, table = context.select((2, 3, 4, 5), (2, 3)), []
    axes = context.add_figure("sweep", 2, len(dimensions))
    for dimension, upper_axes, lower_axes in zip(dimensions, *axes.reshape(2, -1), strict=True):
        for points in context.select((3, 4, 5, 6), (3, 4)):
            if points**dimension > MAX_SWEPT_CENTRES:
                continue
            configuration = Configuration(dimension, CONFIGURATIONS["rank"].lag, points)
            models = [_measure_model(configuration, signal, context.select(5000, 1000)) for signal in signals]
            upper_axes.plot(snrs_db, [model["snr_db"] for model in models], "o-", label=f"K = {points}")
            lower_axes.semilogy(snrs_db, [model["regularisation"] for model in models], "o-")
            for snr_db, model in zip(snrs_db, models, strict=True):
                table.append({"true_snr_db": snr_db} | asdict(configuration) | model)
        upper_axes.set(title=f"D = {dimension}", ylabel="estimated SNR (dB)")
        upper_axes.legend()
        lower_axes.set(xlabel="true SNR (dB)", ylabel="λ")
    return table


def _plot_attractors(context: ExperimentContext, signal: np.ndarray) -> None:
    runs = {"training signal, 40 dB SNR": signal}
    for name, configuration in CONFIGURATIONS.items():
        try:
            runs[f"free run, {name}"] = configuration.fit(signal)[0].run(len(signal))
        except FreeRunError as error:
            runs[f"{name}: {error}"] = signal[:0]
    axes = context.add_figure("attractor", 2, len(runs))
    for (title, x), upper_axes, lower_axes in zip(runs.items(), *axes.reshape(2, -1), strict=True):
        upper_axes.plot(x[1:], x[:-1], ".", markersize=1.5)
        upper_axes.set(title=title, xlabel="x[n]", ylabel="x[n − 1]")
        lower_axes.plot(lorenz.STEP * np.arange(len(x[-300:])), x[-300:], linewidth=0.8)
        lower_axes.set(xlabel="time", ylabel="x")
