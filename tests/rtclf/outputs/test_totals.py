"""The `summary` and `table` formats."""

import io
import re

import numpy as np
import pandas
import pytest
from synthetic_estimates import make_estimates, render_format, set_levels


def read_table(recordings):
    return pandas.read_csv(io.StringIO(render_format("table", recordings)))


@pytest.mark.parametrize("has_speech_probability", [False, True])
def test_loud_second_of_speech_outweighs_room_tone(has_speech_probability):
    scenes = [("quiet", 2), ("speech", 1), ("quiet", 2)]
    estimates = make_estimates(scenes, time_constant_s=0.1, has_speech_probability=has_speech_probability)
    row = read_table({"a.wav": [estimates]}).iloc[0]
    assert list(row.index[:3]) == ["file", "duration_s", "label"]
    assert (row.file, row.duration_s, row.label) == ("a.wav", 5.004, "speech")
    assert row.speech > 0.8 and row.speech + row.music + row.noise == pytest.approx(1, abs=2e-4)
    assert row.speech_s == pytest.approx(1, abs=0.1)
    assert row.level_dbfs == pytest.approx(
        10 * np.log10(np.mean(10 ** (estimates.level_dbfs / 10))), abs=0.01
    )
    assert f"speech {row.speech:.0%}" in render_format("summary", {"a.wav": [estimates]})


def test_ratio_counts_only_frames_with_speech():
    estimates = make_estimates([("speech_in_noise", 6), ("noise", 6)], has_speech_probability=True)
    set_levels(estimates[:500], [0, -30, -8])
    estimates.sigma_db[:] = 2
    table = read_table({"mixed": [estimates], "noise": [estimates[600:]]})
    assert list(table.iloc[0].filter(like="background")) == pytest.approx([8, 4], abs=0.05)
    assert table.speech_s[1] == 0 and table.iloc[1].filter(like="background").isna().all()


def test_tags_have_mean_probability_and_time():
    estimates = make_estimates([("noise", 6)], tags=("wind", "wind_s"))
    estimates.tag_probability[:] = 0
    estimates.tag_probability[:125, 0] = 0.8
    row = read_table({"a": [estimates]}).iloc[0]
    assert (row.tag_wind, row.tag_wind_s, row.tag_tag_wind_s) == (0.2, 0, 1.5)
    assert "  tags: wind 0:01.5\n" in render_format("summary", {"a": [estimates]})


def test_silent_recording_is_labelled_quiet():
    estimates = make_estimates([("quiet", 1)])
    estimates.share[:], estimates.level_dbfs[:] = 0, -120
    row = read_table({"a": [estimates]}).iloc[0]
    assert (row.label, row.speech, row.noise, row.level_dbfs) == ("quiet", 0, 0, -120)


def test_class_named_like_a_column_gets_prefix():
    table = read_table({"a": [make_estimates([("error", 1)], ("error", "label"))]})
    assert list(table.columns) == [
        "file",
        "duration_s",
        "label",
        "class_error",
        "class_label",
        "level_dbfs",
        "lost_s",
        "error",
    ]
    assert table.label[0] == "error" and table.error.isna().all()


def test_summary_gives_time_in_each_scene_and_batch_total():
    day = make_estimates([("quiet", 6), ("music", 18)], full_scale_db_spl=110.0)
    first, _, total = render_format("summary", {"a": [day], "b": [day[:500]]}).split("\n\n")
    level_dbfs = 10 * np.log10(np.mean(10 ** (day.level_dbfs / 10)))
    assert first.startswith(f"a: 0:24.0 at {level_dbfs:.0f} dBFS, {level_dbfs + 110:.0f} dB SPL\n")
    assert re.search(r"music +0:18.0 +75%\n +quiet +0:06.0 +25%", first)
    assert total.startswith("All 2 recordings: 0:30.0")
    assert re.search(r"quiet +0:12.0 +40%", total)
