"""The measurements on clips and on a corpus of classes, by the names that `evaluate --only` takes."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from rtclf.model.spec import Model

from ..data.corpus import Corpus
from ..data.signal_ops import Samples
from ..metrics import FloatArray
from ..silero import SileroVad
from . import activity, band_shares, hard_cases, robustness, scenes, segments, tags, uncertainty
from .clips import Clip
from .scoring import Metrics, Predictions, predict_clips, score_clips

MAX_EXCERPT_COUNT = 100
BAND_SHARE_CLIP_COUNT = 60  # STOI is slow


@dataclass(frozen=True)
class EvaluationContext:
    """What the studies share. `rirs` are measured room responses; without any, rooms are simulated."""

    model: Model
    clips: Sequence[Clip]
    corpus: Corpus
    rirs: Sequence[Samples] = ()
    silero_vad: SileroVad | None = None

    @cached_property
    def predictions(self) -> tuple[Predictions, FloatArray]:
        return predict_clips(self.model, self.clips)

    @property
    def excerpt_count(self) -> int:
        """How many excerpts a study draws from the corpus for each case."""
        return min(MAX_EXCERPT_COUNT, len(self.clips))

    @cached_property
    def detectors(self) -> list[activity.Detector]:
        return activity.make_detectors(self.model, self.silero_vad) if "speech" in self.model.classes else []


STUDIES: dict[str, Callable[[EvaluationContext, Generator], object]] = {
    "levels": lambda c, _: score_clips(c.model, c.clips, *c.predictions),
    "music_against_speech": lambda c, _: robustness.score_music_against_speech(c.model, c.clips),
    "gain": lambda c, _: robustness.sweep_gain(c.model, c.clips),
    "conditions": lambda c, rng: robustness.score_conditions(c.model, c.clips, c.rirs, rng),
    "bars_by_age": lambda c, _: uncertainty.compute_calibration_by_elapsed_time(*c.predictions),
    "bars_by_sound": lambda c, rng: uncertainty.compute_out_of_distribution_sigma(c.model, c.clips, rng),
    "speech_to_background": lambda c, rng: scenes.score_ratios(c.model, c.clips, rng),
    "babble": lambda c, rng: scenes.score_babble_ratios(c.model, c.corpus, rng, c.excerpt_count),
    "day": lambda c, rng: scenes.score_scene_sequence(c.model, c.clips, rng),
    "hard_cases": lambda c, rng: hard_cases.score_hard_cases(c.model, c.corpus, c.rirs, rng, c.excerpt_count),
    "activity": lambda c, rng: activity.score_activity(
        c.detectors, activity.draw_speech_recordings(c.corpus, rng, c.excerpt_count), c.corpus, rng
    ),
    "rejection": lambda c, rng: activity.score_rejection(c.detectors, c.corpus, rng, c.excerpt_count),
    "band_shares": lambda c, rng: band_shares.score_band_shares(
        c.model, c.corpus, rng, min(c.excerpt_count, BAND_SHARE_CLIP_COUNT)
    ),
    "segments": lambda c, rng: segments.score_segments(c.model, c.corpus, rng, c.excerpt_count),
    "tags": lambda c, rng: tags.score_shipped_tags(c.model, c.corpus, c.rirs, rng, c.excerpt_count),
}


def run_studies(context: EvaluationContext, names: Iterable[str], seed: int) -> Metrics:
    """Return each study's result under its name; those of `levels` are at the top level.

    Each study has its own random stream, so its result does not depend on which others run.
    """
    results: Metrics = {}
    for name in tqdm(dict.fromkeys(names), "evaluating", leave=False, disable=None):
        results[name] = STUDIES[name](context, np.random.default_rng([seed, zlib.crc32(name.encode())]))
    return results.pop("levels", {}) | results
