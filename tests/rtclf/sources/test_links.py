"""All of the audio is read: past stale headers, and through chained or joined files."""

import io

import numpy as np
import pytest
import soundfile
from media_files import (
    BURSTS_S,
    Pipe,
    Track,
    encode_with_libsndfile,
    find_bursts_s,
    make_marked_signal,
    mux_tracks,
)

from rtclf.sources.files import read_batches, read_mono

PCM = (make_marked_signal() * 32_767).astype(np.int16)
CHUNKED_FORMATS = ["WAV", "RF64", "W64", "AIFF", "CAF"]
pytestmark = pytest.mark.parametrize("open_bytes", [io.BytesIO, Pipe])


def make_half_track(codec, half, rate_hz=48_000, channels=1, **options):
    samples = make_marked_signal(rate_hz, 3 * half, 3 * half + 3)
    return Track(codec, samples if channels == 1 else np.outer(samples, np.ones(2, "f4")), rate_hz, **options)


@pytest.mark.parametrize("stated_count", [0, 16_001])
@pytest.mark.parametrize("format_name", CHUNKED_FORMATS)
def test_stale_header_loses_nothing(caplog, open_bytes, format_name, stated_count):
    stale, whole = (encode_with_libsndfile(samples, format_name) for samples in (PCM[:stated_count], PCM))
    header_bytes = len(stale) - 2 * stated_count
    np.testing.assert_array_equal(
        read_mono(open_bytes(stale[:header_bytes] + whole[header_bytes:])), PCM / 32_768
    )
    is_placeholder = open_bytes is Pipe and not stated_count
    assert ("never closed" in caplog.text) != is_placeholder


@pytest.mark.parametrize("format_name", CHUNKED_FORMATS)
def test_metadata_after_audio_is_not_decoded(caplog, open_bytes, format_name):
    with soundfile.SoundFile(file := io.BytesIO(), "w", 16_000, 1, "PCM_16", format=format_name) as recorder:
        recorder.write(PCM)
        if format_name != "W64":
            recorder.comment = "x" * 1500  # set after the audio, so it is stored there
    guid_chunk = b"junk" + bytes(range(12)) + (2024).to_bytes(8, "little") + b"x" * 2000
    data = file.getvalue() + guid_chunk * (format_name == "W64")
    assert data.index(b"x" * 1500) > 2 * len(PCM)
    np.testing.assert_array_equal(read_mono(open_bytes(data)), PCM / 32_768)
    assert not caplog.records


@pytest.mark.parametrize("tag", [b"id3 \x88\x13\0\0", b"ID3\3\0\0\0\x7f", b"APETAGEX"])
@pytest.mark.parametrize("padding", [0, 1])
def test_tag_after_odd_sized_wav_is_not_decoded(caplog, open_bytes, tag, padding):
    data = encode_with_libsndfile(PCM[:16_001], "WAV", "PCM_U8")[: 44 + 16_001 + padding]
    assert len(read_mono(open_bytes(data + tag + b"\xaa" * 5000))) == 16_001
    assert not caplog.records


def test_samples_that_resemble_chunk_header_are_decoded(open_bytes):
    data = encode_with_libsndfile(PCM[:1000], "WAV") + b"LIST\x10\0\0\0" + b"\x01\xff" * 2000
    assert len(read_mono(open_bytes(data))) == 3004


@pytest.mark.parametrize("format_name", ["wav", "w64", "aiff", "caf"])
def test_joined_files_from_writer_that_cannot_seek(open_bytes, format_name):
    codec, parts = "pcm_s24be" if format_name == "aiff" else "pcm_s24le", []
    for track in make_half_track(codec, 0), make_half_track(codec, 1, 8000, 2):
        parts.append(mux_tracks(format_name, track, is_seekable=False))
    assert find_bursts_s(open_bytes(b"".join(parts))) == pytest.approx(BURSTS_S, abs=0.002)


@pytest.mark.parametrize(
    ("format_name", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("aiff", "pcm_s16be"),
        ("ogg", "libopus"),
        ("ogg", "flac"),
        ("matroska", "flac"),
        ("flv", "aac"),
        ("mp3", "libmp3lame"),
        ("mp4", "aac"),
        ("wv", "wavpack"),
        ("flac", "flac"),
        ("avi", "pcm_s16le"),
    ],
)
def test_joined_files_may_change_rate_and_channels(caplog, open_bytes, format_name, codec):
    options = {"movflags": "frag_keyframe+empty_moov"} if format_name == "mp4" and open_bytes is Pipe else {}
    tracks = make_half_track(codec, 0), make_half_track(codec, 1, 24_000, 2)
    data = b"".join(mux_tracks(format_name, track, **options) for track in tracks)
    assert find_bursts_s(open_bytes(data)) == pytest.approx(BURSTS_S, abs=0.1)
    assert not caplog.records


def test_chained_ogg_may_change_codec_or_repeat_link(caplog, open_bytes):
    vorbis = encode_with_libsndfile(make_marked_signal(44_100, 0, 3), "OGG", rate_hz=44_100)
    data = vorbis + mux_tracks("ogg", make_half_track("libopus", 1)) + vorbis + vorbis
    assert find_bursts_s(open_bytes(data)) == pytest.approx([*BURSTS_S, 6.3, 9.3], abs=0.005)
    assert not caplog.records


def test_wavpack_with_unusual_rate_is_read_whole(caplog, open_bytes):
    data = mux_tracks("wv", Track("wavpack", make_marked_signal(17_000), 17_000))
    samples = np.concatenate([batch.samples[:, 0] for batch in read_batches(open_bytes(data))])
    np.testing.assert_allclose(samples / 32_768, make_marked_signal(17_000), atol=1 / 127)  # stored in 8 bits
    assert not caplog.records


def test_wavpack_that_is_cut_inside_block_keeps_following_file(caplog, open_bytes):
    data = mux_tracks("wv", Track("wavpack", rate_hz=48_000))
    bursts_s = find_bursts_s(open_bytes(data[: len(data) // 4] + data))
    assert bursts_s == pytest.approx([0.3, 1.3, 4.5, 6.3], abs=0.002)
    assert "cut off" in caplog.text


def test_stale_header_after_id3_tag_loses_nothing(open_bytes):
    data = encode_with_libsndfile(PCM[:1000], "WAV") + PCM[1000:].tobytes()
    np.testing.assert_array_equal(
        read_mono(open_bytes(b"ID3\3\0\0\0\0\1\0" + bytes(128) + data)), PCM / 32_768
    )


def test_undecodable_link_is_error(open_bytes):
    link = encode_with_libsndfile(PCM, "OGG")
    with pytest.raises(ValueError, match=r"cannot be decoded past 6\.0 s"):
        read_mono(open_bytes(link + link[:100] + bytes(5000)))


@pytest.mark.parametrize("offset_s", [0, 3], ids=["restart", "continuous"])
@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("ac3", {}),
        ("mp2", {"mpegts_start_pid": "512"}),
        ("aac", {"mpegts_start_pid": "768", "mpegts_pmt_start_pid": "2048", "mpegts_service_id": "7"}),
    ],
    ids=["codec", "stream", "program"],
)
def test_transport_stream_may_change_and_change_back(caplog, open_bytes, codec, options, offset_s):
    first = mux_tracks("mpegts", make_half_track("mp2", 0))
    second = mux_tracks(
        "mpegts", make_half_track(codec, 1, get_stamp_s=lambda time_s: time_s + offset_s), **options
    )
    assert find_bursts_s(open_bytes(first + second + first)) == pytest.approx([*BURSTS_S, 6.3], abs=0.08)
    assert not caplog.records


def test_transport_stream_hands_over_between_listed_tracks(open_bytes):
    preferred = Track(
        "mp2", rate_hz=48_000, get_stamp_s=lambda time_s: None if 1.5 < time_s < 4.5 else time_s
    )
    other = Track("ac3", rate_hz=48_000, get_stamp_s=lambda time_s: time_s if 1.5 < time_s < 4.5 else None)
    assert find_bursts_s(open_bytes(mux_tracks("mpegts", preferred, other))) == pytest.approx(
        BURSTS_S, abs=0.06
    )


def test_transport_stream_may_open_with_stale_tables(open_bytes):
    stale = mux_tracks("mpegts", make_half_track("ac3", 0), mpegts_start_pid="512")[: 3 * 188]
    data = stale + mux_tracks("mpegts", Track("mp2", rate_hz=48_000))
    assert find_bursts_s(open_bytes(data)) == pytest.approx(BURSTS_S, abs=0.06)


def test_transport_stream_keeps_its_track_when_another_is_added(open_bytes):
    first = mux_tracks("mpegts", make_half_track("mp2", 0), mpegts_start_pid="257")
    added = Track("ac3", np.zeros(3 * 48_000, np.float32), 48_000)
    second = mux_tracks("mpegts", added, make_half_track("mp2", 1), mpegts_start_pid="256")
    assert find_bursts_s(open_bytes(first + second)) == pytest.approx(BURSTS_S, abs=0.06)


def test_samples_that_resemble_transport_stream_are_decoded(open_bytes):
    data = encode_with_libsndfile(np.full(16_000, 0x4747, np.int16), "AU")
    np.testing.assert_array_equal(read_mono(open_bytes(data)), np.full(16_000, 0x4747 / 32_768))
