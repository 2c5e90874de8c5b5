"""The heads, for a tile of frames. Each writes its own columns of the output rows."""

import math

import numpy as np

from ..jit.compiler import always_inline, keep_compact, kernel
from ..jit.math import DB_PER_LOG2, LOG2_E, exp2, sigmoid
from ..jit.memory import Pointer, Record, allocate_stack
from ..jit.simd import (
    LANES,
    ONE,
    ZERO,
    broadcast,
    get_first_lane,
    load,
    make_broadcast,
    make_vector_load,
    maximum,
    minimum,
    multiply_add,
    reduce_sum,
    sqrt,
    store,
    to_vector,
)
from ..jit.target import TARGET
from .constants import (
    BAND_FEATURES,
    BANDS,
    MAX_CLASSES,
    MAX_OUT_FEATURES,
    MAX_VARIANCE,
    MAX_WIDTH,
    MIN_VARIANCE,
    NOISE_OFFSET,
    OUT_OF_DISTRIBUTION_VARIANCE,
    RANGE_DB,
    STEP_FRAMES,
    STEP_HISTOGRAMS,
)
from .encoder import find_steps, get_step_outputs, get_visible_outputs, write_histograms
from .layout import TILE_FRAMES, TILE_STEPS
from .linear import LINEAR, RELU, TILE_COLUMNS, apply_linear, copy_floats, multiply_four_rows

_SILENT_DB, _SILENT_SIGMA_DB = np.float32(-RANGE_DB), np.float32(RANGE_DB * math.sqrt(MIN_VARIANCE))
_OUT_OF_DISTRIBUTION_VARIANCE = np.float32(OUT_OF_DISTRIBUTION_VARIANCE)
# A sigmoid is a long chain of dependent operations, so two vectors take little longer than one.
_UNIT_LANES = LANES if TARGET.is_cortex_m else min(2 * LANES, 16)
_load_units, _broadcast_units = make_vector_load(_UNIT_LANES), make_broadcast(_UNIT_LANES)
_MAX_HISTOGRAM_SIZE = (1 + STEP_HISTOGRAMS) * MAX_WIDTH
_MAX_BAND_INPUTS = BAND_FEATURES + MAX_WIDTH
_BAND_COLUMNS = min(TILE_COLUMNS, BANDS)
_broadcast_bands = make_broadcast(_BAND_COLUMNS)


@kernel
def _write_class_levels(
    params: Record, logits: Pointer, log_variances: Pointer, variances: tuple[float, float], row: Pointer
) -> None:
    """Write relative_db, sigma_db and share. `variances` are the logits' and a term for every output."""
    always_inline()
    layout, results = params.row, allocate_stack(3, MAX_CLASSES)
    for index in range(0, layout.class_count, LANES):
        y = sigmoid(load(logits, index))
        slope = y * (1.0 - y)
        aleatoric = exp2(load(log_variances, index) * LOG2_E) * (slope + NOISE_OFFSET)
        variance = multiply_add(slope * slope, variances[0], aleatoric) + variances[1]
        relative_db = (y - 1.0) * RANGE_DB
        store(results, index, relative_db)
        store(
            results,
            MAX_CLASSES + index,
            sqrt(minimum(maximum(variance, MIN_VARIANCE), MAX_VARIANCE)) * RANGE_DB,
        )
        store(results, 2 * MAX_CLASSES + index, exp2(relative_db * (1 / DB_PER_LOG2)))
    powers, power_sum = results + 2 * MAX_CLASSES, ZERO
    for index in range(layout.class_count):
        power_sum += powers[index]
    for index in range(layout.class_count):
        row[layout.relative_db + index] = results[index]
        row[layout.sigma_db + index] = results[MAX_CLASSES + index]
        row[layout.share + index] = powers[index] / power_sum


@kernel
def run_level_head(
    params: Record, state: Record, histograms: Pointer, frame_count: int, rows: Pointer, row_size: int
) -> None:
    """Write relative_db, sigma_db and share. `histograms` has the frame-rate histogram of each frame."""
    keep_compact()
    width, histogram_size, size = params.hidden_channels, params.frame_channels, params.step_output_size
    if params.step_channels:
        steps, step_count = (
            get_step_outputs(params, state, 1),
            find_steps(state, frame_count, params.step_delay_frames)[1],
        )
        inputs, terms = steps + params.step_channels, steps + params.hidden_column
        apply_linear(params.hidden_step_term, inputs, size, step_count, terms, size, LINEAR)
    hidden, logit_variances = allocate_stack(TILE_FRAMES, MAX_WIDTH), allocate_stack(TILE_FRAMES, 1)
    posterior_variance = params.posterior_variance
    apply_linear(params.hidden_frame_term, histograms, histogram_size, frame_count, hidden, width, LINEAR)
    for frame in range(frame_count):
        units, step_term = (
            hidden + frame * width,
            get_visible_outputs(params, state, frame) + params.hidden_column,
        )
        variance = _broadcast_units(0)
        for index in range(0, width, _UNIT_LANES):
            unit = sigmoid(_load_units(units, index) + _load_units(step_term, index))
            store(units, index, unit)
            variance = multiply_add(
                (unit - 0.5) * (unit - 0.5), _load_units(posterior_variance, index), variance
            )
        logit_variances[frame] = reduce_sum(variance)

    logits, log_variances = allocate_stack(TILE_FRAMES, MAX_CLASSES), allocate_stack(TILE_FRAMES, MAX_CLASSES)
    apply_linear(params.level_output, hidden, width, frame_count, logits, MAX_CLASSES, LINEAR)
    apply_linear(params.log_variance, hidden, width, frame_count, log_variances, MAX_CLASSES, LINEAR)
    for frame in range(frame_count):
        distance = broadcast(0)
        for index in range(0, histogram_size, LANES):
            deviation = load(histograms, frame * histogram_size + index) - load(params.frame_mean, index)
            distance = multiply_add(deviation * deviation, load(params.frame_precision, index), distance)
        startup = ONE - state.startup_progress
        state.startup_progress = ONE - params.startup_decay * startup
        excess = max(reduce_sum(distance) - ONE, ZERO)
        variances = (
            logit_variances[frame],
            params.startup_variance * startup + _OUT_OF_DISTRIBUTION_VARIANCE * excess,
        )
        offset = frame * MAX_CLASSES
        _write_class_levels(
            params, logits + offset, log_variances + offset, variances, rows + frame * row_size
        )


@kernel
def run_activity_head(
    params: Record, state: Record, activations: Pointer, frame_count: int, rows: Pointer, row_size: int
) -> None:
    """Write speech_probability. Each row of `activations` has the frame layer's, and receives this head's."""
    keep_compact()
    width, size = params.activity_channels, params.step_output_size
    stride, outputs = params.frame_channels + width, activations + params.frame_channels
    steps, step_count = (
        get_step_outputs(params, state, 1),
        find_steps(state, frame_count, params.step_delay_frames)[1],
    )
    apply_linear(
        params.activity_step_term, steps, size, step_count, steps + params.activity_column, size, LINEAR
    )
    apply_linear(params.activity_frame_term, activations, stride, frame_count, outputs, stride, LINEAR)
    for frame in range(frame_count):
        units, step_term = (
            outputs + frame * stride,
            get_visible_outputs(params, state, frame) + params.activity_column,
        )
        for index in range(0, width, LANES):
            store(units, index, maximum(load(units, index) + load(step_term, index), 0.0))

    projections = allocate_stack(TILE_FRAMES, MAX_OUT_FEATURES)
    for layer in range(params.recurrent_layer_count):
        apply_linear(
            params.recurrent_layers[layer], outputs, stride, frame_count, projections, 2 * width, LINEAR
        )
        stored = state.buffers + (params.recurrent_states + layer * width)
        for frame in range(frame_count):
            units, gates = outputs + frame * stride, projections + frame * 2 * width
            for index in range(0, width, _UNIT_LANES):
                # The offset keeps the state out of subnormal numbers when the candidate stays at 0.
                previous, candidate = _load_units(stored, index), _load_units(gates, width + index) + 1e-20
                current = multiply_add(sigmoid(_load_units(gates, index)), candidate - previous, previous)
                store(stored, index, current)
                store(units, index, _load_units(units, index) + maximum(current, 0.0))

    logits = allocate_stack(TILE_FRAMES, 16)
    apply_linear(params.activity_output, outputs, stride, frame_count, logits, 16, LINEAR)
    for frame in range(frame_count):
        probability = get_first_lane(sigmoid(to_vector(logits[frame * 16])))
        rows[frame * row_size + params.row.speech_probability] = probability


@kernel
def write_band_shares(params: Record, features: Pointer, activations: Pointer, shares: Pointer) -> None:
    """Write one frame's 16 band speech shares. The bands share an MLP, so each has a lane."""
    keep_compact()
    inputs, hidden, output = allocate_stack(1, _MAX_BAND_INPUTS), params.band_hidden, params.band_output
    copy_floats(features, BAND_FEATURES, inputs)
    apply_linear(params.band_context, activations, 0, 1, inputs + BAND_FEATURES, 0, LINEAR)
    depth, zeros = hidden.in_features, _broadcast_bands(0)
    for band in range(0, BANDS, _BAND_COLUMNS):
        logits = _broadcast_bands(output.bias[0])
        for unit in range(0, hidden.out_features, 4):
            bias, weights = hidden.bias + unit, output.weights + unit
            sums = multiply_four_rows(
                hidden.weights + unit * depth, depth, depth, inputs + band, BANDS, zeros
            )
            for row in range(4):
                logits = multiply_add(maximum(sums[row] + bias[row], RELU), weights[row], logits)
        store(shares, band, logits)
    for band in range(0, BANDS, LANES):
        store(shares, band, sigmoid(load(shares, band)))


@kernel
def run_tag_head(
    params: Record, state: Record, histograms: Pointer, frame_count: int, rows: Pointer, row_size: int
) -> None:
    """Write tag_probability: computed in the frames in which a step becomes visible, and held."""
    keep_compact()
    inputs, layout = allocate_stack(TILE_STEPS, _MAX_HISTOGRAM_SIZE), params.row
    step_count, size = find_steps(state, frame_count, params.step_delay_frames)[1], params.step_output_size
    first_frame = (params.step_delay_frames - state.tile_phase) & (STEP_FRAMES - 1)
    for step in range(step_count):
        write_histograms(
            params, state, first_frame + step * STEP_FRAMES, histograms, inputs + step * _MAX_HISTOGRAM_SIZE
        )
    tags = get_step_outputs(params, state, 1) + params.tag_column
    apply_linear(params.tag_output, inputs, _MAX_HISTOGRAM_SIZE, step_count, tags, size, LINEAR)
    for step in range(step_count):
        for index in range(0, layout.tag_count, LANES):
            store(tags, step * size + index, sigmoid(load(tags, step * size + index)))
    for frame in range(frame_count):
        visible = get_visible_outputs(params, state, frame) + params.tag_column
        out = rows + (frame * row_size + layout.tag_probability)
        for index in range(layout.tag_count):
            out[index] = visible[index]


@kernel
def write_silence(layout: Record, row: Pointer) -> None:
    """Overwrite the columns of every head with their values in silence."""
    always_inline()
    for index in range(layout.share, layout.size):  # the shares and all probabilities
        row[index] = ZERO
    for index in range(layout.class_count):
        row[layout.relative_db + index], row[layout.sigma_db + index] = _SILENT_DB, _SILENT_SIGMA_DB
