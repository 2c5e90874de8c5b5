import json

import numpy as np
import pytest
import soundfile
from band_model import make_band_noise
from numpy.testing import assert_array_equal

import rtclf
from rtclf.model.cost import count_parameter_bytes
from rtclf_tools.cli import main
from rtclf_tools.training import learned_bins, trainer

CLASSES = ("speech", "traffic", "wind")


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for index, name in enumerate(CLASSES):
        (directory / name).mkdir()
        for take in range(5):
            soundfile.write(directory / name / f"{take}.flac", make_band_noise(index, rng, 9), 16_000)
    return directory


def run_train(*arguments):
    return main(["train", *map(str, arguments)])


def assert_recognizes_classes(path):
    for index, name in enumerate(CLASSES):
        estimates = rtclf.classify(
            make_band_noise(index, np.random.default_rng(9)), sample_rate=16_000, model=path
        )
        assert estimates.classes == CLASSES
        assert estimates.classes[estimates.share[-1].argmax()] == name
    report = path.with_suffix(".report.html").read_text(encoding="utf-8")
    assert all(f"<td>{name}</td>" in report for name in CLASSES)


def test_training_from_scratch_learns_all_heads_within_budget(data_directory, tmp_path):
    path = tmp_path / "mine.npz"
    assert (
        run_train(data_directory, "--out", path, "--steps", 80, "--batch-size", 8, "--max-bytes", 45_000) == 0
    )
    assert_recognizes_classes(path)
    model = rtclf.load_model(path)
    assert 20_000 < count_parameter_bytes(model) <= 45_000
    assert json.loads(model.training_config)["sparsity"]["max_bytes"] == 45_000
    for index in (0, 1):
        analysis = rtclf.FrontEnd(16_000, model=model).process(
            make_band_noise(index, np.random.default_rng(9))
        )
        assert (analysis.estimates.speech_probability[-100:].mean() > 0.5) == (index == 0)


def test_interrupted_run_resumes_on_frozen_encoder(data_directory, tmp_path, monkeypatch):
    path, steps, train_step = tmp_path / "mine.npz", [], trainer.Trainer.train_step

    def count_step(self, batch):
        steps.append(int(self.state.step))
        if len(steps) == 43:
            raise KeyboardInterrupt
        train_step(self, batch)

    monkeypatch.setattr(trainer.Trainer, "train_step", count_step)
    monkeypatch.setattr(learned_bins, "CHECKPOINT_INTERVAL_S", 0)
    arguments = data_directory, "--from", "default", "--out", path, "--steps", 80, "--batch-size", 8
    assert run_train(*arguments) == 130
    assert [each.suffix for each in tmp_path.iterdir()] == [".checkpoint"]
    assert run_train(*arguments) == 0
    assert steps == [*range(43), *range(40, 80)]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["mine.npz", "mine.report.html"]
    assert_recognizes_classes(path)
    samples = make_band_noise(0, np.random.default_rng(1))
    actual, expected = (rtclf.FrontEnd(16_000, model=model).process(samples) for model in (path, "default"))
    assert_array_equal(actual.histograms, expected.histograms)
    assert_array_equal(actual.estimates.speech_probability, expected.estimates.speech_probability)


def test_prior_selects_level_bins(data_directory, tmp_path):
    path = tmp_path / "mine.npz"
    assert (
        run_train(data_directory, "--prior", "groups", "--hidden", 3, "--examples", 900, "--out", path) == 0
    )
    assert_recognizes_classes(path)
    assert rtclf.load_model(path).design == "level_bins"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--from", "kates"], "learned bins"),
        (["--from", "default", "--prior", "ard"], "--prior is for level bins"),
        (["--batch-size", "9999"], "got 9999"),
        (["--max-bytes", "1000"], "--max-bytes must be at least"),
        (["--out", "missing/mine.npz"], "missing"),
        (["--out", "arrays.npz"], "a model"),
    ],
)
def test_invalid_options_fail_without_writing(data_directory, tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    np.savez("arrays.npz", values=np.arange(3))
    assert run_train(data_directory, "--out", "mine.npz", "--steps", 8, *options) == 1
    assert cause in capsys.readouterr().err
    assert [np.load(path)["values"].tolist() for path in tmp_path.iterdir()] == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("rain", "rain is empty"), ("speech_in_noise", "--add-tags"), ("Speech in Car", "--add-tags")],
)
def test_error_names_unusable_class_directory(tmp_path, capsys, name, cause):
    for each in (name, "wind"):
        (tmp_path / each).mkdir()
    assert run_train(tmp_path, "--out", tmp_path / "mine.npz") == 1
    assert cause in capsys.readouterr().err
