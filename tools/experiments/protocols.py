"""Kates's table: three sets of features, trained and tested on separate classes or on mixtures."""

import numpy as np

from rtclf.chain.constants import RANGE_DB

from ..bayes.fitting import Schedule
from ..bayes.regressor import Regressor
from ..training.calibration import Examples
from ..training.level_bins import ENCODER, MIN_STD
from .context import ExperimentContext
from .conventional import COMBINED_INDICES, FEATURE_NAMES, compute_all_features
from .sound_data import SPLIT_TITLES, compute_metrics, draw_sound_examples, load_splits

PROTOCOLS = ("separate", "mixture")
# Each set's columns in a row of histograms and conventional features, and its hidden units.
FEATURE_SETS = {
    "conventional": (ENCODER.histogram_size + np.arange(len(FEATURE_NAMES)), 16),
    "conventional, short memory": (
        ENCODER.histogram_size + len(FEATURE_NAMES) + np.arange(len(FEATURE_NAMES)),
        16,
    ),
    "histogram": (np.arange(ENCODER.histogram_size), 8),
    "combined": (np.r_[: ENCODER.histogram_size, ENCODER.histogram_size + np.array(COMBINED_INDICES)], 8),
}
_MIN_STDS = np.r_[np.full(ENCODER.histogram_size, MIN_STD), np.full(2 * len(FEATURE_NAMES), 1e-6)]


def run(context: ExperimentContext) -> dict:
    schedule = context.select(Schedule(8, 200), Schedule(2, 50))
    counts = context.select((40_000, 8000), (1200, 400))
    results: dict[str, list[dict]] = {}
    splits = load_splits(context)
    subplots = context.add_figure("protocols", columns=len(splits))
    for axes, (name, split) in zip(subplots, splits.items(), strict=True):
        training, tests = (
            {
                protocol: draw_sound_examples(
                    corpus,
                    count,
                    context.rng,
                    separate=protocol == "separate",
                    features=compute_all_features,
                )
                for protocol in PROTOCOLS
            }
            for corpus, count in zip((split.training, split.test), counts, strict=True)
        )
        results[name] = []
        for features, (columns, _) in FEATURE_SETS.items():
            for protocol, examples in training.items():
                regressor = _make_regressor(examples, features, context.rng).trained(schedule)
                results[name] += [
                    {"features": features, "training": protocol, "test": test_protocol}
                    | compute_metrics(regressor, test.histograms[:, columns], test.targets)
                    for test_protocol, test in tests.items()
                ]
                if protocol == "mixture":
                    outputs = regressor.predict(tests[protocol].histograms[:, columns])
                    axes.plot(*_compute_mean_levels(outputs, tests[protocol].targets), ".-", label=features)
        axes.plot([-RANGE_DB, 0], [-RANGE_DB, 0], "k--", linewidth=0.8)
        axes.set(title=SPLIT_TITLES[name], xlabel="true level (dB)", ylabel="mean estimate (dB)")
    subplots[0].legend()
    return results


def _make_regressor(examples: Examples, features: str, rng: np.random.Generator) -> Regressor:
    columns, hidden = FEATURE_SETS[features]
    inputs, min_std = examples.histograms[:, columns], _MIN_STDS[columns]
    return Regressor.untrained(inputs, examples.targets, rng, prior="none", hidden=hidden, min_std=min_std)


def _compute_mean_levels(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean estimate for each 3 dB step of the true level."""
    steps = np.round(targets, 1)
    levels = np.unique(steps)
    means = np.array([outputs[steps == level].mean() for level in levels])
    return RANGE_DB * (levels - 1), RANGE_DB * (means - 1)
