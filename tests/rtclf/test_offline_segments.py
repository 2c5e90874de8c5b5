"""`segment_scenes`, `segment_speech` and `plot_recording`."""

import numpy as np
import pytest
import soundfile
from random_models import make_full_model
from recorded import make_two_scene_signal

import rtclf

SIGNAL = np.pad(make_two_scene_signal(16_000, 6), (48_000, 0))
MODEL = make_full_model()


@pytest.mark.parametrize("segment_source", [rtclf.segment_scenes, rtclf.segment_speech])
def test_file_array_and_estimates_give_same_segments(tmp_path, segment_source):
    soundfile.write(tmp_path / "a.wav", SIGNAL, 16_000, "FLOAT")
    estimates = rtclf.classify(SIGNAL, sample_rate=16_000, model=MODEL)
    options = (
        {"threshold": estimates.speech_probability.max() / 2}
        if segment_source is rtclf.segment_speech
        else {}
    )
    expected = segment_source(estimates, **options)
    assert expected and segment_source(tmp_path / "a.wav", model=MODEL, **options) == expected
    assert segment_source(SIGNAL, sample_rate=16_000, model=MODEL, **options) == expected
    assert segment_source(SIGNAL[:0], sample_rate=16_000, model=MODEL) == []


@pytest.mark.parametrize("model", ["default", "kates"])
def test_sound_after_silence_starts_on_time(model):
    assert rtclf.segment_scenes(SIGNAL, sample_rate=16_000, model=model)[0][:3] == pytest.approx(
        (0, 3, "quiet"), abs=0.05
    )


def test_unusable_arguments_raise():
    with pytest.raises(ValueError, match=r"speech_probability.*'default'"):
        rtclf.segment_speech(SIGNAL, sample_rate=16_000, model="kates")
    with pytest.raises(ValueError, match="model: for audio"):
        rtclf.segment_scenes(rtclf.classify(SIGNAL, sample_rate=16_000), model="kates")


def test_plot_recording_draws_probabilities_and_segments(tmp_path):
    figure = rtclf.plot_recording(SIGNAL, tmp_path / "a.svg", sample_rate=16_000, model=MODEL, title="$take")
    spectrum, _, probabilities, scenes = figure.axes
    assert spectrum.get_title("left") == "$take" and b"<svg" in (tmp_path / "a.svg").read_bytes()
    assert probabilities.get_legend().get_texts()[0].get_text() == "speaking"
    bars = sorted(
        tuple(path.get_extents().intervalx) for row in scenes.collections for path in row.get_paths()
    )
    segments = rtclf.segment_scenes(SIGNAL, sample_rate=16_000, model=MODEL)
    np.testing.assert_allclose(bars, [segment[:2] for segment in segments])
