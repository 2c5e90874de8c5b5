import numpy as np
import pytest
from scipy.special import expit

from rtclf.model.layers import Linear
from rtclf_tools.training.calibration import Examples, fit_uncertainty_head

HIDDEN = Linear(np.eye(16, 2), np.zeros(2))
OUTPUT = Linear(np.array([[2.0, -2.0], [0, 0]]), np.array([-1.0, 1.0]))


def make_examples(rng, noise_scale, count=8000):
    """The second hidden unit sets the noise, and early estimates have more."""
    histograms, elapsed_s = rng.normal(0, 2, (count, 16)), rng.uniform(0.012, 4, count)
    units = expit(histograms[:, :2])
    sigma = noise_scale * np.sqrt(0.001 * np.exp(3 * units[:, 1]) + 0.05 * np.exp(-elapsed_s / 0.3))
    targets = expit(units @ OUTPUT.weights + OUTPUT.bias) + sigma[:, None] * rng.standard_normal((count, 2))
    return Examples(histograms, targets, elapsed_s)


def test_sigma_follows_noise_and_takes_scale_from_validation():
    rng = np.random.default_rng(0)
    head = fit_uncertainty_head(16, HIDDEN, OUTPUT, make_examples(rng, 1), make_examples(rng, 1.5))
    test = make_examples(rng, 1.5)
    units = expit(test.histograms[:, :2])
    y = expit(units @ OUTPUT.weights + OUTPUT.bias)
    distance = (test.histograms - head.frame_mean) ** 2 @ head.frame_precision
    variance = np.exp(units @ head.log_variance.weights + head.log_variance.bias) * (y * (1 - y) + 0.01)
    variance += (y * (1 - y)) ** 2 * ((units - 0.5) ** 2 @ head.posterior_variance)[:, None]
    startup = head.startup_variance * np.exp(-(test.elapsed_s - 0.012) / head.startup_s)
    sigma = np.sqrt(variance + (startup + 0.02 * np.maximum(distance - 1, 0))[:, None])
    is_covered, is_steady = abs(y - test.targets) < 1.645 * sigma, test.elapsed_s > 2
    assert is_covered[is_steady].mean() == pytest.approx(0.9, abs=0.02)
    assert is_covered[test.elapsed_s < 0.5].mean() == pytest.approx(0.9, abs=0.04)
    assert np.corrcoef(sigma[is_steady, 0], np.exp(1.5 * units[is_steady, 1]))[0, 1] > 0.9
    assert head.startup_s == pytest.approx(0.3, rel=0.5)
