from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from band_model import make_band_noise
from held_sounds import make_vowel
from sklearn.linear_model import LogisticRegression
from tag_sounds import RATE_HZ, make_recording, write_tag_directories

import rtclf
from rtclf.model.layers import Linear
from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.training import tag_examples, tag_fitting, tag_report
from rtclf_tools.training.tag_background import compute_tag_background
from rtclf_tools.training.tag_clips import TagClip
from rtclf_tools.training.tag_examples import TagExamples
from rtclf_tools.training.tag_fitting import fit_tag_layer, merge_tags
from rtclf_tools.training.tag_training import add_tags, train_tags


def make_corpus(seed):
    rng = np.random.default_rng(seed)
    voices = [make_vowel(rng.uniform(90, 250), 4).astype(np.float32) for _ in range(3)]
    sounds = [(0, voice) for voice in voices] + [(1, make_band_noise(index, rng, 6)) for index in range(4)]
    return Corpus(("speech", "noise"), tuple(Recording(index, "", Path(), sound) for index, sound in sounds))


@pytest.fixture(scope="module")
def base():
    model = rtclf.load_model("default")
    return replace(
        model, tag_background=compute_tag_background(model, make_corpus(0), np.random.default_rng(0))
    )


@pytest.fixture(autouse=True)
def reduce_variants(monkeypatch):
    monkeypatch.setattr(tag_examples, "MAX_VARIANTS_PER_CLIP", 16)


def get_probability(model, samples, tag):
    estimates = rtclf.classify(samples, sample_rate=RATE_HZ, model=model)
    return estimates.tag_probability[:, estimates.tags.index(tag)], estimates.time_s


def assert_detects_only_its_sound(model, tag, other_tag):
    samples = make_recording(np.random.default_rng(9), 20, **{tag: [6], other_tag: [14]})
    probability, time_s = get_probability(model, samples, tag)
    assert probability[(time_s > 6.5) & (time_s < 7.5)].mean() > 0.5
    assert probability[(time_s < 6) | (time_s > 11)].max() < 0.5


def test_subdirectories_train_tags_and_write_the_report(base, tmp_path, capsys):
    data = write_tag_directories(tmp_path / "sounds", ["doorbell", "knock"])
    (data / "knock/3.wav").rename(data / "knock/<i>.wav")
    train_tags(data, base, tmp_path / "mine.npz", tmp_path / "report.html", 0)
    model = rtclf.load_model(tmp_path / "mine.npz")
    assert_detects_only_its_sound(model, "doorbell", "knock")
    assert_detects_only_its_sound(model, "knock", "doorbell")
    for recording in make_corpus(1).recordings:
        assert get_probability(model, recording.samples, "knock")[0][20:].max() < 0.5
    np.testing.assert_array_equal(model.tag_background, base.tag_background)
    assert "| doorbell | 4 | 4 | 100.0 | 100.0 |" in " ".join(capsys.readouterr().out.split())
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;i&gt;.wav" in page and "<i>" not in page


def test_one_labelled_recording_trains_one_tag(base, tmp_path):
    starts_s = [3, 14, 25, 36]
    samples = make_recording(np.random.default_rng(0), 45, doorbell=starts_s, knock=[9, 31])
    soundfile.write(tmp_path / "hall.wav", samples, RATE_HZ)
    (tmp_path / "hall.txt").write_text("".join(f"{start}\t{start + 1.5}\tdoorbell\n" for start in starts_s))
    model, validation = add_tags(base, tmp_path, np.random.default_rng(0))
    assert_detects_only_its_sound(model, "doorbell", "knock")
    np.testing.assert_array_equal(validation.scores > 0.5, validation.has_tag)


def test_one_clip_trains_without_validation(base, tmp_path, caplog):
    model, validation = add_tags(
        base, write_tag_directories(tmp_path, ["doorbell"], 1), np.random.default_rng(0)
    )
    assert model.tags.tags[-1] == "doorbell" and "has 1 clip" in caplog.text
    assert tag_report.tabulate_metrics(validation)[1] == [["doorbell", "1", "1", "-", "-", "-"]]


def test_model_without_background_raises(tmp_path):
    with pytest.raises(ValueError, match="needs a model with a tag background"):
        add_tags(rtclf.load_model("kates"), tmp_path, np.random.default_rng(0))


def test_tag_without_usable_recording_raises(base, tmp_path):
    (tmp_path / "siren").mkdir()
    soundfile.write(tmp_path / "siren/silent.wav", np.zeros(RATE_HZ), RATE_HZ)
    with pytest.raises(ValueError, match="no usable recording of the tag siren"):
        add_tags(base, tmp_path, np.random.default_rng(0))


def test_merging_keeps_other_outputs_bit_identical(base):
    rng, background = np.random.default_rng(0), base.tag_background.astype(np.float32)

    def draw_layer(tag_count):
        weights = rng.normal(0, 0.1, (background.shape[1], tag_count))
        return Linear(weights, -background.mean(axis=0) @ weights)

    before = merge_tags(replace(base, tags=None, dense_parameter_count=0), "abc", draw_layer(3), background)
    tags, layer = "bdefghijklmnopqrstuvw", draw_layer(21)
    samples = make_recording(rng, 3, doorbell=[1])
    expected = rtclf.classify(samples, sample_rate=RATE_HZ, model=before).to_dict()
    analysis = rtclf.FrontEnd(RATE_HZ, model=merge_tags(before, tags, layer, background)).process(samples)
    actual = analysis.estimates.to_dict()
    assert list(actual)[: len(expected)] == list(expected)
    assert [name for name in expected if not np.array_equal(actual[name], expected[name])] == ["tag_b"]
    frames = slice(base.encoder.step_delay_frames, None, 4)
    probability = 1 / (1 + np.exp(-(analysis.histograms[frames] @ layer.weights + layer.bias)))
    np.testing.assert_allclose(
        np.transpose([actual[f"tag_{tag}"][frames] for tag in tags]), probability, atol=0.03
    )


def make_examples(histograms):
    is_positive = np.ones((len(histograms), 1), bool)
    return TagExamples(histograms.astype(np.float32), is_positive, ~is_positive, np.arange(len(histograms)))


def test_unregularised_fit_equals_logistic_regression(monkeypatch):
    monkeypatch.setattr(tag_fitting, "L2_WEIGHT", 0.0)
    monkeypatch.setattr(tag_fitting, "MAX_OVERLAP_ROUNDS", 1)
    rng = np.random.default_rng(0)
    positives, background = rng.normal(1, [1, 2, 3], (300, 3)), rng.normal(0, [1, 2, 3], (600, 3))
    layer = fit_tag_layer(make_examples(positives), background.astype(np.float32))
    reference = LogisticRegression(C=1e9, tol=1e-8, class_weight={1: 2, 0: tag_fitting.BACKGROUND_WEIGHT})
    reference.fit(np.vstack([positives, background]), np.arange(900) < 300)
    np.testing.assert_allclose(
        [*layer.weights[:, 0], *layer.bias], [*reference.coef_[0], *reference.intercept_], atol=5e-3
    )


def test_tag_that_the_background_contains_is_still_detected():
    rng, centres = np.random.default_rng(0), 6 * np.eye(4, 8)

    def draw_cluster(index):
        return rng.normal(centres[index], 1, (250, 8)).astype(np.float32)

    layer = fit_tag_layer(
        make_examples(draw_cluster(0)), np.vstack([draw_cluster(index) for index in range(4)])
    )
    fractions = [np.mean(draw_cluster(index) @ layer.weights + layer.bias > 0) for index in range(4)]
    assert fractions[0] > 0.75 and max(fractions[1:]) < 0.02


def test_report_counts_match_a_worked_example():
    has_tag = np.array([[1, 0], [1, 0], [1, 0], [0, 1], [1, 1], [0, 0]], bool)
    scores = np.array([[0.9, 0.1], [0.6, 0.7], [0.2, 0.1], [0.1, np.nan], [0.8, 0.9], [0.95, 0.0]])
    clips = [
        TagClip(f"clip {index}", str(index // 2), np.zeros(0), row[None]) for index, row in enumerate(has_tag)
    ]
    validation = tag_report.TagValidation(
        ("a", "b"), clips, scores, np.array([[0.9, 0], [0, 0], [0, 0], [0, 0]])
    )
    assert tag_report.tabulate_metrics(validation)[1] == [
        ["a", "4", "3", "75.0", "75.0", "25.0"],
        ["b", "2", "2", "50.0", "100.0", "0.0"],
    ]
    assert tag_report.tabulate_confusions(validation)[1] == [
        ["a", "2", "1", "1"],
        ["b", "0", "1", "0"],
        ["(none)", "1", "0", "0"],
    ]
    assert tag_report.tabulate_worst_clips(validation)[1][:2] == [
        ["clip 5", "(none)", "a", "0.95"],
        ["clip 2", "a", "a", "0.20"],
    ]
