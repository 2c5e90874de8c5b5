"""One compiled pass over the examples for the squared error and its gradient.

With eight hidden units a BLAS product spends most of its time repacking the inputs. Here a tile of examples
is read once, and the forward and backward passes run while it is in the cache.
"""

import math

import numba
import numpy as np
from numba.core.types import UniTuple

from rtclf.jit.compiler import compile_entry, kernel
from rtclf.jit.math import sigmoid
from rtclf.jit.memory import allocate_aligned
from rtclf.jit.simd import LANES, Vector, broadcast, load, reduce_sum, store

from .network import Mlp

TILE = 4 * LANES

_MATRIX, _STACK = numba.float32[:, ::1], numba.float32[:, :, ::1]
_SIGNATURE = numba.float64(UniTuple(_MATRIX, 2), numba.boolean, _STACK, _STACK, _STACK, UniTuple(_STACK, 2))


def _allocate_zeros(*shape: int) -> np.ndarray:
    return allocate_aligned(math.prod(shape)).reshape(shape)


def tile_examples(values: np.ndarray) -> np.ndarray:
    """Return `values` (examples, columns) as float32 (tiles, columns, TILE), padded with zeros."""
    padded = np.pad(values.astype(np.float32, copy=False), ((0, -len(values) % TILE), (0, 0)))
    tiles = _allocate_zeros(len(padded) // TILE, values.shape[1], TILE)
    tiles[:] = padded.reshape(-1, TILE, values.shape[1]).mT
    return tiles


@kernel
def _load_row(rows: np.ndarray, index: int) -> tuple[Vector, Vector, Vector, Vector]:
    start = index * TILE
    return (
        load(rows, start),
        load(rows, start + LANES),
        load(rows, start + 2 * LANES),
        load(rows, start + 3 * LANES),
    )


@kernel
def _multiply_tile(weights: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    """sums[:len(weights)] = weights @ rows"""
    for unit in range(weights.shape[0]):
        a = b = c = d = broadcast(0.0)
        for input_index in range(weights.shape[1]):
            weight, row = weights[unit, input_index], _load_row(rows, input_index)
            a, b, c, d = a + weight * row[0], b + weight * row[1], c + weight * row[2], d + weight * row[3]
        store(sums, unit * TILE, a)
        store(sums, unit * TILE + LANES, b)
        store(sums, unit * TILE + 2 * LANES, c)
        store(sums, unit * TILE + 3 * LANES, d)


@kernel
def _accumulate_gradient(deltas: np.ndarray, rows: np.ndarray, gradient: np.ndarray) -> None:
    """gradient += deltas @ rows.T, leaving the sum over lanes for the end."""
    unit_count, input_count, _ = gradient.shape
    for unit in range(unit_count):
        a, b, c, d = _load_row(deltas, unit)
        for input_index in range(input_count):
            row, offset = _load_row(rows, input_index), (unit * input_count + input_index) * LANES
            store(
                gradient, offset, load(gradient, offset) + (a * row[0] + b * row[1] + c * row[2] + d * row[3])
            )


def _backpropagate_tiles(
    layers: tuple[np.ndarray, np.ndarray],
    logistic_outputs: bool,
    inputs: np.ndarray,
    targets: np.ndarray,
    scratch: np.ndarray,
    gradients: tuple[np.ndarray, np.ndarray],
) -> float:
    (first, second), (first_gradient, second_gradient) = layers, gradients
    hidden, hidden_deltas, deltas = scratch[0], scratch[1], scratch[2]
    unit_count, output_count = first.shape[0], second.shape[0]
    squared_error = 0.0
    for tile in range(inputs.shape[0]):
        rows, target_rows = inputs[tile], targets[tile]
        mask_offset = (rows.shape[0] - 1) * TILE
        _multiply_tile(first, rows, hidden)
        for offset in range(0, unit_count * TILE, LANES):
            store(hidden, offset, sigmoid(load(hidden, offset)))
        _multiply_tile(second, hidden, deltas)
        for offset in range(0, output_count * TILE, LANES):
            output, derivative = load(deltas, offset), broadcast(1.0)
            if logistic_outputs:
                output = sigmoid(output)
                derivative = output * (1 - output)
            error = (output - load(target_rows, offset)) * load(rows, mask_offset + offset % TILE)
            squared_error += reduce_sum(error * error)
            store(deltas, offset, error * derivative)
        _accumulate_gradient(deltas, hidden, second_gradient)
        _multiply_tile(second.T, deltas, hidden_deltas)
        for offset in range(0, unit_count * TILE, LANES):
            value = load(hidden, offset)
            store(hidden_deltas, offset, load(hidden_deltas, offset) * value * (1 - value))
        _accumulate_gradient(hidden_deltas, rows, first_gradient)
    return squared_error


def backpropagate(
    network: Mlp, weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return ½Σ(y − t)² and its gradient (parameters,).

    `inputs` and `targets` come from `tile_examples`. The last input column holds ones: it feeds the biases
    and masks the padding.
    """
    layers = network.split_layers(weights.astype(np.float32))
    scratch = _allocate_zeros(3, max(network.hidden_count + 1, network.output_count), TILE)
    scratch[0, network.hidden_count] = 1
    lane_gradients = _allocate_zeros(network.parameter_count, LANES)
    gradients = tuple(part.reshape(len(part), -1, LANES) for part in network.split_layers(lane_gradients))
    compiled = compile_entry(_backpropagate_tiles, _SIGNATURE)
    squared_error = compiled(layers, bool(network.logistic_outputs), inputs, targets, scratch, gradients)
    return squared_error / 2, (lane_gradients @ np.ones(LANES, np.float32)).astype(np.float64)
