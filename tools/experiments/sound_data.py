"""Corpus splits, examples and metrics of the experiments on sound."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rtclf.chain.constants import RANGE_DB, RATE_HZ
from rtclf.model.names import STANDARD_CLASSES
from rtclf.sources.names import AUDIO_SUFFIXES

from ..bayes.regressor import Regressor
from ..data.corpus import Corpus, Recording, load_corpus, split_corpus
from ..data.decoding import SkippedFileLog, decode_files, find_files
from ..metrics import compute_ranking_metrics, compute_rms
from ..training.calibration import Examples
from ..training.level_bins import level_histograms
from ..training.level_bins_examples import FeatureFunction, draw_examples
from ..training.mixing import Mixer
from .context import ExperimentContext

# The thesis's 47 recordings: how many of each class, and about how long in seconds.
THESIS_FILES = {"speech": (13, 26.0), "music": (9, 15.0), "noise": (25, 45.0)}
QUICK_FILES = 24
SPLIT_TITLES = {"shared": "small set, shared", "unseen": "unseen groups"}


@dataclass(frozen=True)
class Split:
    training: Corpus
    test: Corpus


def load_splits(context: ExperimentContext) -> dict[str, Split]:
    """`shared` trains and tests on one small set, as the thesis did; `unseen` tests on held-out groups."""
    assert context.data_directory is not None
    if missing := [name for name in STANDARD_CLASSES if not (context.data_directory / name).is_dir()]:
        raise ValueError(f"{context.data_directory} has no directory for {' or '.join(missing)}")
    corpus = (
        _load_subset(context.data_directory)
        if context.quick
        else select_classes(load_corpus(context.data_directory), STANDARD_CLASSES)
    )
    training, test = split_corpus(corpus, context.rng, fraction=0.25)
    small = _draw_small_corpus(training, context.rng)
    return {"shared": Split(small, small), "unseen": Split(training, test)}


def _load_subset(directory: Path) -> Corpus:
    """Load evenly spaced files of each class: decoding hours of sound would be most of a quick run."""
    recordings, skipped_files = [], SkippedFileLog()
    for index, name in enumerate(STANDARD_CLASSES):
        paths = [
            path
            for path in find_files(directory / name, skipped_files)
            if path.suffix.lower() in AUDIO_SUFFIXES
        ]
        for path, samples in decode_files(paths[:: len(paths) // QUICK_FILES + 1], skipped_files).items():
            recordings.append(Recording(index, path.name, path, samples))
    skipped_files.log()
    return Corpus(STANDARD_CLASSES, tuple(recordings))


def select_classes(corpus: Corpus, classes: Sequence[str]) -> Corpus:
    recordings = (
        replace(recording, class_index=index)
        for index, name in enumerate(classes)
        for recording in corpus.of_class(corpus.classes.index(name))
    )
    return Corpus(tuple(classes), tuple(recordings))


def _draw_small_corpus(corpus: Corpus, rng: np.random.Generator) -> Corpus:
    chosen: list[Recording] = []
    for index, name in enumerate(corpus.classes):
        file_count, duration_s = THESIS_FILES[name]
        recordings, sample_count = corpus.of_class(index), round(duration_s * RATE_HZ)
        for position in rng.permutation(len(recordings))[:file_count]:
            samples = recordings[position].samples
            start = max(len(samples) - sample_count, 0) // 2
            chosen.append(replace(recordings[position], samples=samples[start : start + sample_count]))
    return Corpus(corpus.classes, tuple(chosen))


def draw_sound_examples(
    corpus: Corpus,
    count: int,
    rng: np.random.Generator,
    *,
    frames_per_mixture: int = 4,
    separate: bool = False,
    features: FeatureFunction = level_histograms,
) -> Examples:
    """Draw examples by Kates's protocols, without augmentation: two classes in each, or one if `separate`."""
    mixer = Mixer(corpus, rng, single_share=float(separate))
    return draw_examples(mixer, features, count, rng, frames_per_mixture=frames_per_mixture)


def take_examples(examples: Examples, count: int) -> Examples:
    return Examples(examples.histograms[:count], examples.targets[:count], examples.elapsed_s[:count])


def compute_metrics(regressor: Regressor, inputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Return the rank accuracies per frame in percent, and the level errors."""
    outputs = regressor.predict(inputs)
    # Saturated outputs round to ties, so the classes are ranked by their pre-activations.
    linear = replace(regressor, network=replace(regressor.network, logistic_outputs=False))
    metrics = compute_ranking_metrics(linear.predict(inputs), RANGE_DB * (targets - 1))
    metrics["rms_db"] = compute_rms(RANGE_DB * (outputs - targets))
    return {name: value for name, value in metrics.items() if value is not None} | {
        "variance_explained": 100 * np.corrcoef(outputs.ravel(), targets.ravel())[0, 1] ** 2,
        "training_mse": regressor.fit.mean_squared_error,
        "test_mse": regressor.compute_mse(inputs, targets),
    }
