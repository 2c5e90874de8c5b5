"""Noise sources, filters and editing that the generators share. A Waveform is mono float64 at 16 kHz."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft, signal
from scipy.interpolate import CubicSpline

from rtclf.chain.constants import RATE_HZ

from ..data.signal_ops import db_to_amplitude, mix_at_levels, normalize_rms, seconds_to_samples

Waveform = NDArray[np.float64]
Curve = NDArray[np.float64]

NYQUIST_HZ = RATE_HZ / 2


def make_time_axis(duration_s: float) -> Curve:
    return np.arange(seconds_to_samples(duration_s)) / RATE_HZ


def generate_smooth_noise(rng: Generator, sample_count: int, knot_count: float) -> Curve:
    """Return a cubic spline of about unit variance through `knot_count` independent Gaussian values."""
    knots = rng.standard_normal(int(knot_count) + 3)
    positions = rng.random() + np.linspace(0, knot_count, int(8 * knot_count) + 2)
    coarse = CubicSpline(np.arange(len(knots)), knots)(positions)
    return np.interp(np.linspace(0, len(coarse) - 1, sample_count), np.arange(len(coarse)), coarse)


def generate_modulation(rng: Generator, duration_s: float, rate_hz: float) -> Curve:
    """Return smooth noise at the sample rate, with `rate_hz` knots per second."""
    return generate_smooth_noise(rng, seconds_to_samples(duration_s), duration_s * rate_hz)


def apply_low_pass(samples: Waveform, cutoff_hz: float, order: int = 2) -> Waveform:
    return signal.lfilter(*signal.butter(order, cutoff_hz / NYQUIST_HZ), samples)


def apply_high_pass(samples: Waveform, cutoff_hz: float, order: int = 2) -> Waveform:
    return signal.lfilter(*signal.butter(order, cutoff_hz / NYQUIST_HZ, "highpass"), samples)


def apply_resonator(samples: Waveform, centre_hz: float, quality: float) -> Waveform:
    return signal.lfilter(
        *signal.iirpeak(centre_hz, min(max(quality, centre_hz / 5000), 500), RATE_HZ), samples
    )


def apply_spectral_tilt(
    rng: Generator, samples: Waveform, slope_db: float = 0.0, ripple_db: float = 0.0, corner_hz: float = 30.0
) -> Waveform:
    """Tilt by `slope_db` per octave above `corner_hz` and add random `ripple_db`, keeping the RMS."""
    size = fft.next_fast_len(len(samples), real=True)
    frequencies_hz = fft.rfftfreq(size, 1 / RATE_HZ)
    grid_hz = np.geomspace(10, NYQUIST_HZ, 200)
    response_db = slope_db * np.log2(np.hypot(1, grid_hz / corner_hz))
    response_db += ripple_db * generate_smooth_noise(rng, len(grid_hz), rng.uniform(5, 25))
    response = np.interp(frequencies_hz, grid_hz, db_to_amplitude(response_db), left=0)
    return normalize_rms(fft.irfft(fft.rfft(samples, size) * response, size)[: len(samples)]) * samples.std()


def generate_noise(
    rng: Generator, duration_s: float, slope_db: float = 0.0, ripple_db: float = 0.0, corner_hz: float = 30.0
) -> Waveform:
    return apply_spectral_tilt(
        rng, rng.standard_normal(seconds_to_samples(duration_s)), slope_db, ripple_db, corner_hz
    )


def generate_harmonics(rng: Generator, pitch_hz: Curve, amplitudes: Curve) -> Waveform:
    """Return a unit-RMS tone that follows `pitch_hz`, without the partials that would alias."""
    table_size = 8192
    audible_amplitudes = amplitudes[: max(1, int(NYQUIST_HZ / pitch_hz.max()))]
    spectrum = np.concatenate(
        [[0], audible_amplitudes * np.exp(2j * np.pi * rng.random(len(audible_amplitudes)))]
    )
    cycle = fft.irfft(spectrum, table_size)
    position = np.cumsum(pitch_hz / RATE_HZ) % 1 * table_size
    integer_index = position.astype(int)
    return normalize_rms(
        cycle[integer_index] + (position - integer_index) * (np.roll(cycle, -1) - cycle)[integer_index]
    )


def add_at_time(track: Waveform, start_s: float, samples: Waveform) -> None:
    """Add in place the part of `samples` that overlaps `track` when it starts at `start_s`."""
    start = seconds_to_samples(start_s)
    part = samples[max(0, -start) : max(0, len(track) - start)]
    track[max(0, start) : max(0, start) + len(part)] += part


def apply_fades(samples: Waveform, in_s: float, out_s: float) -> Waveform:
    elapsed_s = np.arange(len(samples)) / RATE_HZ
    return samples * np.minimum(1, elapsed_s / in_s) * np.minimum(1, elapsed_s[::-1] / out_s)


def fix_length(samples: Waveform, duration_s: float) -> Waveform:
    """Truncate or zero-pad to `duration_s`."""
    return np.pad(
        samples[: seconds_to_samples(duration_s)], (0, max(0, seconds_to_samples(duration_s) - len(samples)))
    )


def mix_layers(rng: Generator, *layers: tuple[Waveform, float, float]) -> Waveform:
    """Sum (samples, min_db, max_db) layers, each at a random RMS level in its range."""
    return mix_at_levels([layer[0] for layer in layers], [rng.uniform(*layer[1:]) for layer in layers])
