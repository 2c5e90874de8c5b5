import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV

from rtclf_tools.oscillator import (
    Basis,
    BayesianNetwork,
    CrossValidatedNetwork,
    GeneralisedNetwork,
    RegularisedNetwork,
    RelevanceVectorMachine,
    cover,
    grid,
)

BASIS = grid(2, 5)
EVIDENCE_NETWORKS = [BayesianNetwork, GeneralisedNetwork, RelevanceVectorMachine]


def compute_reference_design(inputs):
    centres = list(itertools.product([-1, -0.5, 0, 0.5, 1], repeat=2))
    return np.exp(-cdist(inputs, centres, "sqeuclidean") / (2 * 0.5**2))


def draw_examples(count, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    inputs = rng.uniform(-1, 1, (count, 2))
    return inputs, np.sin(3 * inputs[:, 0]) * inputs[:, 1] + noise * rng.standard_normal(count)


@pytest.mark.parametrize("count", [20, 300, 2500])  # fewer than the centres, one block, and three
def test_bayesian_fit_equals_scikit_learn(count):
    inputs, targets = draw_examples(count)
    actual = BayesianNetwork(BASIS).fit(inputs, targets)
    expected = BayesianRidge(fit_intercept=False, alpha_1=0, alpha_2=0, lambda_1=0, lambda_2=0, tol=1e-13)
    expected.fit(compute_reference_design(inputs), targets)
    assert actual.alpha_ == pytest.approx(expected.lambda_, rel=1e-8)
    assert actual.noise_variance_ == pytest.approx(1 / expected.alpha_, rel=1e-8)
    assert actual.regularisation_ == pytest.approx(expected.lambda_ / expected.alpha_, rel=1e-8)
    np.testing.assert_allclose(actual.weights_, expected.coef_, atol=1e-8)


def test_pseudo_inverse_equals_ridge():
    inputs, targets = draw_examples(200)
    actual = RegularisedNetwork(BASIS, 0.03).fit(inputs, targets)
    expected = Ridge(0.03, fit_intercept=False).fit(compute_reference_design(inputs), targets)
    np.testing.assert_allclose(
        actual.predict(inputs), expected.predict(compute_reference_design(inputs)), atol=1e-10
    )


def test_cross_validation_equals_grid_search():
    inputs, targets = draw_examples(203, noise=0.3)
    actual = CrossValidatedNetwork(BASIS).fit(inputs, targets)
    factors = {"alpha": 10.0 ** np.arange(-14, 3)}
    search = GridSearchCV(Ridge(fit_intercept=False, solver="svd"), factors, scoring="neg_mean_squared_error")
    search.fit(compute_reference_design(inputs), targets)
    np.testing.assert_allclose(actual.validation_errors_, -search.cv_results_["mean_test_score"], rtol=1e-7)
    assert actual.regularisation_ == search.best_params_["alpha"]
    np.testing.assert_allclose(actual.weights_, search.best_estimator_.coef_, atol=1e-8)


def get_prior_covariance(network):
    if isinstance(network, RelevanceVectorMachine):
        variances = np.zeros(25)
        variances[network.relevant_] = 1 / network.alpha_
        return np.diag(variances)
    if isinstance(network, GeneralisedNetwork):
        return np.linalg.inv(network.alpha_ * compute_reference_design(BASIS.centres))
    return np.eye(25) / network.alpha_


@pytest.mark.parametrize("count", [20, 120])
@pytest.mark.parametrize("network_type", EVIDENCE_NETWORKS)
def test_fit_equals_maximum_evidence_gaussian_process(network_type, count):
    inputs, targets = draw_examples(count)
    network = network_type(BASIS).fit(inputs, targets)
    design, prior, noise = (
        compute_reference_design(inputs),
        get_prior_covariance(network),
        network.noise_variance_,
    )

    def compute_covariance(prior, noise):
        return design @ prior @ design.T + noise * np.eye(count)

    def compute_log_evidence(prior, noise):
        matrix = compute_covariance(prior, noise)
        return -np.linalg.slogdet(matrix)[1] - targets @ np.linalg.solve(matrix, targets)

    for step in (0.97, 1.03):
        assert (
            compute_log_evidence(step * prior, noise)
            < compute_log_evidence(prior, noise)
            > compute_log_evidence(prior, step * noise)
        )

    queries = 1.3 * draw_examples(30, seed=1)[0]
    query_design = compute_reference_design(queries)
    cross = query_design @ prior @ design.T
    gain = cross @ np.linalg.inv(compute_covariance(prior, noise))
    variance = noise + np.diag(query_design @ prior @ query_design.T - gain @ cross.T)
    np.testing.assert_allclose(network.predict(queries), gain @ targets, atol=1e-5)
    np.testing.assert_allclose(network.predict_variance(queries), variance, rtol=1e-4)


def test_relevance_vector_machine_recovers_sparse_weights():
    rng = np.random.default_rng(2)
    inputs, weights = rng.uniform(-1, 1, (600, 2)), np.zeros(25)
    weights[[3, 11, 19]] = 1, -2, 1.5
    network = RelevanceVectorMachine(BASIS).fit(
        inputs, rng.normal(compute_reference_design(inputs) @ weights, 0.01)
    )
    np.testing.assert_allclose(network.weights_, weights, atol=0.03)
    assert np.count_nonzero(network.weights_) <= 8


@pytest.mark.parametrize("network_type", EVIDENCE_NETWORKS)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_snr_is_the_true_one_at_any_scale(network_type, scale):
    inputs, targets = draw_examples(2000)
    network = network_type(BASIS).fit(inputs, scale * targets)
    assert network.snr_db_ == pytest.approx(10 * np.log10(targets.var() / 0.1**2), abs=0.3)


@pytest.mark.parametrize("network_type", EVIDENCE_NETWORKS)
def test_noiseless_targets_and_pure_noise_are_both_fitted(network_type):
    inputs, _ = draw_examples(400)
    exact = compute_reference_design(inputs)[:, 7]
    np.testing.assert_allclose(network_type(BASIS).fit(inputs, exact).predict(inputs), exact, atol=1e-7)
    for seed in range(4):
        network = network_type(BASIS).fit(inputs, np.random.default_rng(seed).standard_normal(400))
        assert abs(network.snr_db_) < 0.2
        assert network.predict_variance(inputs) == pytest.approx(1, abs=0.2)


def test_gradient_equals_finite_differences():
    inputs, targets = draw_examples(1100)
    network = BayesianNetwork(BASIS).fit(inputs, targets)
    gradients = [(network.predict(inputs + h) - network.predict(inputs - h)) / 2e-5 for h in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(network.gradient(inputs), np.transpose(gradients), atol=1e-6)


def test_cover_spreads_its_centres_and_never_repeats_one():
    angles = np.tile(np.arange(64), 3) * 2 * np.pi / 64
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    assert cdist(circle, cover(circle, 8, 0.5).centres).min(axis=1).max() < 2 * np.sin(np.pi / 16) + 1e-9
    assert len(cover(circle, 100, 0.5).centres) == 64


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: grid(12, 10), "too large for memory"),
        (lambda: grid(10**9, 2), "too large for memory"),
        (lambda: grid(3, 1), "points at least 2"),
        (lambda: Basis(np.zeros((9000, 1)), 1), "at most 8192 rows"),
        (lambda: Basis(np.zeros((3, 1)), 0), "width"),
        (lambda: RegularisedNetwork(BASIS, -1), "positive"),
        (lambda: BayesianNetwork(BASIS).fit(np.zeros((5, 3)), np.arange(5)), "inputs must have shape"),
        (lambda: BayesianNetwork(BASIS).fit(np.zeros((5, 2)), np.arange(4)), "targets must have shape"),
        (lambda: BayesianNetwork(BASIS).fit(np.zeros((2, 2)), [0, np.nan]), "NaN"),
        (lambda: BayesianNetwork(BASIS).fit(np.zeros((5, 2)), np.ones(5)), "all equal"),
        (lambda: CrossValidatedNetwork(BASIS).fit(*draw_examples(4)), "folds must be"),
    ],
)
def test_invalid_input_raises_with_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
