import numpy as np
import pytest
from scipy.optimize import approx_fprime

from rtclf_tools.bayes.fitting import CollapseError, Schedule
from rtclf_tools.bayes.priors import PRIORS
from rtclf_tools.bayes.regressor import Regressor

NOISE_STD = 0.05


def draw_examples(count, rng):
    """Two outputs that depend on the first three of ten inputs."""
    inputs = rng.standard_normal((count, 10))
    clean = np.column_stack([np.tanh(inputs[:, 0] - inputs[:, 1]), np.tanh(2 * inputs[:, 2])])
    return inputs, clean + NOISE_STD * rng.standard_normal(clean.shape)


def train_regressor(prior, hidden=4, strength=1.0):
    rng = np.random.default_rng(0)
    start = Regressor.untrained(
        *draw_examples(500, rng), rng, prior=prior, hidden=hidden, logistic_outputs=False
    )
    return start.trained(Schedule(12, 200), strength)


@pytest.mark.parametrize("prior", PRIORS)
def test_every_prior_recovers_function_and_noise_level(prior):
    regressor = train_regressor(prior)
    assert regressor.compute_mse(*draw_examples(1000, np.random.default_rng(1))) < 1.3 * NOISE_STD**2
    assert regressor.fit.beta == pytest.approx(NOISE_STD**-2, rel=0.15)


def test_ard_suppresses_irrelevant_inputs():
    alpha = train_regressor("ard").fit.prior.alpha
    assert alpha[3:10].min() > 100 * alpha[:3].max()


def test_every_weight_meets_the_laplace_optimality_condition():
    rng = np.random.default_rng(0)
    inputs, targets = draw_examples(500, rng)
    regressor = train_regressor("laplace", strength=10)
    fit, scaled = regressor.fit.optimise_weights(500), regressor.scaling(inputs)
    errors = regressor.network.predict(fit.weights, scaled) - targets
    gradient = fit.beta * np.einsum(
        "no,now->w", errors, regressor.network.compute_jacobian(fit.weights, scaled)
    )
    alpha, pruned = fit.prior.alpha_per_weight, fit.weights == 0
    tolerance = 0.1 * fit.prior.alpha.min()
    assert pruned.sum() >= 5
    assert np.all(np.abs(gradient[pruned]) <= alpha[pruned] + tolerance)
    np.testing.assert_allclose(gradient[~pruned], -(alpha * np.sign(fit.weights))[~pruned], atol=tolerance)


def test_error_bars_follow_their_definition_and_cover():
    regressor = train_regressor("groups")
    network, fit = regressor.network, regressor.fit
    inputs, targets = draw_examples(2000, np.random.default_rng(1))
    training_inputs = draw_examples(500, np.random.default_rng(0))[0]
    training, test = (
        approx_fprime(
            fit.weights,
            lambda trial_weights, rows=rows: network.predict(trial_weights, regressor.scaling(rows)).ravel(),
        )
        for rows in (training_inputs, inputs)
    )
    precision = fit.beta * training.T @ training + np.diag(fit.prior.alpha_per_weight)
    expected = np.vecdot(test, np.linalg.solve(precision, test.T).T)
    np.testing.assert_allclose(regressor.compute_weight_variance(inputs).ravel(), expected, rtol=1e-3)
    covered = np.abs(regressor.predict(inputs) - targets) < regressor.error_bars(inputs)
    assert covered.mean() == pytest.approx(0.68, abs=0.04)


def test_evidence_selects_true_hidden_count():
    evidence = {hidden: train_regressor("groups", hidden).log_evidence for hidden in (1, 2, 8)}
    assert max(evidence, key=evidence.get) == 2


def test_evidence_requires_gaussian_prior():
    with pytest.raises(ValueError, match="Gaussian prior"):
        _ = train_regressor("laplace").log_evidence


def test_collapse_error_names_the_group():
    rng = np.random.default_rng(0)
    start = Regressor.untrained(rng.random((300, 3)), rng.random((300, 2)), rng, prior="laplace")
    with pytest.raises(CollapseError, match="removed all weights"):
        start.trained(Schedule(12, 100), strength=100)
