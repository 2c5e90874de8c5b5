"""Matrix products: `apply_linear` runs a layer of any storage type.

Each output is summed in the same order however many rows go together, so the way that audio is cut into
chunks never changes a bit of the result.
"""

from collections.abc import Callable

import numpy as np

from ..jit.compiler import always_inline, keep_compact, kernel
from ..jit.memory import Pointer, Record
from ..jit.simd import (
    LANES,
    Vector,
    broadcast,
    load,
    load_like,
    make_broadcast,
    make_repeating_load,
    make_vector_load,
    maximum,
    multiply_add,
    reduce_four_sums,
    store,
)
from ..jit.target import TARGET
from .block_sparse import apply_sparse_row, apply_sparse_tile
from .layout import BLOCK_SPARSE, DENSE

# Values of min_output. ReLU's is just above zero so that averages of it never become subnormal.
LINEAR = np.float32(-np.inf)
RELU = np.float32(1e-12)

TILE_COLUMNS = 2 * LANES  # four rows of two vectors are eight independent sums
_ROW_COLUMNS = min(max(8 * LANES, 16), 64)
_ROW_TILE = TARGET.row_tile
_inline_if_vectorized = keep_compact if TARGET.is_cortex_m else always_inline

load_tile, _load_row, _load_16 = map(make_vector_load, (TILE_COLUMNS, _ROW_COLUMNS, 16))
_load_32, _broadcast_16 = make_vector_load(32), make_broadcast(16)


@kernel
def copy_floats(source: Pointer, count: int, target: Pointer) -> None:
    """Copy a multiple of 16 floats."""
    _inline_if_vectorized()
    for index in range(0, count, 16):
        store(target, index, _load_16(source, index))


@kernel
def fill_floats(target: Pointer, count: int, value: float) -> None:
    """Set a multiple of 16 floats."""
    _inline_if_vectorized()
    for index in range(0, count, 16):
        store(target, index, _broadcast_16(value))


def make_four_row_product(group_size: int) -> Callable[..., tuple[Vector, ...]]:
    """Return a kernel for four rows. Each input is `group_size` floats, which take turns over the columns."""
    load_input = make_repeating_load(group_size)

    @kernel
    def multiply_rows(
        inputs: Pointer, stride: int, in_features: int, weights: Pointer, out_features: int, bias: Vector
    ) -> tuple[Vector, ...]:
        """Return bias + inputs @ weights, for as many columns as `bias` has lanes."""
        always_inline()
        a = b = c = d = bias
        for index in range(in_features):
            row, x = load_like(weights, index * out_features, bias), inputs + index * group_size
            a = multiply_add(row, load_input(x, 0, bias), a)
            b = multiply_add(row, load_input(x, stride, bias), b)
            c = multiply_add(row, load_input(x, 2 * stride, bias), c)
            d = multiply_add(row, load_input(x, 3 * stride, bias), d)
        return a, b, c, d

    return multiply_rows


multiply_four_rows = make_four_row_product(1)


@kernel
def store_four_rows(outputs: Pointer, stride: int, rows: tuple[Vector, ...]) -> None:
    always_inline()
    store(outputs, 0, rows[0])
    store(outputs, stride, rows[1])
    store(outputs, 2 * stride, rows[2])
    store(outputs, 3 * stride, rows[3])


@kernel
def _clamp_four_rows(rows: tuple[Vector, ...], min_output: float) -> tuple[Vector, ...]:
    always_inline()
    a, b, c, d = rows
    return maximum(a, min_output), maximum(b, min_output), maximum(c, min_output), maximum(d, min_output)


@kernel
def _multiply_row(layer: Record, inputs: Pointer, column: int, sums: Vector) -> Vector:
    always_inline()
    weights, width = layer.weights + column, layer.out_features
    for index in range(layer.in_features):
        sums = multiply_add(load_like(weights, index * width, sums), inputs[index], sums)
    return sums


@kernel
def _apply_dense_row(layer: Record, inputs: Pointer, outputs: Pointer, min_output: float) -> None:
    """One row needs wide vectors to have enough independent sums."""
    keep_compact()
    column, bias, width = 0, layer.bias, layer.out_features
    while column < width:
        if width - column >= _ROW_COLUMNS:
            wide = _multiply_row(layer, inputs, column, _load_row(bias, column))
            store(outputs, column, maximum(wide, min_output))
            column += _ROW_COLUMNS
        elif _ROW_COLUMNS > 32 and width - column >= 32:
            medium = _multiply_row(layer, inputs, column, _load_32(bias, column))
            store(outputs, column, maximum(medium, min_output))
            column += 32
        else:
            narrow = _multiply_row(layer, inputs, column, _load_16(bias, column))
            store(outputs, column, maximum(narrow, min_output))
            column += 16


@kernel
def _apply_dense_tile(
    layer: Record, inputs: Pointer, input_stride: int, outputs: Pointer, output_stride: int, min_output: float
) -> None:
    keep_compact()
    depth, width = layer.in_features, layer.out_features
    for column in range(0, width, TILE_COLUMNS):
        weights = layer.weights + column
        if TILE_COLUMNS > 16 and width - column == 16:
            last = multiply_four_rows(
                inputs, input_stride, depth, weights, width, _load_16(layer.bias, column)
            )
            store_four_rows(outputs + column, output_stride, _clamp_four_rows(last, min_output))
        else:
            rows = multiply_four_rows(
                inputs, input_stride, depth, weights, width, load_tile(layer.bias, column)
            )
            store_four_rows(outputs + column, output_stride, _clamp_four_rows(rows, min_output))


@kernel
def _apply_transposed_row(layer: Record, inputs: Pointer, outputs: Pointer, min_output: float) -> None:
    always_inline()
    store(outputs, 0, _broadcast_16(0))
    depth = layer.in_features
    for column in range(0, layer.out_features, 4):
        a = b = c = d = broadcast(0)
        for index in range(0, depth, LANES):
            x, weights = load(inputs, index), layer.weights + (column * depth + index)
            a, b = multiply_add(load(weights, 0), x, a), multiply_add(load(weights, depth), x, b)
            c, d = multiply_add(load(weights, 2 * depth), x, c), multiply_add(load(weights, 3 * depth), x, d)
        sums = reduce_four_sums(a, b, c, d)
        store(outputs, column, maximum(sums + load_like(layer.bias, column, sums), min_output))


@kernel
def apply_linear(
    layer: Record,
    inputs: Pointer,
    input_stride: int,
    row_count: int,
    outputs: Pointer,
    output_stride: int,
    min_output: float,
) -> None:
    """Compute max(bias + inputs @ weights, min_output) for `row_count` rows. Strides are in floats.

    Rows are read and written up to the next multiple of 16; that padding must be finite in `inputs`.

    DENSE: `weights` is (in_features, out_features).
    TRANSPOSED, for fewer than 16 outputs: `weights` is (out_features, in_features), in fours of outputs.
    BLOCK_SPARSE: for each 16 outputs, `block_counts` has the number of `blocks` (16 outputs by 2 inputs,
        in integers of TARGET.weight_bytes), and `block_indices` the input pair of each. `input_gain` is
        1 / input_scale.
    """
    keep_compact()
    row = 0
    while row < row_count:
        source, target = inputs + row * input_stride, outputs + row * output_stride
        tile_rows = min(row_count - row, _ROW_TILE)
        if tile_rows > 1 and layer.storage == BLOCK_SPARSE:
            apply_sparse_tile(layer, source, input_stride, tile_rows, target, output_stride, min_output)
            row += tile_rows - 1
        elif tile_rows == 4 and layer.storage == DENSE:
            _apply_dense_tile(layer, source, input_stride, target, output_stride, min_output)
            row += 3
        elif layer.storage == BLOCK_SPARSE:
            apply_sparse_row(layer, source, target, min_output)
        elif layer.storage == DENSE:
            _apply_dense_row(layer, source, target, min_output)
        else:
            _apply_transposed_row(layer, source, target, min_output)
        row += 1
