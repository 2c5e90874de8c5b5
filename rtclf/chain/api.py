"""The kernel API, which Python, the audio callback, the trainer and exported C all call.

`packed` is a model from `rtclf.model.packing`, and `memory` a block of `get_state_size` bytes; both are
aligned to 64 bytes. Samples are mono float32 at 16 kHz. A call that returns an error changes nothing.
"""

import numpy as np
from numba import types

from ..jit.compiler import always_inline, keep_compact, kernel
from ..jit.math import DB_PER_LOG2, log2
from ..jit.memory import POINTER, Pointer, Record, allocate_stack, is_null, prefetch
from ..jit.simd import (
    LANES,
    ONE,
    ZERO,
    exceeds_magnitude,
    get_first_lane,
    load,
    make_vector_load,
    maximum,
    store,
    to_vector,
)
from .band_features import compute_band_features
from .constants import (
    BAND_FEATURES,
    BANDS,
    FRAME_SAMPLES,
    LEVEL_FLOOR_DBFS,
    MAX_SAMPLE,
    MAX_WIDTH,
    RESET_TIMEOUT_FRAMES,
    SILENCE_FRAMES,
    STEP_FRAMES,
    STEP_HISTOGRAMS,
    TONAL_FEATURES,
)
from .encoder import finish_tile, get_step_inputs, run_steps, update_frame_histograms, write_histograms
from .filterbank import FULL_SCALE_BAND_POWER, compute_band_power, compute_spectra, measure_level
from .heads import run_activity_head, run_level_head, run_tag_head, write_band_shares, write_silence
from .layout import (
    FEATURE_STATE_SIZE,
    FRAME_SPECTRA_SIZE,
    PERSISTENT_SIZE,
    RING_FRAMES,
    STATE_HEADER_SIZE,
    TILE_FRAMES,
    as_feature_state,
    as_params,
    as_state,
)
from .level_histogram import encode_level_bins
from .linear import RELU, apply_linear, fill_floats
from .scenes import MAX_SCORES, compute_scene_scores, needs_scene_scores, update_scene_tracker
from .tonal_features import compute_tonal_features

ERROR_INVALID_SAMPLE = -1  # not finite, or beyond ±MAX_SAMPLE
ERROR_INVALID_SIZE = -2  # a negative sample count, or too small an output

# Bits of `extras`. Each appends columns to every row, in this order.
WITH_BANDS = 1  # 16 band levels in dBFS, then 16 band speech shares (0 without that head)
WITH_HISTOGRAMS = 2

PREFETCH_SAMPLES = 16 * FRAME_SAMPLES  # a call of at least this size prefetches this far ahead
PROCESS_SIGNATURE = types.intp(POINTER, POINTER, POINTER, types.intp, POINTER, types.intp, types.intp)
EXTRACTOR_STATE_SIZE = STATE_HEADER_SIZE + FEATURE_STATE_SIZE  # in floats

_MAX_SAMPLE = np.float32(MAX_SAMPLE)
_MIN_POWER = 10 ** (LEVEL_FLOOR_DBFS / 10) / 2
_MAX_ACTIVATIONS = 2 * MAX_WIDTH
_WIDE_LANES = 4 * LANES
_load_wide = make_vector_load(_WIDE_LANES)


@kernel
def get_state_size(packed: Pointer) -> int:
    """Return the bytes of one stream's state."""
    return 4 * as_params(packed).state_size


@kernel
def init_state(packed: Pointer, memory: Pointer, quiet_dbfs: float, within_db: float) -> None:
    """Start a stream, with these scene thresholds."""
    fill_floats(memory, as_params(packed).state_size, ZERO)
    state = as_state(memory)
    state.quiet_dbfs, state.within_db = quiet_dbfs, within_db


@kernel
def reset_state(packed: Pointer, memory: Pointer) -> None:
    """Restart a stream, with the same scene thresholds."""
    state = as_state(memory)
    init_state(packed, memory, state.quiet_dbfs, state.within_db)


@kernel
def get_row_size(packed: Pointer, extras: int) -> int:
    """Return the floats in one output row."""
    always_inline()
    params = as_params(packed)
    histogram_size = params.frame_channels + STEP_HISTOGRAMS * params.step_channels
    size = params.row.size + (2 * BANDS if extras & WITH_BANDS else 0)
    return size + (histogram_size if extras & WITH_HISTOGRAMS else 0)


@kernel
def count_frames(memory: Pointer, sample_count: int) -> int:
    """Return the number of frames that `sample_count` more samples complete."""
    always_inline()
    whole = sample_count // FRAME_SAMPLES  # first, so that no sum can overflow
    return whole + (sample_count - whole * FRAME_SAMPLES + as_state(memory).pending_count >= FRAME_SAMPLES)


@kernel
def are_samples_valid(samples: Pointer, sample_count: int) -> bool:
    """Return whether every sample is finite and within ±MAX_SAMPLE."""
    keep_compact()
    is_invalid, wide_end, vector_end = False, sample_count & -_WIDE_LANES, sample_count & -LANES
    for index in range(0, wide_end, _WIDE_LANES):
        is_invalid |= exceeds_magnitude(_load_wide(samples, index), _MAX_SAMPLE)
    for index in range(wide_end, vector_end, LANES):
        is_invalid |= exceeds_magnitude(load(samples, index), _MAX_SAMPLE)
    for index in range(vector_end, sample_count):
        is_invalid |= exceeds_magnitude(to_vector(samples[index]), _MAX_SAMPLE)
    return not is_invalid


@kernel
def _append_samples(state: Record, samples: Pointer, count: int) -> None:
    always_inline()
    target, vector_end = state.pending_samples + state.pending_count, count & -LANES
    for index in range(0, vector_end, LANES):
        store(target, index, load(samples, index))
    for index in range(vector_end, count):
        target[index] = samples[index]
    state.pending_count += count


@kernel
def _begin_frame(state: Record, samples: Pointer) -> tuple[float, bool, bool]:
    """Return a frame's power, whether it lies in silence, and whether the state must be reset before it."""
    always_inline()
    power, is_audible = measure_level(state, samples)
    needs_reset = is_audible and state.frames_until_reset == 0
    state.frames_until_reset = RESET_TIMEOUT_FRAMES if is_audible else max(state.frames_until_reset - 1, 0)
    return power, RESET_TIMEOUT_FRAMES - state.frames_until_reset >= SILENCE_FRAMES, needs_reset


@kernel
def _extract_frame_features(
    state: Record, samples: Pointer, band_power: Pointer, band_features: Pointer, tonal_features: Pointer
) -> None:
    """Write a frame's band powers and band features and, in the first frame of a step, the tonal features."""
    always_inline()
    features = as_feature_state(state.buffers)
    compute_spectra(state, samples, features.spectra + features.ring_slot * FRAME_SPECTRA_SIZE)
    compute_band_features(features, band_power, band_features)
    if features.ring_slot & (STEP_FRAMES - 1) == 0:
        compute_tonal_features(features, tonal_features)
    features.ring_slot = (features.ring_slot + 1) & (RING_FRAMES - 1)


@kernel
def extract_features(
    memory: Pointer, samples: Pointer, frame_count: int, band_power: Pointer, bands: Pointer, tonal: Pointer
) -> int:
    """Compute the features of a fresh stream of whole frames; `memory` has EXTRACTOR_STATE_SIZE floats.

    `band_power` and `bands` receive a row for each frame, and `tonal` one for each step since the last state
    reset. If `bands` is null, only `band_power` is written. Returns the frame of that reset, or an error.
    """
    keep_compact()
    if not are_samples_valid(samples, frame_count * FRAME_SAMPLES):
        return ERROR_INVALID_SAMPLE
    fill_floats(memory, EXTRACTOR_STATE_SIZE, ZERO)
    state, start_frame = as_state(memory), 0
    for frame in range(frame_count):
        frame_samples, power = samples + frame * FRAME_SAMPLES, band_power + frame * BANDS
        if is_null(bands):
            compute_band_power(state, frame_samples, power)
            continue
        if _begin_frame(state, frame_samples)[2]:
            fill_floats(memory + PERSISTENT_SIZE, EXTRACTOR_STATE_SIZE - PERSISTENT_SIZE, ZERO)
            start_frame = frame
        step_features = tonal + ((frame - start_frame) >> 2) * TONAL_FEATURES
        _extract_frame_features(state, frame_samples, power, bands + frame * BAND_FEATURES, step_features)
    return start_frame


@kernel
def _write_band_levels(band_power: Pointer, out: Pointer) -> None:
    always_inline()
    for band in range(0, BANDS, LANES):
        power = maximum(load(band_power, band) * (1 / FULL_SCALE_BAND_POWER), _MIN_POWER)
        store(out, band, maximum(log2(power) * DB_PER_LOG2, LEVEL_FLOOR_DBFS))


@kernel
def _finish_rows(
    params: Record, state: Record, silent_flags: Pointer, count: int, rows: Pointer, size: int
) -> None:
    """Mask the heads' columns in silence, and write the scene."""
    always_inline()
    layout, tracker, scores = params.row, state.scene_tracker, allocate_stack(1, MAX_SCORES)
    for frame in range(count):
        row, is_silent = rows + frame * size, silent_flags[frame] != ZERO
        if is_silent:
            write_silence(layout, row)
        elif needs_scene_scores(tracker):
            compute_scene_scores(layout, row, state.within_db, scores)
        is_above = row[layout.level_dbfs] >= state.quiet_dbfs
        row[layout.scene] = update_scene_tracker(tracker, layout, scores, is_silent, is_above)


@kernel
def _run_tile(
    packed: Pointer,
    state: Record,
    band_powers: Pointer,
    features: Pointer,
    silent_flags: Pointer,
    frame_count: int,
    rows: Pointer,
    extras: int,
) -> None:
    """Run the encoder and the heads on a tile of frames, and write their rows."""
    always_inline()
    params, row_size = as_params(packed), get_row_size(packed, extras)
    activations, stride = (
        allocate_stack(TILE_FRAMES, _MAX_ACTIVATIONS),
        params.frame_channels + params.activity_channels,
    )
    if params.step_channels:
        apply_linear(params.frame_layer, features, BAND_FEATURES, frame_count, activations, stride, RELU)
        run_steps(params, state, activations, stride, frame_count)
    else:
        for frame in range(frame_count):
            encode_level_bins(params, state, band_powers + frame * BANDS, activations + frame * stride)
    histograms = allocate_stack(TILE_FRAMES, MAX_WIDTH)
    update_frame_histograms(params, state, activations, stride, frame_count, histograms)

    if params.activity_channels:
        run_activity_head(params, state, activations, frame_count, rows, row_size)
    if params.row.tag_count:
        run_tag_head(params, state, histograms, frame_count, rows, row_size)
    if params.hidden_channels:
        run_level_head(params, state, histograms, frame_count, rows, row_size)
        _finish_rows(params, state, silent_flags, frame_count, rows, row_size)
    for frame in range(frame_count if extras else 0):
        out = rows + (frame * row_size + params.row.size)
        if extras & WITH_BANDS:
            _write_band_levels(band_powers + frame * BANDS, out)
            fill_floats(out + BANDS, BANDS, ZERO)
            if params.band_context.out_features and silent_flags[frame] == ZERO:
                write_band_shares(
                    params, features + frame * BAND_FEATURES, activations + frame * stride, out + BANDS
                )
            out += 2 * BANDS
        if extras & WITH_HISTOGRAMS:
            write_histograms(params, state, frame, histograms, out)
    finish_tile(params, state, frame_count)


@kernel
def process_samples(
    packed: Pointer,
    memory: Pointer,
    samples: Pointer,
    sample_count: int,
    rows: Pointer,
    capacity: int,
    extras: int,
) -> int:
    """Take any number of samples, and write a row for each frame that they complete.

    capacity: the floats that `rows` can hold; `count_frames` times `get_row_size` are needed.
    extras: WITH_BANDS, WITH_HISTOGRAMS, both or 0. It may differ from call to call.
    Returns the number of rows written, ERROR_INVALID_SAMPLE or ERROR_INVALID_SIZE.
    """
    keep_compact()
    params, state, row_size = as_params(packed), as_state(memory), get_row_size(packed, extras)
    frame_count = count_frames(memory, sample_count)
    if sample_count < 0 or (frame_count > 0 and frame_count > capacity // row_size):
        return ERROR_INVALID_SIZE
    if not are_samples_valid(samples, sample_count):
        return ERROR_INVALID_SAMPLE

    band_powers, features = allocate_stack(TILE_FRAMES, BANDS), allocate_stack(TILE_FRAMES, BAND_FEATURES)
    silent_flags = allocate_stack(TILE_FRAMES, 1)
    used = queued = 0
    for frame in range(frame_count + 1):  # the last round only runs the last tile
        frame_samples, power, is_silent, needs_reset = samples + used, ZERO, False, False
        if frame < frame_count:
            missing = FRAME_SAMPLES - state.pending_count
            if state.pending_count:
                _append_samples(state, frame_samples, missing)
                frame_samples, state.pending_count = state.pending_samples, 0
            used += missing
            for index in range(0, FRAME_SAMPLES if sample_count >= PREFETCH_SAMPLES else 0, 16):
                prefetch(samples, used + PREFETCH_SAMPLES + index)
            power, is_silent, needs_reset = _begin_frame(state, frame_samples)
        if queued and (frame == frame_count or needs_reset or queued == TILE_FRAMES):
            tile_rows = rows + (frame - queued) * row_size
            _run_tile(packed, state, band_powers, features, silent_flags, queued, tile_rows, extras)
            queued = 0
        if frame == frame_count:
            break
        if needs_reset:
            fill_floats(memory + PERSISTENT_SIZE, params.state_size - PERSISTENT_SIZE, ZERO)
        level_dbfs = maximum(log2(maximum(to_vector(power), _MIN_POWER)) * DB_PER_LOG2, LEVEL_FLOOR_DBFS)
        rows[frame * row_size + params.row.level_dbfs] = get_first_lane(level_dbfs)
        silent_flags[queued], band_power = ONE if is_silent else ZERO, band_powers + queued * BANDS
        if params.step_channels:
            tonal = get_step_inputs(params, state, (state.tile_phase + queued) >> 2) + params.frame_channels
            _extract_frame_features(
                state, frame_samples, band_power, features + queued * BAND_FEATURES, tonal
            )
        else:
            compute_band_power(state, frame_samples, band_power)
        queued += 1
    _append_samples(state, samples + used, sample_count - used)
    return frame_count
