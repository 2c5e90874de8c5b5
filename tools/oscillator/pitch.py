"""Pitch and periodicity by normalised autocorrelation. They test the oscillator, so use no model."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rtclf.chain.constants import RATE_HZ

WINDOW_SAMPLES = 640
HOP_SAMPLES = 160
MIN_PITCH_HZ = 55
# Noise through a resonance also repeats for a few cycles, but decorrelates within 6 ms.
_RINGING_SAMPLES = 96
# Every multiple of the period correlates about as well as the period, so this penalty applies per octave.
_OCTAVE_COST = 0.03
_BATCH_WINDOWS = 1000


@dataclass(frozen=True, eq=False)
class PitchTrack:
    """One entry for each 40 ms window, every 10 ms."""

    pitch_hz: np.ndarray  # undefined where the periodicity is low
    periodicity: np.ndarray  # the best correlation 6 to 18 ms apart: about the periodic fraction of the power
    level_db: np.ndarray


def track_pitch(samples: np.ndarray) -> PitchTrack:
    """Analyse mono 16 kHz `samples`, at least WINDOW_SAMPLES of them."""
    windows = np.lib.stride_tricks.sliding_window_view(samples, WINDOW_SAMPLES)[::HOP_SAMPLES]
    starts = range(0, len(windows), _BATCH_WINDOWS)
    return PitchTrack(
        *np.hstack([_measure_windows(windows[start : start + _BATCH_WINDOWS]) for start in starts])
    )


def _measure_windows(windows: np.ndarray) -> np.ndarray:
    windows = windows - windows.mean(axis=1, keepdims=True, dtype=float)
    lags = np.arange(RATE_HZ // MIN_PITCH_HZ + 3)
    products = fft.irfft(np.abs(fft.rfft(windows, 1024)) ** 2)[:, lags]
    energy = np.pad(np.cumsum(windows**2, axis=1), ((0, 0), (1, 0)))
    head, tail = energy[:, WINDOW_SAMPLES - lags], energy[:, -1:] - energy[:, lags]
    period, height = _interpolate_peaks(2 * products / np.maximum(head + tail, 1e-30))
    best = np.argmax(height - _OCTAVE_COST * np.log2(period), axis=1)
    return np.array(
        [
            RATE_HZ / period[np.arange(len(windows)), best],
            np.clip(height[:, _RINGING_SAMPLES:].max(axis=1), 0, 1),
            10 * np.log10(np.maximum(energy[:, -1] / WINDOW_SAMPLES, 1e-20)),
        ]
    )


def _interpolate_peaks(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fractional lag and height of each positive peak from lag 1 on, and height −1 elsewhere."""
    before, centre, after = correlation[:, :-2], correlation[:, 1:-1], correlation[:, 2:]
    # Until the correlation has once been negative, a peak is only a ripple on a slow drift.
    has_crossed_zero = np.minimum.accumulate(centre, axis=1) < 0
    is_peak = (centre > before) & (centre >= after) & (centre > 0) & has_crossed_zero
    before, peak, after = before[is_peak], centre[is_peak], after[is_peak]
    # A cosine through three points. Unlike a parabola, it stays exact for tones of a few samples a period.
    frequency = np.arccos(np.clip((before + after) / (2 * peak), -0.95, 1 - 1e-12))
    phase = np.arctan((after - before) / (2 * peak * np.sin(frequency)))
    period = np.ones_like(centre).cumsum(axis=1)
    period[is_peak] += np.clip(phase / frequency, -0.5, 0.5)
    height = np.full_like(centre, -1)
    height[is_peak] = np.minimum(peak / np.cos(phase), 1)
    return period, height
