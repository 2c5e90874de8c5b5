"""The frames of a clean speech recording in which someone speaks."""

import numpy as np
from numpy.typing import NDArray

from rtclf.chain.constants import FRAME_S, FRAME_SAMPLES

from ..data.corpus import Recording
from ..data.signal_ops import Samples

Mask = NDArray[np.bool_]

_BELOW_PEAK_DB, _ABOVE_FLOOR_DB, _MIN_RANGE_DB = 35.0, 8.0, 15.0
_MAX_GAP_S = 0.15


def compute_frame_power(samples: Samples) -> Samples:
    """Return the mean square of each whole frame of `samples`."""
    frames = samples[: len(samples) - len(samples) % FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    return np.einsum("ij,ij->i", frames, frames) / np.float32(FRAME_SAMPLES)


def measure_gap_frames(is_active: Mask) -> NDArray[np.floating]:
    """Return the length of the gap that holds each frame: 0 if active, infinite in a gap at either end."""
    index = np.arange(len(is_active))
    previous = np.maximum.accumulate(np.where(is_active, index, -np.inf))
    following = np.minimum.accumulate(np.where(is_active, index, np.inf)[::-1])[::-1]
    return np.maximum(following - previous - 1, 0)


def label_speech_frames(recording: Recording) -> Mask:
    """Label each frame by the corpus's speech times or, without any, by its level."""
    if recording.speech_intervals_s is not None:
        is_speech = np.zeros(len(recording.samples) // FRAME_SAMPLES, bool)
        for start, stop in np.rint(recording.speech_intervals_s / FRAME_S).astype(int):
            is_speech[start:stop] = True
        return is_speech
    power = compute_frame_power(recording.samples - recording.samples.mean())
    level_db = 10 * np.log10(np.convolve(power, np.ones(3) / 3, "same") + 1e-12)
    floor_db, peak_db = np.percentile(level_db, [5, 97])
    threshold_db = min(max(peak_db - _BELOW_PEAK_DB, floor_db + _ABOVE_FLOOR_DB), peak_db - _MIN_RANGE_DB)
    return measure_gap_frames(level_db > threshold_db) * FRAME_S <= _MAX_GAP_S
