"""Band gains, applied to a stream on the front end's warped delay line."""

import copy
import numbers
from functools import cache
from typing import Any, Self

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from .audio.conversion import MonoConverter
from .audio.validation import Floats, to_audio_array, validate_samples
from .chain.api import ERROR_INVALID_SAMPLE
from .chain.constants import BANDS, FRAME_SAMPLES, RATE_HZ, WARP
from .chain.warped_filter import (
    CENTRE_TAP,
    ERROR_INVALID_GAIN,
    FILTER_STATE,
    FILTER_STATE_SIZE,
    MAX_GAIN,
    MAX_HOLD_BACK_SAMPLES,
    filter_samples,
    init_filter,
    set_filter_gains,
)
from .jit.compiler import compile_entry
from .jit.memory import get_field_offset, offset_pointer

_NO_GAINS = np.empty((0, BANDS), np.float32)
_FRAME_OFFSET_INDEX = get_field_offset(FILTER_STATE, "frame_offset") // 4


def _init(state: Floats, hold_back_samples: int) -> int:
    return init_filter(offset_pointer(state, 0), hold_back_samples)


def _set_gains(state: Floats, gains: Floats) -> int:
    return set_filter_gains(offset_pointer(state, 0), offset_pointer(gains, 0))


def _process(state: Floats, samples: Floats, frame_gains: Floats, output: Floats) -> int:
    memory, gains = offset_pointer(state, 0), offset_pointer(frame_gains, 0)
    source, target = offset_pointer(samples, 0), offset_pointer(output, 0)
    return filter_samples(memory, source, len(samples), gains, len(frame_gains), target)


@cache
def _load_entries() -> tuple[Any, ...]:
    """Return the three entries. They hold the GIL, so each call is atomic for threads and signal handlers."""
    buffer = types.float32[::1]
    vector, matrix = (types.Array(types.float32, rank, "C", readonly=True) for rank in (1, 2))
    entries = {
        _init: types.intp(buffer, types.intp),
        _set_gains: types.intp(buffer, vector),
        _process: types.intp(buffer, vector, matrix, buffer),
    }
    return tuple(
        compile_entry(entry, signature).get_overload(signature) for entry, signature in entries.items()
    )


def _raise_invalid_gain(name: str, gains: Floats) -> None:
    index = np.unravel_index(np.argmin((gains >= 0) & (gains <= MAX_GAIN)), gains.shape)
    raise ValueError(
        f"{name}[{', '.join(map(str, index))}] must be an amplitude ratio (not dB) in the range "
        f"[0, {MAX_GAIN:g}], got {gains[index]}"
    )


class WarpedFilter:
    """Applies 16 band gains to a mono 16 kHz stream. The bands are those of `FrontEnd.centres_hz`.

    Gains are amplitude ratios. They start at 1, where the filter is all-pass, and each change is a linear
    ramp of 4 ms. How the input is cut into calls never changes the output.

    hold_back_samples: delays the audio, but not the gains, by 0 to 384 samples. With 192, the gains of a
        frame meet the audio of that frame.
    """

    _hold_back_samples: int
    _state: np.ndarray

    def __init__(self, hold_back_samples: int = 0) -> None:
        if not isinstance(hold_back_samples, numbers.Integral) or not (
            0 <= hold_back_samples <= MAX_HOLD_BACK_SAMPLES
        ):
            raise ValueError(
                f"hold_back_samples must be an integer in the range [0, {MAX_HOLD_BACK_SAMPLES}], "
                f"got {hold_back_samples!r}"
            )
        self._hold_back_samples = int(hold_back_samples)
        self._state = np.empty(FILTER_STATE_SIZE, np.float32)
        self.reset()

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    @property
    def delay_s(self) -> float:
        """The largest group delay, which is at 0 Hz, including the hold-back."""
        return float(self.compute_delay_s(0))

    def compute_delay_s(self, frequency_hz: ArrayLike) -> NDArray[np.float64]:
        """Return the group delay at each frequency, including the hold-back. The gains do not affect it."""
        cosine = np.cos(2 * np.pi * np.asarray(frequency_hz, np.float64) / RATE_HZ)
        section_delay_samples = (1 - WARP**2) / (1 + WARP**2 - 2 * WARP * cosine)
        return (self._hold_back_samples + CENTRE_TAP * section_delay_samples) / RATE_HZ

    def reset(self) -> None:
        """Start a new stream, with unit gains."""
        _load_entries()[0](self._state, self._hold_back_samples)

    def set_gains(self, gains: ArrayLike) -> None:
        """Ramp to `gains`, shape (16,), from the next sample on. Before the first sample there is no ramp."""
        gains = np.ascontiguousarray(gains, np.float32)
        if gains.shape != (BANDS,):
            raise ValueError(f"gains must have shape ({BANDS},), got {gains.shape}")
        if _load_entries()[1](self._state, gains):
            _raise_invalid_gain("gains", gains)

    def process(self, samples: ArrayLike, frame_gains: ArrayLike | None = None) -> Floats:
        """Filter any number of samples, (n,) or (n, 1), and return as many, as float32 of the same shape.

        frame_gains: (frames, 16), a row for each 12 ms frame that `samples` completes, as in the result of
            `FrontEnd.process(samples)`. The ramp to a row starts at the end of its frame. With None, the
            gains stay as they are.

        Invalid input raises ValueError and leaves the stream unchanged.
        """
        audio = to_audio_array(samples, 1)
        mono = audio.ravel() if audio.dtype == np.float32 else MonoConverter(RATE_HZ).process(audio)
        gains = _NO_GAINS
        if frame_gains is not None:
            gains = np.ascontiguousarray(frame_gains, np.float32)
            frame_count = (self._state.view(np.int32).item(_FRAME_OFFSET_INDEX) + len(mono)) // FRAME_SAMPLES
            if gains.shape != (frame_count, BANDS):
                raise ValueError(
                    f"frame_gains must have shape ({frame_count}, {BANDS}), a row for each frame that these "
                    f"{len(mono)} samples complete, got {gains.shape}"
                )
        output = np.empty(len(mono), np.float32)
        status = _load_entries()[2](self._state, mono, gains, output)
        if status == ERROR_INVALID_SAMPLE:
            validate_samples(mono)
        if status == ERROR_INVALID_GAIN:
            _raise_invalid_gain("frame_gains", gains)
        if status:
            raise RuntimeError("another thread used this WarpedFilter, or changed its input, during the call")
        return output[:, None] if audio.ndim == 2 and np.ndim(samples) == 2 else output
