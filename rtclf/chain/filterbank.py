"""From a frame of samples to its level and the warped spectra of its 8 blocks.

A DC blocker feeds a delay line of 31 all-pass sections; after each block, the 32 taps go through a Hann
window and a DFT. All of that is linear, so running the definition on unit impulses gives matrices that
process a whole block at once. The all-pass sections then no longer wait on each other. Without vectors, the
definition itself is cheaper.
"""

import numpy as np
from numpy.typing import NDArray

from ..jit.compiler import always_inline, keep_compact, kernel
from ..jit.memory import ConstantTable, Pointer, Record, allocate_stack
from ..jit.simd import (
    LANES,
    ONE,
    Vector,
    broadcast,
    interleave,
    load,
    make_broadcast,
    make_vector_load,
    multiply_add,
    reduce_sum,
    reverse_lanes,
    shift_in,
    store,
)
from ..jit.target import TARGET
from .constants import (
    BANDS,
    BLOCK_SAMPLES,
    DC_POLE,
    FRAME_BLOCKS,
    FRAME_SAMPLES,
    RATE_HZ,
    SILENCE_DBFS,
    TAPS,
    WARP,
)
from .delay_line import HANN, WARP_FLOAT32, advance_delay_line
from .layout import SPECTRUM_SIZE
from .linear import (
    TILE_COLUMNS,
    copy_floats,
    load_tile,
    make_four_row_product,
    multiply_four_rows,
    store_four_rows,
)

# The Hann window passes half of the taps' sum, and a sine splits between two mirrored bands.
FULL_SCALE_BAND_POWER = (TAPS / 2) ** 2 / 2


def compute_centres_hz() -> NDArray[np.float64]:
    """Return the centre frequency of each of the 16 bands."""
    angle = np.pi * np.arange(BANDS) / TAPS
    return RATE_HZ / np.pi * np.arctan((1 - WARP) / (1 + WARP) * np.tan(angle))


def _compute_block_response() -> NDArray[np.float64]:
    """Return the taps after a block, for an impulse in each earlier tap and in each first difference."""
    impulses = np.eye(TAPS + BLOCK_SAMPLES)
    taps = impulses[:TAPS]
    for difference in impulses[TAPS:]:
        previous, taps = taps, np.empty_like(taps)
        advance_delay_line(previous, difference + DC_POLE * previous[0], WARP, taps)
    return taps.T


_RESPONSE = _compute_block_response()
_SAMPLES_TO_TAPS = ConstantTable(_RESPONSE[TAPS:])
# Keeps the delay line out of slow subnormal numbers in digital silence.
_IDLE_TAPS = ConstantTable(1e-13 * np.cos(np.arange(TAPS) ** 2))
# All sections are equal, so the response to a tap is that to the tap before it, shifted: a triangular
# Toeplitz matrix, whose first 8 rows give the rest. Only tap 0, the DC blocker, needs a correction.
_QUARTER = TAPS // 4
_FIRST_ROW = np.r_[_RESPONSE[1, 1:], 0]
_TOEPLITZ_ROWS = ConstantTable([_FIRST_ROW, *_RESPONSE[1:_QUARTER]])
_FIRST_TAP_CORRECTION = ConstantTable(_RESPONSE[0] - _FIRST_ROW)
# For k from 1 to 8, the windowed taps k, 32 − k, 16 − k and 16 + k enter the DFT only through four sums: for
# the real and the imaginary parts of the even and the odd bands. They hold taps 8 and 24 twice. Tap 16 has a
# row of its own, and tap 0 has no weight.
_OUTER_WINDOW = ConstantTable(HANN[1 : _QUARTER + 1])
_DFT = np.fft.rfft(np.eye(TAPS))[:, :BANDS] * np.where(np.arange(TAPS) == _QUARTER, 0.5, 1)[:, None]
_COSINES = ConstantTable(_DFT.real[[*range(1, _QUARTER + 1), BANDS]])
_SINES = ConstantTable(_DFT.imag[1 : _QUARTER + 1])
_SINE_SUMS, _FOLDED_SIZE = 3 * _QUARTER, 5 * _QUARTER  # a block's sums: 9 pairs, padding, and 8 pairs
_multiply_four_pair_rows = make_four_row_product(2)

_SILENCE_POWER = np.float32(10 ** (SILENCE_DBFS / 10))
_DC_POLE = np.float32(DC_POLE)
_DC_DECAY = np.float32(0.9)
_DC_IDLE = np.float32(1e-20)
_PER_SAMPLE = np.float32(1 / FRAME_SAMPLES)
_TAP_ROWS = FRAME_BLOCKS + 1
_QUARTER_LANES, _DFT_COLUMNS = min(LANES, _QUARTER), min(TILE_COLUMNS, BANDS)
_load_quarter, _broadcast_quarter = make_vector_load(_QUARTER_LANES), make_broadcast(_QUARTER_LANES)
_broadcast_dft = make_broadcast(_DFT_COLUMNS)


@kernel
def measure_level(state: Record, samples: Pointer) -> tuple[float, bool]:
    """Return a frame's power without its slowly varying DC offset, and whether it is above silence."""
    keep_compact()
    first = samples[0]  # subtracted so that a constant frame has a variance of exactly 0
    sums = squares = load_tile(samples, 0) - first
    squares *= sums
    for index in range(TILE_COLUMNS, FRAME_SAMPLES, TILE_COLUMNS):
        centred = load_tile(samples, index) - first
        sums += centred
        squares = multiply_add(centred, centred, squares)
    mean = reduce_sum(sums) * _PER_SAMPLE
    variance = reduce_sum(squares) * _PER_SAMPLE - mean * mean
    state.dc_normalizer = _DC_DECAY * state.dc_normalizer + ONE
    state.dc_offset += (first + mean - state.dc_offset) / state.dc_normalizer + _DC_IDLE
    if variance > _SILENCE_POWER:
        residual = first + mean - state.dc_offset
        return variance + residual * residual, True
    return variance, False


@kernel
def _add_tap_response(previous: Pointer, taps: Pointer) -> None:
    """Add the response to the previous block's taps: 10 products of quarters, each in a sum of its own."""
    always_inline()
    for lane in range(0, _QUARTER, _QUARTER_LANES):
        out, correction, x = taps + lane, _FIRST_TAP_CORRECTION + lane, previous[0]
        a0 = multiply_add(_load_quarter(correction, 0), x, _load_quarter(out, 0))
        b1 = multiply_add(_load_quarter(correction, 8), x, _load_quarter(out, 8))
        c2 = multiply_add(_load_quarter(correction, 16), x, _load_quarter(out, 16))
        d3 = multiply_add(_load_quarter(correction, 24), x, _load_quarter(out, 24))
        b0 = c0 = c1 = d0 = d1 = d2 = _broadcast_quarter(-0.0)
        for index in range(_QUARTER):
            row = _TOEPLITZ_ROWS + (index * TAPS + lane)
            t0, t1, t2, t3 = (
                _load_quarter(row, 0),
                _load_quarter(row, 8),
                _load_quarter(row, 16),
                _load_quarter(row, 24),
            )
            x = previous[index]
            a0, b0, c0, d0 = a0 + t0 * x, b0 + t1 * x, c0 + t2 * x, d0 + t3 * x
            x = previous[index + 8]
            b1, c1, d1 = b1 + t0 * x, c1 + t1 * x, d1 + t2 * x
            x = previous[index + 16]
            c2, d2 = c2 + t0 * x, d2 + t1 * x
            d3 += t0 * previous[index + 24]
        store(out, 0, a0)
        store(out, 8, b0 + b1)
        store(out, 16, c0 + c1 + c2)
        store(out, 24, (d0 + d1) + (d2 + d3))


@kernel
def _advance_by_blocks(differences: Pointer, taps: Pointer) -> None:
    """From row 0 of `taps`, write the taps after each of a frame's blocks into the following rows."""
    always_inline()
    for block in range(0, FRAME_BLOCKS, 4):
        for tap in range(0, TAPS, TILE_COLUMNS):
            inputs, idle = differences + block * BLOCK_SAMPLES, load_tile(_IDLE_TAPS, tap)
            rows = multiply_four_rows(
                inputs, BLOCK_SAMPLES, BLOCK_SAMPLES, _SAMPLES_TO_TAPS + tap, TAPS, idle
            )
            store_four_rows(taps + ((block + 1) * TAPS + tap), TAPS, rows)
    for block in range(FRAME_BLOCKS):
        _add_tap_response(taps + block * TAPS, taps + (block + 1) * TAPS)


@kernel
def _advance_two_samples(taps: Pointer, differences: Pointer, next_taps: Pointer) -> None:
    always_inline()
    between = allocate_stack(1, TAPS)
    advance_delay_line(taps, differences[0] + _DC_POLE * taps[0], WARP_FLOAT32, between)
    advance_delay_line(between, differences[1] + _DC_POLE * between[0], WARP_FLOAT32, next_taps)


@kernel
def _advance_by_samples(differences: Pointer, taps: Pointer) -> None:
    """Do the same without matrices. Over eight samples, nearly all taps stay in a Cortex-M's registers."""
    keep_compact()
    between = allocate_stack(1, TAPS)
    for block in range(FRAME_BLOCKS):
        previous, current = taps + block * TAPS, taps + (block + 1) * TAPS
        for index in range(block * BLOCK_SAMPLES, (block + 1) * BLOCK_SAMPLES, 8):
            _advance_two_samples(previous, differences + index, between)
            _advance_two_samples(between, differences + (index + 2), between)
            _advance_two_samples(between, differences + (index + 4), between)
            _advance_two_samples(between, differences + (index + 6), current)
            previous = current


_advance_frame = _advance_by_samples if TARGET.is_cortex_m else _advance_by_blocks


@kernel
def _fold_taps(taps: Pointer, folded: Pointer) -> None:
    """Write the DFT's input sums, in pairs: for the even bands, and for the odd bands."""
    always_inline()
    for index in range(0, _QUARTER, _QUARTER_LANES):
        rising, falling = taps + (1 + index), taps + (BANDS - _QUARTER_LANES - index)
        first, last = _load_quarter(rising, 0), reverse_lanes(_load_quarter(falling, BANDS))
        before, after = reverse_lanes(_load_quarter(falling, 0)), _load_quarter(rising, BANDS)
        weight = _load_quarter(_OUTER_WINDOW, index)
        outer, inner = (first + last) * weight, (after + before) * (1.0 - weight)
        store(folded, 2 * index, interleave(outer + inner, outer - inner))
        outer, inner = (first - last) * weight, (after - before) * (1.0 - weight)
        store(folded, _SINE_SUMS + 2 * index, interleave(outer + inner, outer - inner))
    folded[BANDS] = folded[BANDS + 1] = taps[BANDS]


@kernel
def compute_spectra(state: Record, samples: Pointer, spectra: Pointer) -> None:
    """Advance the delay line by one frame of samples, and write the spectra of its 8 blocks."""
    keep_compact()
    differences, first = allocate_stack(FRAME_BLOCKS, BLOCK_SAMPLES), load_tile(samples, 0)
    store(differences, 0, first - shift_in(state.last_sample, first))
    for index in range(TILE_COLUMNS, FRAME_SAMPLES, TILE_COLUMNS):
        store(differences, index, load_tile(samples, index) - load_tile(samples, index - 1))
    state.last_sample = samples[FRAME_SAMPLES - 1]

    taps = allocate_stack(_TAP_ROWS, TAPS)  # row 0 is the previous frame's last block
    copy_floats(state.taps, TAPS, taps)
    _advance_frame(differences, taps)
    copy_floats(taps + FRAME_BLOCKS * TAPS, TAPS, state.taps)

    folded, zeros = allocate_stack(FRAME_BLOCKS, _FOLDED_SIZE), _broadcast_dft(0)
    for block in range(FRAME_BLOCKS):
        _fold_taps(taps + (block + 1) * TAPS, folded + block * _FOLDED_SIZE)
    for block in range(0, FRAME_BLOCKS, 4):
        for band in range(0, BANDS, _DFT_COLUMNS):
            sums, out = folded + block * _FOLDED_SIZE, spectra + (block * SPECTRUM_SIZE + band)
            real = _multiply_four_pair_rows(sums, _FOLDED_SIZE, _QUARTER + 1, _COSINES + band, BANDS, zeros)
            store_four_rows(out, SPECTRUM_SIZE, real)
            sums += _SINE_SUMS
            imaginary = _multiply_four_pair_rows(sums, _FOLDED_SIZE, _QUARTER, _SINES + band, BANDS, zeros)
            store_four_rows(out + BANDS, SPECTRUM_SIZE, imaginary)


@kernel
def sum_block_powers(spectra: Pointer, block_count: int) -> Vector:
    """Return the power of a vector of bands, summed over consecutive blocks."""
    always_inline()
    power = broadcast(-0.0)
    for block in range(block_count):
        real, imaginary = load(spectra, block * SPECTRUM_SIZE), load(spectra, block * SPECTRUM_SIZE + BANDS)
        power += multiply_add(real, real, imaginary * imaginary)
    return power


@kernel
def compute_band_power(state: Record, samples: Pointer, band_power: Pointer) -> None:
    """Advance the delay line by one frame, and write only each band's mean power."""
    keep_compact()
    spectra = allocate_stack(FRAME_BLOCKS, SPECTRUM_SIZE)
    compute_spectra(state, samples, spectra)
    for band in range(0, BANDS, LANES):
        store(band_power, band, sum_block_powers(spectra + band, FRAME_BLOCKS) * (1 / FRAME_BLOCKS))
