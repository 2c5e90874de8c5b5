"""Layers of int8 blocks. Inputs are quantized to int16 and summed exactly, so the order is immaterial."""

from ..jit.compiler import always_inline, keep_compact, kernel, never_inline
from ..jit.integer import (
    SUM_LANES,
    accumulate_blocks,
    convert_sums,
    create_sums,
    multiply_add_pairs,
    store_int16,
)
from ..jit.memory import Pointer, Record, allocate_stack
from ..jit.simd import (
    ROUNDING_BIAS,
    Vector,
    convert_bits,
    make_broadcast,
    make_vector_load,
    maximum,
    minimum,
    multiply_add,
    store,
)
from ..jit.target import TARGET
from .constants import BLOCK_INPUTS, BLOCK_OUTPUTS, MAX_IN_FEATURES, SCALE_GROUP_INPUTS

_BLOCK_BYTES = BLOCK_INPUTS * BLOCK_OUTPUTS * TARGET.weight_bytes
_MAX_PAIRS = MAX_IN_FEATURES // 2
_MIN_BIASED, _MAX_BIASED = ROUNDING_BIAS - 2**15, ROUNDING_BIAS + 2**15 - 1
_load_16, _load_sums, _broadcast_16 = make_vector_load(16), make_vector_load(SUM_LANES), make_broadcast(16)


@kernel
def _quantize_row(layer: Record, inputs: Pointer, pairs: Pointer) -> None:
    always_inline()
    gains = layer.input_gain
    for group in range(layer.in_features >> 4):
        index = group * SCALE_GROUP_INPUTS
        biased = multiply_add(_load_16(inputs, index), gains[group], ROUNDING_BIAS)
        store_int16(pairs, index, minimum(maximum(biased, _MIN_BIASED), _MAX_BIASED))


@kernel
def _dequantize(scale: Pointer, bias: Pointer, column: int, sums: Vector) -> Vector:
    always_inline()
    return multiply_add(convert_sums(sums), _load_sums(scale, column), _load_sums(bias, column))


@kernel
def _apply_row(layer: Record, inputs: Pointer, outputs: Pointer, min_output: float) -> None:
    keep_compact()
    pairs, blocks, indices = allocate_stack(1, _MAX_PAIRS), layer.blocks, layer.block_indices
    _quantize_row(layer, inputs, pairs)
    for group in range(layer.out_features >> 4):
        count = layer.block_counts[group]
        for lane in range(0, BLOCK_OUTPUTS, SUM_LANES):
            sums, column = create_sums(), group * BLOCK_OUTPUTS + lane
            for block in range(count):
                weights = blocks + (block * _BLOCK_BYTES + lane * BLOCK_INPUTS)
                sums = multiply_add_pairs(sums, weights, pairs, indices[block])
            store(
                outputs,
                column,
                maximum(_dequantize(layer.weight_scale, layer.bias, column, sums), min_output),
            )
        blocks, indices = blocks + count * _BLOCK_BYTES, indices + count


@kernel
def _sum_blocks(blocks: Pointer, pairs: Pointer, indices: Pointer, count: int, sums: Pointer) -> None:
    never_inline()
    store(sums, 0, _broadcast_16(0))
    while count >= 7:
        accumulate_blocks(sums, blocks, pairs, indices, 7)
        blocks, indices, count = blocks + 7 * _BLOCK_BYTES, indices + 7, count - 7
    while count >= 2:
        accumulate_blocks(sums, blocks, pairs, indices, 2)
        blocks, indices, count = blocks + 2 * _BLOCK_BYTES, indices + 2, count - 2
    if count:
        accumulate_blocks(sums, blocks, pairs, indices, 1)


@kernel
def _apply_row_cortex_m(layer: Record, inputs: Pointer, outputs: Pointer, min_output: float) -> None:
    """With 14 integer registers, the inputs of seven blocks stay in them, and the sums stay in `outputs`."""
    keep_compact()
    pairs, blocks, indices = allocate_stack(1, _MAX_PAIRS), layer.blocks, layer.block_indices
    _quantize_row(layer, inputs, pairs)
    for group in range(layer.out_features >> 4):
        count = layer.block_counts[group]
        _sum_blocks(blocks, pairs, indices, count, outputs + group * BLOCK_OUTPUTS)
        blocks, indices = blocks + count * _BLOCK_BYTES, indices + count
    scale, bias = layer.weight_scale, layer.bias
    for column in range(0, layer.out_features, 16):
        sums = convert_bits(_load_16(outputs, column))
        result = multiply_add(sums, _load_16(scale, column), _load_16(bias, column))
        store(outputs, column, maximum(result, min_output))


apply_sparse_row = _apply_row_cortex_m if TARGET.is_cortex_m else _apply_row


@kernel
def _multiply_rows(
    layer: Record, pairs: Pointer, row_count: int, outputs: Pointer, stride: int, min_output: float
) -> None:
    """Multiply 2, 3 or 4 quantized rows. `row_count` is a constant, so its tests are compiled away."""
    always_inline()
    blocks, indices, scale, bias = layer.blocks, layer.block_indices, layer.weight_scale, layer.bias
    for group in range(layer.out_features >> 4):
        count = layer.block_counts[group]
        for lane in range(0, BLOCK_OUTPUTS, SUM_LANES):
            a = b = c = d = create_sums()
            for block in range(count):
                weights, x = blocks + (block * _BLOCK_BYTES + lane * BLOCK_INPUTS), pairs + indices[block]
                a, b = multiply_add_pairs(a, weights, x, 0), multiply_add_pairs(b, weights, x, _MAX_PAIRS)
                if row_count > 2:
                    c = multiply_add_pairs(c, weights, x, 2 * _MAX_PAIRS)
                if row_count > 3:
                    d = multiply_add_pairs(d, weights, x, 3 * _MAX_PAIRS)
            column = group * BLOCK_OUTPUTS + lane
            first, second = _dequantize(scale, bias, column, a), _dequantize(scale, bias, column, b)
            third, fourth = _dequantize(scale, bias, column, c), _dequantize(scale, bias, column, d)
            store(outputs, column, maximum(first, min_output))
            store(outputs, column + stride, maximum(second, min_output))
            if row_count > 2:
                store(outputs, column + 2 * stride, maximum(third, min_output))
            if row_count > 3:
                store(outputs, column + 3 * stride, maximum(fourth, min_output))
        blocks, indices = blocks + count * _BLOCK_BYTES, indices + count


@kernel
def apply_sparse_tile(
    layer: Record,
    inputs: Pointer,
    input_stride: int,
    row_count: int,
    outputs: Pointer,
    output_stride: int,
    min_output: float,
) -> None:
    """Apply the layer to 2, 3 or 4 rows in one pass over its blocks."""
    keep_compact()
    pairs = allocate_stack(4, _MAX_PAIRS)
    for row in range(row_count):
        _quantize_row(layer, inputs + row * input_stride, pairs + row * _MAX_PAIRS)
    if row_count == 4:
        _multiply_rows(layer, pairs, 4, outputs, output_stride, min_output)
    elif row_count == 3:
        _multiply_rows(layer, pairs, 3, outputs, output_stride, min_output)
    else:
        _multiply_rows(layer, pairs, 2, outputs, output_stride, min_output)
