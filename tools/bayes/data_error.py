"""The data error E_D = ½Σ(y − t)² of a network, with its gradient and its Gauss–Newton Hessian."""

from typing import Protocol

import numpy as np

from .backpropagation import backpropagate, tile_examples
from .network import Mlp, append_ones

SUBSAMPLED_HESSIAN_EXAMPLES = 3000
CHUNK_EXAMPLES = 256


class DataError(Protocol):
    """The interface between the training loop and a model with its examples."""

    target_count: int  # N: examples × outputs

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Return E_D and its gradient at `weights` (parameters,)."""

    def hessian(self, weights: np.ndarray, subsampled: bool = False) -> np.ndarray:
        """Return H = JᵀJ, where J is the Jacobian of all outputs for all examples.

        With `subsampled`, the result may be an estimate from a subset of the examples.
        """


class MlpDataError:
    """The DataError of `network` on `inputs` (n, input_count) and `targets` (n, output_count)."""

    def __init__(self, network: Mlp, inputs: np.ndarray, targets: np.ndarray) -> None:
        if (
            not len(inputs)
            or inputs.shape[1:] != (network.input_count,)
            or targets.shape != (len(inputs), network.output_count)
        ):
            raise ValueError(
                f"inputs and targets must have {network.input_count} and {network.output_count} columns "
                f"and the same rows, got shapes {inputs.shape} and {targets.shape}"
            )
        if not (np.isfinite(inputs).all() and np.isfinite(targets).all()):
            raise ValueError("inputs and targets must be finite, got NaN or infinity")
        self.network = network
        self.target_count = targets.size
        self._inputs = inputs
        self._tiles = tile_examples(append_ones(inputs)), tile_examples(targets)

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        return backpropagate(self.network, weights, *self._tiles)

    def hessian(self, weights: np.ndarray, subsampled: bool = False) -> np.ndarray:
        """Compute JᵀJ without forming J, in memory that does not depend on the number of examples.

        The block of hidden units j and k is Σ c·x·xᵀ, where c sums ∂y/∂aⱼ·∂y/∂aₖ over the outputs. So the
        largest part costs the same for any number of outputs, and only k ≥ j is computed. Rounding in
        float32 would exceed a weak prior, and A = βH + α would no longer be positive definite.
        """
        network, row_size, first_layer_size = (
            self.network,
            self.network.input_count + 1,
            self.network.first_layer_size,
        )
        lower = np.zeros((network.parameter_count, network.parameter_count))
        sample = self._inputs[
            :: max(len(self._inputs) // SUBSAMPLED_HESSIAN_EXAMPLES, 1) if subsampled else 1
        ]
        for rows in make_slices(len(sample), CHUNK_EXAMPLES):
            inputs = append_ones(sample[rows].astype(np.float64))
            hidden_jacobian, second_jacobian = network.compute_jacobian_factors(weights, inputs[:, :-1])
            coupling = hidden_jacobian.mT @ hidden_jacobian
            cross_terms = hidden_jacobian.mT @ second_jacobian
            for unit in range(network.hidden_count):
                columns = slice(unit * row_size, (unit + 1) * row_size)
                scaled = coupling[:, unit, unit:, None] * inputs[:, None]
                lower[columns.start : first_layer_size, columns] += scaled.reshape(len(inputs), -1).T @ inputs
                lower[first_layer_size:, columns] += cross_terms[:, unit].T @ inputs
            second_jacobian = second_jacobian.reshape(-1, network.parameter_count - first_layer_size)
            lower[first_layer_size:, first_layer_size:] += second_jacobian.T @ second_jacobian
        return (np.tril(lower) + np.tril(lower, -1).T) * (len(self._inputs) / len(sample))


def make_slices(count: int, size: int) -> list[slice]:
    """Return consecutive slices of `size` items that cover `count` items."""
    return [slice(start, start + size) for start in range(0, count, size)]
