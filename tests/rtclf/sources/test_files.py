import contextlib
import io
import os
import select
import signal
import socket
import threading

import numpy as np
import pytest
import soundfile
import soxr
from media_files import Pipe, Track, encode_with_libsndfile, mux_tracks
from recorded import encode_file, make_two_scene_signal

import rtclf
from rtclf.sources import byte_stream
from rtclf.sources.discovery import walk_files
from rtclf.sources.files import read_chunks, read_mono

SIGNAL = make_two_scene_signal(48_000)
AT_16_KHZ = make_two_scene_signal(16_000)


def use_libsndfile(container, subtype):
    return lambda path: soundfile.write(path, SIGNAL, 48_000, subtype, format=container)


def use_pyav(codec, container, **options):
    return lambda path: encode_file(path, SIGNAL, 48_000, codec, container, **options)


def use_channel_gains(*gains):
    return lambda path: soundfile.write(path, np.outer(AT_16_KHZ, gains), 16_000, format="WAV")


def use_rate(rate_hz):
    return lambda path: soundfile.write(path, make_two_scene_signal(rate_hz), rate_hz, format="WAV")


def write_mp3_with_large_cover(path):
    picture = b"\0image/jpeg\0\3\0" + np.random.default_rng(0).bytes(2_000_000)
    frame = b"APIC" + len(picture).to_bytes(4) + b"\0\0" + picture
    size = bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0))
    path.write_bytes(b"ID3\3\0\0" + size + frame + encode_with_libsndfile(SIGNAL, "MP3", rate_hz=48_000))


LOSSLESS = {
    "wav16": use_libsndfile("WAV", "PCM_16"),
    "wav24": use_libsndfile("WAV", "PCM_24"),
    "wav32": use_libsndfile("WAV", "PCM_32"),
    "wav64": use_pyav("pcm_s64le", "wav"),
    "float": use_libsndfile("WAV", "FLOAT"),
    "double": use_libsndfile("WAV", "DOUBLE"),
    "rf64": use_libsndfile("RF64", "PCM_16"),
    "w64": use_libsndfile("W64", "PCM_16"),
    "caf": use_libsndfile("CAF", "PCM_16"),
    "caf with a packet table": use_libsndfile("CAF", "ALAC_16"),
    "au": use_libsndfile("AU", "PCM_16"),
    "sphere": use_libsndfile("NIST", "PCM_16"),
    "flac": use_libsndfile("FLAC", "PCM_24"),
    "aiff": use_libsndfile("AIFF", "PCM_16"),
    "aifc": use_libsndfile("AIFF", "FLOAT"),
    "flac with a cover": use_pyav("flac", "flac", picture="cover"),
    **{f"{rate_hz} Hz": use_rate(rate_hz) for rate_hz in (16_000, 22_050, 44_100, 96_000, 192_000)},
}
LOSSY = {
    "mp3": use_libsndfile("MP3", "MPEG_LAYER_III"),
    "mp3 with a cover": write_mp3_with_large_cover,
    "ogg": use_libsndfile("OGG", "VORBIS"),
    "opus": use_pyav("libopus", "ogg"),
    "m4a": use_pyav("aac", "ipod"),
    "mp4 video": use_pyav("aac", "mp4", picture="video"),
    "mkv video": use_pyav("libopus", "matroska", picture="video"),
    "one empty channel": use_channel_gains(0, 1),
    "5.1": use_channel_gains(0.5, 0.5, 1, 0, 0.2, 0.2),
    "7.1 planar": lambda path: encode_file(path, np.outer(AT_16_KHZ, [1] * 8), 16_000, "wavpack", "wv"),
    "64 channels": use_channel_gains(*[1] * 64),
    "DC offset": lambda path: soundfile.write(path, SIGNAL + 0.1, 48_000, format="WAV"),
}
TRUNCATABLE = {
    **{
        name: (LOSSLESS | LOSSY)[name]
        for name in ("wav16", "rf64", "aiff", "flac", "mp3", "ogg", "opus", "mkv video", "7.1 planar")
    },
    "m4a": use_pyav("aac", "ipod", options={"movflags": "frag_keyframe", "frag_duration": "500000"}),
    "avi video": use_pyav("ac3", "avi", picture="video"),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_file_returns_its_samples(tmp_path, caplog, name):
    LOSSLESS[name](tmp_path / "audio")
    np.testing.assert_allclose(read_mono(tmp_path / "audio")[200:-200], AT_16_KHZ[200:-200], atol=2e-3)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_unsigned_samples_are_centred():
    samples = read_mono(io.BytesIO(encode_with_libsndfile(AT_16_KHZ, "WAV", "PCM_U8")))
    np.testing.assert_allclose(samples, AT_16_KHZ, atol=1 / 127)


@pytest.mark.parametrize("name", LOSSY)
def test_encoding_does_not_change_shares(tmp_path, caplog, name):
    LOSSY[name](tmp_path / "audio")
    expected = rtclf.classify(AT_16_KHZ, sample_rate=16_000).share
    share = rtclf.classify(tmp_path / "audio").share
    assert 0 <= len(share) - len(expected) <= 2  # an encoder may pad its last frame
    assert np.abs(share[: len(expected)] - expected).mean() < 0.05
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(("format_name", "padding"), [("WAV", 0), ("WAV", 1), ("RAW", 0)])
def test_whole_gsm_file_gets_no_warning(caplog, format_name, padding):
    samples = make_two_scene_signal(8000)[: 99 * 320]
    data = bytearray(encode_with_libsndfile(samples, format_name, "GSM610", 8000))
    if padding:  # sox counts the pad byte of an odd size
        start = data.index(b"data") + 4
        data[start : start + 4] = (99 * 65 + 1).to_bytes(4, "little")
    decoded = read_mono(io.BytesIO(data))
    assert np.corrcoef(decoded[:30_000], AT_16_KHZ[:30_000])[0, 1] > 0.9
    assert len(decoded) == 2 * len(samples)
    assert not caplog.records


POSIX_NAMES = ["take:1.wav", "pipe:0", "concat:a|b", "data:,x", os.fsdecode(b"caf\xe9.wav")]


@pytest.mark.parametrize("name", ["A.WAV", "wrong.mp3", "été à Nîmes.wav", "a%03d.wav", "-x", *POSIX_NAMES])
@pytest.mark.parametrize("format_name", ["WAV", "AU"])
def test_file_name_is_not_interpreted(tmp_path, monkeypatch, name, format_name):
    monkeypatch.chdir(tmp_path)
    try:
        (tmp_path / name).write_bytes(encode_with_libsndfile(AT_16_KHZ, format_name, "FLOAT"))
    except OSError:
        pytest.skip("this file system does not allow the name")
    np.testing.assert_array_equal(read_mono(name), AT_16_KHZ)


def test_url_and_playlist_are_not_followed(tmp_path):
    (tmp_path / "part.ts").write_bytes(mux_tracks("mpegts", Track("mp2")))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/part.ts"
        with pytest.raises(OSError, match=r"ffmpeg -i URL -f wav - \| rtclf classify -"):
            read_mono(url)
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in {
            "remote.m3u8": playlist.format(url),
            "local.m3u8": playlist.format("part.ts"),
            "script.wav": "ffconcat version 1.0\nfile part.ts\n",
        }.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(ValueError, match="cannot be decoded"):
                read_mono(tmp_path / name)
        assert not select.select([server], [], [], 0)[0]


def test_channel_selects_one_channel(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.outer(AT_16_KHZ, [1, 0.5]), 16_000, "FLOAT")
    for channel, gain in (1, 1), (2, 0.5), (None, 0.75):
        np.testing.assert_array_equal(
            np.concatenate([*read_chunks(tmp_path / "a.wav", channel)]), gain * AT_16_KHZ
        )
    for channel in 0, 3, -1:
        with pytest.raises(ValueError, match=f"a.wav: there is no channel {channel}, only 2"):
            list(read_chunks(tmp_path / "a.wav", channel))


@pytest.mark.parametrize("name", TRUNCATABLE)
def test_truncated_file_returns_its_start_with_warning(tmp_path, caplog, name):
    path = tmp_path / "audio"
    TRUNCATABLE[name](path)
    whole, data = read_mono(path), path.read_bytes()
    assert not caplog.records
    path.write_bytes(data[: len(data) * 7 // 10])
    start = read_mono(path)
    assert 16_000 < len(start) < 0.9 * len(whole)
    np.testing.assert_allclose(start[:-1000], whole[: len(start) - 1000], atol=1e-5)
    assert len(caplog.records) == 1
    assert "audio: is cut off" in caplog.text and f"{len(start) / 16_000:.1f} s" in caplog.text

    rng, decoded_count = np.random.default_rng(0), 0
    for max_index in [100, 1000, len(data)] * 4:  # random damage gives samples or a ValueError
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(0, max_index, 3)] = rng.integers(0, 256, 3)
        with contextlib.suppress(ValueError):
            assert np.isfinite(read_mono(io.BytesIO(damaged))).all()
            decoded_count += 1
    assert decoded_count


def test_wav_that_is_still_being_recorded_is_read_whole(tmp_path, caplog):
    with soundfile.SoundFile(tmp_path / "open.wav", "w", 16_000, 1) as recorder:
        recorder.write(AT_16_KHZ)
        assert len(read_mono(tmp_path / "open.wav")) == len(AT_16_KHZ)
    assert "never closed" in caplog.text


def write_silent_video(path):
    encode_file(path, np.zeros(0, np.float32)[:, None], 48_000, "aac", "mp4", picture="video")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "is a directory"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("Not a sound. " * 200), "cannot be decoded"),
        (lambda path: soundfile.write(path, SIGNAL, 48_000, endian="BIG"), "big-endian"),
        (write_silent_video, "holds no audio"),
        (lambda path: soundfile.write(path, SIGNAL[:0], 48_000), "holds no audio"),
        (lambda path: soundfile.write(path, SIGNAL[:570], 48_000), "too short"),
        (lambda path: soundfile.write(path, SIGNAL, 4000), "sample rate must be from 8000"),
        (lambda path: soundfile.write(path, SIGNAL, 384_000), "sample rate must be from 8000"),
        (lambda path: soundfile.write(path, np.zeros((999, 65)), 16_000), "channels must be"),
        (lambda path: soundfile.write(path, np.append(SIGNAL, np.nan), 48_000, "FLOAT"), "192000 is nan"),
    ],
)
def test_error_names_file_and_cause(tmp_path, write, cause):
    write(tmp_path / "bad.wav")
    with pytest.raises((ValueError, OSError), match=cause) as caught:
        read_mono(tmp_path / "bad.wav")
    assert "bad.wav" in str(caught.value)


def test_chunks_equal_resampling_whole_file():
    samples = np.tile(SIGNAL, 3)
    chunks = list(read_chunks(io.BytesIO(encode_with_libsndfile(samples, "WAV", "FLOAT", 48_000))))
    assert len(chunks) > 3
    np.testing.assert_allclose(np.concatenate(chunks), soxr.resample(samples, 48_000, 16_000), atol=1e-6)


@pytest.mark.parametrize("name", ["wav16", "flac", "m4a"])
def test_file_object_is_read_from_its_position_and_left_open(tmp_path, name):
    (LOSSLESS | LOSSY)[name](tmp_path / "audio")
    (tmp_path / "archive").write_bytes(b"prefix" + (tmp_path / "audio").read_bytes())
    with open(tmp_path / "archive", "rb") as file:
        file.read(6)
        np.testing.assert_array_equal(read_mono(file), read_mono(tmp_path / "audio"))
        assert not file.closed
    with pytest.raises(ValueError, match="archive: is not open"):
        read_mono(file)
    with open(tmp_path / "audio") as file, pytest.raises(ValueError, match="text mode"):
        read_mono(file)


@pytest.mark.parametrize(
    ("raw_format", "subtype", "endian"),
    [
        ("s16le", "PCM_16", "LITTLE"),
        ("s24be", "PCM_24", "BIG"),
        ("f32le", "FLOAT", "LITTLE"),
        ("mulaw", "ULAW", "FILE"),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_raw_pcm_equals_wav(caplog, raw_format, subtype, endian, channels):
    samples = np.outer(SIGNAL, [1, 0.5, 0.7][:channels])
    raw = encode_with_libsndfile(samples, "RAW", subtype, 48_000, endian=endian)
    chunks = read_chunks(Pipe(raw), raw_format=raw_format, sample_rate=48_000, raw_channels=channels)
    expected = read_mono(io.BytesIO(encode_with_libsndfile(samples, "WAV", subtype, 48_000)))
    np.testing.assert_array_equal(np.concatenate(list(chunks)), expected)
    assert not caplog.records


@pytest.mark.parametrize("options", [{}, {"raw_format": "s16le", "sample_rate": 16_000}])
def test_stalled_pipe_yields_audio_so_far_and_warns_once(monkeypatch, caplog, options):
    monkeypatch.setattr(byte_stream, "STALL_TIMEOUT_S", 0.05)
    data = encode_with_libsndfile(AT_16_KHZ, "RAW" if options else "WAV", "PCM_16")
    warned, counts, counts_at_stall = threading.Event(), [], []
    caplog.handler.addFilter(lambda record: warned.set() or True)

    class StallingPipe(Pipe):
        def read(self, size):
            if self._file.tell() > 96_000 and not counts_at_stall:
                counts_at_stall.append(sum(counts))
                assert warned.wait(30)
            return super().read(size)

    for chunk in read_chunks(StallingPipe(data), **options):
        counts.append(len(chunk))
    assert counts_at_stall[0] > 44_000 and sum(counts) == len(AT_16_KHZ)
    assert [record.message for record in caplog.records] == [
        "file object: has stalled: no data for 0.05 s; still waiting"
    ]


@pytest.mark.parametrize("position", [2000, 100_000])
@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_exception_during_read_reaches_caller(position, error):
    class FailingPipe(Pipe):
        def read(self, size):
            if self._file.tell() > position:
                self._file.seek(0, os.SEEK_END)
                signal.raise_signal(signal.SIGINT) if error is KeyboardInterrupt else os.read(-1, 1)
            return super().read(size)

    with pytest.raises(error):
        read_mono(FailingPipe(encode_with_libsndfile(AT_16_KHZ, "WAV")))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs links and named pipes")
def test_walk_is_ordered_and_reports_what_it_skips(tmp_path):
    for name in "b.wav", "a/z.txt", "a/b/c.wav", "c/d.wav", ".git/e.wav", "__MACOSX/f.wav":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "c" / "loop").symlink_to(tmp_path)
    (tmp_path / "broken.wav").symlink_to("missing")
    os.mkfifo(tmp_path / "fifo.wav")
    skipped = []
    paths = walk_files(tmp_path, lambda reason, path: skipped.append(os.path.basename(path)))
    assert [os.path.relpath(path, tmp_path) for path in paths] == [
        "b.wav",
        "broken.wav",
        "a/z.txt",
        "a/b/c.wav",
        "c/d.wav",
    ]
    assert skipped == [".git", "__MACOSX", "fifo.wav", "loop"]
