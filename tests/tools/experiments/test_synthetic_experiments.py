from functools import partial

import numpy as np
import pytest
from run_experiment import run_experiment

from rtclf_tools.experiments import error_bars, regularisation
from rtclf_tools.experiments.synthetic import draw_mixtures, make_regressor, render_grids


@pytest.fixture(autouse=True)
def shrink_networks(monkeypatch):
    for module in (error_bars, regularisation):
        monkeypatch.setattr(module, "make_regressor", partial(make_regressor, hidden=4))


def test_pattern_columns_are_gaussians_at_the_published_means():
    grids = render_grids(np.tile([0, 1, 0], (4000, 1)), np.random.default_rng(0)).mean(axis=0).reshape(8, 8)
    # A unit Gaussian that is shifted by N(0, 1) averages to a Gaussian of variance 2.
    offsets = np.arange(1, 9) - np.array([8, 7.5, 7, 6.75, 6, 4, 2, 1])[:, None]
    np.testing.assert_allclose(grids, np.exp(-(offsets**2) / 4) / np.sqrt(4 * np.pi), atol=0.01)


def test_mixtures_give_each_pattern_each_role():
    _, gains = draw_mixtures(3000, np.random.default_rng(0))
    assert np.all(gains.max(axis=1) == 1) and np.all(gains.min(axis=1) == 0)
    np.testing.assert_allclose((gains == 1).mean(axis=0), 1 / 3, atol=0.03)


def test_priors_help_most_with_few_examples(tmp_path):
    few, many = run_experiment("regularisation", tmp_path)["examples"].values()
    for prior in ("gaussian", "groups", "ard"):
        assert few[prior]["training_mse"] > few["none"]["training_mse"]
        gains = [size["none"]["test_mse"] / size[prior]["test_mse"] for size in (few, many)]
        assert gains[0] > 1.5 and gains[0] > gains[1]


def test_sigma_grows_over_the_untrained_half(tmp_path):
    results = run_experiment("error-bars", tmp_path)
    whole, half = results["trained_on_whole_sweep"], results["trained_on_first_half"]
    widening = [
        metrics["second_half"]["rms_bar"] / metrics["first_half"]["rms_bar"] for metrics in (whole, half)
    ]
    assert widening[1] > 1.5 and widening[1] > widening[0]


def test_evidence_tracks_test_error_given_enough_examples(tmp_path):
    _, many = run_experiment("model-selection", tmp_path)["examples"].values()
    assert many["rank_correlation"] < -0.8
    for network in many["networks"]:
        assert sum(network["terms"].values()) == pytest.approx(network["log_evidence"])


def test_sampling_agrees_with_the_gaussian_approximation(tmp_path):
    results = run_experiment("mcmc", tmp_path)
    assert results["median_spread_ratio"] == pytest.approx(1, abs=0.25)
    assert results["rms_difference_of_means"] < results["gaussian"]["rms_spread"]
