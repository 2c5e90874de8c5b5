"""A lock-free ring buffer that the audio thread fills and one Python thread reads.

The writer never waits. When the reader is a whole buffer behind, the oldest entries are overwritten, and
the reader learns how many it missed. Entry indices never wrap, so they give the time.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from ..jit.compiler import compile_entry, kernel
from ..jit.memory import Pointer, make_record_view, offset_pointer, to_pointer

# `written` comes first: the two atomic operations below find it at the header's own address.
_HEADER = np.dtype([(name, np.int64) for name in ("written", "capacity", "entry_floats", "entries")])
_SPARE_ENTRIES = 2  # the one being written, and the next, whose stores may overtake the count
_view_header = make_record_view(_HEADER)
_LOAD_SIGNATURE = types.int64(types.uintp)
_COUNT_POINTER = ir.IntType(64).as_pointer()


@intrinsic
def _store_release(typing: Any, header: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.fence("release")  # unlike a releasing store, this also holds back the stores that follow
        builder.store_atomic(values[1], builder.bitcast(values[0], _COUNT_POINTER), "monotonic", 8)
        return context.get_dummy_value()

    return types.none(header, types.int64), lower


@intrinsic
def _load_acquire(typing: Any, header: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.fence("acquire")  # a copy made before this load must be over before it
        return builder.load_atomic(builder.bitcast(values[0], _COUNT_POINTER), "acquire", 8)

    return types.int64(header), lower


@kernel
def get_written_count(ring: Pointer) -> int:
    """For the writer: return the number of entries published."""
    return _view_header(ring).written


@kernel
def get_next_entry(ring: Pointer) -> Pointer:
    """For the writer: return the address of the entry being written."""
    header = _view_header(ring)
    return offset_pointer(to_pointer(header.entries), header.written % header.capacity * header.entry_floats)


@kernel
def publish_entry(ring: Pointer) -> None:
    """For the writer: make that entry visible to the reader."""
    _store_release(ring, get_written_count(ring) + 1)


def load_count(address: int) -> int:
    return _load_acquire(to_pointer(address))


def load_count_entry() -> Any:
    return compile_entry(load_count, _LOAD_SIGNATURE).get_overload(_LOAD_SIGNATURE)


class RingBuffer:
    """The memory, and the reader's side. The writer's functions take `to_pointer(ring.address)`."""

    def __init__(self, capacity: int, entry_floats: int) -> None:
        self._capacity = capacity
        self._entries = np.zeros((capacity + _SPARE_ENTRIES, entry_floats), np.float32)
        self._header = np.array([(0, *self._entries.shape, self._entries.ctypes.data)], _HEADER)
        self._load_count = load_count_entry()
        self.address: int = self._header.ctypes.data

    def get_count(self) -> int:
        """Return how many entries have been published."""
        return self._load_count(self.address)

    def copy(self, start: int, stop: int) -> NDArray[np.float32]:
        """Return entries `start` to `stop` (at most `get_count()`), without those already overwritten."""
        start = max(start, stop - self._capacity)
        first = start % len(self._entries)
        entries = self._entries[first : first + stop - start].copy()
        if len(entries) < stop - start:
            entries = np.concatenate([entries, self._entries[: stop - start - len(entries)]])
        overwritten_count = self.get_count() - self._capacity - start  # also while this thread was copying
        return entries[overwritten_count:] if overwritten_count > 0 else entries
