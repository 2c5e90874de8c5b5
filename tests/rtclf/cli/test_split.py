import os
from pathlib import Path

import numpy as np
import pandas
import pytest
import soundfile

import rtclf

SPLIT_QUIET = "--label quiet --out clips"


def write_bursts(path, rate_hz=16_000, channel_count=1, subtype="PCM_16"):
    """3 s each of faint noise, loud noise and faint noise, so that there are two quiet segments."""
    gains = np.repeat([1e-4, 0.1, 1e-4], 3 * rate_hz)[:, None]
    noise = np.random.default_rng(0).normal(size=(len(gains), channel_count))
    Path(path).parent.mkdir(exist_ok=True)
    soundfile.write(path, gains * noise, rate_hz, subtype)


def read_manifest():
    return pandas.read_csv("clips/manifest.csv")


def read_directory():
    return {path.name: path.read_bytes() for path in Path("clips").iterdir()}


def assert_clips_are_excerpts(source_path, segments):
    samples, rate_hz = soundfile.read(source_path)
    manifest = read_manifest()
    assert len(manifest) == len(segments) > 1
    assert sorted(os.listdir("clips")) == sorted([*manifest.file, "manifest.csv"])
    for row, segment in zip(manifest.itertuples(), segments, strict=True):
        assert (row.start_s, row.end_s, row.label) == pytest.approx(segment[:3], abs=1e-4)
        assert (row.source, row.confidence) == pytest.approx((source_path, segment.confidence), abs=1e-3)
        clip, clip_rate_hz = soundfile.read(f"clips/{row.file}")
        assert clip_rate_hz == rate_hz
        np.testing.assert_array_equal(
            clip, samples[round(row.start_s * rate_hz) : round(row.end_s * rate_hz)]
        )


@pytest.mark.parametrize(
    ("rate_hz", "channel_count", "subtype", "clip_format"),
    [
        (44_100, 2, "PCM_16", "wav"),
        (44_100, 2, "PCM_16", "flac"),
        (48_000, 3, "PCM_24", "flac"),
        (16_000, 11, "PCM_32", "wav"),
        (8_000, 1, "PCM_U8", "wav"),
        (22_050, 1, "DOUBLE", "wav"),
    ],
)
def test_scene_clips_are_exact_excerpts(run_command, rate_hz, channel_count, subtype, clip_format):
    write_bursts("b.wav", rate_hz, channel_count, subtype)
    status, _, messages = run_command(f"split b.wav {SPLIT_QUIET} --quiet-dbfs -40 --format {clip_format}")
    assert status == 0 and "wrote 2 file(s)" in messages
    segments = [each for each in rtclf.segment_scenes("b.wav", quiet_dbfs=-40) if each.label == "quiet"]
    assert_clips_are_excerpts("b.wav", segments)


def test_speech_clips_match_segment_speech_and_keep_all_channels(run_command, full_model_path):
    soundfile.write("b.wav", np.outer(soundfile.read("a.wav")[0], [0.1, 1]), 16_000, "FLOAT")
    options = {"model": full_model_path, "channel": 2}
    threshold = float(np.median(rtclf.classify("b.wav", **options).speech_probability))
    line = f"split b.wav --out clips --channel 2 --threshold {threshold} --max-speech-s 1 --model"
    assert run_command(line, full_model_path)[0] == 0
    assert_clips_are_excerpts(
        "b.wav", rtclf.segment_speech("b.wav", threshold=threshold, max_speech_s=1, **options)
    )


def test_equal_stems_get_distinct_names_and_bad_file_is_skipped(run_command):
    for path in "x/take.wav", "y/TAKE.wav", "y/=take.wav":
        write_bursts(path)
    status, _, messages = run_command(f"split x missing.wav y {SPLIT_QUIET}")
    assert status == 1 and "missing.wav: No such file" in messages
    assert list(read_manifest().file[::2]) == ["take_0001.wav", "take-2_0001.wav", "TAKE-3_0001.wav"]


@pytest.mark.parametrize("existing_name", ["b_0002.wav", "manifest.csv"])
def test_existing_file_is_replaced_only_with_force(run_command, existing_name):
    write_bursts("b.wav")
    Path("clips").mkdir()
    Path("clips", existing_name).write_bytes(b"old")
    status, _, messages = run_command(f"split b.wav {SPLIT_QUIET}")
    assert status == 1 and "--force" in messages and read_directory() == {existing_name: b"old"}
    assert run_command(f"split b.wav {SPLIT_QUIET} --force")[0] == 0
    assert len(read_directory()) == 3 and b"old" not in read_directory().values()


def test_force_never_replaces_an_input(run_command):
    for path in "clips/b.wav", "clips/b_0001.wav":
        write_bursts(path)
    expected = read_directory()
    status, _, messages = run_command(f"split clips {SPLIT_QUIET} --force")
    assert status == 1 and "its input" in messages and read_directory() == expected


def test_recording_without_segments_gives_empty_manifest(run_command):
    assert run_command(f"split a.wav {SPLIT_QUIET}")[0] == 0
    assert read_manifest().empty and len(read_directory()) == 1


@pytest.mark.parametrize(
    ("options", "cause"), [("--label talk", "one of quiet, speech"), ("--model kates", "speech_probability")]
)
def test_invalid_label_creates_no_directory(run_command, options, cause):
    status, _, messages = run_command(f"split a.wav --out clips {options}")
    assert status == 1 and cause in messages and not os.path.exists("clips")
