"""`default` on recordings that training never used: one test for each kind of misclassification."""

import csv

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d
from scipy.signal import istft, stft

import rtclf
from rtclf.sources.files import read_mono
from rtclf_tools.data.codecs import GSM, transcode_samples
from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.data.rooms import apply_rir, load_rirs
from rtclf_tools.evaluation.clips import at_level, draw_excerpts, select_recordings
from rtclf_tools.evaluation.hard_cases import score_hard_cases
from rtclf_tools.evaluation.scenes import score_babble_ratios

RATE_HZ = 16_000
FRAME_S = 0.012
CLASSES = ("speech", "music", "noise")
CLIP_COUNT = 24
KNOWN_WEAKNESS = pytest.mark.xfail(reason="a weakness of default that the model card lists")


@pytest.fixture(scope="module")
def read_clip(shared):
    if not (shared / "faults" / "audio").is_dir():
        pytest.skip("needs the misclassified clips in ../shared")
    return lambda prefix: read_mono(next((shared / "faults" / "audio").glob(f"{prefix}*.flac")))


@pytest.fixture(scope="module")
def corpus(shared):
    """One test recording each of 12 talkers and 12 artists, and of every child, song and babble."""
    with open(shared / "corpus" / "manifest.tsv", encoding="utf-8") as manifest:
        rows = {
            row["group"]: row for row in csv.DictReader(manifest, delimiter="\t") if row["split"] == "test"
        }
    selected = [row for row in rows.values() if row["source"] == "librispeech"][:12]
    selected += [row for row in rows.values() if row["class"] == "music" and "+" not in row["kind"]][:12]
    selected += [row for row in rows.values() if row["kind"].endswith(("child", "+vocal", "babble"))]
    paths = [shared / "corpus" / row["path"] for row in selected]
    return Corpus(
        CLASSES,
        tuple(
            Recording(CLASSES.index(row["class"]), row["group"], path, read_mono(path), row["kind"])
            for row, path in zip(selected, paths, strict=True)
        ),
    )


@pytest.fixture(scope="module")
def rirs(shared):
    return load_rirs(shared / "corpus" / "rooms" / "test")


@pytest.fixture(scope="module")
def hard_cases(corpus, rirs):
    rows = score_hard_cases(rtclf.load_model("default"), corpus, rirs, np.random.default_rng(0), CLIP_COUNT)
    return {row["case"]: row["correct"] for row in rows}


def classify_samples(samples, rate_hz=RATE_HZ):
    return rtclf.classify(samples, sample_rate=rate_hz)


def get_strongest_class(samples, rate_hz=RATE_HZ):
    return CLASSES[classify_samples(samples, rate_hz).share[200:].mean(axis=0).argmax()]


@pytest.mark.parametrize(
    ("prefix", "start_s"),
    [
        pytest.param("coughing", 0, marks=KNOWN_WEAKNESS),
        pytest.param("coughing", 4, marks=KNOWN_WEAKNESS),
        ("laughing", 0),
        pytest.param("laughing", 4, marks=KNOWN_WEAKNESS),
        ("crying", 0),
        ("dog", 0),
        ("crow", 0),
    ],
)
def test_event_is_not_speech(prefix, start_s, read_clip):
    """The cough and the laugh begin at 4 s, so they are tested in a steady state and on a new stream."""
    estimates = classify_samples(read_clip(prefix)[start_s * RATE_HZ :])
    assert sum("speech" in label for label in estimates.scene_labels) * FRAME_S < 0.25
    assert (estimates.speech_probability > 0.5).sum() * FRAME_S < 0.25


@pytest.mark.parametrize(
    "prefix", ["a_cappella", "hold_mulaw", pytest.param("hold_gsm", marks=KNOWN_WEAKNESS)]
)
def test_singing_and_hold_music_are_music(prefix, read_clip):
    estimates = classify_samples(read_clip(prefix))
    assert np.mean([label == "music" for label in estimates[estimates.time_s > 1].scene_labels]) > 0.5


@pytest.mark.parametrize(
    ("prefix", "start_s", "end_s"), [("word_in_room70", 4.0, 4.57), ("word_in_room50", 4.0, 4.52)]
)
def test_single_word_is_one_tight_segment(prefix, start_s, end_s, read_clip):
    (segment,) = rtclf.segment_speech(read_clip(prefix), sample_rate=RATE_HZ)
    assert start_s - 0.25 <= segment.start_s <= start_s
    assert end_s <= segment.end_s <= end_s + 0.25


@pytest.mark.parametrize(
    ("case", "min_percentage"),
    [
        ("a song is music", 90),
        ("hold music through µ-law is music", 85),
        pytest.param("hold music through GSM is music", 85, marks=KNOWN_WEAKNESS),
        ("a talker in a large room never gets a mixed scene", 80),
        pytest.param("music that enters 10 dB under talk is noticed", 70, marks=KNOWN_WEAKNESS),
    ],
)
def test_hard_case_has_correct_scene(case, min_percentage, hard_cases):
    assert hard_cases[case] >= min_percentage


@KNOWN_WEAKNESS
def test_speech_to_babble_ratio_is_unbiased(corpus):
    rows = score_babble_ratios(rtclf.load_model("default"), corpus, np.random.default_rng(0), CLIP_COUNT)
    biases_db = {(row["babble"], row["ratio_db"]): row["bias_db"] for row in rows}
    assert biases_db == pytest.approx(dict.fromkeys(biases_db, 0), abs=4)
    assert len(biases_db) == 6


def make_whisper(samples):
    """Keep the spectral envelope, and replace the excitation with noise that lacks the lowest octaves."""
    frequencies_hz, _, spectra = stft(samples, RATE_HZ, nperseg=256)
    envelope = np.sqrt(np.abs(uniform_filter1d(np.abs(spectra) ** 2, 5, axis=0)))
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(spectra.shape))
    return istft(envelope * phases * np.minimum(frequencies_hz / 800, 1)[:, None] ** 2, nperseg=256)[1]


@pytest.mark.parametrize("condition", ["whispered", "distant", "telephone"])
def test_degraded_speech_is_detected(condition, corpus, rirs):
    degrade = {
        "whispered": make_whisper,
        "distant": lambda samples: apply_rir(samples, rirs[0]),
        "telephone": lambda samples: transcode_samples(samples, GSM),
    }[condition]
    clips = draw_excerpts(select_recordings(corpus, "speech"), np.random.default_rng(0), 12)
    clean, degraded = (
        np.array([classify_samples(at_level(x)[: 5 * RATE_HZ]).speech_probability > 0.5 for x in signals])
        for signals in (clips, map(degrade, clips))
    )
    assert clean.mean() > 0.5
    assert degraded[clean].mean() > 0.7


@pytest.mark.parametrize(
    ("suffix", "expected"), [("+vocal", "music"), ("child", "speech"), ("babble", "noise")]
)
def test_recordings_of_a_kind_have_expected_class(suffix, expected, corpus):
    recordings = [each for each in corpus.recordings if each.kind.endswith(suffix)]
    assert {get_strongest_class(each.samples) for each in recordings} == {expected}


def test_children_are_detected(corpus):
    for child in select_recordings(corpus, "speech", lambda kind: kind.endswith("child")):
        estimates = classify_samples(child.samples)
        is_loud = estimates.level_dbfs > np.percentile(estimates.level_dbfs, 70)
        assert (estimates.speech_probability[is_loud] > 0.5).mean() > 0.7


def test_raised_voices_are_speech_and_many_voices_are_noise(corpus):
    voices = [recording.samples for recording in corpus.recordings[:12]]
    # At 24 kHz they are a fifth higher.
    assert {get_strongest_class(voice, 24_000) for voice in voices[:6]} == {"speech"}
    assert get_strongest_class(at_level(sum(np.resize(x, 8 * RATE_HZ) / x.std() for x in voices))) == "noise"
