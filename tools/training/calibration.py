"""Fitting the level head's uncertainty, and scaling it on validation groups."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm

from rtclf.chain.constants import (
    FRAME_S,
    MAX_VARIANCE,
    MIN_VARIANCE,
    NOISE_OFFSET,
    OUT_OF_DISTRIBUTION_VARIANCE,
)
from rtclf.model.layers import MAX_WEIGHT, Layer, Linear
from rtclf.model.spec import UncertaintyHead

Floats = NDArray[np.floating]

COVERAGE, MAX_COVERAGE = 0.9, 0.915  # of the 90 % interval, which may grow this far for the tails' sake
TAIL_COVERAGE = 0.98  # of the 99 % interval
STEADY_STATE_S = 2.0
_WIDTH, _TAIL_WIDTH = norm.ppf([0.95, 0.995])
_STARTUP_EDGES_S = (0.1, 0.25, 0.5, 1.0, STEADY_STATE_S)
_WEIGHT_PRIOR = 1e-3  # a weak Gaussian prior on the log-variance weights, per example
_INDEPENDENT_EXAMPLES = 1000  # mixtures reuse recordings, so they carry far less than their number
_IN_DISTRIBUTION_FRACTION = 0.9  # of the training examples: sigma grows with distance beyond these


@dataclass(frozen=True)
class Examples:
    histograms: Floats  # (n, size)
    targets: Floats  # (n, classes)
    elapsed_s: Floats  # (n,): the end of the frame, from the start of its stream

    @property
    def is_steady(self) -> NDArray[np.bool_]:
        return self.elapsed_s >= min(STEADY_STATE_S, float(np.median(self.elapsed_s)))


class _Residuals:
    def __init__(self, hidden: Linear, output: Linear, examples: Examples) -> None:
        units = expit(examples.histograms @ hidden.weights + hidden.bias).astype(np.float64)
        y = expit(units @ output.weights + output.bias)
        self.centred, self.slope, self.squared = units - 0.5, y * (1 - y), (y - examples.targets) ** 2

    def compute_data_variance(self, weights: Floats) -> Floats:
        return np.exp(np.minimum(self.centred @ weights[:-1] + weights[-1], 20)) * (self.slope + NOISE_OFFSET)

    def compute_weight_variance(self, posterior_variance: Floats) -> Floats:
        return self.slope**2 * (self.centred**2 @ posterior_variance)[:, None]


def _fit_log_variance(residuals: _Residuals, other_variance: Floats, is_steady: NDArray[np.bool_]) -> Floats:
    """Return the log-variance layer on centred units, biases last, by maximum likelihood."""
    shape = (residuals.centred.shape[1] + 1, residuals.slope.shape[1])
    row_weights = is_steady[:, None] / (is_steady.sum() * shape[1])

    def compute_loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(shape)
        data_variance = residuals.compute_data_variance(weights)
        variance = data_variance + other_variance + MIN_VARIANCE
        ratio = residuals.squared / variance
        to_logits = row_weights * (1 - ratio) / variance * data_variance
        gradient = np.vstack(
            [residuals.centred.T @ to_logits + 2 * _WEIGHT_PRIOR * weights[:-1], to_logits.sum(0)]
        )
        loss = (row_weights * (np.log(variance) + ratio)).sum() + _WEIGHT_PRIOR * (weights[:-1] ** 2).sum()
        return loss, gradient.ravel()

    start = np.zeros(shape)
    start[-1] = -2
    bounds = [(-30, 30)] * start.size
    result = minimize(
        compute_loss, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100}
    )
    return result.x.reshape(shape)


def _fit_distance(histograms: Floats) -> tuple[Floats, Floats]:
    """Return each channel's mean and precision, scaled so that most rows lie within a distance of 1."""
    mean, variance = histograms.mean(axis=0), histograms.var(axis=0)
    precision = 1 / (
        variance + 0.05 * variance.mean() + 1e-6
    )  # a channel that is nearly always 0 is no alarm
    distance = (histograms - mean) ** 2 @ precision
    return mean, precision / max(np.quantile(distance, _IN_DISTRIBUTION_FRACTION), 1)


def _compute_coverage(squared: Floats, variance: Floats, width: float) -> float:
    return float(np.mean(squared <= width**2 * np.clip(variance, MIN_VARIANCE, MAX_VARIANCE)))


def _choose_scale(squared: Floats, data_variance: Floats, other_variance: Floats) -> float:
    for scale in np.geomspace(0.1, 1000, 200):
        variance = scale * data_variance + other_variance
        coverage = _compute_coverage(squared, variance, _WIDTH)
        if coverage >= COVERAGE and (
            coverage >= MAX_COVERAGE or _compute_coverage(squared, variance, _TAIL_WIDTH) >= TAIL_COVERAGE
        ):
            break
    return float(scale)


def _choose_startup(squared: Floats, variance: Floats, elapsed_s: Floats) -> tuple[float, float]:
    """Return the start-up variance and time constant that bring early coverage nearest to 90 %."""
    interval = np.searchsorted(_STARTUP_EDGES_S, elapsed_s)
    groups = [interval == index for index in np.unique(interval[interval < len(_STARTUP_EDGES_S)])]
    groups_data = [(squared[rows], variance[rows], elapsed_s[rows, None] - FRAME_S) for rows in groups]

    def compute_penalty(candidate: tuple[float, float]) -> float:
        excess = np.array(
            [
                _compute_coverage(errors, base + candidate[0] * np.exp(-time_s / candidate[1]), _WIDTH)
                - COVERAGE
                for errors, base, time_s in groups_data
            ]
        )
        return float(np.maximum(excess, -5 * excess).sum())  # too narrow is worse than too wide

    return min(
        product(np.geomspace(0.003, MAX_VARIANCE, 14).tolist(), np.geomspace(0.05, 0.6, 8).tolist()),
        key=compute_penalty,
    )


def fit_uncertainty_head(
    frame_channel_count: int, hidden: Layer, output: Layer, training: Examples, validation: Examples
) -> UncertaintyHead:
    """Shape the variance on training examples, then scale it until it covers the validation errors."""
    layers = hidden.to_float(), output.to_float()
    train, valid = _Residuals(*layers, training), _Residuals(*layers, validation)
    # The diagonal of the Gauss–Newton posterior of the output weights, shared between the classes.
    curvature = (
        (train.slope**2).mean(axis=1) @ train.centred**2 / len(train.slope) / max(train.squared.mean(), 1e-6)
    )
    prior_precision = 1 / float(np.clip(np.mean(layers[1].weights ** 2), 1e-6, MAX_WEIGHT / 2))
    posterior_variance = 1 / (_INDEPENDENT_EXAMPLES * curvature + prior_precision)
    weights = _fit_log_variance(train, train.compute_weight_variance(posterior_variance), training.is_steady)
    mean, precision = _fit_distance(training.histograms[training.is_steady, :frame_channel_count])

    distance = (validation.histograms[:, :frame_channel_count] - mean) ** 2 @ precision
    other_variance = valid.compute_weight_variance(posterior_variance)
    other_variance += OUT_OF_DISTRIBUTION_VARIANCE * np.maximum(distance - 1, 0)[:, None]
    data_variance, rows = valid.compute_data_variance(weights), validation.is_steady
    scale = _choose_scale(valid.squared[rows], data_variance[rows], other_variance[rows])
    startup = _choose_startup(valid.squared, scale * data_variance + other_variance, validation.elapsed_s)
    layer = Linear(weights[:-1], weights[-1] - 0.5 * weights[:-1].sum(axis=0) + np.log(scale))
    return UncertaintyHead(layer, posterior_variance, *startup, mean, precision)
