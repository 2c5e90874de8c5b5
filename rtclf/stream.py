"""The Python binding of `rtclf.chain.api`: the compiled entries, and the memory of one stream."""

from collections.abc import Iterator
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numpy.typing import NDArray

from .chain.api import (
    ERROR_INVALID_SIZE,
    PREFETCH_SAMPLES,
    PROCESS_SIGNATURE,
    count_frames,
    get_row_size,
    init_state,
    process_samples,
)
from .chain.layout import STATE, as_params
from .chain.linear import copy_floats
from .jit.compiler import (
    KERNEL_DIGEST,
    NEWLY_CACHED,
    acquire_gil,
    compile_entry,
    keep_compact,
    kernel,
    release_gil,
)
from .jit.memory import (
    Pointer,
    allocate_aligned,
    allocate_stack,
    exchange_flag,
    get_field_offset,
    make_record_view,
    offset_pointer,
    to_pointer,
)
from .model.packing import PackedModel

# Winning the GIL back can take longer than an audio callback may, so calls up to this size keep it.
SHORT_CALL_SAMPLES = 8192
_CACHED_SAMPLES = 1 << 16
_MAX_BACKUP_SIZE = 12_000  # in floats
ERROR_BUSY = -100  # another thread is inside the kernel

# Compiled with the chain, so that no later run compiles anything. Most lie in higher layers, hence by name.
ENTRY_LOADERS = (
    "rtclf.audio.downmix:load_downmix_kernel",
    "rtclf.estimates:load_ratio_entry",
    "rtclf.live.callback:compile_callback",
    "rtclf.live.ring_buffer:load_count_entry",
    "rtclf.outputs.records:load_format_entry",
    "rtclf.scene_tracking:load_scene_entries",
    "rtclf.segmentation.activity:load_activity_entry",
    "rtclf.segmentation.viterbi:load_viterbi_entry",
    "rtclf.stream:_load_init_entry",
    "rtclf.stream:load_process_entry",
    "rtclf.warped_filter:_load_entries",
)
_NOTICE = "compiling for this machine; later runs start at once"

# Precedes the state: one address is quicker to pass than several arguments. It fills a cache line.
_HEADER = np.dtype(
    [
        *((name, "i8") for name in ("params_address", "extras", "frame_count")),
        ("is_busy", "i4", (1,)),
        ("padding", "u1", (36,)),
        ("state", "f4", (0,)),
    ]
)
_as_header = make_record_view(_HEADER)
SAMPLES_TYPE = types.Array(types.float32, 1, "C", readonly=True)
_PROCESS_SIGNATURE = types.int64(types.uintp, SAMPLES_TYPE, types.float32[:, ::1])
_INIT_SIGNATURE = types.boolean(types.uintp, types.float32, types.float32)

# `process_samples`, for compiled code that is built or loaded after `link_process_samples()`.
linked_process_samples = types.ExternalFunction("rtclf_process_samples", PROCESS_SIGNATURE)


def load_chain_entry() -> Any:
    """Compile or load the one copy of the chain, as a C function of PROCESS_SIGNATURE."""
    return compile_entry(process_samples, PROCESS_SIGNATURE, callback=True, notice=_NOTICE, _nrt=False)


@cache
def _link_chain() -> Iterator[str]:
    add_symbol(linked_process_samples.symbol, load_chain_entry().address)
    return iter(ENTRY_LOADERS if process_samples in NEWLY_CACHED else ())


def link_process_samples() -> None:
    """Define `linked_process_samples`. If that needs compiling, also compile every other entry."""
    for loader in _link_chain():  # a loader that calls this function continues the same iterator
        resolve_name(loader)()


@kernel
def _process_in_pieces(
    params: Pointer, state: Pointer, samples: Pointer, count: int, rows: Pointer, capacity: int, extras: int
) -> int:
    """`process_samples` for input beyond the cache: validating all of it first would read it twice."""
    keep_compact()
    backup, state_size = allocate_stack(1, _MAX_BACKUP_SIZE), as_params(params).state_size
    copy_floats(state, state_size, backup)
    used = 0
    for start in range(0, count, PREFETCH_SAMPLES):
        size = min(PREFETCH_SAMPLES, count - start)
        status = linked_process_samples(
            params, state, samples + start, size, rows + used, capacity - used, extras
        )
        if status < 0:
            copy_floats(backup, state_size, state)
            return status
        used += status * get_row_size(params, extras)
    return 0


def _process(address: int, samples: NDArray[np.float32], rows: NDArray[np.float32]) -> int:
    """Fill `rows`, whose shape must be exact. Return the first row's frame number, or an error."""
    header = _as_header(to_pointer(address))
    if exchange_flag(header.is_busy, 1):
        return ERROR_BUSY
    params, state, extras = to_pointer(header.params_address), header.state, header.extras
    status = ERROR_INVALID_SIZE
    if len(rows) == count_frames(state, len(samples)) and rows.shape[1] == get_row_size(params, extras):
        is_long_call = len(samples) > SHORT_CALL_SAMPLES
        if is_long_call:
            thread_state = release_gil()
        inputs, outputs = offset_pointer(samples, 0), offset_pointer(rows, 0)
        if len(samples) > _CACHED_SAMPLES and as_params(params).state_size <= _MAX_BACKUP_SIZE:
            status = _process_in_pieces(params, state, inputs, len(samples), outputs, rows.size, extras)
        else:
            status = linked_process_samples(params, state, inputs, len(samples), outputs, rows.size, extras)
        if is_long_call:
            acquire_gil(thread_state)
    if status >= 0:
        status = header.frame_count
        header.frame_count += len(rows)
    exchange_flag(header.is_busy, 0)
    return status


def _initialize(address: int, quiet_dbfs: float, within_db: float) -> bool:
    """Return False, with the stream unchanged, if it is busy."""
    header = _as_header(to_pointer(address))
    if exchange_flag(header.is_busy, 1):
        return False
    init_state(to_pointer(header.params_address), header.state, quiet_dbfs, within_db)
    header.frame_count = 0
    exchange_flag(header.is_busy, 0)
    return True


@cache
def load_process_entry() -> Any:
    """Return `_process`, compiled. It skips Numba's dispatch, so the caller checks each argument's type."""
    link_process_samples()
    return compile_entry(_process, _PROCESS_SIGNATURE, _nrt=False).get_overload(_PROCESS_SIGNATURE)


@cache
def _load_init_entry() -> Any:
    return compile_entry(_initialize, _INIT_SIGNATURE)


class Stream:
    """A packed model, which streams share, and the state of one stream. Only kernels change any count.

    extras: `api.WITH_BANDS`, `api.WITH_HISTOGRAMS`, both or 0.
    """

    def __init__(self, packed: PackedModel, quiet_dbfs: float, within_db: float, extras: int = 0) -> None:
        link_process_samples()
        self._packed, self._thresholds = packed, (quiet_dbfs, within_db)
        self._memory = allocate_aligned((_HEADER.itemsize + packed.state_bytes) // 4).view(np.uint8)
        self._header: Any = self._memory[: _HEADER.itemsize].view(_HEADER)
        self._state = self._memory[_HEADER.itemsize :]
        self.address, self.params_address = self._memory.ctypes.data, packed.params.ctypes.data
        self.state_address = self.address + _HEADER.itemsize
        self._header["params_address"], self._header["extras"] = self.params_address, extras
        # Element 0 is the kernel's own count of the samples that await a whole frame.
        offset = get_field_offset(STATE, "pending_count")
        self.pending_count = self._state[offset:].view(np.int32).data.toreadonly()
        self.reset()

    def __reduce__(self) -> Any:
        raise TypeError("a Stream holds memory addresses: copy its Classifier instead")

    def reset(self) -> None:
        while not _load_init_entry()(self.address, *self._thresholds):
            pass

    def save_snapshot(self) -> tuple[bytes, bytes] | None:
        """Return the state for `restore_snapshot`, or None if no sample has been processed."""
        is_started = self._header["frame_count"][0] or self.pending_count[0]
        return (KERNEL_DIGEST, self._memory.tobytes()) if is_started else None

    def restore_snapshot(self, snapshot: tuple[bytes, bytes]) -> None:
        """Continue from a snapshot of a stream of the same model."""
        digest, memory = snapshot
        if digest != KERNEL_DIGEST or len(memory) != self._memory.nbytes:
            raise ValueError("this classifier was pickled in mid-stream by another version of rtclf")
        self._header["frame_count"] = np.frombuffer(memory, _HEADER, 1)["frame_count"]
        self._state[:] = np.frombuffer(memory, np.uint8, offset=_HEADER.itemsize)
