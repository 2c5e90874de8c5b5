"""The evidence framework's re-estimation formulas (MacKay), and the Laplace prior's (Williams).

They take sums rather than networks, so every trainer can use them. Each works on scalars, or on arrays
with one entry per group of weights. `target_count` counts scalar targets: examples × outputs.
"""

import numpy as np
from numpy.typing import ArrayLike

# Lower bound on denominators: a suppressed group has Σw² = 0, and noiseless data have Σ(y − t)² = 0.
_MIN_SUM = 1e-100


def compute_gamma(weight_count: ArrayLike, alpha: ArrayLike, posterior_variance: ArrayLike) -> np.ndarray:
    """Return γ = W − α·Σ(A⁻¹)ᵢᵢ, the number of well-determined parameters in a group of W weights."""
    return np.maximum(np.subtract(weight_count, np.multiply(alpha, posterior_variance)), 0.0)


def compute_gamma_from_eigenvalues(eigenvalues: np.ndarray, alpha: float) -> float:
    """Return γ = Σ λ/(λ + α) over the eigenvalues λ of βH, when one α serves all weights."""
    return float(np.sum(eigenvalues / (eigenvalues + alpha)))


def estimate_gaussian_alpha(gamma: ArrayLike, squared_weights: ArrayLike) -> np.ndarray:
    """Return α = γ/Σw²: the precision of a Gaussian prior."""
    return np.divide(gamma, np.maximum(squared_weights, _MIN_SUM))


def estimate_laplace_alpha(weight_count: ArrayLike, absolute_weights: ArrayLike) -> np.ndarray:
    """Return α = W/Σ|w|: the rate of a Laplace prior over W weights."""
    return np.divide(weight_count, np.maximum(absolute_weights, _MIN_SUM))


def estimate_noise_precision(target_count: int, gamma: float, squared_errors: float) -> float:
    """Return β = (N − γ)/Σ(y − t)², with at least one degree of freedom."""
    return float(max(target_count - gamma, 1.0) / max(squared_errors, _MIN_SUM))
