from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from band_model import write_classes

from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.evaluation.clip_list import read_clip_list
from rtclf_tools.evaluation.clips import Clip, Source, draw_clips

CLASSES = ("speech", "music", "noise")
HEADER = "strong\tstrong_start\tweak\tweak_start\tweak_db\n"
LIST = HEADER + "speech/0.wav\t1200\tnoise/1.wav\t0\t-12.5\nmusic/1.wav\t7\t\t\t\n"


def test_mixture_has_its_levels_and_loops_from_start():
    tone = np.sin(2 * np.pi * np.arange(16_000) / 16).astype(np.float32)
    low_tone = np.sin(2 * np.pi * np.arange(96_000) / 160).astype(np.float32)
    clip = Clip(
        Source("noise", np.r_[np.ones(500, np.float32), 3 * tone], 500), Source("speech", low_tone, 0), -12
    )
    samples = clip.render()
    spectrum = np.abs(np.fft.rfft(samples))
    assert len(samples) == 80_000
    assert 10 * np.log10(np.mean(samples**2)) == pytest.approx(-26, abs=1e-3)
    assert 20 * np.log10(spectrum[500] / spectrum[5000]) == pytest.approx(-12, abs=1e-3)
    assert np.delete(spectrum, [500, 5000]).max() < 1e-4 * spectrum[5000]
    assert list(clip.get_target_db(CLASSES)) == [-12, -30, 0]


def test_drawn_clips_are_balanced_seeded_and_never_silent():
    mostly_silent = np.r_[np.zeros(400_000), np.random.default_rng(0).standard_normal(8000)].astype(
        np.float32
    )
    corpus = Corpus(CLASSES, tuple(Recording(index, "a", Path("a"), mostly_silent) for index in range(3)))
    clips, again = (draw_clips(corpus, np.random.default_rng(1), 240) for _ in range(2))
    roles = Counter((clip.strong.class_name, clip.weak and clip.weak.class_name) for clip in clips)
    assert roles == {
        (strong, weak): 30 if weak else 20
        for strong in CLASSES
        for weak in (*CLASSES, None)
        if weak != strong
    }
    assert [clip.weak_db for clip in clips] == [clip.weak_db for clip in again]
    assert all(clip.strong.excerpt().any() for clip in clips)


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    directory = write_classes(tmp_path_factory.mktemp("audio"), CLASSES)
    soundfile.write(
        directory / "noise" / "gap.wav", np.r_[np.tile([0.1, -0.1], 8000), np.zeros(90_000)], 16_000
    )
    (directory / "noise" / "notes.txt").write_text("no audio\n")
    return directory


def read_saved_list(text, tmp_path, audio, encoding="utf-8"):
    (tmp_path / "list.tsv").write_bytes(text.encode(encoding))
    return read_clip_list(tmp_path / "list.tsv", audio)[0]


@pytest.mark.parametrize(
    "text",
    [
        LIST,
        "\ufeff" + LIST.replace("\n", "\r\n").replace("/", "\\"),
        LIST.replace("\t", ","),
        LIST.replace("\t", ";")
        .replace("-12.5", "\N{MINUS SIGN}12,50")
        .replace("1200", "1\N{NO-BREAK SPACE}200,0"),
        "My clips\n\n" + LIST.replace("strong_start", "Strong Start").replace("\t\t\t\n", "\n\t\t\t\t\n\n"),
        "note,weak_db,weak,weak_start,strong,strong_start\n"
        '"loud, far", -12.5, "noise/1.wav", 0, speech/0.wav, 1200\n#2,,,,music/1.wav,7\n',
    ],
)
def test_list_dialects_give_equal_clips(text, tmp_path, audio):
    mixture, single = read_saved_list(text, tmp_path, audio)
    assert [list(clip.get_target_db(CLASSES)) for clip in (mixture, single)] == [
        [0, -30, -12.5],
        [-30, 0, -30],
    ]
    for source, name, start in ((mixture.strong, "speech/0", 1200), (single.strong, "music/1", 7)):
        np.testing.assert_array_equal(
            source.excerpt(), soundfile.read(audio / f"{name}.wav", 80_000, start)[0]
        )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("speech/0.wav\t72.000", "strong_start must be .* got '72.000'"),
        ("speech/0.wav\t-5", "strong_start must be .* got '-5'"),
        ("speech/0.wav", "strong_start must be .* got ''"),
        ("speech/0.wav\t96000", "must be at most 80000, .* got 96000"),
        ("speech/0.wav\t95200", "must be at most 80000, .* got 95200"),
        ("speech/9.wav\t0", "there is no file"),
        ("0.wav\t0", "starts with its class directory"),
        ("noise/gap.wav\t16000", "silent from sample 16000"),
        ("noise/notes.txt\t0", "not a usable recording"),
        ("speech/0.wav\t0\tspeech/1.wav\t0\t-3", "both recordings"),
        ("speech/0.wav\t0\tnoise/0.wav\t0\t3", "weak_db must be .* got '3'"),
        ("speech/0.wav\t0\tnoise/0.wav\t0\tnan", "weak_db must be .* got 'nan'"),
        ("speech/0.wav\t0\tnoise/0.wav\t0", "weak_db must be .* got ''"),
        ("speech/0.wav\t0\t\t\t-3", "weak must be .* got ''"),
        ("speech/0.wav\t0\tnoise/0.wav\t0\t-3\t5", "more cells"),
    ],
)
def test_bad_row_names_line(row, message, tmp_path, audio):
    with pytest.raises(ValueError, match=f"line 4: .*{message}"):
        read_saved_list(LIST + row, tmp_path, audio)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (HEADER, "utf-8", "no clips"),
        ("", "utf-8", "no header line"),
        (LIST, "utf-32-be", "not a text file"),
    ],
)
def test_file_without_clips_is_rejected(text, encoding, message, tmp_path, audio):
    with pytest.raises(ValueError, match=message):
        read_saved_list(text, tmp_path, audio, encoding)
