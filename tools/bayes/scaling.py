"""Input standardisation, and folding it into the first layer."""

from dataclasses import dataclass

import numpy as np

from .network import Mlp


@dataclass(frozen=True, eq=False)
class Standardizer:
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def from_inputs(cls, inputs: np.ndarray, min_std: float | np.ndarray) -> "Standardizer":
        """Fit to `inputs` (examples, inputs). `min_std` limits the gain of a nearly constant input."""
        mean, std = inputs.mean(axis=0, dtype=np.float64), inputs.std(axis=0, dtype=np.float64)
        return cls(mean.astype(np.float32), np.maximum(std, min_std).astype(np.float32))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs - self.mean) / self.std

    def fold_into_weights(self, network: Mlp, weights: np.ndarray) -> np.ndarray:
        """Return weights that give the same outputs from raw inputs. Zero weights stay zero."""
        folded = weights.copy()
        first, _ = network.split_layers(folded)
        first[:, :-1] /= self.std
        first[:, -1] -= first[:, :-1] @ self.mean
        return folded
