"""Augment the clips of new tags, and draw histograms with a target for each tag."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import sosfilt
from tqdm import tqdm

from rtclf.chain.constants import FRAME_S, SILENCE_DBFS, SILENCE_FRAMES, STEP_FRAMES, STEP_S
from rtclf.features import compute_histograms
from rtclf.model.spec import Encoder

from ..data.degradations import generate_noise_floor
from ..data.rooms import apply_rir, simulate_rir
from ..data.signal_ops import (
    Samples,
    choose_option,
    compute_rms,
    db_to_amplitude,
    draw_bernoulli,
    draw_excerpt,
)
from .tag_clips import STEP_SAMPLES, Mask, TagClip

HOLD_S = 0.7  # a tag stays on for this long after its sound
RELEASE_S = 3.0  # and must be off after this long; the histograms decay in between
VARIANTS_PER_TAG = 128
MAX_VARIANTS_PER_CLIP = 32
_ONSET_STEPS = 3  # not trained on: the histograms hardly show the sound yet
_POSITIVE_ROWS, _OTHER_ROWS = 6, 3  # of each variant
_NOISE_FLOOR_SAMPLES = 2**20
_MAX_PADDING_STEPS = round(4 / STEP_S)


@dataclass(frozen=True, eq=False)
class TagExamples:
    """One row per example. A tag that is neither positive nor negative has no target."""

    histograms: NDArray[np.float32]  # (n, histogram size)
    is_positive: Mask  # (n, tags)
    is_negative: Mask  # (n, tags)
    clip_indices: NDArray[np.intp]  # (n,)

    def select_rows(self, mask: Mask) -> "TagExamples":
        return TagExamples(*(getattr(self, column.name)[mask] for column in fields(self)))


def measure_elapsed_s(mask: Mask) -> NDArray[np.floating]:
    """Return the time since the last true step along axis 0: 0 in such a step, infinite before the first."""
    steps = np.arange(len(mask))
    return (steps - np.maximum.accumulate(np.where(mask.T, steps, -np.inf), axis=-1)).T * STEP_S


def compute_step_histograms(samples: Samples, encoder: Encoder) -> tuple[NDArray[np.float32], Mask]:
    """Return the histograms at the end of each step of a new stream, and whether it is not silent then."""
    histograms = compute_histograms(samples, encoder)[STEP_FRAMES - 1 :: STEP_FRAMES]
    power = samples[: len(histograms) * STEP_SAMPLES].reshape(-1, STEP_SAMPLES).var(axis=1)
    return histograms, measure_elapsed_s(power > 10 ** (SILENCE_DBFS / 10)) < SILENCE_FRAMES * FRAME_S


@cache
def _get_noise_floor(pole: float) -> Samples:
    """New noise for each variant would cost more than its histograms."""
    return generate_noise_floor(np.random.default_rng(0), _NOISE_FLOOR_SAMPLES, pole)


def augment_clip(clip: TagClip, rng: Generator) -> TagClip:
    """Vary the speed, the frequency response, the start time, the room and the noise floor."""
    samples, presence = clip.samples, clip.presence
    if draw_bernoulli(rng, 0.7):
        speed = 2 ** rng.uniform(-0.25, 0.25)
        samples = soxr.resample(samples, speed, 1, "LQ")
        steps, tags = np.nonzero(presence)
        presence = np.zeros((int(len(presence) / speed) + 1, presence.shape[1]), bool)
        presence[(steps / speed).astype(int), tags] = presence[((steps + 1) / speed).astype(int), tags] = True
        samples = np.pad(samples, (0, 2 * STEP_SAMPLES))[: len(presence) * STEP_SAMPLES]
    if draw_bernoulli(rng, 0.7):
        biquad = rng.uniform(-0.375, 0.375, (1, 6)).astype(np.float32)  # stable in this range
        biquad[0, ::3] = 1
        samples = sosfilt(biquad, samples + np.float32(1e-15))  # the offset prevents subnormal numbers
    active_steps = np.flatnonzero(presence.any(axis=1) | ~presence.any())
    rms = compute_rms(samples.reshape(-1, STEP_SAMPLES)[active_steps].ravel())

    is_padded = draw_bernoulli(rng, 0.5)
    if is_padded:  # as in a live stream, which runs before and after the sound
        padding = rng.integers(_MAX_PADDING_STEPS, size=2)
        samples, presence = (
            np.pad(samples, padding * STEP_SAMPLES),
            np.pad(presence, np.array([padding, (0, 0)])),
        )
    else:
        start = rng.integers(int(np.median(active_steps)) + 1)
        samples, presence = samples[start * STEP_SAMPLES :], presence[start:]
    if draw_bernoulli(rng, 0.3):
        samples = apply_rir(samples, simulate_rir(rng, rng.uniform(0.15, 0.8), rng.uniform(-3, 12)))
    if is_padded or draw_bernoulli(rng, 0.3):
        floor = draw_excerpt(rng, _get_noise_floor(choose_option(rng, (0.0, 0.9, 0.98))), len(samples))
        samples = samples + floor * (rms * db_to_amplitude(rng.uniform(-50, -10)))
    return replace(clip, samples=samples, presence=presence)


def _draw_rows(clip: TagClip, encoder: Encoder, rng: Generator) -> tuple[NDArray[np.float32], Mask, Mask]:
    histograms, is_audible = compute_step_histograms(clip.samples, encoder)
    elapsed_s = measure_elapsed_s(clip.presence)
    is_negative = elapsed_s > RELEASE_S
    is_positive = (elapsed_s <= HOLD_S) & (measure_elapsed_s(is_negative) > _ONSET_STEPS * STEP_S)
    has_positive = is_positive.any(axis=1)
    if not has_positive.any():  # the clip ends within the onset
        is_positive, has_positive = clip.presence, clip.presence.any(axis=1)
    rows = np.r_[
        rng.permutation(np.flatnonzero(is_audible & has_positive))[:_POSITIVE_ROWS],
        rng.permutation(np.flatnonzero(is_audible & ~has_positive))[:_OTHER_ROWS],
    ]
    return histograms[rows], is_positive[rows], is_negative[rows]


def draw_tag_examples(clips: Sequence[TagClip], encoder: Encoder, rng: Generator) -> TagExamples:
    """Draw rows from each clip as it is and from augmented variants. Clips of rare tags get more variants."""
    has_tag = np.array([clip.has_tag for clip in clips])
    has_tag = np.column_stack([has_tag, ~has_tag.any(axis=1)])  # counterexamples are counted like a tag
    clip_counts = has_tag.sum(axis=0)
    parts = []
    for index, clip in enumerate(tqdm(clips, "augmenting", leave=False, unit="clip", disable=None)):
        variant_count = np.clip(
            VARIANTS_PER_TAG // clip_counts[has_tag[index]].min(), 2, MAX_VARIANTS_PER_CLIP
        )
        for variant in range(variant_count):
            columns = _draw_rows(augment_clip(clip, rng) if variant % 8 else clip, encoder, rng)
            parts.append((*columns, np.full(len(columns[0]), index)))
    return TagExamples(*map(np.concatenate, zip(*parts, strict=True)))
