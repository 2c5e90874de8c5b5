from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from rtclf.cli.demo import CLIP_PATH
from rtclf.sources.files import read_mono
from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.evaluation import activity, segments
from rtclf_tools.evaluation.clips import draw_recordings
from rtclf_tools.silero import SileroVad

RATE_HZ = 16_000
CLASSES = ("speech", "music", "noise")


def make_noise(duration_s, rms=1.0):
    return rms * np.random.default_rng(0).standard_normal(round(duration_s * RATE_HZ), np.float32)


def make_energy_detector(hop_samples, streams=None):
    def detect(chunks):
        samples = np.concatenate(list(chunks))
        if streams is not None:
            streams.append(samples)
        frames = samples[: len(samples) // hop_samples * hop_samples].reshape(-1, hop_samples)
        return (frames.std(axis=1) > 0.01).astype(float)

    return activity.Detector("energy", hop_samples, detect)


@pytest.mark.parametrize("hop_samples", [160, 192, 512])
def test_cell_takes_newest_finished_output(hop_samples):
    outputs = np.arange(1.0, 16_000 // hop_samples + 1)
    expected = [max([0, *outputs[outputs * hop_samples <= 160 * (cell + 1)]]) for cell in range(100)]
    assert activity.resample_to_cells(outputs, hop_samples, 100).tolist() == expected


def test_onset_delay_needs_a_pause_and_ranks_misses_last():
    is_speech = np.repeat([False, True, False, True, False, True], [40, 20, 10, 20, 30, 20])
    probability = np.repeat([0.1, 0.9, 0.1], [44, 46, 50])
    assert activity.measure_onset_delays_s(probability, is_speech) == pytest.approx([0.05, np.inf])


def test_background_is_mixed_at_rms_of_labelled_speech(monkeypatch):
    monkeypatch.setattr(activity, "MIN_MIXTURE_COUNT", 1)
    speech = np.pad(make_noise(2, 0.2), (RATE_HZ, 60 * RATE_HZ))
    recording = activity.SpeechRecording("all", speech, np.array([[1.0, 3.0]]))
    tone = np.sin(2 * np.pi * np.arange(11_200) / 700).astype(np.float32)
    backgrounds = Corpus(CLASSES, (Recording(2, "a", Path("a"), tone),))
    streams = []
    detectors = [make_energy_detector(320, streams)]
    (row,) = activity.score_activity(detectors, [recording], backgrounds, np.random.default_rng(0))
    np.testing.assert_allclose(streams[1] - speech, 0.2 * 2**0.5 * np.resize(tone, len(speech)), atol=0.003)
    assert (row["onset_delay_s"], row["recall"], row["auc_in_noise"]) == pytest.approx(
        (0.02, 99.5, 0.5), abs=1e-3
    )
    assert "auc_in_music" not in row


def test_rejection_counts_events_and_song_time_by_kind():
    def make_recording(class_index, name, kind, samples):
        return Recording(class_index, name, Path(name), samples, kind)

    recordings = (
        make_recording(2, "a", "human", np.pad(make_noise(0.2), (0, RATE_HZ))),
        make_recording(2, "b", "animal", np.pad(make_noise(0.3), (0, RATE_HZ))),
        make_recording(2, "c", "machine", make_noise(5)),
        make_recording(1, "d", "pop+vocal", np.pad(make_noise(1), (0, 2 * RATE_HZ))),
        make_recording(1, "e", "pop", make_noise(5)),
    )
    corpus, rng = Corpus(CLASSES, recordings), np.random.default_rng(0)
    (row,) = activity.score_rejection([make_energy_detector(160)], corpus, rng, 4)
    assert (row["events"], row["events_rejected"], row["song_time_rejected"]) == pytest.approx(
        (2, 50, 200 / 3)
    )


def test_drawn_recordings_weigh_groups_equally():
    recordings = [Recording(0, group, Path(str(index)), None) for index, group in enumerate("aaaaaab")]
    drawn = draw_recordings(recordings, np.random.default_rng(0), 12)
    assert sorted(each.group for each in drawn) == list("aaaaaabbbbbb")
    assert set(drawn) == set(recordings)


def test_boundary_hit_needs_same_direction_within_tolerance():
    expected = np.repeat([False, True, False, True], [800, 800, 800, 800])
    actual = np.repeat([False, True, False, True, False], [850, 801, 549, 200, 800])
    assert segments.count_boundaries(actual, expected) == (1, 4, 3)


def test_words_are_bursts_of_word_length_between_pauses():
    bursts = [make_noise(duration_s) for duration_s in (0.1, 0.45, 1.0)]
    samples = np.concatenate([np.pad(burst, RATE_HZ // 2) for burst in bursts])
    (word,) = segments.find_words(samples)
    np.testing.assert_array_equal(word, bursts[1])


@pytest.mark.skipif(not (find_spec("silero_vad") and find_spec("onnxruntime")), reason="needs Silero VAD")
def test_silero_batches_equal_its_streaming_graph():
    silero_vad, samples = SileroVad(), read_mono(CLIP_PATH)[: 20 * RATE_HZ]
    expected = silero_vad.process_frames(samples)
    assert min(expected) < 0.1 < 0.9 < max(expected)
    np.testing.assert_allclose(silero_vad.process_chunks(np.split(samples, [100, 7000])), expected, atol=1e-4)
