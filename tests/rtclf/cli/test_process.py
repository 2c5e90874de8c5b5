"""The command as a process: pipes, closed streams, signals, terminals and a full disk."""

import contextlib
import io
import json
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pandas
import pytest
import soundfile
from praatio import textgrid
from sound_servers import TIMEOUT_S, start_process, wrap_with_microphone

import rtclf
from rtclf.cli import main
from rtclf.cli.signals import defer_signals, handle_signals

RTCLF = [sys.executable, "-m", "rtclf"]
SAMPLES = np.random.default_rng(0).normal(0, 0.05, 640_000) * np.sin(np.arange(640_000) / 3000)

requires_posix = pytest.mark.skipif(
    sys.platform == "win32", reason="needs POSIX signals, limits or terminals"
)


@pytest.fixture(scope="module", autouse=True)
def fill_compile_cache(tmp_path_factory):
    """Otherwise the first subprocess would print the notice that it is compiling."""
    directory = tmp_path_factory.mktemp("warm_up")
    soundfile.write(directory / "a.wav", SAMPLES[:16_000], 16_000)
    for format_name in ("summary", "csv", "jsonl"):
        options = ["--format", format_name, "--out", str(directory / format_name)]
        assert main(["classify", str(directory / "a.wav"), *options]) == 0


@pytest.fixture(autouse=True)
def expected_estimates(tmp_path, monkeypatch):
    """Write a.wav, 40 s long, in the working directory."""
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", SAMPLES, 16_000)
    return rtclf.classify("a.wav")


def run_command(*arguments, redirection=None, **options):
    command = [*RTCLF, *arguments]
    if redirection:
        command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command]
    return subprocess.run(
        command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options, check=False
    )


def test_classify_imports_no_optional_module():
    program = "import sys; from rtclf.cli import main; main(['classify', 'a.wav']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"matplotlib", "tqdm", "sounddevice", "scipy.signal", "rtclf_tools"} & set(modules)


def test_version_is_printed(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.split() == ["rtclf", rtclf.__version__]


def test_pipe_gives_the_same_result_as_a_file(tmp_path, expected_estimates):
    data = bytearray((tmp_path / "a.wav").read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4  # a program that writes to a pipe does not know the length
    result = run_command("classify", "-", "--format", "csv", input=data)
    assert (result.returncode, result.stderr) == (0, b"")
    table = pandas.read_csv(io.BytesIO(result.stdout))
    np.testing.assert_allclose(table[list(expected_estimates.classes)], expected_estimates.share, atol=1e-4)


def test_closed_pipe_ends_the_run_without_a_message():
    with start_process([*RTCLF, "classify", "a.wav", "--format", "jsonl"]) as process:
        assert json.loads(process.stdout.readline())["time_s"] == 0.012
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_plot_lost_to_a_closed_pipe_is_a_failure():
    with start_process([*RTCLF, "classify", "a.wav", "--format", "jsonl", "--plot", "a.png"]) as process:
        process.stdout.close()
        assert "a.png was not drawn" in process.stderr.read()
        assert process.wait() == 1


def test_redirection_cannot_append_to_the_input():
    size = os.path.getsize("a.wav")
    with open("a.wav", "rb") as source, open("a.wav", "ab") as sink:
        result = run_command("classify", "-", stdin=source, stdout=sink)
    assert b"may not overwrite its input" in result.stderr
    assert os.path.getsize("a.wav") == size


@requires_posix
def test_full_disk_leaves_whole_records():
    limit = "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (150_001,) * 2)"
    program = [sys.executable, "-c", f"{limit}; runpy.run_module('rtclf', run_name='__main__')"]
    result = subprocess.run(
        [*program, "classify", "a.wav", "--out", "a.csv"], capture_output=True, check=False
    )
    assert (result.returncode, result.stderr) == (1, b"rtclf: a.csv: File too large\n")
    table = pandas.read_csv("a.csv")
    assert len(table) > 500 and table.notna().all(axis=None)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("redirection", "cause"), [(">/dev/full", b"No space left on device"), (">&-", b"the stream is closed")]
)
def test_unwritable_standard_output_gets_one_message(redirection, cause):
    result = run_command("classify", "a.wav", redirection=redirection)
    assert (result.returncode, result.stderr) == (1, b"rtclf: standard output: %s\n" % cause)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("redirection", ["<&- >&- 2>&-", "2>/dev/full"])
def test_unwritable_standard_error_does_not_stop_a_batch(tmp_path, expected_estimates, redirection):
    (tmp_path / "0.wav").write_text("not audio")
    result = run_command(
        "classify", "0.wav", "a.wav", "--jobs", "2", "--out", "a.csv", redirection=redirection
    )
    assert result.returncode == 1  # for 0.wav
    assert pandas.read_csv("a.csv").file.tolist() == ["a.wav"] * len(expected_estimates)


@requires_posix
def test_sigterm_completes_the_segment_file_while_the_input_is_stalled(tmp_path):
    command = [*RTCLF, "classify", "-", "--out", "a.TextGrid"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write((tmp_path / "a.wav").read_bytes()[:-1000])  # far more than a pipe holds
        process.stdin.flush()
        process.terminate()
        assert process.wait(TIMEOUT_S) == 128 + signal.SIGTERM
        assert process.stderr.read().endswith(b"rtclf: interrupted\n")
    assert 0 < textgrid.openTextgrid("a.TextGrid", False).maxTimestamp < 40


@requires_posix
@pytest.mark.parametrize("is_killed", [False, True], ids=["Ctrl-C", "SIGKILL"])
def test_workers_and_spool_end_with_the_parent(tmp_path, is_killed):
    for index in range(40):
        os.link("a.wav", f"{index}.wav")
    (tmp_path / "spool").mkdir()
    with subprocess.Popen(
        [*RTCLF, "classify", ".", "--jobs", "3", "--format", "jsonl"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path / "spool")},
        start_new_session=True,
        bufsize=0,
    ) as process:
        first_line = process.stdout.readline()
        assert os.listdir("spool")
        if is_killed:
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT)
        stdout, stderr = process.communicate(timeout=TIMEOUT_S)  # a running worker would hold the pipes open
    assert not os.listdir("spool")
    if not is_killed:
        assert (process.returncode, stderr) == (130, b"rtclf: interrupted\n")
        assert all(json.loads(line)["time_s"] for line in (first_line + stdout).splitlines())


def test_signal_is_deferred_to_the_end_of_the_outermost_block():
    steps = []
    with handle_signals(), pytest.raises(KeyboardInterrupt), defer_signals():
        with defer_signals():
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        steps.append("written")
    assert steps == ["written"]


def run_on_terminal(command, stop_pattern=None):
    """Return the exit status and what a terminal receives. Send SIGTERM once `stop_pattern` has appeared."""
    import pty
    import termios

    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    received = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        with contextlib.suppress(OSError), open(controller, "rb", buffering=0) as reader:
            while data := reader.read(9999):
                received += data
                if stop_pattern and re.search(stop_pattern, received):
                    process.terminate()
                    stop_pattern = None
    return process.returncode, received.decode()


@requires_posix
def test_demo_is_a_real_time_meter_on_a_terminal():
    start_s = time.monotonic()
    status, text = run_on_terminal([*RTCLF, "demo", "--out", "a.csv"], rb"0:0[1-9]\.")
    assert status == 0 and "│" in text and re.search(r"\x1b\[\d+A", text)
    assert 0.9 < pandas.read_csv("a.csv").time_s.iloc[-1] < time.monotonic() - start_s


@requires_posix
def test_batch_shows_progress_and_errors_on_a_terminal(tmp_path):
    (tmp_path / "b.wav").write_text("not audio")
    status, text = run_on_terminal([*RTCLF, "classify", ".", "--jobs", "2"])
    assert status == 1 and "0/2" in text and "0:40.0" in text
    assert re.search(r"\rrtclf: \S*b\.wav", text)  # the bar is cleared first


@requires_posix
def test_interrupted_listen_leaves_a_valid_segment_file(shared):
    command = wrap_with_microphone(shared, "a.wav", [*RTCLF, "listen", "--out", "a.TextGrid"])
    status, text = run_on_terminal(command, rb"0:0[1-9]\.")
    assert status == 0 and "speech" in text and "Traceback" not in text
    assert textgrid.openTextgrid("a.TextGrid", False).maxTimestamp > 0.9
