from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.training.augmentation import SourceAugmenter, compute_clarity_db
from rtclf_tools.training.mixing import Mixer
from rtclf_tools.training.sources import SourceSampler
from rtclf_tools.training.speech_labels import compute_frame_power, label_speech_frames


def make_tone(frequency_hz, sample_count=48_000):
    return np.sin(2 * np.pi * frequency_hz * np.arange(sample_count) / 16_000).astype("f4")


def make_tone_corpus(gains=(1, 0.01, 0.3)):
    """A class is a tone, so its level in a mixture can be read from the spectrum."""
    tones = [gain * make_tone(hz) for gain, hz in zip(gains, (250, 1000, 3000), strict=True)]
    return Corpus(
        ("a", "b", "c"), tuple(Recording(i, "g", Path(str(i)), tone) for i, tone in enumerate(tones))
    )


def make_burst_recording():
    """Noise in frames 50 to 99, 200 to 249 and so on, over a floor 60 dB down."""
    is_active = np.arange(900) % 150 // 50 == 1
    noise = np.random.default_rng(0).standard_normal(900 * 192).astype("f4")
    return Recording(
        0, "g", Path("bursts"), noise * np.where(is_active, 1, 1e-3).repeat(192).astype("f4")
    ), is_active


def measure_levels_db(samples):
    power = abs(np.fft.rfft(samples)) ** 2
    by_class = np.add.reduceat(power, np.array([0, 500, 1730]) * len(samples) // 16_000)
    return np.maximum(10 * np.log10(by_class / by_class.max()), -30)


@pytest.mark.parametrize("augment", [False, True])
def test_targets_equal_levels_of_stems(augment):
    mixer = Mixer(make_tone_corpus(), np.random.default_rng(0), 1.0, augment=augment)
    mixtures = [mixer.draw() for _ in range(120)]
    for mixture in mixtures:
        expected_db, stem_db = 30 * (mixture.targets - 1), np.full(3, -30.0)
        for stem in mixture.stems:
            stem_db[stem.class_index] = 10 * np.log10(np.mean(stem.samples**2))
        assert_allclose(stem_db, expected_db, atol=0.01)
        if not augment:
            assert_allclose(measure_levels_db(mixture.samples), expected_db, atol=0.01)
        assert 20 * np.log10(mixture.samples.std()) == pytest.approx(-26, abs=0.05)
    assert np.mean([len(mixture.stems) == 1 for mixture in mixtures]) == pytest.approx(0.25, abs=0.1)


def test_seed_fixes_mixtures():
    first, second = (
        Mixer(make_tone_corpus(), np.random.default_rng(3), augment=True).draw() for _ in range(2)
    )
    assert_array_equal(first.samples, second.samples)


def test_error_names_silent_class():
    mixer = Mixer(make_tone_corpus(gains=(1, 0, 1)), np.random.default_rng(0))
    with pytest.raises(ValueError, match="'b' are almost all silence"):
        for _ in range(20):
            mixer.draw()


def test_input_length_sets_speed():
    augmenter = SourceAugmenter(np.random.default_rng(0), 16_000)
    samples, clarity_db = augmenter.augment(make_tone(1000, 20_000), room_probability=0)
    assert abs(np.fft.rfft(samples)).argmax() == 1250
    assert clarity_db == np.inf


def test_clarity_of_exponential_decay_matches_closed_form():
    rir = np.exp(-np.arange(32_000) / 16_000 / 0.1)
    assert compute_clarity_db(rir) == pytest.approx(10 * np.log10(np.e - 1), abs=0.01)


def test_level_labels_find_bursts():
    recording, expected = make_burst_recording()
    actual = label_speech_frames(recording)
    assert actual[expected].all()
    assert np.sum(actual & ~expected) <= 2 * 6


@pytest.mark.parametrize("is_sparse", [False, True])
def test_speech_labels_follow_augmented_sound(is_sparse):
    corpus = Corpus(("Speech",), (make_burst_recording()[0],))
    sampler = SourceSampler(corpus, np.random.default_rng(0), 400 * 192, augment=True)
    fractions = []
    for _ in range(30):
        source = sampler.draw_source(0, is_sparse)
        if source.tags[-1] == 0 and source.is_active.any():  # a room's decay is not labelled
            power = compute_frame_power(source.samples)
            fractions.append(power[source.is_active].sum() / power.sum())
            assert source.is_active.mean() < 0.7
    assert np.median(fractions) > 0.99
    assert min(fractions) > 0.9
