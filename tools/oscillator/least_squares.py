"""Regularised least squares without forming ΦᵀΦ, whose condition number is often past 1e16.

One QR factorisation reduces [Φ t] to an R factor that has the same squared error for every weight vector.
The SVD of that factor then solves the problem for any λ in a few microseconds.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from ..bayes import evidence
from .basis import Basis

MAX_ITERATIONS = 500
# Noiseless targets would drive σ² to zero. Its floor is this fraction of their power.
MIN_NOISE_FRACTION = 1e-20


def merge_r_factors(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Return the R factor of the union of several sets of examples."""
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))


def compute_r_factor(basis: Basis, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the R factor of [Φ t], or that matrix itself if it is already the smaller."""
    size = len(basis.centres) + 1
    if len(inputs) <= size:
        return np.column_stack([basis.compute_design_matrix(inputs), targets])
    r_factor = np.zeros((size, size), order="F")
    for rows, design in basis.iterate_design_blocks(inputs):
        # Folding in one block at a time, in place, stays in the cache and is twice as fast as one tall QR.
        block = np.empty((len(design), size), order="F")
        block[:, :-1], block[:, -1] = design, targets[rows]
        r_factor = lapack.dtpqrt(0, min(16, size), r_factor, block, overwrite_a=True, overwrite_b=True)[0]
    return r_factor


def compute_squared_error(r_factor: np.ndarray, weights: np.ndarray) -> float:
    """Return ‖t − Φw‖² over the examples that `r_factor` was computed from."""
    return float(np.sum((r_factor[:, -1] - r_factor[:, :-1] @ weights) ** 2))


class RidgeProblem:
    """Minimise ‖t − Φw‖² + λ‖w‖², given the R factor of [Φ t]."""

    def __init__(self, r_factor: np.ndarray) -> None:
        left, self._singular, self._right_vectors = np.linalg.svd(r_factor[:, :-1], full_matrices=False)
        self._projected = left.T @ r_factor[:, -1]
        self._residual_error = np.sum((r_factor[:, -1] - left @ self._projected) ** 2)

    def solve_weights(self, regularisation: float) -> np.ndarray:
        """Return (ΦᵀΦ + λI)⁻¹Φᵀt."""
        return (self._singular * self._projected / (self._singular**2 + regularisation)) @ self._right_vectors

    def maximise_evidence(self, targets: np.ndarray) -> tuple[float, float]:
        """Re-estimate the prior's precision α and the noise precision β = 1/σ² until they converge."""
        power = float(np.mean(targets**2))
        eigenvalues = self._singular**2
        alpha, beta = 1 / power, 10 / float(np.var(targets))
        for _ in range(MAX_ITERATIONS):
            regularisation = alpha / beta
            scaled = self._projected / (eigenvalues + regularisation)
            error = self._residual_error + regularisation**2 * (scaled @ scaled)
            gamma = evidence.compute_gamma_from_eigenvalues(beta * eigenvalues, alpha)
            if gamma < 1e-9:  # pure noise: α would diverge, and the weights are already zero
                break
            alpha = float(evidence.estimate_gaussian_alpha(gamma, eigenvalues @ scaled**2))
            beta = min(
                evidence.estimate_noise_precision(len(targets), gamma, error),
                1 / (MIN_NOISE_FRACTION * power),
            )
            if abs(alpha / beta / regularisation - 1) < 1e-12:
                break
        return alpha, beta

    def compute_output_variance(self, design: np.ndarray, alpha: float, beta: float) -> np.ndarray:
        """Return φᵀΣφ for each row. Directions that the examples do not span keep the prior's variance."""
        in_span = design @ self._right_vectors.T
        out_of_span = design - in_span @ self._right_vectors
        return in_span**2 @ (1 / (beta * self._singular**2 + alpha)) + np.sum(out_of_span**2, axis=1) / alpha
