"""Each head's targets and loss weights, from the stems of a clip."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from rtclf.chain.constants import FRAME_S, RANGE_DB

from ..data.signal_ops import Samples
from .clips import CLIP_FRAMES, Clip
from .kinds import REVERBERATION
from .speech_labels import measure_gap_frames

# Neighbouring estimates of levels and tags are nearly alike, so only these frames are scored.
SCORED_FRAMES = np.r_[0, 3, 7, 14, 22, 34:CLIP_FRAMES:16]
SCORED_ELAPSED_S = (SCORED_FRAMES + 1) * FRAME_S

_MIN_STEADY_WINDOW_FRAMES, _STEADY_LOOKAHEAD_FRAMES = int(4.4 / FRAME_S), round(1.5 / FRAME_S)
_SPARSE_WINDOW_FRAMES = round(1.5 / FRAME_S)
_SPARSE_WEIGHT = 0.3
_FULL_WEIGHT_S = 1.0  # an estimate counts fully once its scene is this old
_TAG_PRESENT_WEIGHT = 3.0  # a tag is rarer in training mixtures than where someone listens for it
_TAG_PRESENT_FRACTION, _TAG_ABSENT_FRACTION = 0.15, 0.01  # of the power; between them a tag is not scored
# Labelling conventions differ in the longest pause that counts as speech: (pause in s, weight in the target).
_PAUSE_CONVENTIONS = ((0.15, 0.35), (0.3, 0.2), (0.6, 0.17), (1.2, 0.14), (3.0, 0.14))
_INAUDIBLE_DB, _AUDIBLE_DB = -18.0, -6.0  # speech against the rest
_ENVELOPE_FRAMES = 33  # about STOI's 384 ms
_BAND_IMPORTANCE = np.r_[0.5, np.ones(12), 0.4, 0.2, 0.2]  # most of intelligibility is from 150 to 4300 Hz


def compute_window_power(
    clip: Clip, stem_power: Samples
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return each stem's power around each scored frame, (scored frames, stems), and loss weights.

    Args:
        stem_power: (stems, CLIP_FRAMES).
    """
    is_changed = clip.change_frame <= SCORED_FRAMES
    scene_start = np.where(is_changed, clip.change_frame, 0)
    scene_stop = np.where(is_changed, CLIP_FRAMES, clip.change_frame)
    if clip.is_sparse:
        stop = SCORED_FRAMES + 1
        start = np.maximum(stop - _SPARSE_WINDOW_FRAMES, 0)
    else:
        stop = np.maximum(SCORED_FRAMES + _STEADY_LOOKAHEAD_FRAMES, scene_start + _MIN_STEADY_WINDOW_FRAMES)
        start, stop = scene_start, np.minimum(stop, scene_stop)
    energy = np.zeros((CLIP_FRAMES + 1, len(stem_power)))
    np.cumsum(stem_power.T, axis=0, out=energy[1:], dtype=float)
    weights = np.minimum(0.1 + (SCORED_FRAMES - scene_start) * FRAME_S / _FULL_WEIGHT_S, 1)
    return energy[stop] - energy[start] + 1e-20, weights * (_SPARSE_WEIGHT if clip.is_sparse else 1)


def compute_level_targets(
    clip: Clip, window_power: NDArray[np.floating], class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return 1 + dB/30 for each scored frame and class, and whether any class sounds in each frame."""
    class_power = np.full((len(SCORED_FRAMES), class_count), 1e-30)
    for stem, power in zip(clip.stems, window_power.T, strict=True):
        if stem.class_index is not None:
            class_power[:, stem.class_index] += power
    strongest = class_power.max(axis=1, keepdims=True)
    targets = np.maximum(1 + 10 * np.log10(class_power / strongest) / RANGE_DB, 0)
    return targets, strongest[:, 0] > np.maximum(0.1 * window_power.sum(axis=1), 1e-12)


def compute_tag_targets(clip: Clip, window_power: NDArray[np.floating]) -> tuple[np.ndarray, np.ndarray]:
    """Return each tag's target in each scored frame, and its loss weight: 0 where it is unknown."""
    fractions = window_power / window_power.sum(axis=1, keepdims=True)
    tags = np.array([stem.tags for stem in clip.stems])
    min_fraction = np.full(tags.shape[1], _TAG_PRESENT_FRACTION)
    min_fraction[REVERBERATION] = 0.5  # a background masks the decays
    is_present = fractions @ (tags == 1) > min_fraction
    return is_present, np.where(
        is_present, _TAG_PRESENT_WEIGHT, fractions @ (tags > 0) < _TAG_ABSENT_FRACTION
    )


def compute_activity_targets(
    is_speech: NDArray[np.bool_], speech_power: Samples, background_power: Samples
) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's probability of being labelled speech, and its loss weight."""
    gap_s = measure_gap_frames(is_speech) * FRAME_S
    targets = sum(weight * (gap_s <= pause_s) for pause_s, weight in _PAUSE_CONVENTIONS)
    speech, background = uniform_filter1d([speech_power, background_power], round(1 / FRAME_S), output=float)
    ratio_db = 10 * np.log10((abs(speech) + 1e-20) / (abs(background) + 1e-20))
    # Speech that cannot be heard would teach the network to guess it under every loud sound.
    audibility = np.interp(ratio_db, [_INAUDIBLE_DB, _AUDIBLE_DB], [0, 1])
    return np.asarray(targets), np.where(targets > 0, audibility, 1)


def compute_band_targets(speech_power: Samples, background_power: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Return the speech share of each (frame, band), and loss weights with a mean of at most about 1.

    Loud cells decide the SI-SDR, and the peaks of each band's envelope the intelligibility.
    """
    power = speech_power + background_power + np.float32(1e-12)
    amplitude = np.sqrt(power)
    envelope = power / (abs(uniform_filter1d(power, _ENVELOPE_FRAMES, axis=0, output=float)) + 1e-12)
    envelope_weights = (0.8 * envelope + 0.1) * _BAND_IMPORTANCE * (1 if speech_power.any() else 0.3)
    return speech_power / power, 0.15 * amplitude / amplitude.mean() + envelope_weights
