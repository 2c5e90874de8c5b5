"""The Gaussian approximation to the posterior: predictive variance, γ and the evidence."""

import math

import numpy as np
from scipy.linalg import lapack

from .data_error import CHUNK_EXAMPLES, DataError, make_slices
from .evidence import compute_gamma
from .network import Mlp
from .priors import Prior


def invert_positive_definite(precision: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse of a positive definite matrix, and its log determinant."""
    factor, status = lapack.dpotrf(precision, lower=True)
    if status or not np.isfinite(factor).all():
        raise ValueError(
            "the posterior's precision matrix cannot be factorised: some weights are determined by neither "
            "the data nor the prior. Use more varied examples, fewer hidden units or a Gaussian prior"
        )
    lower, _ = lapack.dpotri(factor, lower=True)
    return lower + np.tril(lower, -1).T, 2 * float(np.log(np.diag(factor)).sum())


class Posterior:
    """N(w; weights, A⁻¹) with A = βH + diag(α). Weights that a Laplace prior pruned stay at zero."""

    def __init__(self, error: DataError, weights: np.ndarray, prior: Prior, beta: float) -> None:
        self.weights, self.prior, self.beta = weights, prior, beta
        self.target_count = error.target_count
        self.data_error = error(weights)[0]
        hessian = error.hessian(weights)
        is_active = weights != 0 if prior.sparse else np.ones(len(weights), bool)
        block = np.ix_(is_active, is_active)
        self.covariance = np.zeros_like(hessian)
        self.covariance[block], self.log_determinant = invert_positive_definite(
            beta * hessian[block] + np.diag(prior.precisions[is_active])
        )
        gamma_per_weight = compute_gamma(is_active, prior.precisions, np.diag(self.covariance))
        self.gamma = float(gamma_per_weight.sum())
        self.gamma_by_group = prior.sum_by_group(gamma_per_weight)

    def compute_weight_variance(self, network: Mlp, inputs: np.ndarray) -> np.ndarray:
        """Return the epistemic variance gᵀA⁻¹g, (n, outputs), for standardised `inputs` (n, inputs)."""
        variance = np.empty((len(inputs), network.output_count))
        for rows in make_slices(len(inputs), CHUNK_EXAMPLES):
            jacobian = network.compute_jacobian(self.weights, inputs[rows]).reshape(
                -1, network.parameter_count
            )
            variance[rows] = np.vecdot(jacobian @ self.covariance, jacobian).reshape(-1, network.output_count)
        return variance

    def compute_evidence_terms(self) -> dict[str, float]:
        """Return the terms of ln p(D|α,β), in nats."""
        prior = self.prior
        if not prior.is_gaussian:
            raise ValueError("the evidence needs a Gaussian prior: gaussian, groups or ard")
        return {
            "misfit": -self.beta * self.data_error,
            "weight_penalty": -float(prior.alpha @ prior.compute_energy(self.weights)),
            "determinant": -self.log_determinant / 2,
            "prior_volume": float(prior.group_sizes @ np.log(prior.alpha)) / 2,
            "noise_volume": self.target_count * math.log(self.beta / (2 * math.pi)) / 2,
        }

    def compute_model_evidence_terms(self, hidden_count: int) -> dict[str, float]:
        """Return the terms of ln p(D|M) for M hidden units, less a constant that depends on the grouping."""
        # ln α has the posterior variance 2/γ, which no longer holds for a group with γ near 0.
        degrees_of_freedom = np.maximum([*self.gamma_by_group, self.target_count - self.gamma], 1.0)
        return self.compute_evidence_terms() | {
            "symmetry": math.lgamma(hidden_count + 1) + hidden_count * math.log(2),
            "hyperparameters": float(np.log(2 / degrees_of_freedom).sum()) / 2,
        }
