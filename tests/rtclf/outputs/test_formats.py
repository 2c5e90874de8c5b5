"""Each format is read back by a library that knows nothing of rtclf."""

import io
import json
import re

import mir_eval
import numpy as np
import pandas
import pytest
from pandas._libs.parsers import STR_NA_VALUES
from praatio import textgrid
from pyannote.database.util import load_rttm
from synthetic_estimates import draw_chunks, make_estimates, render_format

from rtclf.outputs.registry import FORMATS
from rtclf.segmentation.activity import SpeechDecoder
from rtclf.segmentation.scenes import SceneDecoder

DAY_SCENES = [("quiet", 3), ("speech", 6), ("speech_in_noise", 9), ("music", 6)]
DAY = make_estimates(DAY_SCENES, full_scale_db_spl=110.0, has_speech_probability=True, tags=("wind", "alarm"))
DAY.tag_probability[1000:1500, 1] = 0.8
UNUSUAL_CLASSES = ("=1+1", 'say "a, b"', "100% é", "a", "a_db", "scene", "time_s", "file", "class_scene")
UNUSUAL_FILES = ["=cmd().wav", "a/my take.wav", "b/my take.wav", 'x"\t\n\x1b[2J%s.wav', "caf\udce9.wav"]
UNUSUAL = make_estimates([(name, 2.4) for name in UNUSUAL_CLASSES], UNUSUAL_CLASSES)
UNUSUAL_RECORDINGS = {name: [UNUSUAL] for name in UNUSUAL_FILES}


def read_audacity(path):
    intervals, labels = mir_eval.io.load_labeled_intervals(str(path), delimiter="\t")
    return [(*interval, label) for interval, label in zip(intervals.tolist(), labels, strict=True)]


def read_textgrid(path):
    [tier] = textgrid.openTextgrid(path, False).tiers
    return [tuple(entry) for entry in tier.entries]


def read_rttm(path):
    tracks = load_rttm(path)["day"].itertracks(yield_label=True)
    return [(round(span.start, 6), round(span.end, 6), label) for span, _, label in tracks]


def read_ina(path):
    table = pandas.read_csv(path, sep="\t")
    assert list(table.columns) == ["labels", "start", "stop"]
    return list(zip(table.start, table.stop, table.labels, strict=True))


READERS = {"audacity": read_audacity, "textgrid": read_textgrid, "rttm": read_rttm, "segments": read_ina}


@pytest.fixture
def write_file(tmp_path):
    def write(format_name, recordings, **context):
        (tmp_path / "out.txt").write_bytes(render_format(format_name, recordings, **context).encode())
        return tmp_path / "out.txt"

    return write


def read_records(format_name, path):
    return pandas.read_csv(path) if format_name == "csv" else pandas.read_json(path, lines=True)


def decode_spans(decoder):
    return [segment[:3] for segment in decoder.decode([DAY])]


@pytest.mark.parametrize("format_name", FORMATS)
def test_text_is_independent_of_chunking(format_name):
    expected = render_format(format_name, {"day.wav": [DAY]})
    assert expected
    for chunk_count in 5, 600:
        chunks = draw_chunks(DAY, np.random.default_rng(0), chunk_count)
        assert render_format(format_name, {"day.wav": chunks}) == expected


@pytest.mark.parametrize("format_name", [name for name in FORMATS if name != "table"])
def test_recording_without_frames_writes_nothing(format_name):
    assert render_format(format_name, {"day.wav": []}, DAY.schema) == ""


@pytest.mark.parametrize("format_name", ["csv", "jsonl"])
def test_records_equal_to_dict(write_file, format_name):
    table = read_records(format_name, write_file(format_name, {"day.wav": [DAY]}))
    expected = pandas.DataFrame(DAY.to_dict())
    pandas.testing.assert_frame_equal(table, expected, check_dtype=False, atol=0.0051)
    assert list(table.columns[-3:]) == ["speech_probability", "tag_wind", "tag_alarm"]
    np.testing.assert_allclose(table[list(DAY.classes)], DAY.share, atol=0.000051)


def test_number_formatting_matches_python():
    estimates = make_estimates([("noise", 6)], first_frame=8_333_333_000)
    levels_db = np.random.default_rng(0).normal(size=500) * np.logspace(-4, 3, 500)
    estimates.level_dbfs[:] = np.r_[0, -0.004, -0.006, 9.996, -99.999, 10, levels_db[6:]]
    table = pandas.read_csv(io.StringIO(render_format("csv", {"a": [estimates]})), dtype=str)
    assert list(table.level_dbfs) == [f"{value:z.2f}" for value in estimates.level_dbfs.tolist()]
    assert list(table.time_s) == [f"{value:.3f}" for value in estimates.time_s.tolist()]
    assert list(table.music) == [f"{value:.4f}" for value in estimates.share[:, 1].tolist()]


@pytest.mark.parametrize("format_name", ["audacity", "textgrid", "rttm"])
def test_scene_segments_round_trip(write_file, format_name):
    actual = READERS[format_name](write_file(format_name, {"sounds/day.wav": [DAY]}))
    assert actual == decode_spans(SceneDecoder(DAY.schema))
    assert [label for *_, label in actual] == [name for name, _ in DAY_SCENES]


@pytest.mark.parametrize("format_name", READERS)
def test_speech_and_tag_segments_round_trip(write_file, format_name):
    read, recordings = READERS[format_name], {"day.wav": [DAY]}
    path = write_file(format_name, recordings, segment_kind="speech", segment_options={"max_speech_s": 5})
    assert read(path) == decode_spans(SpeechDecoder(max_speech_s=5))
    assert [label for *_, label in read(write_file(format_name, recordings, segment_kind="alarm"))] == [
        "alarm"
    ]


def test_recording_without_segments_is_a_valid_file(write_file):
    assert read_ina(write_file("segments", {"day.wav": [DAY]}, segment_kind="wind")) == []
    grid = textgrid.openTextgrid(write_file("textgrid", {"day.wav": [DAY]}, segment_kind="wind"), True)
    assert [tuple(entry) for entry in grid.getTier("wind").entries] == [(0, 24, "")]


def test_ina_format_renames_quiet_and_merges_speech_scenes(write_file):
    quiet, speech, mixed, music = decode_spans(SceneDecoder(DAY.schema))
    expected = [(*quiet[:2], "noEnergy"), (speech[0], mixed[1], "speech"), music]
    assert read_ina(write_file("segments", {"day.wav": [DAY]})) == expected


def test_every_format_shows_lost_audio(write_file):
    recordings = {"day.wav": [make_estimates([("noise", 1.2)], first_frame=frame) for frame in (0, 250)]}
    for format_name, read in READERS.items():
        assert read(write_file(format_name, recordings)) == [(0.0, 1.2, "noise"), (3.0, 4.2, "noise")]
    for format_name in "csv", "jsonl":
        assert list(read_records(format_name, write_file(format_name, recordings)).time_s[99:101]) == [
            1.2,
            3.012,
        ]
    row = pandas.read_csv(write_file("table", recordings)).iloc[0]
    assert (row.duration_s, row.lost_s) == (4.2, 1.8)
    assert re.search(r"0:04.2 at .*lost audio +0:01.8 +43%", render_format("summary", recordings), re.S)
    assert "\n0:01.2  lost audio: 1.800 s\n" in render_format("lines", recordings)


def test_textgrid_tiers_cover_whole_grid(write_file):
    path = write_file("textgrid", {"long": [DAY[:100], DAY[200:]], "short": [DAY[:60]]})
    grid = textgrid.openTextgrid(path, includeEmptyIntervals=True, reportingMode="error")
    assert grid.tierNames == ("long", "short")
    for tier in grid.tiers:
        assert [0, *(entry.end for entry in tier.entries)] == [*(entry.start for entry in tier.entries), 24]


@pytest.mark.parametrize("format_name", ["csv", "jsonl"])
def test_class_columns_never_collide(write_file, format_name):
    table = read_records(format_name, write_file(format_name, UNUSUAL_RECORDINGS))
    assert table.shape == (len(UNUSUAL) * len(UNUSUAL_FILES), 4 + 3 * 9)
    assert table.file.nunique() == len(UNUSUAL_FILES)
    table = table[: len(UNUSUAL)]
    np.testing.assert_allclose(table.time_s, UNUSUAL.time_s)
    for column, index in ("100% é", 2), ("class_a_db", 4), ("class_scene", 5), ("class_class_scene", 8):
        np.testing.assert_allclose(table[column], UNUSUAL.share[:, index], atol=1e-4)
    np.testing.assert_allclose(table.a_db, UNUSUAL.relative_db[:, 3], atol=0.01)


def test_json_preserves_names():
    records = [json.loads(line) for line in render_format("jsonl", UNUSUAL_RECORDINGS).splitlines()]
    assert [record["file"] for record in records[:: len(UNUSUAL)]] == [*UNUSUAL_FILES[:-1], r"caf\udce9.wav"]
    assert tuple(record["scene"] for record in records[: len(UNUSUAL) : 200]) == UNUSUAL_CLASSES


@pytest.mark.parametrize(("format_name", "separator"), [("csv", ","), ("table", ","), ("segments", "\t")])
def test_no_field_is_a_spreadsheet_formula(format_name, separator):
    table = pandas.read_csv(io.StringIO(render_format(format_name, UNUSUAL_RECORDINGS)), sep=separator)
    texts = {*table.columns, *table.select_dtypes(exclude="number").to_numpy().ravel()}
    assert {"'=1+1", "'=cmd().wav", 'say "a, b"'} <= texts
    assert not [text for text in texts if text[0] in "=+-@\t\r"]


def test_names_with_unicode_spaces_round_trip(write_file):
    names = ["9.41\u202fAM.mov", "会議\u3000二.wav", "a\u200cb.wav"]
    recordings = {name: [DAY[:1]] for name in names}
    assert list(pandas.read_csv(write_file("csv", recordings)).file) == names
    assert "9.41%E2%80%AFAM" in load_rttm(write_file("rttm", recordings))


def test_rttm_keeps_ids_and_labels_that_pandas_reads_as_missing(write_file):
    names = sorted(name for name in STR_NA_VALUES if name and "/" not in name)
    estimates = make_estimates([("null", 1)], ("NA", "null"))
    annotations = load_rttm(write_file("rttm", {f"{name}.wav": [estimates] for name in names}))
    assert [annotation.labels() for annotation in annotations.values()] == [["%6Eull"]] * len(names)


def test_unusual_names_stay_distinct_in_segment_formats(write_file):
    file_count = len(UNUSUAL_FILES)
    assert (
        len({label for *_, label in read_audacity(write_file("audacity", UNUSUAL_RECORDINGS))})
        == 9 * file_count
    )
    annotations = load_rttm(write_file("rttm", UNUSUAL_RECORDINGS))
    assert [len(annotation.labels()) for annotation in annotations.values()] == [9] * file_count
    assert "a/my%20take.wav" in annotations
    tiers = textgrid.openTextgrid(write_file("textgrid", UNUSUAL_RECORDINGS), False).tiers
    assert [tuple(entry.label for entry in tier.entries) for tier in tiers] == [UNUSUAL_CLASSES] * file_count


@pytest.mark.parametrize("format_name", FORMATS)
def test_control_characters_are_escaped(format_name):
    text = render_format(format_name, {file: [DAY[:100]] for file in UNUSUAL_FILES})
    assert text.replace("\n", "").replace("\t", "").isprintable()


def test_lines_have_every_42nd_frame():
    lines = render_format("lines", {"day.wav": [DAY]}).splitlines()
    assert len(lines) == 2000 // 42
    assert lines[25].startswith(f"0:13.1  speech {DAY.share[1091, 0]:4.0%}")
    assert f"speaking {DAY.speech_probability[1091]:4.0%}" in lines[25]
    assert lines[25].endswith("dB SPL  [alarm]  speech_in_noise")
