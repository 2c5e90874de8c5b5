"""Why the thesis's error bars were too small: each possible cause is varied alone, on speech and noise."""

import numpy as np

from ..bayes.fitting import Schedule
from ..bayes.regressor import Regressor
from ..bayes.sampling import sample_weights
from ..metrics import compute_coverage, compute_percentage, compute_rms
from ..training.calibration import Examples
from ..training.level_bins import untrained
from .context import ExperimentContext
from .sound_data import draw_sound_examples, load_splits, select_classes, take_examples
from .statistics import SamplingComparison, compute_calibration_metrics
from .unseen_class import TRAINING_CLASSES, draw_with_music, train_without_music

# A plot of some thousands of examples puts about this many in the width of one line.
ENVELOPE_EXAMPLES = 20


def run(context: ExperimentContext) -> dict:
    splits, rng = load_splits(context), context.rng
    small_corpus = select_classes(splits["shared"].training, TRAINING_CLASSES)
    training_count, test_count = context.select((40_000, 4000), (1000, 400))
    tests = {
        "same_recordings": draw_sound_examples(small_corpus, test_count, rng, frames_per_mixture=1),
        "new_recordings": draw_sound_examples(
            select_classes(splits["unseen"].test, TRAINING_CLASSES), test_count, rng, frames_per_mixture=1
        ),
        "music": draw_with_music(splits["unseen"].test, test_count, rng),
    }
    test = tests["same_recordings"]

    training = draw_sound_examples(small_corpus, training_count, rng, frames_per_mixture=1)
    regressor = train_without_music(context, training)
    by_frames = {1: _evaluate(regressor, test)}
    for frames in context.select((8, 40, 160), (40,)):
        correlated = draw_sound_examples(small_corpus, training_count, rng, frames_per_mixture=frames)
        by_frames[frames] = _evaluate(train_without_music(context, correlated), test)

    errors, sigmas = regressor.predict(test.histograms) - test.targets, regressor.error_bars(test.histograms)
    results = {
        "test_sound": {name: _evaluate(regressor, examples) for name, examples in tests.items()},
        "frames_per_mixture": by_frames,
        "gaussian_approximation": _compare_with_sampling(context, training, tests),
        "varying_noise": _model_heteroscedastic_noise(context, regressor, training, test),
        "comparison": _compare_sigma_with_errors(errors, sigmas),
    }
    _plot_results(context, results, errors[:, 0], sigmas[:, 0])
    return results


def _evaluate(regressor: Regressor, test: Examples) -> dict:
    errors = regressor.predict(test.histograms) - test.targets
    return {"floor": regressor.fit.beta**-0.5} | compute_calibration_metrics(
        errors, regressor.error_bars(test.histograms)
    )


def _compare_with_sampling(
    context: ExperimentContext, training: Examples, tests: dict[str, Examples]
) -> dict:
    """Sampling needs a smaller training set. That widens the posterior, so it is the harder test."""
    regressor = train_without_music(context, take_examples(training, context.select(5000, 1000)))
    samples = sample_weights(
        regressor.fit, context.rng, chains=2, draws=context.select(120, 8), depth=context.select(7, 3)
    )
    return {
        name: SamplingComparison(regressor, samples, test.histograms, test.targets).results
        for name, test in tests.items()
    }


def _model_heteroscedastic_noise(
    context: ExperimentContext, regressor: Regressor, training: Examples, test: Examples
) -> dict:
    """A second network ranks the estimates by expected error, and each quartile gets its own β."""
    absolute_errors = np.abs(regressor.predict(training.histograms) - training.targets)
    start = untrained(
        Examples(training.histograms, absolute_errors, training.elapsed_s), context.rng, "gaussian", 4
    )
    error_regressor = start.trained(context.select(Schedule(5, 100), Schedule(1, 25)))
    edges = np.quantile(error_regressor.predict(training.histograms), [0.25, 0.5, 0.75])
    training_quartiles, test_quartiles = (
        np.digitize(error_regressor.predict(item.histograms), edges) for item in (training, test)
    )
    noise = np.array(
        [np.mean(absolute_errors[training_quartiles == quartile] ** 2) for quartile in range(4)]
    )[test_quartiles]

    errors = (regressor.predict(test.histograms) - test.targets).ravel()
    quartiles = [test_quartiles.ravel() == quartile for quartile in range(4)]
    weight_variance = regressor.compute_weight_variance(test.histograms)
    results: dict = {"rms_error_by_quarter": [compute_rms(errors[quartile]) for quartile in quartiles]}
    for name, variance in {"constant": 1 / regressor.fit.beta, "learned": noise}.items():
        sigmas = np.sqrt(variance + weight_variance).ravel()
        by_quarter = [compute_coverage(errors[quartile], sigmas[quartile], 1.0) for quartile in quartiles]
        results[name] = compute_calibration_metrics(errors, sigmas) | {
            "within_1_sigma_by_quarter": by_quarter
        }
    return results


def _compare_sigma_with_errors(errors: np.ndarray, sigmas: np.ndarray) -> dict:
    """Return how often σ exceeds the error, in percent, under three ways of comparing them."""
    absolute_errors = np.abs(errors)
    envelope = (
        absolute_errors.reshape(-1, ENVELOPE_EXAMPLES, absolute_errors.shape[1])
        .max(axis=1)
        .repeat(ENVELOPE_EXAMPLES, axis=0)
    )
    return {
        "sigma_against_each_error": compute_percentage(sigmas > absolute_errors),
        "variance_against_each_error": compute_percentage(sigmas**2 > absolute_errors),
        "sigma_against_the_envelope": compute_percentage(sigmas > envelope),
    }


def _plot_results(context: ExperimentContext, results: dict, errors: np.ndarray, sigmas: np.ndarray) -> None:
    sampled, noise = results["gaussian_approximation"]["same_recordings"], results["varying_noise"]
    quartiles = noise["constant"]["within_1_sigma_by_quarter"]
    covered = {
        **{name.replace("_", " "): item["within_1_sigma"] for name, item in results["test_sound"].items()},
        **{
            f"{count} frames a mixture": item["within_1_sigma"]
            for count, item in results["frames_per_mixture"].items()
            if count > 1
        },
        "few vectors, Gaussian": sampled["gaussian"]["within_1_sigma"],
        "few vectors, sampled": sampled["sampled"]["within_1_sigma"],
        "easiest quarter": quartiles[0],
        "hardest quarter": quartiles[-1],
    }
    (dense, causes) = context.add_figure("small-bars", columns=2)
    dense.plot(np.abs(errors), linewidth=0.6, label="|error|")
    dense.plot(sigmas, linewidth=0.6, label="σ")
    dense.set(
        title=f"σ exceeds {compute_coverage(errors, sigmas, 1.0):.0f} % of these errors",
        xlabel="test example",
    )
    dense.legend(loc="upper right")
    causes.barh(list(covered), list(covered.values()))
    causes.axvline(68.3, color="k", linestyle="--", linewidth=0.8)
    causes.set(xlabel="% of errors within σ", xlim=(0, 100))
    causes.invert_yaxis()
