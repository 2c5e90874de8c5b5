from pathlib import Path

import numpy as np
import pytest
from band_model import RATE_HZ, make_band_noise

import rtclf
from rtclf_tools.bayes.fitting import Schedule
from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.training import level_bins
from rtclf_tools.training.level_bins import ENCODER, train_level_bins
from rtclf_tools.training.mixing import Mixer
from rtclf_tools.training.report import write_report

CLASSES = ("<b>hum</b> $x^$", "whistle")


def make_corpus(seed):
    rng = np.random.default_rng(seed)
    return Corpus(
        CLASSES, tuple(Recording(index, "", Path(), make_band_noise(index, rng, 12)) for index in range(2))
    )


def train_model(examples=200, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(level_bins, "SCHEDULE", Schedule(4, 60))
        patch.setattr(level_bins, "PRUNING_SCHEDULE", Schedule(1, 60, 60))
        return train_level_bins(
            make_corpus(0), make_corpus(1), np.random.default_rng(0), examples=examples, **options
        )


def assert_classifies_new_sounds(model):
    for index in range(2):
        estimates = rtclf.Classifier(RATE_HZ, model=model).process(
            make_band_noise(index, np.random.default_rng(2))
        )
        assert estimates.relative_db[-1].argmax() == index
        assert np.all(estimates.sigma_db > 0)


@pytest.fixture(scope="module")
def pruned():
    return train_model(examples=600)


def test_default_prior_prunes_and_classifies(pruned):
    model, history = pruned
    assert_classifies_new_sounds(model)
    assert model.nonzero_parameter_count < model.dense_parameter_count / 2 == (113 * 8 + 9 * 2) / 2
    biases = history.kept["hidden units"][0] + 2
    assert (
        model.nonzero_parameter_count
        == history.kept["input weights"][0] + history.kept["output weights"][0] + biases
    )


def test_most_relevant_band_holds_a_class(pruned):
    relevance = pruned[1].band_relevance
    # The hum spills from the first band into the second.
    assert round(max(relevance, key=relevance.get)) in (135, 415, 1615)


def test_evidence_selects_hidden_count():
    model, history = train_model(prior="groups", hidden=(1, 3))
    evidence = history.log_evidence_by_hidden
    assert list(evidence) == [1, 3]
    assert model.levels.hidden.out_features == max(evidence, key=evidence.get)
    assert_classifies_new_sounds(model)


def test_separate_training_classifies():
    assert_classifies_new_sounds(train_model(prior="none", hidden=(2,), separate=True)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "cauchy"}, "unknown prior"),
        ({"hidden": (8, 0)}, "hidden sizes must be"),
        ({"examples": 3}, "at least"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        train_model(**options)


def test_report_has_figures_and_escapes_names(pruned, tmp_path):
    model, history = pruned
    mixer = Mixer(make_corpus(1), np.random.default_rng(3))
    write_report(tmp_path / "report.html", model, history, (mixer.draw() for _ in range(20)))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 3
    assert "&lt;b&gt;hum" in page and "<b>" not in page
    assert f"<td>896</td><td>{history.kept['input weights'][0]}</td>" in page


def test_shipped_model_is_the_pruned_published_design():
    model = rtclf.Classifier(RATE_HZ, model="kates").model
    assert model.encoder == ENCODER
    assert (model.levels.hidden.weights.shape, model.levels.output.weights.shape) == ((112, 8), (8, 3))
    assert model.nonzero_parameter_count <= 600 and model.dense_parameter_count == 931
