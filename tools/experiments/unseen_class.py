"""Predictive σ on out-of-distribution input: train on speech and noise, and test on music."""

from dataclasses import replace

import numpy as np
from scipy.stats import spearmanr

from ..bayes.fitting import Schedule
from ..bayes.regressor import Regressor
from ..data.corpus import Corpus
from ..metrics import compute_percentage
from ..training.calibration import Examples
from ..training.level_bins import untrained
from .context import ExperimentContext
from .sound_data import SPLIT_TITLES, draw_sound_examples, load_splits, select_classes
from .statistics import compute_calibration_metrics

TRAINING_CLASSES = ("speech", "noise")


def train_without_music(context: ExperimentContext, examples: Examples) -> Regressor:
    """Train the thesis's network for error bars: linear outputs and one α."""
    start = untrained(examples, context.rng, "gaussian", logistic_outputs=False)
    return start.trained(context.select(Schedule(8, 200), Schedule(2, 50)))


def draw_with_music(corpus: Corpus, count: int, rng: np.random.Generator) -> Examples:
    """Draw music with noise. The targets are those of TRAINING_CLASSES, with speech absent."""
    examples = draw_sound_examples(
        select_classes(corpus, ("music", "noise")), count, rng, frames_per_mixture=2
    )
    return replace(examples, targets=examples.targets * [0, 1])


def run(context: ExperimentContext) -> dict:
    count = context.select(4000, 400)
    results: dict[str, dict] = {}
    splits = load_splits(context)
    subplots = context.add_figure("unseen-class", columns=len(splits))
    for axes, (name, split) in zip(subplots, splits.items(), strict=True):
        training = draw_sound_examples(
            select_classes(split.training, TRAINING_CLASSES), context.select(40_000, 2000), context.rng
        )
        regressor = train_without_music(context, training)
        in_distribution = draw_sound_examples(
            select_classes(split.test, TRAINING_CLASSES), count, context.rng, frames_per_mixture=2
        )
        music = draw_with_music(split.test, count, context.rng)
        under_noise = music.targets[:, 1] == 1
        cases = {
            "speech_and_noise": (in_distribution.histograms, in_distribution.targets),
            "music_under_noise": (music.histograms[under_noise], music.targets[under_noise]),
            "music_over_noise": (music.histograms[~under_noise], music.targets[~under_noise]),
        }

        results[name] = {"floor": regressor.fit.beta**-0.5}
        points = []
        for case, (inputs, targets) in cases.items():
            sigmas = regressor.error_bars(inputs)
            results[name][case] = compute_calibration_metrics(regressor.predict(inputs) - targets, sigmas)
            points.append((np.linalg.norm(inputs - regressor.scaling.mean, axis=1), sigmas.mean(axis=1)))
            axes.plot(*points[-1], ".", markersize=2, alpha=0.5, label=case.replace("_", " "))
        results[name]["distance"] = _relate_sigma_to_distance(*np.hstack(points))
        axes.set(title=SPLIT_TITLES[name], xlabel="distance from the mean training input", ylabel="σ")
    subplots[0].legend(markerscale=5)
    return results


def _relate_sigma_to_distance(distances: np.ndarray, sigmas: np.ndarray) -> dict:
    def compute_overlap(first: np.ndarray, second: np.ndarray) -> float | None:
        """Of the top 5 % by one measure, the percentage in the top quarter by the other."""
        return compute_percentage(second[first >= np.quantile(first, 0.95)] >= np.quantile(second, 0.75))

    return {
        "rank_correlation": spearmanr(distances, sigmas)[0],
        "widest_bars_that_are_far": compute_overlap(sigmas, distances),
        "farthest_inputs_with_wide_bars": compute_overlap(distances, sigmas),
    }
