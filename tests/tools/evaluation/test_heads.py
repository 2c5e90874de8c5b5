"""The studies of tags, band shares and hard cases, on noises in known bands."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from band_model import make_band_model, make_band_noise, write_classes
from random_models import make_full_model

from rtclf.model.layers import Linear
from rtclf.model.serialization import save_model
from rtclf.model.spec import TagHead
from rtclf_tools.cli import main
from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.evaluation.band_shares import score_band_shares
from rtclf_tools.evaluation.hard_cases import score_hard_cases
from rtclf_tools.evaluation.tags import score_shipped_tags

CLASSES = ("speech", "music", "noise")


def make_corpus(*rows):
    """Each row is a recording's class, kind and noise band."""
    rng = np.random.default_rng(0)
    recordings = (
        Recording(CLASSES.index(name), str(index), Path(str(index)), make_band_noise(band, rng), kind)
        for index, (name, kind, band) in enumerate(rows)
    )
    return Corpus(CLASSES, tuple(recordings))


def make_tag_model(*tags):
    """Every tag follows the band of the class `noise`."""
    model = make_band_model(CLASSES)
    hidden = model.levels.hidden
    output = Linear(hidden.weights[:, [2] * len(tags)], hidden.bias[[2] * len(tags)])
    return replace(model, tags=TagHead(tags, output))


def test_shipped_tags_are_scored_against_similar_kinds():
    corpus = make_corpus(
        ("speech", "", 0),
        ("noise", "wind", 2),
        ("noise", "wind-ambient", 2),
        ("noise", "traffic", 3),
        ("noise", "other", 2),
    )
    model = make_tag_model("wind", "traffic", "alarm", "doorbell")
    wind, traffic = score_shipped_tags(model, corpus, [], np.random.default_rng(0), 4)
    assert [wind[key] for key in ("tag", "groups", "auc", "auc_under_speech")] == ["wind", 2, 1, 1]
    assert [traffic[key] for key in ("tag", "groups", "auc", "false_alarm")] == ["traffic", 1, 0, 100]


def test_directory_of_tags_is_scored_by_file(tmp_path, capfd):
    save_model(make_tag_model("doorbell"), tmp_path / "model.npz")
    data = write_classes(tmp_path / "data", ("hum", "kettle", "doorbell"))
    assert main(["evaluate", str(data), "--model", str(tmp_path / "model.npz"), "--format", "json"]) == 0
    (row,) = json.loads(capfd.readouterr().out)["tags"]
    assert [row[key] for key in ("tag", "groups", "precision", "recall")] == ["doorbell", 2, 100, 100]


def test_true_shares_of_disjoint_bands_attenuate_noise_by_the_minimum_gain():
    corpus = make_corpus(("speech", "", 1), ("noise", "", 2))
    estimated, true = score_band_shares(make_full_model(), corpus, np.random.default_rng(0), 1)
    assert true["si_sdr_gain_db"] == pytest.approx(20, abs=1.5)
    assert estimated["si_sdr_gain_db"] < true["si_sdr_gain_db"] - 3  # its weights are random


@pytest.mark.parametrize(("band", "expected"), [(0, 0), (1, 100)])
def test_events_and_songs_fail_in_the_band_of_speech(band, expected):
    corpus = make_corpus(("speech", "", 0), ("music", "pop+vocal", band), ("noise", "human", band))
    rows = score_hard_cases(make_band_model(CLASSES), corpus, [], np.random.default_rng(0), 1)
    assert [row["correct"] for row in rows[:2]] == [expected, expected]
