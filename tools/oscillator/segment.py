"""Check that a segment of sound is steady, and separate its periodic waveform from its noise."""

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.ndimage import uniform_filter1d
from scipy.optimize import minimize
from scipy.signal import butter, sosfiltfilt

from rtclf.chain.constants import RATE_HZ

from .pitch import HOP_SAMPLES, WINDOW_SAMPLES, PitchTrack, track_pitch
from .spectra import FREQUENCIES_HZ, apply_gain, compute_harmonic_envelope

MIN_DURATION_S = 0.08
MAX_DURATION_S = 30.0
_SILENCE_DBFS = -100
_MAX_LEVEL_RANGE_DB = 20
_MAX_PITCH_RATIO = 1.15  # either side of the median
_MIN_VOICED_FRACTION = 0.1
_EXCERPT_WINDOWS = 7  # 100 ms
_OVERSAMPLING = 4
_EDGE_SAMPLES = 16  # edge effects of resampling
_VOICE_BAND_HZ = 1000
_VOICE_BAND = butter(4, _VOICE_BAND_HZ, fs=RATE_HZ, output="sos")
_ADVICE = "choose one sustained sound, with no pause"


@dataclass(frozen=True, eq=False)
class VoicedPart:
    pitch_hz: float
    waveform: np.ndarray  # up to 100 ms of the segment, less its noisy bands and its glide in pitch and level
    noise_spectrum: np.ndarray  # of the difference between consecutive periods


def validate_segment(samples: ArrayLike) -> np.ndarray:
    """Return 16 kHz samples as floats with zero mean, or raise ValueError."""
    segment = np.asarray(samples)
    if segment.ndim != 1:
        raise ValueError(f"the segment must be mono, with shape (samples,), got {segment.shape}")
    duration_s = len(segment) / RATE_HZ
    if duration_s < MIN_DURATION_S:
        raise ValueError(
            f"the segment is too short: {duration_s:g} s, and the minimum is {MIN_DURATION_S:g} s"
        )
    if duration_s > MAX_DURATION_S:
        raise ValueError(
            f"the segment is too long: {duration_s:g} s, and the maximum is {MAX_DURATION_S:g} s"
        )
    if not np.isfinite(segment).all():
        raise ValueError("the segment must be finite, got NaN or infinity")
    segment = segment - segment.mean(dtype=float)
    if segment.std() < 10 ** (_SILENCE_DBFS / 20):
        raise ValueError(f"the segment is silent: its level is below {_SILENCE_DBFS} dBFS")
    return segment


def filter_voice_band(samples: np.ndarray) -> np.ndarray:
    """Low-pass at 1 kHz, where the voicing of a fricative exceeds its noise."""
    return sosfiltfilt(_VOICE_BAND, samples)


def find_voiced_part(segment: np.ndarray) -> VoicedPart | None:
    """Return the periodic part, or None for a noise. Raise ValueError if the level or pitch is not steady."""
    track = track_pitch(segment)
    range_db = track.level_db.max() - np.percentile(track.level_db, 10)
    if range_db > _MAX_LEVEL_RANGE_DB:
        raise ValueError(f"the segment is not steady: its level spans {range_db:.0f} dB; {_ADVICE}")
    pitch_hz = _find_steady_pitch(track, min_periodicity=0.7)
    voiced_below_hz = RATE_HZ
    if pitch_hz is None:
        low, voiced_below_hz = filter_voice_band(segment), _VOICE_BAND_HZ
        if np.var(low) > _MIN_VOICED_FRACTION * np.var(segment):
            track = track_pitch(low)
            pitch_hz = _find_steady_pitch(track, min_periodicity=0.75)
    if pitch_hz is None:
        if np.mean(track.periodicity > 0.9) > 0.25:
            raise ValueError(f"the segment is not steady: its pitch or its voicing changes; {_ADVICE}")
        return None

    # The excerpt that is most periodic, and nearest to the pitch of the whole.
    costs = np.abs(np.log(track.pitch_hz / pitch_hz)) + 1 - track.periodicity
    window_count = min(_EXCERPT_WINDOWS, len(costs))
    first = int(np.convolve(costs, np.ones(window_count), "valid").argmin())
    excerpt = segment[first * HOP_SAMPLES : (first + window_count - 1) * HOP_SAMPLES + WINDOW_SAMPLES]
    waveform, difference = _remove_glide(excerpt, track.pitch_hz[first : first + window_count], pitch_hz)
    # Differencing doubles the noise power and leaves a notch at each harmonic, which the envelope fills.
    total = compute_harmonic_envelope(waveform, pitch_hz)
    noise = compute_harmonic_envelope(difference, pitch_hz) / 2
    # In so short a sound, up to half of a band's power can repeat by chance.
    noise = np.where((noise < total / 2) & (voiced_below_hz > FREQUENCIES_HZ), noise, total)
    voiced = apply_gain(waveform, np.sqrt(1 - noise / total))
    if np.var(voiced) < _MIN_VOICED_FRACTION:
        return None
    voiced = _normalise_envelope(voiced, pitch_hz) * voiced.std()  # a voice often fades under a steady hiss
    return VoicedPart(pitch_hz, voiced * segment.std(), noise * np.var(segment))


def _is_near_pitch(pitch_hz: np.ndarray, reference_hz: float) -> np.ndarray:
    return np.abs(np.log(pitch_hz / reference_hz)) < np.log(_MAX_PITCH_RATIO)


def _find_steady_pitch(track: PitchTrack, min_periodicity: float) -> float | None:
    """Return the pitch in Hz that 60 % of the windows share, or None."""
    periodic_hz = track.pitch_hz[track.periodicity > min_periodicity]
    if len(periodic_hz) == 0:
        return None
    inlier_hz = periodic_hz[_is_near_pitch(periodic_hz, np.quantile(periodic_hz, 0.5, method="nearest"))]
    return float(np.median(inlier_hz)) if len(inlier_hz) >= 0.6 * len(track.pitch_hz) else None


def _normalise_envelope(samples: np.ndarray, pitch_hz: float) -> np.ndarray:
    """Divide by the envelope, taken over 10 ms or more of whole periods so that it has no ripple."""
    smoothing = round(RATE_HZ / pitch_hz * np.ceil(pitch_hz / 100))
    return samples / np.sqrt(
        uniform_filter1d(uniform_filter1d(samples**2, smoothing), 2 * smoothing).clip(1e-30)
    )


def _remove_glide(
    excerpt: np.ndarray, track_hz: np.ndarray, pitch_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the excerpt at constant pitch and unit level, and its difference across one period.

    A network trained on a fading or gliding vowel reproduces the fade or glide.
    """
    period = RATE_HZ / pitch_hz
    upsampled = soxr.resample(_normalise_envelope(excerpt, pitch_hz), 1, _OVERSAMPLING)
    interpolate = CubicSpline(np.arange(len(upsampled)) / _OVERSAMPLING, upsampled)
    times = np.arange(_EDGE_SAMPLES, len(excerpt) - _EDGE_SAMPLES)

    def warp_time(end_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        warped_times = np.cumsum(np.linspace(end_ratios[0], end_ratios[1], len(times)))
        sample_times = np.arange(warped_times[0] + period, warped_times[-1])
        current, delayed = (
            interpolate(np.interp(sample_times - delay, warped_times, times)) for delay in (0, period)
        )
        return interpolate(
            np.interp(np.arange(warped_times[0], warped_times[-1]), warped_times, times)
        ), current - delayed

    # The track gives the glide roughly. Upper harmonics need it to a small fraction of a sample.
    ratios = np.where(_is_near_pitch(track_hz, pitch_hz), track_hz / pitch_hz, 1.0)
    trend = np.polyfit(WINDOW_SAMPLES / 2 + HOP_SAMPLES * np.arange(len(ratios)), ratios, 1)
    start = np.polyval(trend, times[[0, -1]]).clip(0.8, 1.25)
    best = minimize(
        lambda end_ratios: np.mean(warp_time(end_ratios)[1] ** 2),
        start,
        method="Nelder-Mead",
        bounds=[(0.75, 1.3)] * 2,
        options={"initial_simplex": start + 0.005 * np.eye(3, 2), "xatol": 1e-5},
    )
    return warp_time(best.x)
