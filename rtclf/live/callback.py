"""The audio callback. It is compiled, so it never waits for the GIL, and it cannot allocate.

It fills a ring buffer with entries of 192 downmixed samples, each stamped with its arrival time. At 16 kHz it
also runs the signal chain, and adds the frame's estimates to the entry.
"""

from typing import Any

import numpy as np
from numba import types

from ..audio.downmix import downmix_samples
from ..chain.constants import BLOCK_SAMPLES, FRAME_SAMPLES, MAX_SAMPLE
from ..jit.compiler import compile_entry, kernel
from ..jit.memory import POINTER, Pointer, Record, make_record_view, offset_pointer, to_pointer
from ..stream import link_process_samples, linked_process_samples
from .clock import call_clock
from .ring_buffer import get_next_entry, publish_entry

_INPUT_OVERFLOW, _CONTINUE = 2, 0  # from portaudio.h
_ENTRY_BLOCKS = FRAME_SAMPLES // BLOCK_SAMPLES

# PaStreamCallback: input, output, frame count, time info, status flags, user data.
SIGNATURE = types.intc(POINTER, POINTER, types.ulong, POINTER, types.ulong, POINTER)

# An entry is a stamp, the samples and a row of estimates. The offsets count float32 values.
_view_stamp = make_record_view(np.dtype([("lag_s", np.float64), ("has_overflow", np.float64)]))
ENTRY_SAMPLES = 4
ENTRY_ROW = ENTRY_SAMPLES + FRAME_SAMPLES

_INTEGER_FIELDS = (
    # Set before the stream starts. `params` is 0 if the callback does not run the chain.
    *("mixed_channels", "first_channel", "sample_stride", "row_floats", "clock_argument"),
    *(
        "ring",
        "block",
        "downmix_state",
        "params",
        "chain_state",
        "clock_function",
        "clock_reading",
    ),  # addresses
    # Written by the callback.
    *("block_count", "overflow_count", "was_flagged", "bad_sample_count", "silent_block_count"),
)
STATE: np.dtype[Any] = np.dtype(
    [
        *((name, np.int64) for name in _INTEGER_FIELDS),
        ("block_s", np.float64),
        ("seconds_per_tick", np.float64),
    ]
)
_view_state = make_record_view(STATE)
_view_reading = make_record_view(np.dtype([("ticks", np.int64), ("nanoseconds", np.int64)]))


@kernel
def _update_stamp(state: Record, entry: Pointer, status: int) -> None:
    """Record the lowest lag of the entry's blocks, and whether one of them follows an overflow."""
    call_clock(state.clock_function, state.clock_argument, state.clock_reading)
    reading, stamp = _view_reading(to_pointer(state.clock_reading)), _view_stamp(entry)
    clock_s = reading.ticks * state.seconds_per_tick + reading.nanoseconds * 1e-9
    if state.block_count % _ENTRY_BLOCKS == 0:
        stamp.lag_s, stamp.has_overflow = np.inf, 0.0
    stamp.lag_s = min(stamp.lag_s, clock_s - (state.block_count + 1) * state.block_s)
    # PortAudio repeats the flag for every block that it cuts from one of the device's buffers.
    is_flagged = status & _INPUT_OVERFLOW != 0
    if is_flagged:
        stamp.has_overflow = 1.0
        state.overflow_count += 1 - state.was_flagged
    state.was_flagged = is_flagged


@kernel
def _copy_valid_samples(state: Record, samples: Pointer, block: Pointer) -> None:
    """Copy the selected channels. An invalid sample becomes 0, since dropping it would shift the time."""
    first, stride, bad_count, has_signal = state.first_channel, state.sample_stride, 0, False
    for index in range(BLOCK_SAMPLES * state.mixed_channels):
        sample = samples[first + index * stride]
        is_valid = abs(sample) < np.float32(MAX_SAMPLE / 4)  # with room for the mix and resampler overshoot
        block[index] = sample if is_valid else np.float32(0)
        bad_count += not is_valid
        has_signal |= sample != 0
    state.bad_sample_count += bad_count
    state.silent_block_count = 0 if has_signal else state.silent_block_count + 1


def process_block(
    samples: Pointer, output: Pointer, sample_count: int, times: Pointer, status: int, user: Pointer
) -> int:
    """Take one block. PortAudio keeps to the block size that a stream asks for, whatever the device's own."""
    state = _view_state(user)
    ring, block = to_pointer(state.ring), to_pointer(state.block)
    entry = get_next_entry(ring)
    mono = offset_pointer(entry, ENTRY_SAMPLES + state.block_count % _ENTRY_BLOCKS * BLOCK_SAMPLES)
    _update_stamp(state, entry, status)
    _copy_valid_samples(state, samples, block if state.mixed_channels > 1 else mono)
    if state.mixed_channels > 1:
        downmix_samples(
            to_pointer(state.downmix_state),
            block,
            np.intp(BLOCK_SAMPLES),
            state.mixed_channels,
            np.intp(1),
            mono,
        )
    if state.params:
        row = offset_pointer(entry, ENTRY_ROW)
        linked_process_samples(
            to_pointer(state.params),
            to_pointer(state.chain_state),
            mono,
            BLOCK_SAMPLES,
            row,
            state.row_floats,
            0,
        )
    state.block_count += 1
    if state.block_count % _ENTRY_BLOCKS == 0:
        publish_entry(ring)
    return _CONTINUE


def compile_callback() -> Any:
    """Return the callback as a Numba cfunc."""
    link_process_samples()
    return compile_entry(process_block, SIGNATURE, callback=True)
