import tracemalloc

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from rtclf_tools.bayes.data_error import MlpDataError
from rtclf_tools.bayes.network import Mlp
from rtclf_tools.bayes.scaling import Standardizer

NETWORKS = [Mlp(5, 3, 2), Mlp(4, 1, 6, logistic_outputs=False), Mlp(1, 9, 1)]


def make_problem(network, example_count):
    rng = np.random.default_rng(1)
    inputs, targets = (
        rng.standard_normal((example_count, network.input_count)),
        rng.random((example_count, network.output_count)),
    )
    return 3 * network.draw_initial_weights(rng), inputs, targets


def approximate_jacobian(network, weights, inputs):
    return approx_fprime(weights, lambda trial_weights: network.predict(trial_weights, inputs).ravel())


def test_published_network_has_931_weights():
    assert Mlp(112, 8, 3).parameter_count == 931


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("example_count", [1, 64, 301])
def test_error_and_gradient_match_finite_differences(network, example_count):
    weights, inputs, targets = make_problem(network, example_count)

    def compute_reference_error(trial_weights):
        return np.sum((network.predict(trial_weights, inputs) - targets) ** 2) / 2

    value, gradient = MlpDataError(network, inputs, targets)(weights)
    expected = approx_fprime(weights, compute_reference_error)
    assert value == pytest.approx(compute_reference_error(weights), rel=1e-4)
    np.testing.assert_allclose(gradient, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("network", NETWORKS)
def test_jacobian_and_hessian_match_finite_differences(network):
    weights, inputs, targets = make_problem(network, 600)
    expected = approximate_jacobian(network, weights, inputs)
    np.testing.assert_allclose(
        network.compute_jacobian(weights, inputs).reshape(expected.shape), expected, atol=1e-5
    )
    hessian = MlpDataError(network, inputs, targets).hessian(weights)
    np.testing.assert_allclose(hessian, expected.T @ expected, atol=1e-3)


def test_hessian_memory_is_independent_of_example_count():
    network, peaks = Mlp(20, 4, 3), []
    for example_count in (1000, 20_000):
        weights, inputs, targets = make_problem(network, example_count)
        error = MlpDataError(network, inputs, targets)
        tracemalloc.start()
        error.hessian(weights)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.05 * peaks[0]


def test_removing_dead_units_preserves_outputs():
    network = Mlp(5, 4, 2)
    weights, inputs, _ = make_problem(network, 20)
    first, second = network.split_layers(weights)
    first[0, :-1] = second[:, 2] = 0
    smaller, smaller_weights = network.remove_dead_units(weights)
    assert smaller.hidden_count == 2
    np.testing.assert_allclose(smaller.predict(smaller_weights, inputs), network.predict(weights, inputs))


def test_folded_scaling_takes_raw_inputs_and_keeps_zeros():
    network = Mlp(5, 4, 2)
    weights, inputs, _ = make_problem(network, 50)
    inputs = inputs * [1, 10, 0.1, 0, 3] + 2
    weights[1] = 0
    scaling = Standardizer.from_inputs(inputs, min_std=0.01)
    folded = scaling.fold_into_weights(network, weights)
    assert folded[1] == 0
    np.testing.assert_allclose(network.predict(folded, inputs), network.predict(weights, scaling(inputs)))


def test_invalid_examples_raise():
    network = Mlp(2, 2, 1)
    with pytest.raises(ValueError, match="NaN"):
        MlpDataError(network, np.array([[0, np.nan]]), np.zeros((1, 1)))
    with pytest.raises(ValueError, match="must have 2 and 1 columns"):
        MlpDataError(network, np.zeros((3, 2)), np.zeros((2, 1)))
