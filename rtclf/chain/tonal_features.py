"""The 9 tonal features of each band in a step: how peaked and how steady its sub-band spectrum is.

A 64-point FFT along a band's last 64 blocks resolves partials 10 Hz apart. Those of notes last a fraction of
a second, those of machines indefinitely; those of voices glide, and noise has none. Averaging the pattern of
peaks before measuring it brings out a weak note under a louder sound.
"""

import math

import numpy as np

from ..jit.compiler import always_inline, keep_compact, kernel
from ..jit.math import approximate_log2
from ..jit.memory import ConstantTable, Pointer, Record, allocate_stack
from ..jit.simd import LANES, Vector, broadcast, load, multiply_add, sqrt, store
from .band_features import Complex, find_spectrum
from .constants import BANDS, STEP_S, TONAL_BLOCKS
from .layout import FRAME_SPECTRA_SIZE

SHORT_TERM_S, LONG_TERM_S = 0.15, 1.0  # time constants of the two averaged peak patterns
PEAK_FLOOR = 1e-2  # relative to a band's mean: deeper valleys are random
RMS_OFFSET = 0.1
NEIGHBOUR_BINS = 3  # a peak is measured against the bins this far to each side

_SHORT_GAIN, _LONG_GAIN = (1 - math.exp(-STEP_S / value_s) for value_s in (SHORT_TERM_S, LONG_TERM_S))
_ANGLES = 2 * np.pi * np.arange(TONAL_BLOCKS) / TONAL_BLOCKS
_WINDOW = ConstantTable(0.5 * (1 - np.cos(_ANGLES + np.pi / TONAL_BLOCKS)))
_TWIDDLES = ConstantTable(np.c_[np.cos(_ANGLES), -np.sin(_ANGLES)])
_POINT = 2 * LANES  # floats in one complex point of the FFT
_PADDED_BINS = TONAL_BLOCKS + 2 * NEIGHBOUR_BINS
_SPAN, _MARGIN = TONAL_BLOCKS * LANES, NEIGHBOUR_BINS * LANES
_FLOOR_GAIN = np.float32(TONAL_BLOCKS**2)


@kernel
def _compute_butterfly(a: Complex, b: Complex, c: Complex, d: Complex) -> tuple[Complex, ...]:
    """Return the 4-point DFT."""
    always_inline()
    p, q, r, s = a[0] + c[0], a[1] + c[1], a[0] - c[0], a[1] - c[1]
    t, u, v, w = b[0] + d[0], b[1] + d[1], b[0] - d[0], b[1] - d[1]
    return (p + t, q + u), (r + w, s - v), (p - t, q - u), (r - w, s + v)


@kernel
def _load_point(points: Pointer, index: int) -> Complex:
    always_inline()
    return load(points, index * _POINT), load(points, index * _POINT + LANES)


@kernel
def _store_rotated(point: Pointer, value: Complex, twiddle: int) -> None:
    always_inline()
    cosine, sine = _TWIDDLES[2 * twiddle], _TWIDDLES[2 * twiddle + 1]
    store(point, 0, value[0] * cosine - value[1] * sine)
    store(point, LANES, multiply_add(value[0], sine, value[1] * cosine))


@kernel
def _store_butterfly(points: Pointer, stride: int, values: tuple[Complex, ...], twiddle: int) -> None:
    always_inline()
    store(points, 0, values[0][0])
    store(points, LANES, values[0][1])
    _store_rotated(points + stride * _POINT, values[1], twiddle)
    _store_rotated(points + 2 * stride * _POINT, values[2], 2 * twiddle)
    _store_rotated(points + 3 * stride * _POINT, values[3], 3 * twiddle)


@kernel
def _load_windowed(spectra: Pointer, oldest: int, block: int) -> Complex:
    always_inline()
    spectrum, weight = find_spectrum(spectra, oldest, block), _WINDOW[block]
    return load(spectrum, 0) * weight, load(spectrum, BANDS) * weight


@kernel
def _store_power(powers: Pointer, index: int, value: Complex) -> Vector:
    always_inline()
    power = multiply_add(value[0], value[0], value[1] * value[1])
    store(powers, index * LANES, power)
    return power


@kernel
def _compute_bin_powers(spectra: Pointer, oldest: int, powers: Pointer) -> Vector:
    """Run three radix-4 passes, with each band in a lane. Write the 64 powers and return their sum."""
    always_inline()
    points = allocate_stack(TONAL_BLOCKS, _POINT)
    for n in range(16):
        a, b = _load_windowed(spectra, oldest, n), _load_windowed(spectra, oldest, n + 16)
        c, d = _load_windowed(spectra, oldest, n + 32), _load_windowed(spectra, oldest, n + 48)
        _store_butterfly(points + n * _POINT, 16, _compute_butterfly(a, b, c, d), n)
    for n in range(16):
        x = points + (16 * (n >> 2) + (n & 3)) * _POINT
        values = _compute_butterfly(
            _load_point(x, 0), _load_point(x, 4), _load_point(x, 8), _load_point(x, 12)
        )
        _store_butterfly(x, 4, values, 4 * (n & 3))
    power_sum = broadcast(0)
    for n in range(16):
        x, out = points + 4 * n * _POINT, powers + (4 * (n & 3) + (n >> 2)) * LANES
        a, b, c, d = _compute_butterfly(
            _load_point(x, 0), _load_point(x, 1), _load_point(x, 2), _load_point(x, 3)
        )
        first_half = _store_power(out, 0, a) + _store_power(out, 16, b)
        power_sum += first_half + (_store_power(out, 32, c) + _store_power(out, 48, d))
    return power_sum


@kernel
def _exchange_rms(stored: Pointer, square_sum: Vector) -> tuple[Vector, Vector]:
    """Return a pattern's RMS at the previous step and now, both offset so that they can be divisors."""
    always_inline()
    previous, current = load(stored, 0), sqrt(square_sum * (1 / TONAL_BLOCKS))
    store(stored, 0, current)
    return previous + RMS_OFFSET, current + RMS_OFFSET


@kernel
def _write_pattern_features(patterns: Pointer, pattern_rms: Pointer, levels: Pointer, out: Pointer) -> None:
    """Update the previous, short-term and long-term peak patterns, and write features 1 to 8."""
    always_inline()
    peak_squares = short_squares = long_squares = broadcast(0)
    peak_previous = slope_previous = peak_short = peak_long = short_long = broadcast(0)
    for index in range(TONAL_BLOCKS):
        level, stored = levels + index * LANES, patterns + 3 * BANDS * index
        # Subtracting the neighbours keeps the peaks and removes the slope of the band itself.
        peak = multiply_add(load(level, -_MARGIN) + load(level, _MARGIN), -0.5, load(level, 0) + 1e-6)
        previous, short, long = load(stored, 0), load(stored, BANDS), load(stored, 2 * BANDS)
        peak_squares = multiply_add(peak, peak, peak_squares)
        peak_previous = multiply_add(peak, previous, peak_previous)
        slope_previous = multiply_add(load(level, LANES) - load(level, -LANES), previous, slope_previous)
        peak_short = multiply_add(peak, short, peak_short)
        peak_long = multiply_add(peak, long, peak_long)
        short_long = multiply_add(short, long, short_long)
        short = multiply_add(peak - short, _SHORT_GAIN, short)
        long = multiply_add(peak - long, _LONG_GAIN, long)
        short_squares = multiply_add(short, short, short_squares)
        long_squares = multiply_add(long, long, long_squares)
        store(stored, 0, peak)
        store(stored, BANDS, short)
        store(stored, 2 * BANDS, long)

    # Correlations, so that a few strong partials do not dominate the other features.
    previous_rms, peak_rms = _exchange_rms(pattern_rms, peak_squares)
    previous_short_rms, short_rms = _exchange_rms(pattern_rms + BANDS, short_squares)
    previous_long_rms, long_rms = _exchange_rms(pattern_rms + 2 * BANDS, long_squares)
    store(out, BANDS, peak_rms)
    store(out, 2 * BANDS, short_rms)
    store(out, 3 * BANDS, long_rms)
    scale = (1 / TONAL_BLOCKS) / peak_rms
    store(out, 4 * BANDS, peak_previous * scale / previous_rms)
    store(out, 5 * BANDS, slope_previous * scale / previous_rms)
    store(out, 6 * BANDS, peak_short * scale / previous_short_rms)
    store(out, 7 * BANDS, peak_long * scale / previous_long_rms)
    store(out, 8 * BANDS, short_long * (1 / TONAL_BLOCKS) / (previous_short_rms * previous_long_rms))


@kernel
def compute_tonal_features(state: Record, out: Pointer) -> None:
    """Write the features of the 64 blocks that end with slot `ring_slot` of a FEATURE_STATE."""
    keep_compact()
    levels, oldest = allocate_stack(_PADDED_BINS, LANES) + _MARGIN, (state.ring_slot + 1) * FRAME_SPECTRA_SIZE
    for band in range(0, BANDS, LANES):
        power_sum = _compute_bin_powers(state.spectra + band, oldest, levels)
        scale, flatness = TONAL_BLOCKS / (power_sum + state.power_floor * _FLOOR_GAIN), broadcast(0)
        for index in range(0, _SPAN, 2 * LANES):
            even = approximate_log2(multiply_add(load(levels, index), scale, PEAK_FLOOR))
            odd = approximate_log2(multiply_add(load(levels, index + LANES), scale, PEAK_FLOOR))
            store(levels, index, even)
            store(levels, index + LANES, odd)
            flatness += even + odd
        store(out, band, flatness * (1 / TONAL_BLOCKS))
        for index in range(0, _MARGIN, LANES):  # the spectrum is circular
            store(levels, _SPAN + index, load(levels, index))
            store(levels, index - _MARGIN, load(levels, _SPAN - _MARGIN + index))
        _write_pattern_features(state.peak_patterns + band, state.pattern_rms + band, levels, out + band)
