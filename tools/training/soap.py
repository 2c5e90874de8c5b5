"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each weight matrix's gradient covariances."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from .network import Array

_MOMENTUM_DECAY, _VARIANCE_DECAY = 0.95, 0.99
_REFRESH_STEPS = 40  # the eigenbases change slowly, and an eigendecomposition is expensive
_EPSILON = 1e-12


class _MatrixState(NamedTuple):
    momentum: Array
    variance: Array  # of the gradient, in the eigenbases
    covariances: tuple[Array, Array]  # between the gradient's rows, and between its columns
    bases: tuple[Array, Array]


def _initialize_matrix(parameter: Array) -> _MatrixState:
    """A vector counts as a matrix of one row."""
    zeros = jnp.zeros_like(jnp.atleast_2d(parameter))
    left, right = (jnp.eye(size) for size in zeros.shape)
    return _MatrixState(zeros, zeros, (0 * left, 0 * right), (left, right))


def _refresh_bases(state: _MatrixState) -> _MatrixState:
    left, right = (jnp.linalg.eigh(covariance)[1] for covariance in state.covariances)
    # Variances move to the new bases as those of independent variables would.
    variance = (left.T @ state.bases[0]) ** 2 @ state.variance @ (state.bases[1].T @ right) ** 2
    return state._replace(variance=variance, bases=(left, right))


def _accumulate_gradient(gradient: Array, state: _MatrixState) -> _MatrixState:
    matrix, (left, right) = jnp.atleast_2d(gradient), state.bases
    variance, covariances = optax.incremental_update(
        ((left.T @ matrix @ right) ** 2, (matrix @ matrix.T, matrix.T @ matrix)),
        (state.variance, state.covariances),
        1 - _VARIANCE_DECAY,
    )
    momentum = optax.incremental_update(matrix, state.momentum, 1 - _MOMENTUM_DECAY)
    return _MatrixState(momentum, variance, covariances, state.bases)


def _compute_direction(state: _MatrixState, count: Array) -> Array:
    left, right = state.bases
    momentum = left.T @ state.momentum @ right / (1 - _MOMENTUM_DECAY**count)
    deviation = jnp.sqrt(state.variance / (1 - _VARIANCE_DECAY**count))
    return left @ (momentum / (deviation + _EPSILON)) @ right.T


def scale_by_soap() -> optax.GradientTransformation:
    """Return the counterpart of `optax.scale_by_adam`, for vectors and matrices."""

    def initialize_state(parameters: Array) -> tuple[Array, list[_MatrixState]]:
        return jnp.zeros((), jnp.int32), list(map(_initialize_matrix, jax.tree.leaves(parameters)))

    def compute_updates(gradients: Array, state: Array, _: Array = None) -> tuple[Array, Array]:
        leaves, structure = jax.tree.flatten(gradients)
        count, states = state[0] + 1, list(map(_accumulate_gradient, leaves, state[1]))
        # Early on, refreshing at each power of two keeps up with the covariances.
        is_due = (count % _REFRESH_STEPS == 0) | (count & (count - 1) == 0)
        states = jax.lax.cond(is_due, lambda each: list(map(_refresh_bases, each)), list, states)
        updates = [
            _compute_direction(each, count).reshape(leaf.shape)
            for leaf, each in zip(leaves, states, strict=True)
        ]
        return jax.tree.unflatten(structure, updates), (count, states)

    return optax.GradientTransformation(initialize_state, compute_updates)  # type: ignore[arg-type]
