"""Power spectra: measuring them, comparing them, and making noise that has one."""

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.signal import welch

from rtclf.chain.constants import RATE_HZ

_WINDOW_SAMPLES = 1280
_BIN_HZ = RATE_HZ / _WINDOW_SAMPLES
FREQUENCIES_HZ = fft.rfftfreq(_WINDOW_SAMPLES, 1 / RATE_HZ)
# The 19 third-octave bands centred on 100 Hz to 6.3 kHz.
_BAND_EDGES_HZ = 1000 * 2 ** ((np.arange(-10, 10) - 0.5) / 3)


def compute_power_spectrum(samples: np.ndarray) -> np.ndarray:
    """Return the power at each of FREQUENCIES_HZ. It sums to the variance of the samples."""
    fft_size = min(len(samples), _WINDOW_SAMPLES)
    # A flat-topped window, so that all of a short segment counts and not just its middle.
    spectrum = welch(samples, window=("tukey", 0.5), nperseg=fft_size, nfft=_WINDOW_SAMPLES)[1]
    return spectrum * np.var(samples) / max(spectrum.sum(), 1e-300)


def compute_harmonic_envelope(samples: np.ndarray, pitch_hz: float) -> np.ndarray:
    """Return the power spectrum, averaged over the spacing of the harmonics."""
    return uniform_filter1d(compute_power_spectrum(samples), round(pitch_hz / _BIN_HZ)).clip(1e-30)


def compute_third_octave_powers(spectrum: np.ndarray) -> np.ndarray:
    return np.diff(np.interp(_BAND_EDGES_HZ, FREQUENCIES_HZ + _BIN_HZ / 2, np.cumsum(spectrum)))


def compute_spectrum_error_db(original: np.ndarray, resynthesised: np.ndarray) -> float:
    """Return the RMS difference of two spectra in third octaves, down to 50 dB below the original's power."""
    floor = 1e-5 * original.sum()
    ratios = np.maximum(compute_third_octave_powers(resynthesised), floor) / np.maximum(
        compute_third_octave_powers(original), floor
    )
    return float(np.sqrt(np.mean((10 * np.log10(ratios)) ** 2)))


def apply_gain(samples: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Apply a circular zero-phase filter with an amplitude `gain` for each of FREQUENCIES_HZ."""
    fft_size = fft.next_fast_len(len(samples), real=True)
    gain = np.interp(fft.rfftfreq(fft_size, 1 / RATE_HZ), FREQUENCIES_HZ, gain)
    return fft.irfft(gain * fft.rfft(samples, fft_size), fft_size)[: len(samples)]


def generate_shaped_noise(spectrum: np.ndarray, samples: int, rng: np.random.Generator) -> np.ndarray:
    """Return `samples` values of Gaussian noise with the given power spectrum."""
    white = rng.standard_normal(fft.next_fast_len(max(samples, _WINDOW_SAMPLES), real=True))
    noise = apply_gain(white, np.sqrt(spectrum))
    # The power of a narrow band varies by decibels from one draw to the next, so it is set afterwards.
    return noise[:samples] * np.sqrt(spectrum.sum() / np.mean(noise**2))
