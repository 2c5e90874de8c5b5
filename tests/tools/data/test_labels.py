import pytest
from praatio import textgrid

from rtclf_tools.data.labels import Label, ListedFile, find_labelled_recordings, read_file_list, read_labels

EXPECTED = [Label(0.5, 1.25, "café"), Label(2.0, 3.5, "dog")]
AUDACITY = "2.000000\t3.500000\tdog\n0.500000\t1.250000\tcafé\n"
RTTM = "SPEAKER take 1 0.5 0.75 <NA> <NA> café <NA> <NA>\nSPEAKER take 1 2.0 1.5 <NA> <NA> dog <NA> <NA>\n"


def read_saved_labels(tmp_path, suffix, text, encoding="utf-8"):
    (tmp_path / f"take{suffix}").write_bytes(text.encode(encoding))
    return read_labels(tmp_path / "take.wav", duration_s=4.0)


def make_textgrid(tmp_path, layout="long_textgrid"):
    grid = textgrid.Textgrid(0, 4)
    grid.addTier(textgrid.IntervalTier("sounds", [(2.0, 3.5, "dog")], 0, 4))
    grid.addTier(textgrid.PointTier("marks", [(1.0, "click")], 0, 4))
    grid.addTier(textgrid.IntervalTier("places", [(0.5, 1.25, "café")], 0, 4))
    grid.save(str(tmp_path / "grid"), layout, includeBlankSpaces=True)
    return (tmp_path / "grid").read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".txt", AUDACITY),
        (".TXT", AUDACITY.replace(".", ",").replace("\n", "\r\n\\\t100,0\t900,0\r\n")),
        (".txt", "\n" + AUDACITY.replace("\t", "  ") + "1\t1\tpoint"),
        (".rttm", RTTM),
        (".rttm", RTTM.replace("take", "renamed").replace(" ", "\t")),
        (".rttm", ";; comment\nSPKR-INFO take 1 <NA> <NA> <NA> unknown dog <NA>\n" + RTTM),
        (".rttm", RTTM.replace("take", "other").replace("dog", "cat") + RTTM),
        (".TextGrid", "long_textgrid"),
        (".textgrid", "short_textgrid"),
    ],
)
def test_formats_and_encodings_give_equal_labels(suffix, text, encoding, tmp_path):
    text = make_textgrid(tmp_path, text).rstrip() if text.endswith("_textgrid") else text
    assert read_saved_labels(tmp_path, suffix, text, encoding) == EXPECTED


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".txt", AUDACITY + "1.0\n", "expected a start, an end"),
        (".txt", AUDACITY + "0:01\t2\tdog\n", "the start must be a number, got '0:01'"),
        (".txt", AUDACITY + "1\tnan\tdog\n", "the end must be a number"),
        (".txt", AUDACITY + "2\t1\tdog\n", "expected 0 <= start <= end, got 2 and 1"),
        (".txt", AUDACITY + "-1\t1\tdog\n", "expected 0 <= start"),
        (".txt", AUDACITY + "500\t1250\tdog\n", "the label ends at 1250 s, but the recording at 4 s"),
        (".rttm", RTTM + "SPEAKER take 1 0.5\n", "expected an RTTM row"),
        (".rttm", RTTM + "SPEAKR take 1 0 1 <NA> <NA> a <NA> <NA>\n", "expected an RTTM row"),
        (".rttm", RTTM + "SPEAKER take 1 3 2 <NA> <NA> a <NA> <NA>\n", "the label ends at 5 s"),
    ],
)
def test_bad_row_names_file_and_line(suffix, text, message, tmp_path):
    with pytest.raises(ValueError, match=f"take{suffix}, line 3: {message}"):
        read_saved_labels(tmp_path, suffix, text)


@pytest.mark.parametrize("time", ["-3.5", "3,5", "soon", "35"])
def test_bad_textgrid_time_names_line(time, tmp_path):
    text = make_textgrid(tmp_path)
    line_number = text[: text.index("xmax = 3.5")].count("\n") + 1
    with pytest.raises(ValueError, match=f"line {line_number}: .*{time}"):
        read_saved_labels(tmp_path, ".TextGrid", text.replace("xmax = 3.5", f"xmax = {time}"))


def test_truncated_textgrid_is_rejected(tmp_path):
    text = make_textgrid(tmp_path)
    for end in (text.rindex("intervals [2]"), text.rindex("text"), 20):
        with pytest.raises(ValueError, match=r"take\.TextGrid (declares|is not a complete)"):
            read_saved_labels(tmp_path, ".TextGrid", text[:end])


def test_recordings_without_labels_are_reported(tmp_path, caplog):
    for name in ("a.wav", "a.txt", "b.wav"):
        (tmp_path / name).touch()
    assert find_labelled_recordings(tmp_path) == [tmp_path / "a.wav"]
    assert "b.wav" in caplog.text
    assert read_labels(tmp_path / "a.wav") == []
    with pytest.raises(ValueError, match="no label file"):
        read_labels(tmp_path / "b.wav")


def read_saved_list(tmp_path, text, encoding="utf-8"):
    (tmp_path / "audio").mkdir()
    for name in ("a.wav", "b, é.wav"):
        (tmp_path / "audio" / name).touch()
    (tmp_path / "list.csv").write_bytes(text.encode(encoding))
    return read_file_list(tmp_path / "list.csv")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('file,label,fold\naudio/a.wav,dog,1\n"audio/b, é.wav",NA,2\n', "utf-8"),
        (
            "Clips\r\n\r\nGroup;File Name;Category\r\n1;audio\\a.wav; dog\r\n;;\r\n2;audio\\b, é.wav;NA",
            "cp1252",
        ),
        ("path\tnote\tclass\tfold\naudio/a.wav\t\tdog\t1\naudio/b, é.wav\tx\tNA\t2\n", "utf-16"),
    ],
)
def test_file_list_dialects_give_equal_rows(text, encoding, tmp_path):
    assert read_saved_list(tmp_path, text, encoding) == [
        ListedFile(tmp_path / "audio" / "a.wav", "dog", "1"),
        ListedFile(tmp_path / "audio" / "b, é.wav", "NA", "2"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("audio/c.wav,dog,1", "there is no file"),
        ("audio/a.wav,,1", "the label cell is empty"),
        ("audio/a.wav,cat,2", ".* is in the groups '1' and '2'"),
        ("audio/a.wav,cat,1,4", "more cells"),
    ],
)
def test_bad_file_list_row_names_line(row, message, tmp_path):
    with pytest.raises(ValueError, match=rf"list\.csv, line 4: {message}"):
        read_saved_list(tmp_path, f"title\nfile,label,fold\naudio/a.wav,dog,1\n{row}\n")
