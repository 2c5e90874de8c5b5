"""The commands, run inside the test's process."""

import io
import json
import os
import socket
import tracemalloc
from pathlib import Path

import numpy as np
import pandas
import pytest
import soundfile
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from pythonosc.osc_message import OscMessage
from random_models import make_random_model
from recorded import make_two_scene_signal
from simulated_device import SimulatedDevice

import rtclf
from rtclf.model.serialization import save_model
from rtclf.outputs.plot import COLORS
from rtclf.outputs.registry import FORMATS
from rtclf.sources.devices import Input

SIGNAL = make_two_scene_signal(16_000, 6.1)


def test_records_equal_library_estimates_with_same_options(run_command):
    save_model(make_random_model("level_bins"), "own.npz")
    options = "--model own.npz --quiet-dbfs -27 --within-db 5 --full-scale-db-spl 100"
    assert run_command(f"classify a.wav --out a.csv {options}") == (0, "", "")
    expected = rtclf.classify("a.wav", model="own.npz", quiet_dbfs=-27, within_db=5, full_scale_db_spl=100)
    table = pandas.read_csv("a.csv")
    np.testing.assert_allclose(table[["speech", "music", "noise"]], expected.share, atol=1e-4)
    np.testing.assert_allclose(table.level_db_spl, expected.level_dbfs + 100, atol=0.01)
    assert list(table.scene) == [expected.scene_names[index] for index in expected.scene]


def test_wildcards_are_expanded_if_shell_does_not(run_command, monkeypatch):
    os.link("a.wav", "[b].wav")
    expected = run_command("classify [b].wav a.wav --format csv")
    monkeypatch.setattr("rtclf.sources.discovery.SHELL_EXPANDS_WILDCARDS", False)
    assert (
        run_command("classify *.wav --format csv")
        == expected
        == run_command("classify [b].* a.wav --format csv")
    )
    assert "*.mp3" in run_command("classify *.mp3")[2]


def test_json_suffix_implies_jsonl(run_command):
    run_command("classify a.wav --out a.json")
    assert len(pandas.read_json("a.json", lines=True)) == 500


def test_channel_option_selects_one_channel(run_command):
    soundfile.write("b.wav", np.outer(SIGNAL[:96_000], [0, 1]), 16_000, "FLOAT")
    assert run_command("classify b.wav --channel 2 --format csv") == run_command(
        "classify a.wav --format csv"
    )
    assert "quiet      0:06.0  100%" in run_command("classify b.wav --channel 1")[1]


@pytest.mark.parametrize("name", [*FORMATS, "rttm --segments speech", "textgrid --segments wind"])
def test_listen_output_equals_classify_output(run_command, monkeypatch, full_model_path, name):
    os.rename("a.wav", "microphone")
    SimulatedDevice(monkeypatch, SIGNAL)
    live = run_command(f"listen --duration 6 --format {name} --model", full_model_path)
    assert live[:2] == run_command(f"classify microphone --format {name} --model", full_model_path)[:2]
    assert live[0] == 0
    assert name != "jsonl" or len(live[1].splitlines()) == 500


def test_disconnection_keeps_old_and_partial_output(run_command, monkeypatch):
    Path("log.jsonl").write_text("last week")
    SimulatedDevice(monkeypatch, SIGNAL, faults=[(2, 99, "unplug")])
    status, _, messages = run_command("listen --out log.jsonl")
    (partial,) = Path().glob("log.partial-*.jsonl")
    assert status == 1 and "disconnected" in messages and partial.name in messages
    assert Path("log.jsonl").read_text() == "last week"
    assert pandas.read_json(partial, lines=True).time_s.iloc[-1] == pytest.approx(2, abs=0.05)


def test_reconnect_leaves_gap_in_time(run_command, monkeypatch):
    SimulatedDevice(monkeypatch, SIGNAL, faults=[(2, 3, "unplug")])
    status, output, _ = run_command("listen --reconnect --duration 5 --format csv")
    assert status == 0
    assert 1 <= pandas.read_csv(io.StringIO(output)).time_s.diff().max() < 2


@pytest.fixture
def archive(run_command):
    for index, name in enumerate(["b/x.wav", "b/y.FLAC", "c/x.wav", ".hidden/x.wav", "b/._x.wav"]):
        Path("archive", name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(Path("archive", name), SIGNAL[index * 20_000 :][:19_200], 16_000)
    Path("archive/a.mp3").write_text("not audio")
    Path("archive/b/notes.txt").touch()
    Path("archive/c/cut.wav").write_bytes(Path("a.wav").read_bytes()[:50_000])


def test_bad_file_does_not_stop_batch(run_command, archive):
    status, output, messages = run_command("classify archive missing.wav --format csv")
    frames = pandas.read_csv(io.StringIO(output)).groupby("file", sort=False).size()
    names = [Path(name).as_posix().removeprefix("archive/") for name in frames.index]
    assert (names, list(frames)) == (["b/x.wav", "b/y.FLAC", "c/cut.wav", "c/x.wav"], [100, 100, 65, 100])
    assert status == 1
    causes = (
        "left out 1 file",
        "a.mp3: cannot be decoded",
        "cut.wav: is cut off",
        "missing.wav: No such",
        "2 of 6",
    )
    for line, cause in zip(messages.splitlines(), causes, strict=True):
        assert cause in line


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["table", "jsonl"])
def test_output_is_independent_of_job_count(run_command, archive, monkeypatch, name):
    monkeypatch.setattr("rtclf.cli.jobs.FILES_AHEAD_PER_JOB", 1)
    line = f"classify archive missing.wav --format {name}"
    assert run_command(f"{line} --jobs 2") == run_command(line)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("classify missing.wav --out old.csv", "missing.wav: No such file"),
        ("classify missing.wav --out new.csv --plot old.png", "missing.wav: No such file"),
        ("classify a.wav --model old.csv --out new.csv", "old.csv"),
        ("classify a.wav --within-db 99 --out old.csv", "within_db"),
        ("classify empty", "no audio or video files in empty"),
        ("classify a.wav --out empty/no/new.csv", "does not exist"),
        ("classify a.wav --out empty", "empty"),
        ("classify a.wav --out ./a.wav", "may not overwrite its input"),
        ("classify a.wav --out link.csv", "may not overwrite its input"),
        ("classify link.csv --out a.wav", "may not overwrite its input"),
        ("classify old.png --plot old.png", "may not overwrite its input"),
        ("classify a.wav --model own --out own", "may not overwrite its input, own"),
        ("listen --model own --out own", "may not overwrite its input, own"),
        ("classify --out a.wav other.wav", "a.wav already exists and is not a text file"),
        ("classify a.wav --out own", "is not a text file"),
        ("classify a.wav --out old.png", "is not a text file"),
        ("classify a.wav --plot audio.png", "is not a plot"),
        ("classify a.wav --model kates --segments speech --out new.txt", "no speech_probability"),
        ("classify a.wav --segments rain --out old.csv --format rttm", "got 'rain'"),
        ("classify a.wav --raw-format s16le", "--sample-rate"),
        ("classify a.wav --track 2", "track"),
        ("classify a.wav --out new.png --plot new.png", "need a file each"),
        ("classify a.wav --plot new.txt", "must end in one of .png"),
        ("classify a.wav link.csv --plot new.png", "draws one recording"),
        ("info --model old.csv", "old.csv"),
    ],
)
def test_error_is_one_line_and_changes_no_file(run_command, line, cause):
    Path("empty").mkdir()
    Path("old.csv").write_text("old output")
    Path("old.png").write_bytes(b"\x89PNG\r\n\x1a\n\0")
    Path("audio.png").write_bytes(Path("a.wav").read_bytes()[:999])
    os.link("a.wav", "link.csv")
    save_model(make_random_model("level_bins"), "own")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    status, output, messages = run_command(line)
    assert (status, output) == (1, "")
    assert cause in messages and messages.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


@pytest.mark.parametrize("option", ["--jobs 0", "--channel 0", "--osc 7777", "--osc a:0", "--quiet-dbfs nan"])
def test_invalid_option_exits_with_status_2(run_command, capsys, option):
    with pytest.raises(SystemExit, match="2"):
        run_command(f"classify a.wav {option}")
    assert f"argument {option.split()[0]}" in capsys.readouterr().err


def test_success_replaces_old_output(run_command):
    Path("a.rttm").write_text("old\n" * 999)
    assert run_command("classify a.wav --out a.rttm")[0] == 0
    assert Path("a.rttm").read_text() == run_command("classify a.wav --format rttm")[1]
    assert sorted(os.listdir()) == ["a.rttm", "a.wav"]


@pytest.mark.parametrize("has_heads", [False, True])
def test_osc_sends_each_field_of_each_frame(run_command, full_model_path, has_heads):
    soundfile.write("short.wav", SIGNAL[: 10 * 192], 16_000)
    model = full_model_path if has_heads else "kates"
    expected = rtclf.classify("short.wav", model=model)
    fields = {"shares": expected.share, "scene": expected.scene[:, None]}
    if has_heads:
        fields |= {
            "speech_probability": expected.speech_probability[:, None],
            "tags": expected.tag_probability,
        }
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(30)
        assert (
            run_command(f"classify short.wav --osc 127.0.0.1:{receiver.getsockname()[1]} --model", model)[0]
            == 0
        )
        datagrams = [receiver.recv(999) for _ in range(10 * len(fields))]
    assert [(message.address, message.params) for message in map(OscMessage, datagrams)] == [
        (f"/rtclf/{name}", values[row].tolist()) for row in range(10) for name, values in fields.items()
    ]
    assert len(datagrams[0]) == 36 and datagrams[1][16:20] == b",f\0\0"


def test_segments_option_equals_library_and_implies_audacity(run_command, full_model_path):
    threshold = float(np.median(rtclf.classify("a.wav", model=full_model_path).speech_probability))
    speech = rtclf.segment_speech("a.wav", model=full_model_path, threshold=threshold, max_speech_s=1)
    scenes = rtclf.segment_scenes("a.wav", model=full_model_path)
    for options, segments in (f"speech --threshold {threshold} --max-speech-s 1", speech), ("scene", scenes):
        expected = "".join(f"{start_s:.6f}\t{end_s:.6f}\t{label}\n" for start_s, end_s, label, _ in segments)
        assert (
            segments
            and run_command(f"classify a.wav --segments {options} --model", full_model_path)[1] == expected
        )
    assert "no effect on the format csv" in run_command("classify a.wav --segments scene --out a.csv")[2]


def test_raw_pcm_and_track_options_reach_the_reader(run_command):
    Path("a.raw").write_bytes(np.repeat(SIGNAL[:96_000], 2).astype("<f4").tobytes())
    expected = run_command("classify a.wav --track 1 --format csv")
    assert (
        run_command("classify a.raw --raw-format f32le --sample-rate 16000 --raw-channels 2 --format csv")
        == expected
    )


def test_table_has_row_with_error_for_bad_file(run_command, archive):
    status, output, _ = run_command("classify archive missing.wav --format table")
    table = pandas.read_csv(io.StringIO(output))
    assert status == 1 and list(table.duration_s.fillna(0)) == [0, 1.2, 1.2, 0.78, 1.2, 0]
    assert "cannot be decoded" in table.error[0] and "No such file" in table.error[5]
    assert table.error[1:5].isna().all()


def test_plot_shows_each_class_and_changes_no_record(run_command):
    os.rename("a.wav", "$_{$音.wav")
    line = "classify $_{$音.wav --format csv"
    assert run_command(f"{line} --plot a.png") == run_command(line)
    pixels = imread("a.png")[250:420, 150:800, :3]  # inside the panel of levels
    for name in "speech", "music", "noise":
        assert (np.abs(pixels - to_rgb(COLORS[name])).max(axis=2) < 0.1).sum() > 100


@pytest.mark.parametrize(
    "line",
    ["classify long.wav", "classify long.wav --out a.csv", "split long.wav --label noise --out d --force"],
)
def test_memory_is_independent_of_duration(run_command, line):
    peaks = []
    for repeats in 5, 50:
        soundfile.write("long.wav", np.tile(SIGNAL, repeats), 16_000)
        tracemalloc.start()
        assert run_command(line)[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1_000_000


def test_demo_prints_plain_lines_without_terminal(run_command):
    status, output, messages = run_command("demo")
    assert (status, messages) == (0, "")
    assert len(output.splitlines()) > 20 and output.isascii() and "\x1b" not in output


def test_info_describes_model(run_command):
    model = make_random_model("level_bins", ("bird", "wind"))
    save_model(model, "own.npz")
    description = json.loads(run_command("info --model own.npz --format json")[1])
    assert (description["weights"], description["weights_before_pruning"]) == (
        model.nonzero_parameter_count,
        model.dense_parameter_count,
    )
    text = run_command("info --model own.npz")[1]
    assert "bird, wind" in text and f"{model.dense_parameter_count:,}" in text


def test_devices_are_listed_as_text(run_command, monkeypatch):
    monkeypatch.setattr(
        "rtclf.cli.devices.list_inputs", lambda: [Input(3, "a\x1bb", "ALSA", 2, 48_000, True)]
    )
    assert run_command("devices")[1].splitlines()[1].split() == [
        "3",
        "2",
        "48000",
        r"a\x1bb",
        "(ALSA)",
        "[default]",
    ]
    assert json.loads(run_command("devices --format json")[1])[0]["name"] == "a\x1bb"
