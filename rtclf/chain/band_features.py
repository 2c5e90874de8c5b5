"""The 15 features of each band in a frame. Levels are log2 of power, and no feature depends on the gain."""

import math

import numpy as np

from ..jit.compiler import always_inline, keep_compact, kernel
from ..jit.math import log2
from ..jit.memory import Pointer, Record, allocate_stack
from ..jit.simd import (
    LANES,
    ONE,
    Vector,
    broadcast,
    load,
    make_vector_load,
    maximum,
    minimum,
    multiply_add,
    reduce_sum,
    sqrt,
    store,
)
from .constants import BANDS, FRAME_BLOCKS, FRAME_S
from .filterbank import sum_block_powers
from .layout import FRAME_SPECTRA_SIZE, RING_FRAMES, SPECTRUM_SIZE
from .linear import copy_floats

MEAN_TIME_CONSTANT_S = 1.0
MIN_POWER = np.float32(1e-20)
# The power floor lies 60 dB under the recent peak, which falls at 20 dB a second.
FLOOR_RATIO = np.float32(1e-6)
FLOOR_DECAY = np.float32(10 ** (-2 * FRAME_S))
# The noise floor and the peak follow a smoothed level, and move towards it by these amounts a frame.
SMOOTHING_GAIN, NOISE_FLOOR_RISE, PEAK_FALL = 0.3, 0.03, 0.02

_RING_MASK = RING_FRAMES * FRAME_SPECTRA_SIZE - 1
_MEAN_DECAY = np.float32(math.exp(-FRAME_S / MEAN_TIME_CONSTANT_S))
_PER_BAND = np.float32(1 / BANDS)
_MEAN_POWER, _LAG_1_POWER, _LAG_4_POWER = range(0, 3 * BANDS, BANDS)
_load_bands = make_vector_load(BANDS)

Complex = tuple[Vector, Vector]


@kernel
def compute_band_mean(values: Pointer) -> float:
    always_inline()
    return reduce_sum(_load_bands(values, 0)) * _PER_BAND


@kernel
def _load_earlier(ring: Pointer, slot: int, lag_frames: int) -> Vector:
    always_inline()
    return load(ring, ((slot - lag_frames) & (RING_FRAMES - 1)) * BANDS)


@kernel
def _write_level_features(state: Record, band: int, level: Vector, floor_level: Vector, out: Pointer) -> None:
    """Write features 0, 2, 3, 13 and 14."""
    always_inline()
    levels, slot = state.levels + band, state.ring_slot
    if state.mean_normalizer == ONE:  # the first frame after a reset
        for index in range(0, RING_FRAMES * BANDS, BANDS):
            store(levels, index, level)
        store(state.smoothed_level, band, level)
        store(state.noise_floor, band, level)
        store(state.peak_level, band, level)
    mean = load(state.mean_level, band)
    mean = maximum(multiply_add(level - mean, ONE / state.mean_normalizer, mean), floor_level)
    smoothed = load(state.smoothed_level, band)
    smoothed = multiply_add(level - smoothed, SMOOTHING_GAIN, smoothed)
    noise_floor = maximum(minimum(smoothed, load(state.noise_floor, band) + NOISE_FLOOR_RISE), floor_level)
    peak = maximum(smoothed, load(state.peak_level, band) - PEAK_FALL)
    store(out, 0, level - mean)
    store(out, 2 * BANDS, level - maximum(_load_earlier(levels, slot, 1), floor_level))
    store(out, 3 * BANDS, level - maximum(_load_earlier(levels, slot, 5), floor_level))
    store(out, 13 * BANDS, level - noise_floor)
    store(out, 14 * BANDS, level - peak)
    store(levels, slot * BANDS, level)
    store(state.mean_level, band, mean)
    store(state.smoothed_level, band, smoothed)
    store(state.noise_floor, band, noise_floor)
    store(state.peak_level, band, peak)


@kernel
def find_spectrum(spectra: Pointer, start: int, block: int) -> Pointer:
    """Return the spectrum that lies `block` blocks after the index `start`, modulo the ring's size."""
    always_inline()
    return spectra + ((start + block * SPECTRUM_SIZE) & _RING_MASK)


@kernel
def _correlate(sums: Complex, current: Complex, earlier: Pointer) -> Complex:
    """Return sums + current × the conjugate of the spectrum at `earlier`."""
    always_inline()
    real, imaginary = load(earlier, 0), load(earlier, BANDS)
    return (
        multiply_add(current[1], imaginary, multiply_add(current[0], real, sums[0])),
        multiply_add(current[1], real, sums[1]) - current[0] * imaginary,
    )


@kernel
def _write_coherence(sums: Complex, scale: Vector, earlier_power: Vector, out: Pointer) -> Complex:
    """Normalise a correlation, write its magnitude and return it."""
    always_inline()
    scale = scale / sqrt(earlier_power)
    real, imaginary = sums[0] * scale, sums[1] * scale
    store(out, 0, sqrt(multiply_add(real, real, multiply_add(imaginary, imaginary, 1e-12))))
    return real, imaginary


@kernel
def _compute_phase_difference(previous: Pointer, coherence: Complex) -> Complex:
    """Return a coherence times the conjugate of the previous frame's: real for a steady partial."""
    always_inline()
    a, b = coherence
    c, d = load(previous, 0), load(previous, BANDS)
    store(previous, 0, a + 1e-9)
    store(previous, BANDS, b + 1e-9)
    return multiply_add(a, c, b * d), b * c - a * d


@kernel
def _write_block_features(state: Record, band: int, power: Pointer, out: Pointer) -> None:
    """Write features 4 to 12. Phase shows steady partials that 16 bands cannot resolve, as in music."""
    always_inline()
    spectra, slot, floor = state.spectra + band, state.ring_slot, state.power_floor
    start = slot * FRAME_SPECTRA_SIZE

    magnitudes = broadcast(0)
    lag_1 = lag_4 = lag_8 = lag_24 = lag_48 = (magnitudes, magnitudes)
    for block in range(FRAME_BLOCKS):
        offset = block * SPECTRUM_SIZE
        x = load(spectra, start + offset), load(spectra, start + offset + BANDS)
        magnitudes += sqrt(multiply_add(x[0], x[0], multiply_add(x[1], x[1], floor)))
        lag_1 = _correlate(lag_1, x, find_spectrum(spectra, start, block - 1))
        lag_4 = _correlate(lag_4, x, find_spectrum(spectra, start, block - 4))
        # A lag of whole frames cannot wrap within a frame.
        lag_8 = _correlate(lag_8, x, find_spectrum(spectra, start, -8) + offset)
        lag_24 = _correlate(lag_24, x, find_spectrum(spectra, start, -24) + offset)
        lag_48 = _correlate(lag_48, x, find_spectrum(spectra, start, -48) + offset)
    scale = (1 / FRAME_BLOCKS) / sqrt(load(power, _MEAN_POWER) + floor)
    magnitudes *= scale
    store(out, 4 * BANDS, 1.0 - magnitudes * magnitudes)

    powers = state.powers + band
    _write_coherence(lag_1, scale, load(power, _LAG_1_POWER) + floor, out + 5 * BANDS)
    _write_coherence(lag_4, scale, load(power, _LAG_4_POWER) + floor, out + 6 * BANDS)
    lag_8 = _write_coherence(lag_8, scale, _load_earlier(powers, slot, 1) + floor, out + 7 * BANDS)
    lag_24 = _write_coherence(lag_24, scale, _load_earlier(powers, slot, 3) + floor, out + 8 * BANDS)
    _write_coherence(lag_48, scale, _load_earlier(powers, slot, 6) + floor, out + 9 * BANDS)
    short_real, short_imaginary = _compute_phase_difference(state.coherences + band, lag_8)
    long_real, _ = _compute_phase_difference(state.coherences + (SPECTRUM_SIZE + band), lag_24)
    store(out, 10 * BANDS, short_real)
    store(out, 11 * BANDS, long_real)
    store(out, 12 * BANDS, short_imaginary)


@kernel
def _write_powers(state: Record, band: int, power: Pointer) -> None:
    """Write each band's mean power over the 8 blocks that end 0, 1 and 4 blocks ago."""
    always_inline()
    spectra = state.spectra + (state.ring_slot * FRAME_SPECTRA_SIZE + band)
    first_half, next_three = sum_block_powers(spectra, 4), sum_block_powers(spectra + 4 * SPECTRUM_SIZE, 3)
    last_block = sum_block_powers(spectra + 7 * SPECTRUM_SIZE, 1)
    last_half = next_three + last_block
    store(power, _MEAN_POWER, (first_half + last_half) * (1 / FRAME_BLOCKS))
    store(
        power,
        _LAG_1_POWER,
        (load(state.last_block_power, band) + first_half + next_three) * (1 / FRAME_BLOCKS),
    )
    store(power, _LAG_4_POWER, (load(state.last_half_power, band) + first_half) * (1 / FRAME_BLOCKS))
    store(state.last_block_power, band, last_block)
    store(state.last_half_power, band, last_half)


@kernel
def compute_band_features(state: Record, band_power: Pointer, out: Pointer) -> None:
    """Write the band powers and the features of the frame in slot `ring_slot` of a FEATURE_STATE."""
    keep_compact()
    power = allocate_stack(3, BANDS)
    for band in range(0, BANDS, LANES):
        _write_powers(state, band, power + band)
    copy_floats(power, BANDS, band_power)
    copy_floats(power, BANDS, state.powers + state.ring_slot * BANDS)
    peak_floor = compute_band_mean(power) * FLOOR_RATIO
    state.power_floor = max(max(state.power_floor * FLOOR_DECAY, peak_floor), MIN_POWER)
    state.mean_normalizer = _MEAN_DECAY * state.mean_normalizer + ONE
    floor_level = log2(broadcast(state.power_floor))
    for band in range(0, BANDS, LANES):
        level = log2(load(power, band) + state.power_floor)
        _write_level_features(state, band, level, floor_level, out + band)
        _write_block_features(state, band, power + band, out + band)
    store(out, BANDS, _load_bands(state.mean_level, 0) - compute_band_mean(state.mean_level))
