import io

import numpy as np
import pytest
from media_files import BURSTS_S, Track, find_bursts_s, make_marked_signal, mux_tracks

from rtclf.sources import tracks
from rtclf.sources.files import read_batches, read_chunks, read_mono

SIGNAL = make_marked_signal(48_000)
SILENCE = np.zeros_like(SIGNAL)


@pytest.mark.parametrize("format_name", ["mov", "mxf", "matroska"])
def test_mono_pcm_tracks_are_channels(caplog, format_name):
    channels = [SILENCE, SIGNAL, SILENCE, SILENCE]
    data = mux_tracks(format_name, *(Track("pcm_s24le", samples, 48_000) for samples in channels), video_s=6)
    samples = np.concatenate([batch.samples for batch in read_batches(io.BytesIO(data))])
    np.testing.assert_allclose(samples, np.column_stack(channels), atol=1e-6)
    for options in {}, {"track": 2}, {"channel": 2}:
        assert find_bursts_s(io.BytesIO(data), **options) == pytest.approx(BURSTS_S, abs=0.002)
    assert not caplog.records


@pytest.mark.parametrize("max_skew_s", [30, 3])
def test_mono_tracks_of_different_extent_stay_aligned(monkeypatch, max_skew_s):
    monkeypatch.setattr(tracks, "MAX_SKEW_S", max_skew_s)
    short = Track("pcm_s16le", SIGNAL[:48_000], 48_000)
    late = Track("pcm_s24le", SIGNAL[96_000:], 48_000, lambda time_s: time_s + 2)
    actual, expected = np.zeros((2, len(SIGNAL), 2))
    expected[:48_000, 0], expected[96_000:, 1] = short.samples, late.samples
    for batch in read_batches(io.BytesIO(mux_tracks("matroska", short, late))):
        actual[round(batch.start_s * 48_000) :][: len(batch.samples)] = batch.samples
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("codec", ["flac", "pcm_s16le"])
def test_default_track_is_used_and_others_are_named(caplog, codec):
    first = Track(codec, SILENCE, 48_000, language="fra")
    data = mux_tracks("matroska", first, Track(codec, SIGNAL, 48_000, language="eng", is_default=True))
    assert find_bursts_s(io.BytesIO(data)) == pytest.approx(BURSTS_S, abs=0.002)
    assert f"track 2 (eng, {codec}), not track 1 (fra, {codec}); choose with --track" in caplog.text
    caplog.clear()
    assert find_bursts_s(io.BytesIO(data), track=1) == []
    assert not caplog.records
    for track, cause in (3, "no audio track 3, only 2"), (0, "counted from 1, not 0"):
        with pytest.raises(ValueError, match=cause):
            list(read_chunks(io.BytesIO(data), track=track))


def test_simultaneous_broadcast_tracks_are_not_mixed():
    data = mux_tracks("mpegts", Track("mp2", SILENCE, 48_000), Track("ac3", SIGNAL, 48_000))
    samples = read_mono(io.BytesIO(data))
    assert len(samples) / 16_000 == pytest.approx(6, abs=0.05)
    assert np.abs(samples).max() < 1e-3


def test_picture_may_outlast_audio(caplog):
    assert (
        len(read_mono(io.BytesIO(mux_tracks("matroska", Track("flac", SIGNAL[:48_000], 48_000), video_s=4))))
        == 16_000
    )
    assert not caplog.records
