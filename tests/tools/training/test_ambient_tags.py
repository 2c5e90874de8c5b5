from pathlib import Path

import numpy as np
import pytest
from band_model import make_band_noise
from held_sounds import make_vowel
from numpy.testing import assert_array_equal

import rtclf
from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.data.signal_ops import mix_at_levels
from rtclf_tools.training.ambient_tags import refit_ambient_tags
from rtclf_tools.training.config import DataConfig, TrainingConfig
from rtclf_tools.training.learned_bins import TrainingData, train_learned_bins

TRAFFIC_BAND, MACHINE_BAND = 2, 0  # the reverse of real traffic, so only a new fit can pass


def make_corpus(*band_kinds):
    rng = np.random.default_rng(0)
    voices = [Recording(0, str(hz), Path(), make_vowel(hz, 6).astype(np.float32)) for hz in (110, 170, 230)]
    noises = [Recording(1, kind, Path(), make_band_noise(band, rng, 6), kind) for band, kind in band_kinds]
    return Corpus(("speech", "noise"), (*voices, *noises))


def classify_band(model, band, voice_dbfs=-100):
    sources = [make_band_noise(band, np.random.default_rng(9), 3), make_vowel(140, 3)]
    return rtclf.classify(mix_at_levels(sources, [-26, voice_dbfs]), sample_rate=16_000, model=model)


def get_traffic_probability(model, band, voice_dbfs=-100):
    estimates = classify_band(model, band, voice_dbfs)
    return estimates.tag_probability[-1, estimates.tags.index("traffic")]


@pytest.fixture(scope="module")
def corpus():
    # The engine sounds like the traffic, and would halve its probability if it were a counter-example.
    return make_corpus((TRAFFIC_BAND, "traffic"), (TRAFFIC_BAND, "machine-engine"), (MACHINE_BAND, "machine"))


@pytest.fixture(scope="module")
def refitted_model(corpus):
    return refit_ambient_tags(rtclf.load_model("default"), corpus, (), np.random.default_rng(0), 200)


@pytest.mark.parametrize("voice_dbfs", [-100, -26])
def test_refitted_tag_separates_its_kind_alone_and_under_speech(refitted_model, voice_dbfs):
    assert get_traffic_probability(refitted_model, TRAFFIC_BAND, voice_dbfs) > 0.8
    assert get_traffic_probability(refitted_model, MACHINE_BAND, voice_dbfs) < 0.1


def test_refit_keeps_levels_and_tags_without_examples(refitted_model):
    expected, actual = (classify_band(model, TRAFFIC_BAND) for model in ("default", refitted_model))
    is_kept = np.array(expected.tags) != "traffic"
    assert actual.tags == expected.tags
    assert_array_equal(actual.tag_probability[:, is_kept], expected.tag_probability[:, is_kept])
    assert_array_equal(actual.share, expected.share)


def test_training_ends_with_refit(corpus):
    # Four steps leave the jointly trained tag near its initial probability of 0.05.
    config = TrainingConfig(4, data=DataConfig(batch_clips=8))
    model, _ = train_learned_bins(TrainingData(corpus, corpus), config)
    assert get_traffic_probability(model, TRAFFIC_BAND) > 0.5 > get_traffic_probability(model, MACHINE_BAND)
