"""Five ways to fit the weights of an RBF network. As in scikit-learn, `fit` sets the names that end in _."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from ..bayes import evidence
from .basis import Basis
from .least_squares import (
    MAX_ITERATIONS,
    MIN_NOISE_FRACTION,
    RidgeProblem,
    compute_r_factor,
    compute_squared_error,
    merge_r_factors,
)

REGULARISATION_GRID = 10.0 ** np.arange(-14, 3)


class RbfNetwork(ABC):
    """y(x) = Σ wₙ·φₙ(x), with no bias term."""

    weights_: np.ndarray

    def __init__(self, basis: Basis) -> None:
        self.basis = basis

    def fit(self, inputs: ArrayLike, targets: ArrayLike) -> Self:
        """Fit inputs of shape (examples, dimension) to targets of shape (examples,)."""
        inputs, targets = self.basis.validate_inputs(inputs), np.asarray(targets, dtype=float)
        if targets.shape != (len(inputs),):
            raise ValueError(f"targets must have shape ({len(inputs)},), got {targets.shape}")
        if not np.isfinite(targets).all():
            raise ValueError("targets must be finite, got NaN or infinity")
        if np.ptp(targets) == 0:
            raise ValueError("the targets are all equal, so there is nothing to fit")
        self._fit(inputs, targets)
        return self

    @abstractmethod
    def _fit(self, inputs: np.ndarray, targets: np.ndarray) -> None: ...

    def predict(self, inputs: ArrayLike) -> np.ndarray:
        """Return y, (examples,), for `inputs` (examples, dimension)."""
        blocks = self.basis.iterate_design_blocks(self.basis.validate_inputs(inputs))
        return np.concatenate([design @ self.weights_ for _, design in blocks])

    def gradient(self, inputs: ArrayLike) -> np.ndarray:
        """Return ∂y/∂x = Σ wₙ·φₙ(x)·(cₙ − x)/width², with the shape of the inputs."""
        inputs = self.basis.validate_inputs(inputs)
        weighted_centres = self.weights_[:, None] * self.basis.centres
        gradients = [
            design @ weighted_centres - (design @ self.weights_)[:, None] * inputs[rows]
            for rows, design in self.basis.iterate_design_blocks(inputs)
        ]
        return np.concatenate(gradients) / self.basis.width**2


class RegularisedNetwork(RbfNetwork):
    """The regularised pseudo-inverse, w = (ΦᵀΦ + λI)⁻¹Φᵀt, at λ = `regularisation`."""

    def __init__(self, basis: Basis, regularisation: float) -> None:
        if not 0 < regularisation < np.inf:
            raise ValueError(f"regularisation must be positive and finite, got {regularisation}")
        super().__init__(basis)
        self.regularisation_ = regularisation

    def _fit(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        self.weights_ = RidgeProblem(compute_r_factor(self.basis, inputs, targets)).solve_weights(
            self.regularisation_
        )


class CrossValidatedNetwork(RbfNetwork):
    """The regularised pseudo-inverse, at the λ of REGULARISATION_GRID that best predicts contiguous folds."""

    def __init__(self, basis: Basis, folds: int = 5) -> None:
        super().__init__(basis)
        self.folds = folds

    def _fit(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        if not 2 <= self.folds <= len(targets):
            raise ValueError(f"folds must be in the range [2, {len(targets)}], got {self.folds}")
        folds = np.array_split(np.arange(len(targets)), self.folds)
        r_factors = [compute_r_factor(self.basis, inputs[fold], targets[fold]) for fold in folds]
        self.validation_errors_ = np.zeros(len(REGULARISATION_GRID))
        for index, held_out in enumerate(r_factors):
            problem = RidgeProblem(merge_r_factors(r_factors[:index] + r_factors[index + 1 :]))
            errors = np.array(
                [
                    compute_squared_error(held_out, problem.solve_weights(factor))
                    for factor in REGULARISATION_GRID
                ]
            )
            self.validation_errors_ += errors / (len(folds[index]) * self.folds)
        self.regularisation_ = float(REGULARISATION_GRID[self.validation_errors_.argmin()])
        self.weights_ = RidgeProblem(merge_r_factors(r_factors)).solve_weights(self.regularisation_)


class EvidenceNetwork(RbfNetwork):
    """A network that estimates the noise as it fits, and so has an SNR and a predictive variance."""

    noise_variance_: float
    snr_db_: float

    def predict_variance(self, inputs: ArrayLike) -> np.ndarray:
        """Return the predictive variance σ² + φᵀΣφ, (examples,), for `inputs` (examples, dimension)."""
        blocks = self.basis.iterate_design_blocks(self.basis.validate_inputs(inputs))
        return self.noise_variance_ + np.concatenate(
            [self._compute_output_variance(design) for _, design in blocks]
        )

    @abstractmethod
    def _compute_output_variance(self, design: np.ndarray) -> np.ndarray: ...

    def _set_noise(self, beta: float, targets: np.ndarray) -> None:
        self.noise_variance_ = 1 / beta
        self.snr_db_ = float(10 * np.log10(np.var(targets) * beta))


class BayesianNetwork(EvidenceNetwork):
    """One Gaussian prior over all weights. The evidence sets its precision α and the noise σ²; λ = α·σ²."""

    def _fit(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        self._solve(compute_r_factor(self.basis, inputs, targets), targets)

    def _solve(self, r_factor: np.ndarray, targets: np.ndarray) -> None:
        self._problem = RidgeProblem(r_factor)
        self.alpha_, beta = self._problem.maximise_evidence(targets)
        self.regularisation_ = self.alpha_ / beta
        self.weights_ = self._problem.solve_weights(self.regularisation_)
        self._set_noise(beta, targets)

    def _compute_output_variance(self, design: np.ndarray) -> np.ndarray:
        return self._problem.compute_output_variance(design, self.alpha_, 1 / self.noise_variance_)


class GeneralisedNetwork(BayesianNetwork):
    """The generalised regularisation network, w = (ΦᵀΦ + λΦ₀)⁻¹Φᵀt, with λ from the evidence.

    Φ₀ holds the basis functions at each other's centres, so the prior penalises roughness. With Φ₀ = LLᵀ
    this is the Bayesian network in the weights Lᵀw.
    """

    def _fit(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        roughness = self.basis.compute_design_matrix(self.basis.centres)
        self._cholesky_factor = np.linalg.cholesky(roughness + 1e-9 * np.eye(len(roughness)))
        r_factor = compute_r_factor(self.basis, inputs, targets)
        self._solve(np.column_stack([self._whiten(r_factor[:, :-1]), r_factor[:, -1]]), targets)
        self.weights_ = solve_triangular(self._cholesky_factor.T, self.weights_)

    def _whiten(self, design: np.ndarray) -> np.ndarray:
        return solve_triangular(self._cholesky_factor, design.T, lower=True).T

    def _compute_output_variance(self, design: np.ndarray) -> np.ndarray:
        return super()._compute_output_variance(self._whiten(design))


class RelevanceVectorMachine(EvidenceNetwork):
    """One α for each weight. Most grow without bound, and their weights become exactly zero.

    `relevant_` indexes the centres that remain, and `alpha_` holds their precisions.
    """

    def _fit(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        r_factor = compute_r_factor(self.basis, inputs, targets)
        power = np.mean(targets**2)
        shared_alpha, beta = RidgeProblem(r_factor).maximise_evidence(targets)
        self.relevant_ = np.arange(len(self.basis.centres))
        self.alpha_ = np.full(len(self.relevant_), shared_alpha)
        self._update_posterior(r_factor, beta)
        for _ in range(2 * MAX_ITERATIONS):
            gamma = evidence.compute_gamma(1, self.alpha_, np.sum(self._covariance_root**2, axis=1))
            alpha = evidence.estimate_gaussian_alpha(gamma, self.weights_[self.relevant_] ** 2)
            beta = evidence.estimate_noise_precision(
                len(targets), gamma.sum(), compute_squared_error(r_factor, self.weights_)
            )
            beta = min(beta, 1 / (MIN_NOISE_FRACTION * power))
            is_kept = (alpha * power < 1e9) & (gamma > 1e-10)
            has_converged = is_kept.all() and np.allclose(alpha, self.alpha_, rtol=1e-6, atol=0)
            self.relevant_, self.alpha_ = self.relevant_[is_kept], alpha[is_kept]
            self._update_posterior(r_factor, beta)
            if has_converged:
                break
        self._set_noise(beta, targets)

    def _update_posterior(self, r_factor: np.ndarray, beta: float) -> None:
        """Compute the posterior over the relevant weights. The prior enters as one more example for each."""
        count = len(self.relevant_)
        prior = np.eye(count + 1) * np.sqrt(np.append(self.alpha_, 0))
        joint = merge_r_factors([np.sqrt(beta) * r_factor[:, np.append(self.relevant_, -1)], prior])
        self._covariance_root = np.linalg.inv(joint[:count, :count])
        self.weights_ = np.zeros(len(self.basis.centres))
        self.weights_[self.relevant_] = self._covariance_root @ joint[:count, -1]

    def _compute_output_variance(self, design: np.ndarray) -> np.ndarray:
        return np.sum((design[:, self.relevant_] @ self._covariance_root) ** 2, axis=1)
