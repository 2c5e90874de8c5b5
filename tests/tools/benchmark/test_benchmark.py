"""The benchmark's arithmetic and plumbing. No test here depends on how fast the machine is."""

import json
import os

import numpy as np
import pytest
import soundfile

from rtclf.sources.files import read_mono
from rtclf_tools.benchmark import context as context_module
from rtclf_tools.benchmark import timing
from rtclf_tools.benchmark.context import BenchmarkContext
from rtclf_tools.benchmark.timing import Row
from rtclf_tools.cli import main
from rtclf_tools.commands import benchmark as command

TONE = (0.1 * np.sin(2 * np.pi * 500 * np.arange(32_000) / 16_000)).astype(np.float32)


@pytest.fixture
def tone(tmp_path):
    soundfile.write(tmp_path / "tone.wav", TONE, 16_000)
    return tmp_path / "tone.wav"


def test_jobs_are_interleaved_and_keep_their_minimum():
    times_s, order = [0.0], []

    def make_job(name, durations_s):
        return lambda: (order.append(name), times_s.append(times_s[-1] + durations_s.pop(0)))

    jobs = {"a": make_job("a", [9, 2, 3]), "b": make_job("b", [5, 7, 4])}
    assert timing.measure_min_seconds(jobs, 3, lambda: times_s[-1]) == {"a": 2, "b": 4}
    assert order == list("ababab")


def test_cost_is_real_time_factor_over_baseline(tmp_path, monkeypatch):
    monkeypatch.setattr(context_module, "measure_min_seconds", lambda *_: {"job": 0.002, "baseline": 0.006})
    context = BenchmarkContext("default", TONE, tmp_path, is_quick=True)
    (row,) = context.measure_jobs({"job": (list, 10.0)})
    assert (row.value, row.real_time_factor, context.get_baseline_factor()) == pytest.approx((2, 2e-4, 1e-4))


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3"])
def test_generated_recordings_have_full_length(suffix, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(context_module, "LOOP_S", 6)
    samples = read_mono(BenchmarkContext("default", TONE, tmp_path, is_quick=True).make_file(suffix, 18))
    assert len(samples) / 16_000 == pytest.approx(18, abs=0.3)
    assert np.argmax(np.abs(np.fft.rfft(samples[-32_000:-16_000]))) == 500
    assert not caplog.messages


def test_report_survives_a_missing_device_and_replaces_itself(tone, tmp_path, monkeypatch):
    def measure_rows(context):
        yield Row("cheap", 0.35, "× baseline", 0.7, real_time_factor=3.14e-5)
        yield Row("slow", 1.5, "times as fast", 1.8, at_least=True)

    def raise_no_device(context):
        raise OSError("no sound input was found")

    monkeypatch.setattr(command, "MEASUREMENTS", {"listen": raise_no_device, "whole": measure_rows})
    monkeypatch.setattr(command.psutil, "cpu_percent", lambda interval: 0.0)
    output = tmp_path / "report"
    arguments = ["benchmark", "--quick", "--audio", str(tone), "--out", str(output)]
    for _ in range(2):
        assert main([*arguments, "--format", "json"]) == 0
        assert [row["met"] for row in json.loads(output.read_text())["rows"]] == [None, True, False]
        assert main(arguments) == 0
    lines = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in output.read_text("utf-8").splitlines()
    ]
    assert lines[-3:] == [
        ["listen", "", "not measured", "no sound input was found"],
        ["cheap", "0.000031", "0.35 × baseline", ""],
        ["slow", "", "1.5 times as fast", ""],
    ]


def test_quick_run_measures_every_selected_row(capfd):
    names = "whole kates chunks rates front-end segments utterances table split outputs osc memory stages"
    assert main(["benchmark", "--quick", "--format", "json", "--only", *names.split()]) == 0
    rows = {row["name"]: row for row in json.loads(capfd.readouterr().out)["rows"]}
    assert {name: row["note"] for name, row in rows.items() if row["value"] is None} == {}
    assert {"`process`, 30 ms chunks", "an hour to CSV", "`segment_speech`"} <= set(rows)
    assert rows["memory of `rtclf classify` after 100 min"]["met"]


def test_silent_audio_and_overwriting_it_are_rejected(tone, capsys):
    before = tone.read_bytes()
    assert main(["benchmark", "--audio", str(tone), "--out", str(tone)]) == 1
    assert "overwrite" in capsys.readouterr().err
    assert tone.read_bytes() == before
    soundfile.write(tone, np.zeros(32_000), 16_000)
    assert main(["benchmark", "--audio", str(tone)]) == 1
    assert "--audio must last" in capsys.readouterr().err


def test_failed_process_raises_with_last_stderr_line():
    with pytest.raises(OSError, match="status 1: no such thing"):
        timing.run_python("-c", "import os, sys; sys.exit(os.environ['MESSAGE'])", MESSAGE="no such thing")
    assert "MESSAGE" not in os.environ
