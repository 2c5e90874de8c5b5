"""Channel degradations of mono 16 kHz signals. Each returns float32 samples of the input's length."""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy import signal

from rtclf.chain.constants import RATE_HZ

from .signal_ops import Samples, compute_rms, db_to_amplitude, normalize_rms

MU = 255
MU_LAW_STEPS = 127


@cache
def _design_low_pass(cutoff_hz: float) -> Samples:
    return signal.ellip(10, 0.2, 90, cutoff_hz, fs=RATE_HZ, output="sos").astype(np.float32)


@cache
def _design_band_pass(order: int, low_hz: float, high_hz: float) -> Samples:
    return signal.butter(order, (low_hz, high_hz), "bandpass", fs=RATE_HZ, output="sos").astype(np.float32)


def _apply_filter(sections: Samples, samples: Samples) -> Samples:
    # In digital silence the filter state would decay into subnormal numbers, which are slow to compute with.
    offset = np.float32(1e-15)
    return signal.sosfilt(sections, samples.astype(np.float32, copy=False) + offset)


def limit_bandwidth(samples: Samples, cutoff_hz: float) -> Samples:
    """Apply a steep low-pass, as a lower sample rate does. Filters are cached: use few `cutoff_hz` values."""
    return _apply_filter(_design_low_pass(cutoff_hz), samples)


def apply_telephone_band(
    samples: Samples, order: int = 6, low_hz: float = 300.0, high_hz: float = 3400.0
) -> Samples:
    """Apply a Butterworth band-pass with `order` poles at each edge. Filters are cached."""
    return _apply_filter(_design_band_pass(order, low_hz, high_hz), samples)


def clip_peaks(samples: Samples, ceiling: float = 1.0) -> Samples:
    """Hard-clip to the amplitude range ±`ceiling`."""
    return np.clip(samples, -ceiling, ceiling).astype(np.float32, copy=False)


def generate_noise_floor(rng: Generator, sample_count: int, pole: float = 0.0) -> Samples:
    """Return Gaussian noise of unit RMS through one low-pass `pole` in [0, 1): 0 is white, 0.98 is brown."""
    white = rng.standard_normal(sample_count, np.float32)
    numerator, denominator = np.array([[1, 0], [1, -pole]], np.float32)
    return normalize_rms(signal.lfilter(numerator, denominator, white) if pole else white)


def add_noise_floor(rng: Generator, samples: Samples, relative_db: float, pole: float = 0.0) -> Samples:
    """Add `generate_noise_floor` noise at `relative_db` relative to the RMS of `samples`."""
    amplitude = compute_rms(samples) * db_to_amplitude(relative_db)
    return samples.astype(np.float32, copy=False) + generate_noise_floor(rng, len(samples), pole) * amplitude


def quantize_mu_law(samples: Samples) -> Samples:
    """Compand to 8 bits and expand, with the continuous curve that G.711 approximates. Full scale is ±1."""
    log_range = float(np.log1p(MU))
    codes = np.rint(np.log1p(MU * np.abs(clip_peaks(samples))) * (MU_LAW_STEPS / log_range))
    return np.copysign(np.expm1(codes * (log_range / MU_LAW_STEPS)) / MU, samples, dtype=np.float32)
