"""Find voiced, mixed and unvoiced segments from speech, by periodicity and spectral balance alone."""

import numpy as np
from scipy.signal import butter, sosfiltfilt

from rtclf.chain.constants import RATE_HZ

from .pitch import HOP_SAMPLES, WINDOW_SAMPLES, track_pitch
from .segment import MIN_DURATION_S, filter_voice_band

CATEGORIES = ("voiced", "mixed", "unvoiced")
SEGMENT_SAMPLES = round(MIN_DURATION_S * RATE_HZ)
_WINDOWS = (SEGMENT_SAMPLES - WINDOW_SAMPLES) // HOP_SAMPLES + 1
_HIGH_BAND = butter(4, 2500, "highpass", fs=RATE_HZ, output="sos")


def find_segments(speech: np.ndarray) -> dict[str, np.ndarray]:
    """Return the start indices of the 80 ms segments of 16 kHz `speech`, by category.

    voiced: loud and periodic, with a steady pitch and little noise. These are vowels and some sonorants.
    mixed: periodic below 1 kHz, with noise above 2.5 kHz that has at least 5 % of the power.
    unvoiced: aperiodic, and mostly above 2.5 kHz.
    """
    if len(speech) < SEGMENT_SAMPLES:
        return {category: np.empty(0, int) for category in CATEGORIES}
    full_band, low, high = map(
        track_pitch, (speech, filter_voice_band(speech), sosfiltfilt(_HIGH_BAND, speech))
    )
    loudness_db = full_band.level_db - np.percentile(full_band.level_db, 95)
    high_db = high.level_db - full_band.level_db
    voice_pitch = (low.pitch_hz < 500) & (low.periodicity > 0.8)
    windows = {
        "voiced": voice_pitch & (full_band.periodicity > 0.8) & (loudness_db > -10) & (high_db < -10),
        "mixed": voice_pitch & (high.periodicity < 0.4) & (loudness_db > -25) & (high_db > -13),
        "unvoiced": (full_band.periodicity < 0.4) & (loudness_db > -25) & (high_db > -3),
    }
    steady_level = np.ptp(_group_windows(full_band.level_db), axis=1) < 6
    steady_pitch = np.ptp(_group_windows(np.log(low.pitch_hz)), axis=1) < 0.1
    steady = {"voiced": steady_pitch, "mixed": steady_pitch, "unvoiced": True}
    return {
        category: HOP_SAMPLES
        * np.flatnonzero(_group_windows(windows[category]).all(axis=1) & steady_level & steady[category])
        for category in CATEGORIES
    }


def _group_windows(track: np.ndarray) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(track, _WINDOWS)
