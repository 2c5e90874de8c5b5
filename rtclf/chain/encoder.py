"""The encoder's step-rate layers and its histograms, for a tile of frames.

Step k reads frames up to 4k, and its outputs are visible from frame 4k + step_delay_frames. Its layers run in
the frames between, so that no frame carries a whole step's work. Row 0 of `step_inputs` belongs to the last
step that began at or before the tile's first frame, and row 0 of `step_outputs` to the last visible one.
"""

from ..jit.compiler import always_inline, keep_compact, kernel
from ..jit.memory import Pointer, Record, allocate_stack
from ..jit.simd import LANES, ONE, broadcast, load, multiply_add, store
from .constants import CONTEXT_TAPS, MAX_WIDTH, STEP_FRAMES, STEP_HISTOGRAMS, TONAL_FEATURES
from .layout import TILE_STEPS
from .linear import RELU, apply_linear, copy_floats

_MAX_CONTEXT_INPUTS = CONTEXT_TAPS * MAX_WIDTH


@kernel
def get_step_inputs(params: Record, state: Record, row: int) -> Pointer:
    always_inline()
    return state.buffers + (params.step_inputs + row * params.step_input_size)


@kernel
def get_step_outputs(params: Record, state: Record, row: int) -> Pointer:
    always_inline()
    return state.buffers + (params.step_outputs + row * params.step_output_size)


@kernel
def find_steps(state: Record, frame_count: int, delay_frames: int) -> tuple[int, int]:
    """Return the first row and the count of the steps k whose frame 4k + delay_frames is in the tile."""
    always_inline()
    start = state.tile_phase - delay_frames + STEP_FRAMES - 1
    return start >> 2, ((start + frame_count) >> 2) - (start >> 2)


@kernel
def get_visible_outputs(params: Record, state: Record, frame: int) -> Pointer:
    """Return the row of `step_outputs` that is visible in a frame of the tile."""
    always_inline()
    return get_step_outputs(params, state, find_steps(state, frame + 1, params.step_delay_frames)[1])


@kernel
def _update_ema(previous: Pointer, values: Pointer, width: int, normalizer: float, out: Pointer) -> None:
    always_inline()
    gain = ONE / normalizer
    for index in range(0, width, LANES):
        mean = load(previous, index)
        store(out, index, multiply_add(load(values, index) - mean, gain, mean))


@kernel
def update_frame_histograms(
    params: Record, state: Record, activations: Pointer, stride: int, frame_count: int, histograms: Pointer
) -> None:
    """Write each frame's EMA of the frame-rate activations, as rows of `frame_channels`."""
    keep_compact()
    width, stored = params.frame_channels, state.buffers + params.frame_histogram
    previous = stored
    for frame in range(frame_count):
        state.frame_normalizer = params.frame_decay * state.frame_normalizer + ONE
        current = histograms + frame * width
        _update_ema(previous, activations + frame * stride, width, state.frame_normalizer, current)
        previous = current
    copy_floats(previous, width, stored)


@kernel
def _pool_frames(params: Record, state: Record, activations: Pointer, stride: int, frame_count: int) -> None:
    """Write the mean of each step's four frames into its row of `step_inputs`."""
    always_inline()
    width, pooled = params.frame_channels, state.buffers + params.pooled_frames
    for index in range(0, width, LANES):
        mean = load(pooled, index)
        for frame in range(frame_count):
            mean = multiply_add(load(activations, frame * stride + index), 1 / STEP_FRAMES, mean)
            position = state.tile_phase + frame
            if position & (STEP_FRAMES - 1) == 0:
                store(get_step_inputs(params, state, position >> 2), index, mean)
                mean = broadcast(0)
        store(pooled, index, mean)


@kernel
def _apply_context_layer(
    params: Record, state: Record, layer: int, activations: Pointer, step_count: int
) -> None:
    """Add a dilated causal convolution of the step activations to them."""
    always_inline()
    width, stride, dilation = params.step_channels, params.step_input_size, params.dilations[layer]
    history = state.buffers + params.context_histories[layer]  # a ring of the last 2 × dilation inputs
    inputs, outputs = allocate_stack(TILE_STEPS, _MAX_CONTEXT_INPUTS), allocate_stack(TILE_STEPS, MAX_WIDTH)
    for step in range(step_count):
        position = state.context_positions[layer]
        oldest = history + position * width
        middle = history + (position + dilation if position < dilation else position - dilation) * width
        row = inputs + step * CONTEXT_TAPS * width
        for index in range(0, width, LANES):
            current = load(activations, step * stride + index)
            store(row, index, current)
            store(row, width + index, load(middle, index))
            store(row, 2 * width + index, load(oldest, index))
            store(oldest, index, current)
        state.context_positions[layer] = position + 1 if position + 1 < 2 * dilation else 0
    apply_linear(params.context_layers[layer], inputs, CONTEXT_TAPS * width, step_count, outputs, width, RELU)
    for step in range(step_count):
        row = activations + step * stride
        for index in range(0, width, LANES):
            store(row, index, load(row, index) + load(outputs, step * width + index))


@kernel
def run_steps(params: Record, state: Record, activations: Pointer, stride: int, frame_count: int) -> None:
    """Run the step-rate layers that are due in the tile, and write newly visible steps to `step_outputs`."""
    keep_compact()
    _pool_frames(params, state, activations, stride, frame_count)
    width, size, delay = params.step_channels, params.step_input_size, params.step_delay_frames
    column = params.frame_channels + TONAL_FEATURES  # of the step activations
    first, count = find_steps(state, frame_count, min(delay, 1))
    inputs = get_step_inputs(params, state, first)
    apply_linear(params.step_layer, inputs, size, count, inputs + column, size, RELU)
    for layer in range(params.context_layer_count):
        is_early = 2 * layer < params.context_layer_count
        first, count = find_steps(state, frame_count, min(delay, 1) if is_early else delay)
        _apply_context_layer(params, state, layer, get_step_inputs(params, state, first) + column, count)

    first, count = find_steps(state, frame_count, delay)
    for step in range(count):
        previous, current = get_step_outputs(params, state, step), get_step_outputs(params, state, step + 1)
        copy_floats(get_step_inputs(params, state, first + step) + column, width, current)
        for index in range(STEP_HISTOGRAMS):
            normalizer = params.step_decays[index] * state.step_normalizers[index] + ONE
            state.step_normalizers[index], offset = normalizer, (1 + index) * width
            _update_ema(previous + offset, current, width, normalizer, current + offset)


@kernel
def write_histograms(
    params: Record, state: Record, frame: int, frame_histograms: Pointer, out: Pointer
) -> None:
    """Write a frame's frame-rate histogram, then its visible step-rate histograms."""
    keep_compact()
    width, step_width = params.frame_channels, params.step_channels
    copy_floats(frame_histograms + frame * width, width, out)
    copy_floats(
        get_visible_outputs(params, state, frame) + step_width, STEP_HISTOGRAMS * step_width, out + width
    )


@kernel
def finish_tile(params: Record, state: Record, frame_count: int) -> None:
    """Move the rows that the next tile needs to row 0."""
    always_inline()
    end = state.tile_phase + frame_count
    if end > STEP_FRAMES and end & (STEP_FRAMES - 1):
        unfinished = get_step_inputs(params, state, end >> 2)
        copy_floats(unfinished, params.step_input_size, get_step_inputs(params, state, 0))
    visible_count = find_steps(state, frame_count, params.step_delay_frames)[1]
    if visible_count:
        visible = get_step_outputs(params, state, visible_count)
        copy_floats(visible, params.step_output_size, get_step_outputs(params, state, 0))
    state.tile_phase = end & (STEP_FRAMES - 1)
