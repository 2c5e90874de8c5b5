"""Accuracy against the number of non-zero weights, along the pruning path of the Laplace prior."""

import numpy as np

from ..bayes.fitting import Schedule
from ..bayes.pruning import STRENGTHS, iterate_pruning_path
from ..bayes.regressor import Regressor
from ..training.calibration import Examples
from ..training.level_bins import PRUNING_SCHEDULE, SCHEDULE, untrained
from .context import ExperimentContext
from .sound_data import SPLIT_TITLES, compute_metrics, draw_sound_examples, load_splits

THESIS_WEIGHTS = 600


def run(context: ExperimentContext) -> dict:
    schedule = context.select(SCHEDULE, Schedule(3, 50))
    pruning_schedule = context.select(PRUNING_SCHEDULE, Schedule(1, 50, 50))
    strengths = context.select(STRENGTHS, STRENGTHS[::3])
    results: dict[str, dict] = {}
    for name, split in load_splits(context).items():
        training = draw_sound_examples(split.training, context.select(40_000, 2000), context.rng)
        test = draw_sound_examples(split.test, context.select(12_000, 800), context.rng)
        seed = context.rng.integers(2**32)
        dense, sparse = (
            untrained(training, np.random.default_rng(seed), prior).trained(schedule)
            for prior in ("none", "laplace")
        )
        path = [_evaluate(sparse, 1.0, test)] + [
            _evaluate(regressor, strength, test)
            for strength, regressor in iterate_pruning_path(sparse, pruning_schedule, strengths)
        ]
        small_enough = (row for row in path if row["weights"] <= THESIS_WEIGHTS)
        results[name] = {
            "unpruned": _evaluate(dense, 0.0, test),
            "at_most_600": next(small_enough, None),
            "path": path,
        }

    subplots = context.add_figure("pruning", columns=len(results))
    subplots[-1].sharey(subplots[0])
    for axes, (name, result) in zip(subplots, results.items(), strict=True):
        weights = [row["weights"] for row in result["path"]]
        for colour, role in enumerate(("strongest", "absent", "weaker")):
            axes.plot(weights, [row[role] for row in result["path"]], f"C{colour}.-", label=role)
            axes.axhline(result["unpruned"][role], color=f"C{colour}", linestyle=":")
        axes.set(title=SPLIT_TITLES[name], xlabel="weights kept", ylabel="% correct (dotted: no prior)")
    subplots[-1].legend(loc="lower right")
    return results


def _evaluate(regressor: Regressor, strength: float, test: Examples) -> dict:
    weights = np.count_nonzero(regressor.fit.weights)
    return {"strength": strength, "weights": weights} | compute_metrics(
        regressor, test.histograms, test.targets
    )
