"""Orthant-wise L-BFGS (Andrew and Gao, 2007), which reaches exact zeros under an L1 penalty.

Where no weight is penalised it is plain L-BFGS with a backtracking line search.
"""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy, ddot

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
Preconditioner = Callable[[np.ndarray], np.ndarray]

HISTORY_SIZE = 20
_SUFFICIENT_DECREASE = 1e-4
_MAX_BACKTRACKS = 30


def compute_pseudo_gradient(weights: np.ndarray, gradient: np.ndarray, l1_weights: np.ndarray) -> np.ndarray:
    """Return the minimum-norm subgradient of f + Σ l1_weightsᵢ·|wᵢ|. It is zero where a weight is optimal."""
    return np.where(
        weights == 0,
        gradient - np.clip(gradient, -l1_weights, l1_weights),
        gradient + l1_weights * np.sign(weights),
    )


def minimise(
    objective: Objective,
    weights: np.ndarray,
    l1_weights: np.ndarray,
    max_steps: int,
    precondition: Preconditioner,
) -> np.ndarray:
    """Minimise objective(w) + Σ l1_weightsᵢ·|wᵢ| from `weights`, until `max_steps` or rounding stops it.

    `objective` returns a value and its gradient. `precondition` multiplies a vector by an approximate inverse
    Hessian, of any scale.
    """
    is_penalised = l1_weights > 0
    value, gradient = objective(weights)
    value += l1_weights @ np.abs(weights)
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=HISTORY_SIZE)
    for _ in range(max_steps):
        pseudo_gradient = compute_pseudo_gradient(weights, gradient, l1_weights)
        direction = -_apply_inverse_hessian(pseudo_gradient, pairs, precondition)
        # Orthant projection: a weight leaves zero only in a descent direction, and never changes sign.
        direction[is_penalised & (weights == 0) & (direction * pseudo_gradient >= 0)] = 0
        for backtrack in range(_MAX_BACKTRACKS):
            trial = weights + direction * 0.5**backtrack
            trial[is_penalised & (trial * weights < 0)] = 0
            trial_value, trial_gradient = objective(trial)
            trial_value += l1_weights @ np.abs(trial)
            if trial_value < value + _SUFFICIENT_DECREASE * min(pseudo_gradient @ (trial - weights), 0):
                break
        else:
            if not pairs:
                break
            pairs.clear()
            continue
        step = trial - weights
        # The curvature pair is restricted to the weights that changed.
        gradient_change = np.where(step == 0, 0, trial_gradient - gradient)
        if (curvature := step @ gradient_change) > 0:
            pairs.append((step, gradient_change, curvature))
        weights, value, gradient = trial, trial_value, trial_gradient
    return weights


def _apply_inverse_hessian(
    pseudo_gradient: np.ndarray,
    pairs: deque[tuple[np.ndarray, np.ndarray, float]],
    precondition: Preconditioner,
) -> np.ndarray:
    """The two-loop recursion. BLAS is called directly because NumPy's overhead would be most of it."""
    vector, coefficients = pseudo_gradient.copy(), []
    for step, gradient_change, curvature in reversed(pairs):
        coefficients.append(ddot(step, vector) / curvature)
        vector = daxpy(gradient_change, vector, a=-coefficients[-1])
    vector = precondition(vector)
    if pairs:
        _, gradient_change, curvature = pairs[-1]
        vector *= curvature / ddot(gradient_change, precondition(gradient_change))
    for (step, gradient_change, curvature), coefficient in zip(pairs, reversed(coefficients), strict=True):
        vector = daxpy(step, vector, a=coefficient - ddot(gradient_change, vector) / curvature)
    return vector
