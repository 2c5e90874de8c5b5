"""Random changes that keep a sound's class: a source's speed, equaliser and room; a mixture's channel."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft

from rtclf.chain.constants import RATE_HZ

from ..data.degradations import (
    apply_telephone_band,
    clip_peaks,
    generate_noise_floor,
    limit_bandwidth,
    quantize_mu_law,
)
from ..data.rooms import simulate_rir
from ..data.signal_ops import (
    Samples,
    choose_option,
    compute_rms,
    db_to_amplitude,
    draw_bernoulli,
    draw_log_uniform,
    seconds_to_samples,
)

_ROOM_POOL_SIZE = 64
_NEW_ROOM_PROBABILITY = 0.1
_MEASURED_ROOM_PROBABILITY = 0.3
_CURVE_POINTS = 256
_LOW_PASS_CUTOFFS_HZ = (3400, 3700, 3900, 5200)
_TELEPHONE_FILTERS = ((2, 200), (4, 300), (6, 300), (8, 300))  # order, low edge in Hz


def compute_clarity_db(rir: Samples) -> float:
    """Return C50: the energy of the first 50 ms of `rir` relative to that of the rest."""
    early, late = np.split(rir.astype(float) ** 2, [seconds_to_samples(0.05)])
    return float(10 * np.log10(early.sum() / (late.sum() + 1e-12)))


def draw_equalizer(rng: Generator, bin_count: int) -> Samples:
    """Return a smooth random gain for each bin of a real FFT, sometimes with a low-pass or a high-pass."""
    frequency_hz = np.linspace(1, RATE_HZ / 2, _CURVE_POINTS)
    knots = np.linspace(np.log(60), np.log(RATE_HZ / 2), 8)
    knots_db = rng.normal(0, rng.uniform(0, 5), len(knots)) + rng.normal(0, 2) * (knots - knots.mean())
    gain = db_to_amplitude(np.interp(np.log(frequency_hz), knots, knots_db))
    if draw_bernoulli(rng, 0.12):
        gain /= np.sqrt(1 + (frequency_hz / draw_log_uniform(rng, 2500, 7500)) ** rng.choice([4, 8, 40]))
    if draw_bernoulli(rng, 0.15):
        gain /= np.sqrt(1 + (draw_log_uniform(rng, 60, 400) / frequency_hz) ** rng.choice([2, 4, 8]))
    ramp = np.linspace(0, 1, -(-bin_count // (_CURVE_POINTS - 1)), endpoint=False, dtype=np.float32)
    start, rise = gain[:-1, None].astype(np.float32), np.diff(gain)[:, None].astype(np.float32)
    return (start + rise * ramp).ravel()[:bin_count]


class SourceAugmenter:
    """Changes speed, equaliser and room in one pair of FFTs. Results have `sample_count` samples."""

    def __init__(self, rng: Generator, min_sample_count: int, rirs: Sequence[Samples] = ()) -> None:
        self._rng, self._rirs = rng, rirs
        self.sample_count = int(fft.next_fast_len(min_sample_count, real=True))
        self._rooms: list[tuple[np.ndarray, float]] = []

    def draw_input_length(self, speed_octaves: float) -> int:
        """Return the sample count of an excerpt for `augment`, which sets the speed."""
        speed = 2 ** self._rng.triangular(-speed_octaves, 0, speed_octaves)
        return int(fft.next_fast_len(int(self.sample_count * speed), real=True))

    def augment(self, excerpt: Samples, room_probability: float) -> tuple[Samples, float]:
        """Return the changed excerpt and its room's C50 in dB, which is infinite without a room."""
        rng, bin_count = self._rng, self.sample_count // 2 + 1
        original = fft.rfft(excerpt)
        spectrum = np.zeros(bin_count, np.complex64)
        spectrum[1 : len(original)] = original[1:bin_count]
        if (missing_count := bin_count - len(original)) > 0 and draw_bernoulli(rng, 0.7):
            # Slowing down empties the top of the band; a mirror image keeps that from marking the class.
            spectrum[len(original) :] = original[::-1][:missing_count].conj() * np.float32(
                rng.uniform(0.3, 1)
            )
        spectrum *= draw_equalizer(rng, bin_count)
        clarity_db = np.inf
        if draw_bernoulli(rng, room_probability):
            transfer_function, clarity_db = self._draw_room()
            spectrum *= transfer_function
        return fft.irfft(spectrum, self.sample_count), clarity_db

    def _draw_room(self) -> tuple[np.ndarray, float]:
        rng = self._rng
        if len(self._rooms) == _ROOM_POOL_SIZE and not draw_bernoulli(rng, _NEW_ROOM_PROBABILITY):
            return choose_option(rng, self._rooms)
        if self._rirs and draw_bernoulli(rng, _MEASURED_ROOM_PROBABILITY):
            rir = choose_option(rng, self._rirs)
            # A leading delay would shift the sound against its labels.
            rir = rir[max(int(np.argmax(abs(rir) > 0.3 * abs(rir).max())) - 8, 0) :]
        else:
            rir = simulate_rir(rng, draw_log_uniform(rng, 0.15, 3.0), rng.uniform(-12, 12))
        self._rooms.append((fft.rfft(rir, self.sample_count), compute_clarity_db(rir)))
        del self._rooms[:-_ROOM_POOL_SIZE]
        return self._rooms[-1]


class ChannelAugmenter:
    """What a real capture adds to a mixture: clipping, a noise floor, a narrow band or companding."""

    def __init__(self, rng: Generator, sample_count: int) -> None:
        self._rng, self._sample_count = rng, sample_count
        self._floors = [generate_noise_floor(rng, 2 * sample_count, pole) for pole in (0, 0.5, 0.9, 0.98)]

    def draw_noise_floor(self) -> Samples:
        """Return a read-only view of coloured noise with an RMS near 1."""
        start = self._rng.integers(self._sample_count)
        return choose_option(self._rng, self._floors)[start : start + self._sample_count]

    def augment(self, mixture: Samples) -> Samples:
        rng, rms = self._rng, compute_rms(mixture)
        if draw_bernoulli(rng, 0.06):
            mixture = clip_peaks(mixture, rms * draw_log_uniform(rng, 0.6, 3))
        if draw_bernoulli(rng, 0.15):  # below the 30 dB range, so the targets stay true
            mixture = mixture + self.draw_noise_floor() * (rms * db_to_amplitude(rng.uniform(-65, -35)))
        if draw_bernoulli(rng, 0.12):
            if draw_bernoulli(rng, 0.3):
                mixture = quantize_mu_law(mixture * (db_to_amplitude(rng.uniform(-40, -15)) / (rms + 1e-12)))
            if draw_bernoulli(rng, 0.5):
                return limit_bandwidth(mixture, choose_option(rng, _LOW_PASS_CUTOFFS_HZ))
            return apply_telephone_band(mixture, *choose_option(rng, _TELEPHONE_FILTERS))
        return mixture
