import jax
import numpy as np
import optax
from numpy.testing import assert_allclose, assert_array_equal

from rtclf_tools.training.soap import scale_by_soap


def fit_linear_model(scaling, inputs, targets):
    """Take one step for each batch along the first axis."""
    optimizer = optax.chain(scaling, optax.scale_by_learning_rate(optax.linear_schedule(0.1, 0, len(inputs))))

    def compute_loss(parameters, batch):
        return ((batch[0] @ parameters["weights"] + parameters["bias"] - batch[1]) ** 2).mean()

    def take_step(carry, batch):
        updates, state = optimizer.update(jax.grad(compute_loss)(carry[0], batch), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    start = {"weights": np.zeros((8, 4), "f4"), "bias": np.zeros(4, "f4")}
    return jax.lax.scan(take_step, (start, optimizer.init(start)), (inputs, targets))[0][0]


def test_least_squares_with_correlated_inputs_converges_where_adam_does_not():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((8, 8)))[0]
    inputs = rng.standard_normal((1500, 32, 8)) * np.geomspace(1, 0.01, 8) @ rotation
    weights, bias = rng.standard_normal((8, 4)), rng.standard_normal(4)
    targets = inputs @ weights + bias + rng.normal(0, 0.02, (1500, 32, 4))
    soap, adam = (
        fit_linear_model(scaling, inputs, targets) for scaling in (scale_by_soap(), optax.scale_by_adam())
    )
    assert_allclose(soap["weights"], weights, atol=0.1)
    assert_allclose(soap["bias"], bias, atol=0.01)
    assert abs(adam["weights"] - weights).max() > 0.5


def test_head_without_targets_gets_no_update():
    scaling, gradient = scale_by_soap(), np.zeros((4, 3), "f4")
    assert_array_equal(jax.jit(scaling.update)(gradient, scaling.init(gradient))[0], gradient)
