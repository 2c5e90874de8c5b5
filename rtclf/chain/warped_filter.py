"""A filter across the warped delay line, whose response is given as one gain for each band.

The weights are the windowed inverse DFT of the gains. They are symmetric about the centre tap, so the phase
is that of 16 all-pass sections whatever the gains are, and a gain change modulates only the amplitude.
"""

import numpy as np

from ..jit.compiler import always_inline, keep_compact, kernel, never_inline
from ..jit.memory import ConstantTable, Pointer, Record, make_record_view
from ..jit.simd import LANES, ZERO, broadcast, load, multiply_add, store
from .api import ERROR_INVALID_SAMPLE, ERROR_INVALID_SIZE, are_samples_valid
from .constants import BANDS, FRAME_SAMPLES, TAPS
from .delay_line import HANN, WARP_FLOAT32, advance_delay_line

CENTRE_TAP = TAPS // 2
MAX_HOLD_BACK_SAMPLES = 2 * FRAME_SAMPLES
RAMP_SAMPLES = 64
MAX_GAIN = 1e6
ERROR_INVALID_GAIN = -3

_RING_SAMPLES = 512  # a power of two above MAX_HOLD_BACK_SAMPLES
_MAX_GAIN = np.float32(MAX_GAIN)
_SUBNORMAL_GUARD = np.float32(1e-20)  # subnormal taps would be slow in digital silence

# Element k of a weight vector belongs to taps 16 − k and 16 + k, so the centre tap's is halved. Tap 0 has
# no weight. The window's square root keeps the bands sharper than the window, with little ripple between.
_WINDOW = HANN[CENTRE_TAP:] ** 0.5 * np.r_[0.5, np.ones(CENTRE_TAP - 1)]
_BAND_SPECTRA = np.eye(BANDS)[:, [*range(BANDS), BANDS - 1]]  # the last band extends to 8 kHz
_BAND_WEIGHTS = ConstantTable(np.fft.irfft(_BAND_SPECTRA)[:, :CENTRE_TAP] * _WINDOW)

FILTER_STATE = np.dtype(
    [("taps", "f4", (2 * TAPS,))]  # the taps alternate between two buffers
    + [(name, "f4", (CENTRE_TAP,)) for name in ("weights", "target_weights", "weight_steps")]
    + [
        (name, "i4")
        for name in ("hold_back_samples", "ring_index", "frame_offset", "ramp_left", "is_started")
    ]
    + [("ring", "f4", (_RING_SAMPLES,))]
)
FILTER_STATE_SIZE = FILTER_STATE.itemsize // 4  # in floats
_as_filter_state = make_record_view(FILTER_STATE)


@kernel
def init_filter(memory: Pointer, hold_back_samples: int) -> int:
    """Start a stream with unit gains. Returns 0 or ERROR_INVALID_SIZE."""
    if not 0 <= hold_back_samples <= MAX_HOLD_BACK_SAMPLES:
        return ERROR_INVALID_SIZE
    for index in range(FILTER_STATE_SIZE):
        memory[index] = ZERO
    state = _as_filter_state(memory)
    state.hold_back_samples = hold_back_samples
    state.weights[0] = np.float32(0.5)
    return 0


@kernel
def _are_gains_valid(gains: Pointer, count: int) -> bool:
    always_inline()
    is_valid = True
    for index in range(count):
        is_valid &= (gains[index] >= ZERO) & (gains[index] <= _MAX_GAIN)  # false for NaN
    return is_valid


@kernel
def _start_ramp(state: Record, gains: Pointer) -> None:
    keep_compact()
    for index in range(0, CENTRE_TAP, LANES):
        target = broadcast(0)
        for band in range(BANDS):
            target = multiply_add(load(_BAND_WEIGHTS, band * CENTRE_TAP + index), gains[band], target)
        store(state.target_weights, index, target)
        store(state.weight_steps, index, (load(state.weights, index) - target) * (1 / RAMP_SAMPLES))
    state.ramp_left = RAMP_SAMPLES if state.is_started else 1


@kernel
def set_filter_gains(memory: Pointer, gains: Pointer) -> int:
    """Ramp to 16 amplitude gains from the next sample on. Returns 0 or ERROR_INVALID_GAIN."""
    if not _are_gains_valid(gains, BANDS):
        return ERROR_INVALID_GAIN
    _start_ramp(_as_filter_state(memory), gains)
    return 0


@kernel
def _filter_sample(state: Record, sample: float) -> float:
    never_inline()
    weights = state.weights
    if state.ramp_left > 0:
        steps_left = state.ramp_left = state.ramp_left - 1
        for index in range(0, CENTRE_TAP, LANES):
            step, target = load(state.weight_steps, index), load(state.target_weights, index)
            store(weights, index, multiply_add(step, steps_left, target))

    ring_index = state.ring_index = (state.ring_index + 1) & (_RING_SAMPLES - 1)
    state.ring[ring_index] = sample + _SUBNORMAL_GUARD
    delayed = state.ring[(ring_index - state.hold_back_samples) & (_RING_SAMPLES - 1)]
    offset = (ring_index & 1) * TAPS
    taps = state.taps + offset
    advance_delay_line(state.taps + (TAPS - offset), delayed, WARP_FLOAT32, taps)
    result = ZERO
    for index in range(CENTRE_TAP):
        result += weights[index] * (taps[CENTRE_TAP - index] + taps[CENTRE_TAP + index])
    return result


@kernel
def filter_samples(
    memory: Pointer,
    samples: Pointer,
    sample_count: int,
    frame_gains: Pointer,
    row_count: int,
    output: Pointer,
) -> int:
    """Filter `samples` into `output`, which may be the same buffer. Returns 0 or an error code.

    `frame_gains` has `row_count` rows of 16 gains: none, or one for each frame that the samples complete. The
    ramp to a row starts at the end of its frame. An error leaves the state and `output` unchanged.
    """
    state = _as_filter_state(memory)
    frame_count = (sample_count - (FRAME_SAMPLES - state.frame_offset)) // FRAME_SAMPLES + 1
    if sample_count < 0 or (row_count != 0 and row_count != frame_count):
        return ERROR_INVALID_SIZE
    if not are_samples_valid(samples, sample_count):
        return ERROR_INVALID_SAMPLE
    if not _are_gains_valid(frame_gains, row_count * BANDS):
        return ERROR_INVALID_GAIN
    row = 0
    for index in range(sample_count):
        output[index] = _filter_sample(state, samples[index])
        state.is_started = 1
        state.frame_offset += 1
        if state.frame_offset == FRAME_SAMPLES:
            state.frame_offset = 0
            if row < row_count:
                _start_ramp(state, frame_gains + row * BANDS)
                row += 1
    return 0
