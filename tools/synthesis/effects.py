"""Rooms and studio effects."""

import numpy as np
import soxr
from numpy.random import Generator
from scipy import ndimage

from rtclf.chain.constants import RATE_HZ

from ..data.rooms import apply_rir, simulate_rir
from ..data.signal_ops import (
    db_to_amplitude,
    draw_bernoulli,
    draw_log_uniform,
    normalize_rms,
)
from .signals import (
    Waveform,
    add_at_time,
    apply_high_pass,
    apply_low_pass,
    apply_spectral_tilt,
    generate_modulation,
    generate_noise,
    mix_layers,
)

LEVEL_STEP_SAMPLES = 16


def add_reverberation(rng: Generator, samples: Waveform, rt60_s: float, wet_db: float) -> Waveform:
    """Convolve with a simulated room whose reverberation is `wet_db` above the direct sound."""
    return apply_rir(samples, simulate_rir(rng, rt60_s, -wet_db))


def apply_room(rng: Generator, samples: Waveform) -> Waveform:
    return add_reverberation(rng, samples, draw_log_uniform(rng, 0.15, 1.0), rng.uniform(-14, 4))


def apply_hall(rng: Generator, samples: Waveform) -> Waveform:
    return add_reverberation(rng, samples, draw_log_uniform(rng, 0.4, 2.6), rng.uniform(-20, 0))


def add_room_tone(rng: Generator, samples: Waveform) -> Waveform:
    """Add a noise floor 36 to 55 dB down, which is below the range of the class levels."""
    return mix_layers(
        rng, (samples, 0, 0), (generate_noise(rng, len(samples) / RATE_HZ, rng.uniform(-6, -2), 2), -55, -36)
    )


def add_echo(samples: Waveform, delay_s: float, level_db: float) -> Waveform:
    output = samples.copy()
    for repeat in range(1, 4):
        add_at_time(output, repeat * delay_s, samples * db_to_amplitude(repeat * level_db))
    return output


def apply_chorus(rng: Generator, samples: Waveform) -> Waveform:
    """Add a copy with a randomly modulated delay, which makes the partials beat."""
    positions = np.arange(len(samples))
    delay_s = rng.uniform(0.012, 0.03) + 0.0015 * generate_modulation(
        rng, len(samples) / RATE_HZ, rng.uniform(0.5, 3)
    )
    return samples + rng.uniform(0.4, 1) * np.interp(positions - delay_s * RATE_HZ, positions, samples)


def compress_dynamics(samples: Waveform, threshold_db: float, ratio: float, release_s: float) -> Waveform:
    """Compress peaks more than `threshold_db` above the RMS level by `ratio`, with 3 ms of look-ahead."""
    samples = normalize_rms(samples)
    starts = np.arange(0, len(samples), LEVEL_STEP_SAMPLES)
    peaks_db = 20 * np.log10(np.maximum.reduceat(np.abs(samples), starts) + 1e-9)
    excess_db = ndimage.maximum_filter1d(np.maximum(peaks_db - threshold_db, 0), 7)
    # A running maximum over a ramp is an instant attack with a release of 10 dB per `release_s`.
    ramp_db = 10 * starts / RATE_HZ / release_s
    held_db = ndimage.uniform_filter1d(np.maximum.accumulate(excess_db + ramp_db) - ramp_db, 5)
    return samples * np.interp(np.arange(len(samples)), starts, db_to_amplitude(held_db * (1 / ratio - 1)))


def apply_overdrive(samples: Waveform, drive_db: float) -> Waveform:
    """Saturate like a valve stage, oversampled so that the new partials do not alias."""
    fine = soxr.resample(normalize_rms(samples, drive_db), 1, 3, "LQ")
    return apply_high_pass(soxr.resample(np.tanh(fine + 0.2) - np.tanh(0.2), 3, 1)[: len(samples)], 25)


def apply_guitar_amplifier(rng: Generator, samples: Waveform) -> Waveform:
    driven = apply_overdrive(
        apply_high_pass(samples, draw_log_uniform(rng, 100, 700), 1), rng.uniform(-4, 22)
    )
    return apply_spectral_tilt(
        rng, apply_low_pass(apply_high_pass(driven, 90), rng.uniform(3200, 5500), 4), 0, 3
    )


def apply_mastering(rng: Generator, mix: Waveform) -> Waveform:
    """Equalise, compress and limit, as in mastering."""
    mix = apply_spectral_tilt(rng, mix, rng.uniform(-2.5, 2), 1.5, draw_log_uniform(rng, 500, 2500))
    if draw_bernoulli(rng, 0.6):
        mix = compress_dynamics(mix, rng.uniform(0, 6), rng.uniform(1.5, 4), draw_log_uniform(rng, 0.1, 0.8))
    mix = compress_dynamics(mix, rng.uniform(5, 13), 50, draw_log_uniform(rng, 0.03, 0.2))
    return apply_overdrive(mix, rng.uniform(-14, -5)) if draw_bernoulli(rng, 0.2) else mix
