"""Lyapunov exponents by QR iteration, and the Kaplan–Yorke dimension."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike


def lyapunov_exponents(jacobians: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` largest exponents per step, from the Jacobians along an orbit.

    `jacobians` has shape (steps, rows, size). With fewer rows than `size`, the rest of the state shifts
    by that many elements at each step, as in a delay line, which therefore needs only its first row.
    The first tenth of the steps is discarded as a transient.
    """
    step_count, _, size = jacobians.shape
    if not 1 <= count <= size:
        raise ValueError(f"count must be in the range [1, {size}], the size of the state, got {count}")
    # Cosines are orthogonal, and unlike the axes none of them is in the null space of a delay line.
    directions = np.cos(np.outer(np.arange(count) + 0.5, np.arange(size) + 0.5) * np.pi / size)
    growth = _compute_log_growth(np.ascontiguousarray(jacobians, dtype=float), directions)
    return np.sort(growth[step_count // 10 :].mean(axis=0))[::-1]


@njit(cache=True)
def _compute_log_growth(jacobians: np.ndarray, directions: np.ndarray) -> np.ndarray:
    step_count, row_count, size = jacobians.shape
    growth = np.empty((step_count, len(directions)))
    for step in range(step_count):
        for index in range(len(directions)):
            direction = directions[index]
            mapped = np.concatenate((jacobians[step] @ direction, direction[: size - row_count]))
            for earlier in range(index):
                mapped -= (mapped @ directions[earlier]) * directions[earlier]
            norm = max(np.sqrt(mapped @ mapped), 1e-300)
            growth[step, index] = np.log(norm)
            for component in range(size):
                direction[component] = mapped[component] / norm
    return growth


def kaplan_yorke_dimension(exponents: ArrayLike) -> float:
    """Return j + (λ₁ + … + λⱼ)/|λⱼ₊₁|, where j is the largest count of `exponents` with a non-negative sum.

    If all of them together still expand, the result is their number, which is only a lower bound.
    """
    ordered = np.sort(np.asarray(exponents, dtype=float))[::-1]
    integer_part = int(np.sum(np.cumsum(ordered) >= 0))
    if integer_part == len(ordered):
        return float(integer_part)
    return float(integer_part + ordered[:integer_part].sum() / -ordered[integer_part])
