"""On a linear model every approximation is exact, so closed forms and scikit-learn are the reference."""

import numpy as np
import pytest
from linear_model import LinearError, make_linear_problem
from scipy.stats import multivariate_normal
from sklearn.linear_model import ARDRegression, BayesianRidge, Lasso

from rtclf_tools.bayes.evidence import compute_gamma_from_eigenvalues
from rtclf_tools.bayes.fitting import Fit, Schedule, iterate_cycles
from rtclf_tools.bayes.priors import Prior
from rtclf_tools.bayes.sampling import compute_split_r_hat, sample_weights

TRUE_WEIGHTS = np.array([2, -1, 0.5, 0, 0, 0.2, 0, -3])
FLAT_HYPERPRIOR = {
    "alpha_1": 0,
    "alpha_2": 0,
    "lambda_1": 0,
    "lambda_2": 0,
    "fit_intercept": False,
    "tol": 1e-12,
}
ONE_GROUP, TWO_GROUPS, OWN_GROUPS = np.zeros(8, int), np.arange(8) // 5, np.arange(8)


@pytest.fixture
def error():
    return make_linear_problem(np.random.default_rng(3), TRUE_WEIGHTS)


def make_fit(error, group_indices, alpha=0.01, sparse=False):
    group_count = group_indices.max() + 1
    return Fit(
        error,
        np.ones(8),
        Prior(tuple(map(str, range(group_count))), group_indices, np.ones(group_count) * alpha, sparse),
    )


def train_to_convergence(fit):
    return list(iterate_cycles(fit, Schedule(100, 50)))[-1]


def compute_exact_log_evidence(error, precisions, beta):
    covariance = np.eye(error.target_count) / beta + error.design / precisions @ error.design.T
    return multivariate_normal(cov=covariance).logpdf(error.targets)


def test_evidence_equals_exact_marginal_likelihood(error):
    fit = make_fit(error, TWO_GROUPS, np.array([0.3, 7.0])).optimise_weights(100)
    exact = compute_exact_log_evidence(error, fit.prior.alpha_per_weight, fit.beta)
    assert sum(fit.posterior.compute_evidence_terms().values()) == pytest.approx(exact, abs=1e-8)


def test_reestimation_maximises_exact_evidence(error):
    fit = train_to_convergence(make_fit(error, TWO_GROUPS))
    peak = compute_exact_log_evidence(error, fit.prior.alpha_per_weight, fit.beta)
    for *alpha_factors, beta_factor in np.exp(0.01 * np.vstack([np.eye(3), -np.eye(3)])):
        precisions = (fit.prior.alpha * alpha_factors)[TWO_GROUPS]
        assert compute_exact_log_evidence(error, precisions, fit.beta * beta_factor) < peak


def test_model_evidence_integrates_over_hyperparameters(error):
    fit = train_to_convergence(make_fit(error, ONE_GROUP))
    terms = fit.posterior.compute_model_evidence_terms(hidden_count=3)
    alphas, betas = np.linspace(-3, 3, 19), np.linspace(-0.7, 0.7, 15)
    peak = sum(fit.posterior.compute_evidence_terms().values())
    log_evidences = [
        compute_exact_log_evidence(error, fit.prior.alpha_per_weight * np.exp(a), fit.beta * np.exp(b))
        for a in alphas
        for b in betas
    ]
    volume = np.exp(np.array(log_evidences) - peak).sum() * np.diff(alphas)[0] * np.diff(betas)[0]
    assert terms["hyperparameters"] == pytest.approx(np.log(volume / (2 * np.pi)), abs=0.05)
    assert terms["symmetry"] == pytest.approx(np.log(6 * 2**3))


def test_one_alpha_matches_bayesian_ridge(error):
    fit = train_to_convergence(make_fit(error, ONE_GROUP))
    reference = BayesianRidge(**FLAT_HYPERPRIOR).fit(error.design, error.targets)
    np.testing.assert_allclose(fit.weights, reference.coef_, atol=1e-6)
    np.testing.assert_allclose(fit.posterior.covariance, reference.sigma_, atol=1e-8)
    assert (fit.prior.alpha[0], fit.beta) == pytest.approx((reference.lambda_, reference.alpha_), rel=1e-5)
    spectrum = np.linalg.eigvalsh(fit.beta * error.hessian(fit.weights))
    assert fit.gamma == pytest.approx(compute_gamma_from_eigenvalues(spectrum, fit.prior.alpha[0]))


def test_ard_matches_ard_regression(error):
    fit = train_to_convergence(make_fit(error, OWN_GROUPS))
    reference = ARDRegression(**FLAT_HYPERPRIOR, threshold_lambda=1e6).fit(error.design, error.targets)
    relevant = reference.coef_ != 0
    assert not relevant.all()
    np.testing.assert_allclose(fit.weights, reference.coef_, atol=2e-4)
    np.testing.assert_allclose(fit.prior.alpha[relevant], reference.lambda_[relevant], rtol=0.02)
    assert fit.beta == pytest.approx(reference.alpha_, rel=1e-3)


@pytest.mark.parametrize("alpha", [20.0, 100.0, 1000.0])
def test_laplace_prior_matches_lasso(error, alpha):
    fit = make_fit(error, ONE_GROUP, alpha, sparse=True).optimise_weights(200)
    lasso = Lasso(alpha / (fit.beta * error.target_count), fit_intercept=False, tol=1e-12)
    expected = lasso.fit(error.design, error.targets).coef_
    np.testing.assert_allclose(fit.weights, expected, atol=1e-6)
    np.testing.assert_array_equal(fit.weights == 0, expected == 0)


def test_sampling_recovers_exact_posterior_from_biased_approximation(error):
    fit = make_fit(error, ONE_GROUP, 50.0).optimise_weights(100)
    covariance = np.linalg.inv(fit.beta * error.design.T @ error.design + 50 * np.eye(8))
    mean, std = fit.beta * covariance @ error.design.T @ error.targets, np.sqrt(np.diag(covariance))
    biased_fit = Fit(error, fit.weights + std, fit.prior)
    biased_fit.posterior.covariance *= 4
    draws = sample_weights(biased_fit, np.random.default_rng(0), chains=2, draws=400).weights
    assert np.all(np.abs(draws.mean(axis=(0, 1)) - mean) < 0.2 * std)
    np.testing.assert_allclose(draws.std(axis=(0, 1)), std, rtol=0.15)
    assert compute_split_r_hat(draws).max() < 1.05
    draws[0] += 3 * std
    assert compute_split_r_hat(draws).min() > 1.5


def test_singular_precision_raises():
    collinear_error = LinearError(np.full((4, 8), 2.0**40), np.zeros(4))
    with pytest.raises(ValueError, match="cannot be factorised"):
        _ = Fit(collinear_error, np.ones(8), make_fit(collinear_error, ONE_GROUP).prior, beta=1.0).posterior
