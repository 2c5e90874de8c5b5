"""The kernels behind the C functions: they check the arguments, call the chain and fill the struct."""

import numpy as np
from numba import types

from ..chain import api, warped_filter
from ..chain.constants import BANDS, FRAME_S, FRAME_SAMPLES, MAX_CLASSES, MAX_TAGS, RANGE_DB
from ..chain.layout import as_params
from ..chain.speech_ratio import compute_speech_ratio
from ..jit.compiler import always_inline, kernel
from ..jit.memory import ALIGNMENT_BYTES, POINTER, Pointer, Record, allocate_stack, is_null, make_record_view
from ..jit.simd import ZERO

ERROR_INVALID_STATE = -4

# In a C state, the chain's state follows this header, at the next aligned address.
STATE_HEADER_BYTES = ALIGNMENT_BYTES
_HEADER_SIZE = STATE_HEADER_BYTES // 4
_as_header = make_record_view(np.dtype([("magic", "i4"), ("frame", "i4")]))
_MAGIC = 0x72746366
_as_integer = make_record_view(np.dtype([("value", "i4")]))

_MAX_ROW_SIZE = 3 + 3 * MAX_CLASSES + MAX_TAGS + 2 * BANDS
_FRAME_S, _MAX_QUIET_DBFS, _RANGE_DB = np.float32(FRAME_S), np.float32(200), np.float32(RANGE_DB)


def get_state_size(packed: Pointer) -> int:
    return STATE_HEADER_BYTES + api.get_state_size(packed)


def init_with_thresholds(packed: Pointer, state: Pointer, quiet_dbfs: float, within_db: float) -> int:
    if is_null(state):
        return ERROR_INVALID_STATE
    if not (abs(quiet_dbfs) <= _MAX_QUIET_DBFS and ZERO < within_db < _RANGE_DB):
        return api.ERROR_INVALID_SIZE
    header = _as_header(state)
    header.magic, header.frame = _MAGIC, 0
    api.init_state(packed, state + _HEADER_SIZE, quiet_dbfs, within_db)
    return 0


@kernel
def _write_estimate(params: Record, frame: int, row: Pointer, out: Pointer) -> Pointer:
    """Write one rtclf_estimate, in the order of `header.list_fields`, and return the address after it."""
    always_inline()
    layout = params.row
    size = layout.size + (2 * BANDS if params.band_context.out_features else BANDS)
    _as_integer(out).value, out[1] = frame, np.float32(frame + 1) * _FRAME_S
    out += 2
    for index in range(size):
        out[index] = row[index]
    _as_integer(out + layout.scene).value = np.int32(row[layout.scene])
    if layout.speech_class >= 0:
        out[size], out[size + 1] = compute_speech_ratio(layout, row)
        size += 2
    return out + size


def process(packed: Pointer, state: Pointer, samples: Pointer, sample_count: int, estimates: Pointer) -> int:
    if is_null(state) or _as_header(state).magic != _MAGIC:
        return ERROR_INVALID_STATE
    if sample_count > 0 and (is_null(samples) or is_null(estimates)):
        return api.ERROR_INVALID_SIZE
    header, memory, row = _as_header(state), state + _HEADER_SIZE, allocate_stack(1, _MAX_ROW_SIZE)
    frame_count = api.count_frames(memory, sample_count)
    if frame_count > 1 and not api.are_samples_valid(samples, sample_count):
        return api.ERROR_INVALID_SAMPLE
    # Each call of the chain completes one frame. The last also takes the remaining samples.
    for index in range(max(frame_count, 1)):
        start = index * FRAME_SAMPLES
        count = FRAME_SAMPLES if index < frame_count - 1 else sample_count - start
        status = api.process_samples(
            packed, memory, samples + start, count, row, _MAX_ROW_SIZE, api.WITH_BANDS
        )
        if status <= 0:
            return status
        estimates = _write_estimate(as_params(packed), header.frame, row, estimates)
        header.frame = header.frame + 1 if header.frame < 0x7FFFFFFE else 0
    return frame_count


# Each C function's kernel and argument types. A first argument named `packed` is supplied by the wrapper.
ENTRIES = {
    "get_state_size": (get_state_size, (POINTER,)),
    "init_with_thresholds": (init_with_thresholds, (POINTER, POINTER, types.float32, types.float32)),
    "process": (process, (POINTER, POINTER, POINTER, types.intp, POINTER)),
    "filter_init": (warped_filter.init_filter, (POINTER, types.intp)),
    "filter_set_gains": (warped_filter.set_filter_gains, (POINTER, POINTER)),
    "filter_process": (
        warped_filter.filter_samples,
        (POINTER, POINTER, types.intp, POINTER, types.intp, POINTER),
    ),
}
