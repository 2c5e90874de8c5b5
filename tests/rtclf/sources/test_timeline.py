"""Times are the file's times."""

import io

import numpy as np
import pytest
from media_files import (
    BURSTS_S,
    Pipe,
    Track,
    encode_with_libsndfile,
    find_bursts_s,
    make_marked_signal,
    mux_tracks,
)

import rtclf
from rtclf.offline import iter_estimates, process_source
from rtclf.sources.files import read_batches, read_mono

EXPECTED_BURSTS_S = pytest.approx(BURSTS_S, abs=0.06)  # TOLERANCE_S, and codec delay that no header states
STAMPED = [
    ("webm", "libopus"),
    ("ogg", "libopus"),
    ("mp4", "aac"),
    ("mpegts", "mp2"),
    ("matroska", "pcm_s16le"),
    ("matroska", "libmp3lame"),
]


def make_pcm_file(get_stamp_s, **options):
    return io.BytesIO(mux_tracks("matroska", Track("pcm_s16le", get_stamp_s=get_stamp_s), **options))


def get_spans_s(source):
    """Return the (start, end) of each run of contiguous audio."""
    spans = []
    for batch in read_batches(source):
        start_s = spans.pop()[0] if spans and batch.start_s - spans[-1][1] < 1e-6 else batch.start_s
        spans.append((start_s, batch.end_s))
    return np.array(spans)


@pytest.mark.parametrize(("format_name", "codec"), STAMPED)
def test_audio_after_gap_keeps_its_time(caplog, format_name, codec):
    track = Track(codec, rate_hz=48_000, get_stamp_s=lambda time_s: None if 1 < time_s < 3 else time_s)
    data = mux_tracks(format_name, track)
    assert find_bursts_s(io.BytesIO(data)) == EXPECTED_BURSTS_S
    assert "has lost 2.0 s of audio in 1 gap" in caplog.text
    if format_name != "mp4":
        np.testing.assert_array_equal(read_mono(Pipe(data)), read_mono(io.BytesIO(data)))


@pytest.mark.parametrize("filler", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"])
@pytest.mark.parametrize(
    ("format_name", "codec"),
    [
        *STAMPED[1:4],
        ("flac", "flac"),
        ("mp3", "libmp3lame"),
        ("mp2", "mp2"),
        ("ac3", "ac3"),
        ("avi", "ac3"),
        ("adts", "aac"),
        ("wv", "wavpack"),
        ("mxf", "pcm_s16le"),
    ],
)
def test_audio_after_damage_keeps_its_time(caplog, format_name, codec, filler):
    video_s = 6 if format_name == "mxf" else 0  # its muxer requires a picture
    data = bytearray(mux_tracks(format_name, Track(codec, rate_hz=48_000), video_s=video_s))
    start, stop = len(data) * 25 // 100, len(data) * 45 // 100
    data[start:stop] = filler(stop - start)
    tolerance_s = 0.15 if format_name == "adts" else 0.06  # its loss is estimated from a variable bit rate
    assert find_bursts_s(io.BytesIO(data))[-2:] == pytest.approx(BURSTS_S[-2:], abs=tolerance_s)
    assert "has lost" in caplog.text
    if format_name != "mp4":
        assert find_bursts_s(Pipe(data))[-2:] == pytest.approx(BURSTS_S[-2:], abs=tolerance_s)


@pytest.mark.parametrize(("format_name", "codec"), [("matroska", "flac"), ("mp4", "aac"), ("mpegts", "mp2")])
def test_late_audio_follows_picture(caplog, format_name, codec):
    track = Track(codec, make_marked_signal(48_000, 3), 48_000, lambda time_s: time_s + 3)
    assert find_bursts_s(io.BytesIO(mux_tracks(format_name, track, video_s=6))) == pytest.approx(
        BURSTS_S[1:], abs=0.06
    )
    assert not caplog.records


@pytest.mark.parametrize(
    "get_stamp_s",
    [
        lambda time_s: time_s + 1000,
        lambda time_s: time_s - 2,
        lambda time_s: time_s + 0.009 * np.sin(time_s * 1e4),
        lambda time_s: max(time_s, time_s // 0.4 * 0.4 + 0.3) if time_s > 1 else time_s,
        lambda time_s: time_s * 0.98,
    ],
    ids=["offset", "negative", "jitter", "bursts", "slow clock"],
)
def test_irregular_time_stamps_without_loss_change_nothing(caplog, get_stamp_s):
    source = make_pcm_file(get_stamp_s, avoid_negative_ts="disabled")
    np.testing.assert_allclose(read_mono(source), make_marked_signal(), atol=1e-4)
    assert not caplog.records


@pytest.mark.parametrize("error", [-30_000, 30_000])
def test_one_corrupt_time_stamp_changes_nothing(caplog, error):
    data = bytearray(make_pcm_file(float).getvalue())
    block = data.index(b"\xa3\x42\x84\x81", len(data) // 2)  # a SimpleBlock of 644 bytes on track 1
    data[block + 4 : block + 6] = error.to_bytes(2, signed=True)
    np.testing.assert_allclose(read_mono(io.BytesIO(data)), make_marked_signal(), atol=1e-4)
    assert not caplog.records


def test_close_gaps_each_keep_their_time():
    source = make_pcm_file(lambda time_s: time_s + 2 * (time_s > 0.99) + 0.1 * (time_s > 1.39))
    np.testing.assert_allclose(get_spans_s(source), [(0, 1), (3, 3.4), (3.5, 8.1)], atol=1e-3)


def test_overlaps_do_not_accumulate_against_picture(caplog):
    source = make_pcm_file(lambda time_s: time_s * 0.96, video_s=6)
    assert find_bursts_s(source) == pytest.approx([0.96 * time_s for time_s in BURSTS_S], abs=0.1)
    assert "overlapping time stamps" in caplog.text


def test_restarted_time_stamps_continue_without_loss(caplog):
    parts = [
        mux_tracks("mpegts", Track("mp2", make_marked_signal(48_000, start_s, start_s + 3), 48_000))
        for start_s in (0, 3)
    ]
    assert find_bursts_s(io.BytesIO(b"".join(parts))) == EXPECTED_BURSTS_S
    assert "has lost" not in caplog.text


def test_estimates_jump_over_gap_and_restart_after_long_one():
    source = make_pcm_file(lambda time_s: time_s + 1.2 * (time_s > 0.99) + 120_000 * (time_s > 2.99))
    chunks = list(iter_estimates(source))
    assert all((np.diff(chunk.frames) == 1).all() for chunk in chunks)
    estimates = rtclf.Estimates.concatenate(chunks)
    jumps = np.flatnonzero(np.diff(estimates.frames) > 1)
    np.testing.assert_allclose(estimates.time_s[[*jumps, *jumps + 1]], [1, 4.2, 2.2, 120_004.2], atol=0.0125)
    samples = np.frombuffer(encode_with_libsndfile(make_marked_signal(), "RAW", "PCM_16"), np.int16)
    restarted = rtclf.classify(samples[48_000:], sample_rate=16_000)
    np.testing.assert_allclose(estimates.share[jumps[1] + 1 :], restarted.share, atol=0.02)

    source.seek(0)
    analyses = list(process_source(rtclf.FrontEnd(16_000), source))
    np.testing.assert_array_equal(
        np.concatenate([analysis.time_s for analysis in analyses]), estimates.time_s
    )
    source.seek(0)
    with pytest.raises(ValueError, match="at most 3600 s to be filled with silence, not 120001 s"):
        read_mono(source)
