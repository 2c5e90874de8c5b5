"""Downmixing: any sample type and channel count to mono float32.

The output is a weighted sum of the channels. Every weight is 1 / channels, the mean, with two exceptions:

- Empty channels, whose peak level is 20 dB below the strongest channel's, are left out of the other
  channels' divisor. They keep their own weight, so a quiet signal on one of them is not lost.
- A channel of opposite polarity to an earlier one, as from a balanced microphone in a stereo socket,
  is inverted.

The statistics are causal and use samples at fixed stream positions, so chunking does not change the output.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from ..chain.api import are_samples_valid
from ..jit.compiler import compile_entry, kernel
from ..jit.memory import Pointer, offset_pointer
from .validation import Floats, validate_samples

_UPDATE_RATE_HZ = 800
_DECAY = np.float32(0.98)  # of the power and polarity averages, per update: a time constant of 62 ms
_PEAK_DECAY = np.float32(10 ** (-0.3 / _UPDATE_RATE_HZ))  # 3 dB/s outlasts the pauses of speech
_EMPTY_RATIO, _ACTIVE_RATIO = 0.01, 0.02  # of the strongest channel's peak power, with hysteresis
_EMPTY_UPDATES = 16  # consecutive updates below the ratio; the first power estimates are noisy
_POLARITY_THRESHOLD = 25.0  # of a possible 50; unrelated channels have a standard deviation of 3
_TINY = np.float32(1e-30)  # prevents denormals
_MIX_VALUES = 8192  # are mixed at a time, while they are still in the cache

# The state has one row for each channel: these fields, then a polarity score against each other channel.
# Only row 0 uses the first two, the samples between two updates and until the next one.
_STRIDE, _COUNTDOWN = 0, 1
_WEIGHT, _NEXT_WEIGHT, _SIGN, _PREVIOUS, _DIFFERENCE, _RELATIVE, _POWER, _PEAK, _LOW_COUNT, _SCORES = range(
    2, 12
)


def create_downmix_state(sample_rate: float, channels: int) -> Floats:
    """Return the initial state of one stream."""
    state = np.zeros((channels, _SCORES + channels), np.float32)
    state[0, _STRIDE] = int(sample_rate / _UPDATE_RATE_HZ) | 1  # odd: round frequencies do not alias to DC
    state[:, _SIGN], state[:, _PREVIOUS] = 1, np.nan
    return state


@kernel
def _update_weights(state: Pointer, sample: Pointer, channels: int, channel_step: int) -> bool:
    """Update the statistics with one sample of each channel. Return whether a weight must change."""
    row_size, max_peak = _SCORES + channels, _TINY
    for channel in range(channels):
        row, value = offset_pointer(state, channel * row_size), sample[channel * channel_step]
        row[_DIFFERENCE] = np.float32(0) if np.isnan(row[_PREVIOUS]) else value - row[_PREVIOUS]  # no DC
        row[_PREVIOUS], squared = value, row[_DIFFERENCE] * row[_DIFFERENCE]
        row[_POWER] = _DECAY * row[_POWER] + squared + _TINY
        row[_RELATIVE] = squared / row[_POWER]
        row[_PEAK] = max(row[_POWER], _PEAK_DECAY * row[_PEAK])
        max_peak = max(max_peak, row[_PEAK])

    active_count = 0
    for channel in range(channels):
        row = offset_pointer(state, channel * row_size)
        if row[_PEAK] < max_peak * (_EMPTY_RATIO if row[_LOW_COUNT] < _EMPTY_UPDATES else _ACTIVE_RATIO):
            row[_RELATIVE] = 0
            row[_LOW_COUNT] += row[_LOW_COUNT] < _EMPTY_UPDATES
            active_count += row[_LOW_COUNT] < _EMPTY_UPDATES
            continue
        row[_LOW_COUNT] = 0
        active_count += 1
        # A score averages the agreement in sign of those differences that have a similar relative size.
        for index in range(channel):
            other = offset_pointer(state, index * row_size)
            is_similar = (row[_RELATIVE] < 4 * other[_RELATIVE]) & (other[_RELATIVE] < 4 * row[_RELATIVE])
            agreement = np.copysign(np.float32(is_similar), row[_DIFFERENCE] * other[_DIFFERENCE])
            score = row[_SCORES + index] = _DECAY * row[_SCORES + index] + agreement + _TINY
            if abs(score) > _POLARITY_THRESHOLD:
                row[_SIGN] = other[_SIGN] if score > 0 else -other[_SIGN]
                break

    has_changed = False
    for channel in range(channels):
        row = offset_pointer(state, channel * row_size)
        row[_NEXT_WEIGHT] = row[_SIGN] / np.float32(
            active_count if row[_LOW_COUNT] < _EMPTY_UPDATES else channels
        )
        has_changed |= row[_NEXT_WEIGHT] != row[_WEIGHT]
    return has_changed


@kernel
def _mix(
    state: Pointer, samples: Pointer, count: int, channels: int, channel_step: int, mono: Pointer
) -> None:
    """Write `count` weighted sums. Every branch adds in channel order, so the layout changes no bit."""
    row_size = _SCORES + channels
    if channels == 2 and channel_step == 1:
        left, right = state[_WEIGHT], state[row_size + _WEIGHT]
        for index in range(count):
            mono[index] = left * samples[2 * index] + right * samples[2 * index + 1]
        return
    for index in range(count):
        mono[index] = 0
    for channel in range(channels):
        weight, column = state[channel * row_size + _WEIGHT], offset_pointer(samples, channel * channel_step)
        sample_step = channels if channel_step == 1 else 1
        for index in range(count):
            mono[index] += weight * column[index * sample_step]


@kernel
def downmix_samples(
    state: Pointer, samples: Pointer, sample_count: int, channels: int, channel_step: int, mono: Pointer
) -> None:
    """Downmix finite samples into mono[:sample_count] without allocating, as an audio callback requires.

    `channel_step` is the distance between two channels: 1 if interleaved, `sample_count` if planar.
    """
    sample_step = channels if channel_step == 1 else 1
    start, index = 0, int(state[_COUNTDOWN])
    while True:
        is_last = index >= sample_count
        if (
            is_last
            or _update_weights(state, offset_pointer(samples, index * sample_step), channels, channel_step)
            or channels * (index - start) > _MIX_VALUES
        ):
            block, count = offset_pointer(samples, start * sample_step), min(index, sample_count) - start
            _mix(state, block, count, channels, channel_step, offset_pointer(mono, start))
            if is_last:
                break
            start = index
            for channel in range(channels):
                row = offset_pointer(state, channel * (_SCORES + channels))
                row[_WEIGHT] = row[_NEXT_WEIGHT]
        index += int(state[_STRIDE])
    state[_COUNTDOWN] = index - sample_count


def _validate_and_downmix(state: Floats, samples: Floats, channel_step: int, mono: Floats) -> bool:
    """Return False, with `state` unchanged, if one of the flattened `samples` is invalid."""
    is_valid = are_samples_valid(offset_pointer(samples, 0), len(samples))
    if is_valid:
        state_pointer, samples_pointer = offset_pointer(state, 0), offset_pointer(samples, 0)
        downmix_samples(
            state_pointer, samples_pointer, len(mono), len(state), channel_step, offset_pointer(mono, 0)
        )
    return is_valid


@cache
def load_downmix_kernel() -> Any:
    """Compile the kernel, or load it from Numba's cache."""
    samples = types.Array(types.float32, 1, "C", readonly=True)
    signature = types.boolean(types.float32[:, ::1], samples, types.intp, types.float32[::1])
    return compile_entry(_validate_and_downmix, signature)


class Downmixer:
    """Downmixes one stream. Integer PCM is scaled so that its full scale is ±1."""

    def __init__(self, sample_rate: float, channels: int) -> None:
        self._state = create_downmix_state(sample_rate, channels)

    def process(self, audio: np.ndarray) -> Floats:
        """Return C-contiguous mono, (n,), for an array from `to_audio_array`. It may be a view of `audio`.

        An invalid sample raises SampleValueError and leaves the state unchanged.
        """
        samples, kind, is_mono = audio, audio.dtype.kind, len(self._state) == 1
        if kind != "f":
            samples = audio.astype(np.float32)
            samples *= 0.5 ** (8 * audio.itemsize - 1)
            if kind == "u":
                samples -= 1
            if is_mono:
                return samples.ravel()
        elif audio.dtype != np.float32:
            validate_samples(audio)  # before the cast can overflow
            samples = audio.astype(np.float32)
        flat, channel_step = (samples.ravel("F"), len(samples)) if samples.flags.fnc else (samples.ravel(), 1)
        mono = np.empty(0 if is_mono else len(samples), np.float32)  # mono input is only validated
        if not load_downmix_kernel()(self._state, flat, channel_step, mono):
            validate_samples(audio)
        return flat if is_mono else mono
