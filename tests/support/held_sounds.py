"""Source-filter imitations of held speech sounds at 16 kHz, whose pitch and noise are known exactly."""

import numpy as np
from scipy.signal import butter, lfilter, sosfilt

RATE_HZ = 16_000
LEVEL = 0.1


def _normalize_rms(samples):
    return LEVEL * samples / samples.std()


def apply_formants(source):
    for centre_hz, bandwidth_hz in ((650, 90), (1100, 110), (2500, 170)):
        pole = np.exp((2j * centre_hz - bandwidth_hz) * np.pi / RATE_HZ)
        source = lfilter([1], [1, -2 * pole.real, abs(pole) ** 2], source)
    return _normalize_rms(source[800:])


def make_vowel(pitch_hz, duration_s=0.2, glide=0.0):
    """`glide` is the relative rise in pitch from start to end; the middle has `pitch_hz`."""
    sample_count = round(duration_s * RATE_HZ)
    contour_hz = pitch_hz * (1 + glide * (np.arange(-800, sample_count) / sample_count - 0.5))
    phase = 2 * np.pi * np.cumsum(contour_hz) / RATE_HZ
    return apply_formants(sum(np.sin(k * phase) / k**1.5 for k in range(1, int(5000 / pitch_hz))))


def make_hiss(duration_s=0.2, seed=0):
    white = np.random.default_rng(seed).standard_normal(round(duration_s * RATE_HZ))
    return _normalize_rms(sosfilt(butter(2, (3500, 6000), "bandpass", fs=RATE_HZ, output="sos"), white))


def make_voiced_fricative(pitch_hz, duration_s=0.2):
    """A hum and a hiss of equal power."""
    phase = 2 * np.pi * pitch_hz * np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    return _normalize_rms(_normalize_rms(np.sin(phase) + 0.4 * np.sin(2 * phase + 1)) + make_hiss(duration_s))
