"""The sound classifier with no prior, one α and ARD, as the training set shrinks."""

import numpy as np

from ..bayes.fitting import Schedule
from ..training.calibration import Examples
from ..training.level_bins import untrained
from .context import ExperimentContext
from .sound_data import SPLIT_TITLES, compute_metrics, draw_sound_examples, load_splits, take_examples

LABELS = {"none": "no prior", "gaussian": "one α", "ard": "ARD"}


def run(context: ExperimentContext) -> dict:
    sizes = context.select((40_000, 10_000, 2500, 1000), (1600, 600))
    schedule = context.select(Schedule(8, 200), Schedule(2, 50))
    results: dict[str, dict] = {}
    for name, split in load_splits(context).items():
        # Two frames per mixture, as in `train`: the evidence takes every example as independent.
        training = draw_sound_examples(split.training, sizes[0], context.rng, frames_per_mixture=2)
        test = draw_sound_examples(split.test, context.select(8000, 800), context.rng)
        seed = int(context.rng.integers(2**32))
        results[name] = {
            size: {
                prior: _train_and_evaluate(training, size, prior, schedule, seed, test) for prior in LABELS
            }
            for size in sizes
        }

    subplots = context.add_figure("evidence", 2, len(results))
    for column, (name, by_size) in enumerate(results.items()):
        errors, traces = subplots[column :: len(results)]
        for prior, label in LABELS.items():
            errors.semilogx(sizes, [by_size[size][prior]["test_mse"] for size in sizes], ".-", label=label)
        errors.set(title=SPLIT_TITLES[name], xlabel="training vectors", ylabel="test MSE")
        for label, trace in by_size[sizes[0]]["gaussian"]["traces"].items():
            traces.semilogy(np.arange(1, len(trace) + 1), trace, ".-", label=label)
        traces.set(title=f"one α, {sizes[0]} vectors", xlabel="cycle")
    subplots[0].legend()
    subplots[len(results)].legend()
    return results


def _train_and_evaluate(
    training: Examples, size: int, prior: str, schedule: Schedule, seed: int, test: Examples
) -> dict:
    rows = []
    for regressor in untrained(take_examples(training, size), np.random.default_rng(seed), prior).training(
        schedule
    ):
        fit = regressor.fit
        if prior == "gaussian":
            rows.append((fit.prior.alpha[0], fit.beta, fit.gamma, fit.weights @ fit.weights / 2))
    result: dict = compute_metrics(regressor, test.histograms, test.targets) | {"gamma": fit.gamma}
    if prior == "gaussian":
        result["traces"] = dict(zip(("alpha", "beta", "gamma", "E_W"), np.transpose(rows), strict=True))
    if prior == "ard":
        # An input counts as muted if the data determine less than 0.1 of its weights.
        result["muted_inputs"] = np.sum(fit.posterior.gamma_by_group[: regressor.network.input_count] < 0.1)
    return result
