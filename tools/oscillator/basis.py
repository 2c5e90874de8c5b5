"""Gaussian radial basis functions, on a grid or on the data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# A fit holds several square matrices with one row per centre: 512 MiB each at this size.
MAX_CENTRES = 8192
_BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Basis:
    """φₙ(x) = exp(−‖x − cₙ‖²/(2·width²)), with one row of `centres` for each function."""

    centres: np.ndarray
    width: float

    def __post_init__(self) -> None:
        if self.centres.ndim != 2 or not np.isfinite(self.centres).all():
            raise ValueError(
                f"centres must be finite, with shape (centres, dimension), got {self.centres.shape}"
            )
        if not 0 < self.width < np.inf:
            raise ValueError(f"width must be positive and finite, got {self.width}")
        if len(self.centres) > MAX_CENTRES:
            raise ValueError(
                f"centres must have at most {MAX_CENTRES} rows to fit in memory, got {len(self.centres)}"
            )

    @property
    def dimension(self) -> int:
        return self.centres.shape[1]

    def validate_inputs(self, inputs: ArrayLike) -> np.ndarray:
        """Return `inputs` as finite floats of shape (examples, dimension), or raise ValueError."""
        inputs = np.asarray(inputs, dtype=float)
        if inputs.ndim != 2 or inputs.shape[1] != self.dimension or len(inputs) == 0:
            raise ValueError(f"inputs must have shape (examples, {self.dimension}), got {inputs.shape}")
        if not np.isfinite(inputs).all():
            raise ValueError("inputs must be finite, got NaN or infinity")
        return inputs

    def compute_design_matrix(self, inputs: np.ndarray) -> np.ndarray:
        """Return Φ: one row for each input, one column for each function."""
        exponent = inputs @ self.centres.T
        exponent -= 0.5 * np.sum(inputs**2, axis=1, keepdims=True)
        exponent -= 0.5 * np.sum(self.centres**2, axis=1)
        exponent /= self.width**2
        return np.exp(exponent, out=exponent)

    def iterate_design_blocks(self, inputs: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield a slice of the inputs with its rows of Φ, so that memory use is bounded."""
        for start in range(0, len(inputs), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            yield rows, self.compute_design_matrix(inputs[rows])


def grid(dimension: int, points: int) -> Basis:
    """Return `points` centres along each axis of [−1, 1]^dimension, with a width equal to their spacing."""
    if dimension < 1 or points < 2:
        raise ValueError(f"dimension must be at least 1 and points at least 2, got {dimension} and {points}")
    if dimension * np.log2(float(points)) > np.log2(MAX_CENTRES):
        raise ValueError(
            f"a grid of {points}^{dimension} centres is too large for memory; the limit is {MAX_CENTRES}"
        )
    nodes = np.indices((points,) * dimension).reshape(dimension, -1).T
    return Basis(np.linspace(-1, 1, points)[nodes], 2 / (points - 1))


def cover(inputs: np.ndarray, count: int, width: float) -> Basis:
    """Return up to `count` rows of `inputs` (examples, dimension) as centres, by farthest-point sampling.

    `width` is in the units of the inputs. A closed orbit in 32 dimensions needs a few hundred centres this
    way, where no grid would fit in memory.
    """
    squared_norms = np.sum(inputs**2, axis=1)
    squared_distances = np.full(len(inputs), np.inf)
    indices: list[int] = []
    while len(indices) < count and squared_distances.max() > 1e-6 * width**2:
        farthest = int(squared_distances.argmax())
        indices.append(farthest)
        squared_distances = np.minimum(
            squared_distances, squared_norms + squared_norms[farthest] - 2 * (inputs @ inputs[farthest])
        )
    return Basis(inputs[indices], width)
