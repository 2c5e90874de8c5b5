"""Noises in three bands stand in for the classes, so what each experiment must find is known."""

from functools import partial

import numpy as np
import pytest
import soundfile
from band_model import RATE_HZ, make_band_noise
from run_experiment import run_experiment

from rtclf_tools.experiments import evidence, protocols, pruning, sound_data, unseen_class
from rtclf_tools.training.level_bins import untrained


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for index, name in enumerate(("speech", "music", "noise")):
        (directory / name).mkdir()
        for take in range(4):
            soundfile.write(
                directory / name / f"{take}.wav", make_band_noise(index, rng, 10), RATE_HZ, "FLOAT"
            )
    return directory


@pytest.fixture(autouse=True)
def select_splits(monkeypatch):
    """Run only the split that the test reads."""

    def keep_split(name):
        return lambda context: {name: sound_data.load_splits(context)[name]}

    for module, name in {
        protocols: "unseen",
        pruning: "unseen",
        evidence: "shared",
        unseen_class: "shared",
    }.items():
        monkeypatch.setattr(module, "load_splits", keep_split(name))


def test_mixture_training_improves_level_estimates(corpus_directory, tmp_path):
    rows = run_experiment("protocols", tmp_path, "--data", corpus_directory)["unseen"]
    table = {(row["features"], row["training"], row["test"]): row for row in rows}
    assert len(table) == 16
    for features in ("conventional", "histogram", "combined"):
        assert table[features, "separate", "separate"]["single"] == 100
        separate, mixed = (table[features, training, "mixture"] for training in ("separate", "mixture"))
        assert mixed["variance_explained"] > max(separate["variance_explained"], 80)


def test_gamma_grows_with_example_count(corpus_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "untrained", partial(untrained, hidden=3))
    many, few = run_experiment("evidence", tmp_path, "--data", corpus_directory)["shared"].values()
    assert 0 < few["gaussian"]["gamma"] < many["gaussian"]["gamma"] < many["none"]["gamma"] == 3 * 113 + 3 * 4
    assert many["ard"]["muted_inputs"] > 0


def test_pruning_preserves_accuracy_at_600_weights(corpus_directory, tmp_path):
    results = run_experiment("pruning", tmp_path, "--data", corpus_directory)["unseen"]
    assert results["unpruned"]["weights"] == 931
    assert results["at_most_600"]["strongest"] > results["unpruned"]["strongest"] - 3
    assert results["path"][-1]["weights"] < 100
    assert results["path"][-1]["test_mse"] > results["at_most_600"]["test_mse"]


def test_sigma_rises_for_an_unseen_class(corpus_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(unseen_class, "untrained", partial(untrained, hidden=3))
    results = run_experiment("unseen-class", tmp_path, "--data", corpus_directory)["shared"]
    assert results["floor"] < results["speech_and_noise"]["rms_bar"] < results["music_over_noise"]["rms_bar"]
    assert results["distance"]["rank_correlation"] > 0


def test_coverage_falls_for_correlated_frames_and_for_the_envelope(corpus_directory, tmp_path):
    results = run_experiment("small-bars", tmp_path, "--data", corpus_directory)
    covered = {name: metrics["within_1_sigma"] for name, metrics in results["test_sound"].items()}
    # The quick schedule estimates β after its first, short cycle, so σ is too wide rather than exact.
    assert 60 < covered["same_recordings"] < 99
    assert results["test_sound"]["music"]["rms_error"] > results["test_sound"]["same_recordings"]["rms_error"]
    assert results["frames_per_mixture"]["40"]["within_1_sigma"] < covered["same_recordings"]
    assert results["comparison"]["sigma_against_the_envelope"] < covered["same_recordings"] - 30


def test_trainer_reaches_the_error_of_scikit_learn(corpus_directory, tmp_path):
    (comparison,) = run_experiment("trainer-speed", tmp_path, "--data", corpus_directory)["races"]
    assert comparison["steps"] == 30
    assert comparison["rtclf_s"] > 0  # None if the error was never reached
