"""Run a model over test clips, and compute the benchmark's metrics of class levels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import FRAME_S, FRAME_SAMPLES, RATE_HZ
from rtclf.classifier import Classifier
from rtclf.estimates import Estimates
from rtclf.model.spec import Model

from .. import metrics
from ..data.corpus import Corpus
from ..data.signal_ops import Samples
from ..metrics import FloatArray
from .clips import CLIP_SAMPLES, Clip, draw_clips, select_single_class_clips, sources_by_class

Metrics = dict[str, Any]

DEFAULT_CLIP_COUNT = 2000
STEADY_STATE_FRAMES = int(2.5 / FRAME_S)
CHUNK_SAMPLES = 60 * RATE_HZ


def classify_clips(model: Model, clips: Iterable[Samples], rate_hz: int = RATE_HZ) -> Iterator[Estimates]:
    """Classify each of `clips` as a new stream."""
    classifier = Classifier(rate_hz, model=model)
    for samples in clips:
        classifier.reset()
        yield Estimates.concatenate([classifier.process(samples), classifier.flush()])


def split_chunks(samples: Samples) -> Iterator[Samples]:
    """Yield views of at most CHUNK_SAMPLES, so that a long memory-mapped recording is never copied whole."""
    return (samples[start : start + CHUNK_SAMPLES] for start in range(0, len(samples), CHUNK_SAMPLES))


@dataclass(frozen=True)
class Predictions:
    """A model's `relative_db` and `sigma_db`, each with shape (clips, frames, classes)."""

    frame_db: FloatArray
    frame_sigma_db: FloatArray

    @property
    def steady_db(self) -> FloatArray:
        return self.frame_db[:, -STEADY_STATE_FRAMES:]

    @property
    def steady_sigma_db(self) -> FloatArray:
        return self.frame_sigma_db[:, -STEADY_STATE_FRAMES:]

    @property
    def clip_db(self) -> FloatArray:
        """The mean of the last 2.5 s, with shape (clips, classes)."""
        return self.steady_db.mean(axis=1, dtype=np.float64)


def predict_levels(model: Model, clips: Iterable[Samples], rate_hz: int = RATE_HZ) -> Predictions:
    """Classify `clips` of 5 s, each as a new stream."""
    levels = [np.stack([each.relative_db, each.sigma_db]) for each in classify_clips(model, clips, rate_hz)]
    shape = (len(levels), 2, CLIP_SAMPLES // FRAME_SAMPLES, len(model.classes))
    return Predictions(*np.reshape(levels, shape).swapaxes(0, 1))


def check_classes(model: Model, class_names: Iterable[str]) -> None:
    """Raise ValueError unless the model has all of `class_names`."""
    if unknown := sorted(set(class_names) - set(model.classes)):
        raise ValueError(f"the model has no class {unknown[0]!r}, only {', '.join(model.classes)}")


def get_targets_db(model: Model, clips: Sequence[Clip]) -> FloatArray:
    """Return the target levels with shape (clips, classes), in the model's class order."""
    check_classes(model, sources_by_class(clips))
    return np.array([clip.get_target_db(model.classes) for clip in clips]).reshape(-1, len(model.classes))


def predict_clips(model: Model, clips: Sequence[Clip]) -> tuple[Predictions, FloatArray]:
    """Return the model's predictions and the target levels."""
    target_db = get_targets_db(model, clips)
    return predict_levels(model, (clip.render() for clip in clips)), target_db


def score_corpus(
    model: Model, corpus: Corpus, rng: Generator, clip_count: int = DEFAULT_CLIP_COUNT
) -> Metrics:
    """Return `score_clips` on clips that are drawn from `corpus` as the benchmark's were."""
    clips = draw_clips(corpus, rng, clip_count)
    return score_clips(model, clips, *predict_clips(model, clips))


def score_clips(
    model: Model, clips: Sequence[Clip], predictions: Predictions, target_db: FloatArray
) -> Metrics:
    """Return the benchmark's metrics for the result of `predict_clips`. Rates are in percent."""
    clip_db, mixed = predictions.clip_db, metrics.is_mixture(target_db)
    error_db, sigma_db = predictions.steady_db - target_db[:, None], predictions.steady_sigma_db
    results: Metrics = {"mixtures": int(mixed.sum()), "single_clips": int((~mixed).sum())}
    results |= metrics.compute_ranking_metrics(clip_db, target_db)
    if "speech" in model.classes:
        speech = model.classes.index("speech")
        results["speech_auc"] = metrics.compute_level_auc(clip_db[:, speech], target_db[:, speech])
        results["speech_auc_mixtures"] = metrics.compute_level_auc(
            clip_db[mixed, speech], target_db[mixed, speech]
        )
    results["coverage"] = metrics.compute_coverage(error_db, sigma_db)
    results["coverage_99"] = metrics.compute_coverage(error_db, sigma_db, metrics.INTERVAL_99_SIGMAS)
    results["width_ratio"] = metrics.compute_width_ratio(error_db, sigma_db)
    reaction = metrics.summarize_latencies(measure_reaction_latencies_s(model, clips))
    return results | {f"reaction_{name}": value for name, value in reaction.items()}


def measure_reaction_latencies_s(model: Model, clips: Sequence[Clip]) -> list[float]:
    """Join each single-class clip to one of another class, and time until that class ranks first for 1 s."""
    classifier = Classifier(RATE_HZ, model=model)
    by_class = sources_by_class(select_single_class_clips(clips))
    latencies_s = []
    for name, sources in by_class.items():
        other_names = [other for other in by_class if other != name]
        for index, source in enumerate(sources if other_names else []):
            next_name = other_names[index % len(other_names)]
            next_source = by_class[next_name][index % len(by_class[next_name])]
            classifier.reset()
            # The join falls on a frame boundary, so that latencies count from it exactly.
            classifier.process(Clip(source).render()[CLIP_SAMPLES % FRAME_SAMPLES :])
            frame_db = classifier.process(Clip(next_source).render()).relative_db
            is_first = metrics.has_rank(frame_db, np.full(len(frame_db), model.classes.index(next_name)), 0)
            latencies_s.append(metrics.compute_latency_s(is_first))
    return latencies_s
