"""The synthetic problem with no prior, one α, four and ARD, on a small and a large training set."""

import numpy as np

from ..bayes.fitting import Schedule
from ..bayes.regressor import Regressor
from .context import ExperimentContext
from .synthetic import draw_mixtures, make_regressor

LABELS = {"none": "no prior", "gaussian": "one α", "groups": "four α", "ard": "ARD"}


def run(context: ExperimentContext) -> dict:
    sizes = context.select((1000, 5000), (400, 2000))
    schedule = context.select(Schedule(12, 200), Schedule(5, 80))
    test = draw_mixtures(3000, context.rng)
    runs: dict[int, dict[str, list[dict]]] = {size: {prior: [] for prior in LABELS} for size in sizes}
    for size in sizes:
        for _ in range(context.select(5, 1)):
            training, seed = draw_mixtures(size, context.rng), context.rng.integers(2**32)
            for prior in LABELS:
                start = make_regressor(training, np.random.default_rng(seed), prior)
                runs[size][prior].append(_record_traces(start, schedule, test))

    steps = np.cumsum([schedule.get_step_count(cycle) for cycle in range(schedule.cycles)])
    _plot_errors(context, steps, runs)
    _plot_traces(context, steps, {prior: repeats[0] for prior, repeats in runs[sizes[0]].items()})
    return {
        "examples": {
            size: {prior: _summarise_repeats(repeats) for prior, repeats in by_prior.items()}
            for size, by_prior in runs.items()
        }
    }


def _record_traces(start: Regressor, schedule: Schedule, test: tuple[np.ndarray, np.ndarray]) -> dict:
    rows = [
        (
            regressor.fit.mean_squared_error,
            regressor.compute_mse(*test),
            regressor.fit.prior.alpha,
            regressor.fit.gamma,
            regressor.fit.weights,
        )
        for regressor in start.training(schedule)
    ]
    names = ("training_mse", "test_mse", "alpha", "gamma", "weights")
    return {name: np.array(trace) for name, trace in zip(names, zip(*rows, strict=True), strict=True)}


def _summarise_repeats(repeats: list[dict]) -> dict:
    medians = {
        name: np.median([traces[name][-1] for traces in repeats])
        for name in ("training_mse", "test_mse", "gamma")
    }
    return medians | {"test_mse_of_each_repeat": [traces["test_mse"][-1] for traces in repeats]}


def _plot_errors(
    context: ExperimentContext, steps: np.ndarray, runs: dict[int, dict[str, list[dict]]]
) -> None:
    subplots = context.add_figure("regularisation", columns=2)
    subplots[1].sharey(subplots[0])
    for axes, (size, by_prior) in zip(subplots, runs.items(), strict=True):
        for colour, (prior, repeats) in enumerate(by_prior.items()):
            for name, style, label in (("test_mse", "-", LABELS[prior]), ("training_mse", ":", None)):
                median = np.median([traces[name] for traces in repeats], axis=0)
                axes.semilogy(steps, median, f"C{colour}{style}", label=label)
        axes.set(
            title=f"{size} examples", xlabel="optimiser steps", ylabel="MSE: test, and training (dotted)"
        )
    subplots[1].legend()


def _plot_traces(context: ExperimentContext, steps: np.ndarray, traces: dict[str, dict]) -> None:
    (alpha, energy, *weight_axes) = context.add_figure("regularisation-traces", 2, 2)
    alpha.semilogy(steps, traces["gaussian"]["alpha"])
    alpha.set(title="one α", xlabel="optimiser steps")
    for axes, prior in zip(weight_axes, ("none", "gaussian"), strict=True):
        weights = traces[prior]["weights"]
        energy.semilogy(steps, (weights**2).sum(axis=1) / 2, label=LABELS[prior])
        axes.plot(steps, weights, color="C0", linewidth=0.3)
        axes.set(title=f"every weight, {LABELS[prior]}", xlabel="optimiser steps")
    weight_axes[1].sharey(weight_axes[0])
    energy.set(title="$E_W$", xlabel="optimiser steps")
    energy.legend()
