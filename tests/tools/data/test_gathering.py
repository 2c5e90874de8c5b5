import csv
import io
import os
import re
import shutil
import struct
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rtclf_models
import soundfile

from rtclf_tools.data.archives import decode_content, read_matching_files
from rtclf_tools.data.gathering import Selection, gather_corpus, read_selections, select_clips

SELECTIONS = read_selections()


def make_tone(frequency_hz, duration_s, rate_hz=22_050):
    return 0.5 * np.sin(2 * np.pi * frequency_hz * np.arange(int(duration_s * rate_hz)) / rate_hz)


def encode_wav(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, 22_050, format="WAV")
    return file.getvalue()


def find_peak_hz(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples)


def make_selection(pattern, class_name="speech", source="game"):
    return Selection(source, pattern, class_name, f"{class_name}-author", "test", "CC0-1.0", "An author")


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture
def offline_apt(tmp_path, monkeypatch):
    """Put an apt-get on the path that knows one real package, called game."""
    if not shutil.which("dpkg-deb"):
        pytest.skip("needs dpkg-deb")
    root = tmp_path / "game"
    (root / "DEBIAN").mkdir(parents=True, mode=0o755)
    (root / "DEBIAN/control").write_text("Package: game\nVersion: 1.2-3\nArchitecture: all\n")
    (root / "song.wav").write_bytes(
        encode_wav(np.concatenate([make_tone(200, 10), make_tone(440, 30), make_tone(200, 10)]))
    )
    with zipfile.ZipFile(root / "data.pk3", "w") as archive:
        for index in range(12):
            archive.writestr(f"line{index}.wav", encode_wav(make_tone(300 + 50 * index, 1)))
    subprocess.run(["dpkg-deb", "-Znone", "--build", root, tmp_path / "game.deb"], check=True)
    program = tmp_path / "apt-get"
    program.write_text(
        '#!/bin/sh\ncp "$(dirname "$0")/$2.deb" . || { echo E: Unable to locate >&2; exit 100; }\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


def test_package_gives_reproducible_corpus(tmp_path, offline_apt):
    selections = [make_selection(r"song\.wav", "music"), make_selection(r":line\d+\.wav")]
    for name in ("first", "second"):
        gather_corpus(selections, tmp_path / name)
    music, speech = read_rows(tmp_path / "first/manifest.tsv")
    assert music["origin"] == "Debian game 1.2-3 song.wav (from 10.0 s)"
    samples, rate_hz = soundfile.read(tmp_path / "first" / music["path"])
    assert (rate_hz, samples.shape) == (16_000, (480_000,))
    assert find_peak_hz(samples[:16_000]) == find_peak_hz(samples[-16_000:]) == 440
    assert speech["path"] == "speech/speech-author/test-00.flac"
    assert 10 <= float(speech["seconds"]) <= 14
    for path in ("manifest.tsv", music["path"], speech["path"]):
        assert (tmp_path / "first" / path).read_bytes() == (tmp_path / "second" / path).read_bytes()


@pytest.mark.parametrize(
    ("selection", "error", "message"),
    [
        (make_selection("x", source="gone"), OSError, "Unable to locate"),
        (make_selection("song"), ValueError, "no file"),
    ],
)
def test_failure_leaves_no_output(tmp_path, offline_apt, selection, error, message):
    with pytest.raises(error, match=message):
        gather_corpus([make_selection(r"song\.wav"), selection], tmp_path / "parent/out")
    assert not any((tmp_path / "parent").iterdir())


def test_non_empty_output_directory_raises(tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    with pytest.raises(FileExistsError, match="already exists"):
        gather_corpus(SELECTIONS, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_budget_limits_selection(tmp_path):
    for index in range(5):
        (tmp_path / f"{index}.wav").write_bytes(encode_wav(make_tone(300 + index, 35)))
    clips = list(select_clips(make_selection(r"\.wav"), tmp_path, budget_s=60))
    assert [len(clip.samples) for clip in clips] == [480_000, 480_000]


def test_duplicates_and_silence_are_skipped_and_single_file_is_looped(tmp_path):
    for name, samples in (("a", make_tone(300, 1)), ("copy", make_tone(300, 1)), ("silent", np.zeros(9000))):
        (tmp_path / f"{name}.wav").write_bytes(encode_wav(samples))
    (clip,) = select_clips(make_selection(r"\.wav"), tmp_path, budget_s=60)
    assert "more" not in clip.origin
    assert len(clip.samples) >= 160_000
    assert 0.1 < np.mean(clip.samples == 0) < 0.3


def test_intervals_select_exact_excerpts(tmp_path):
    (tmp_path / "song.wav").write_bytes(
        encode_wav(np.concatenate([make_tone(hz, 2) for hz in (200, 440, 900)]))
    )
    selection = replace(make_selection(r"song\.wav", "music"), intervals_s="2-4 5-6")
    clips = list(select_clips(selection, tmp_path, budget_s=1))
    assert [(len(clip.samples), find_peak_hz(clip.samples)) for clip in clips] == [
        (32_000, 440),
        (16_000, 900),
    ]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_repository_is_read_at_pinned_commit(tmp_path):
    repository = tmp_path / "repository"
    repository.mkdir()

    def run_git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=repository, text=True).strip()

    run_git("init")
    run_git("config", "uploadpack.allowFilter", "true")
    for frequency_hz in (440, 880):
        (repository / "bell [1].wav").write_bytes(encode_wav(make_tone(frequency_hz, 11)))
        run_git("add", ".")
        run_git("commit", "-m", "Record a bell")
    commit = run_git("rev-parse", "HEAD~")
    gather_corpus([make_selection(r"\.wav", "noise", f"{repository.as_uri()}@{commit}")], tmp_path / "out")
    (row,) = read_rows(tmp_path / "out/manifest.tsv")
    assert f"at {commit[:12]} bell [1].wav" in row["origin"]
    assert find_peak_hz(soundfile.read(tmp_path / "out" / row["path"])[0]) == pytest.approx(440, abs=1)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["manifest.tsv", "noise"]


def test_queen_archive_and_drascula_pcm_are_decoded(tmp_path):
    entries = struct.pack(">12sBII", b"A.SB", 1, 57, 2) + struct.pack(">12sBII", b"B.SB", 1, 59, 3)
    (tmp_path / "queen.1c").write_bytes(b"QTBLCEM10\0\0\0\1\0\2" + entries + b"aabbb")
    assert list(read_matching_files(tmp_path, re.compile(r":B\.SB"))) == [("queen.1c:B.SB", b"bbb")]
    raw = (128 + 127 * make_tone(500, 2, 11_025)).astype(np.uint8).tobytes()
    assert find_peak_hz(decode_content("1.ALS", raw)) == pytest.approx(500, abs=1)


def test_selections_are_well_formed_and_freely_licensed():
    for selection in SELECTIONS:
        selection.compile_pattern()
        assert re.fullmatch(r"[a-z0-9.+-]+|https://\S+@[0-9a-f]{40}", selection.source)
        assert re.fullmatch(r"(\d+-\d+ ?)*", selection.intervals_s)
        assert selection.class_name in {"speech", "music", "noise"}
        assert re.fullmatch(r"[a-z0-9+-]+", selection.group + selection.kind)
        assert selection.credit and selection.licence
        assert not re.search(r"\b(NC|ND)\b", selection.licence)


def test_selections_share_no_group_or_source_with_test_split(shared):
    held_out = [row for row in read_rows(shared / "corpus/manifest.tsv") if row["split"] == "test"]
    assert not {row["group"] for row in held_out} & {selection.group for selection in SELECTIONS}
    # The singers of this data set are groups of their own, and only one of them is in the test split.
    test_sources = {row["origin"].split()[1] for row in held_out} - {
        "MTG/turkish-makam-acapella-sections-dataset"
    }
    assert not test_sources & {each.source.split("@")[0].split("github.com/")[-1] for each in SELECTIONS}


def test_model_card_credits_every_selection():
    listed = read_rows(Path(rtclf_models.__file__).with_name("recordings.tsv"))
    credited = {(row["group"], row["licence"], row["credit"]) for row in listed}
    assert {(each.group, each.licence, each.credit) for each in SELECTIONS} <= credited
