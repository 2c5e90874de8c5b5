"""`listen` through PortAudio itself, on private PulseAudio and JACK servers.

A loaded computer really loses audio, so every assertion allows for dropouts that are reported.
"""

import json
import signal
import sys
import time

import numpy as np
import pytest
import soundfile
from sound_servers import (
    make_environment_without_devices,
    make_python_command,
    require_programs,
    run_process,
    start_jack_server,
    start_process,
    wrap_with_microphone,
)

from rtclf.chain.constants import FRAME_S
from rtclf.live.clock import Clock
from rtclf.sources.files import read_mono

LISTEN = [sys.executable, "-m", "rtclf", "listen", "--format", "jsonl"]


@pytest.fixture
def noise_path(tmp_path):
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.05, 32_000), 16_000)
    return tmp_path / "noise.wav"


def parse_records(stdout):
    return [json.loads(line) for line in stdout.splitlines()]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has CLOCK_BOOTTIME")
def test_clock_counts_the_time_suspended():
    assert Clock().argument == time.CLOCK_BOOTTIME


@pytest.mark.parametrize("gains", [[1, -1], [0] * 7 + [1]], ids=["opposed", "one of eight"])
def test_command_classifies_speech_at_its_level(shared, tmp_path, gains):
    speech = read_mono(min((shared / "corpus/test/speech/libri_3879").iterdir()))[16_000:48_000]
    speech *= 0.02 / np.sqrt(np.mean(speech**2))  # -34 dBFS, in a loop of 2 s
    soundfile.write(tmp_path / "speech.wav", np.outer(speech, gains), 16_000, "FLOAT")
    command = [*LISTEN, "--duration", "3"]
    status, stdout, stderr = run_process(
        wrap_with_microphone(shared, tmp_path / "speech.wav", command, len(gains))
    )
    assert status == 0, stderr
    records = parse_records(stdout)
    if "the input lost" not in stderr:
        assert [record["time_s"] for record in records] == pytest.approx(FRAME_S * np.arange(1, 251))
    assert np.mean([record["speech"] for record in records[-80:]]) > 0.5
    power = np.mean([10 ** (record["level_dbfs"] / 10) for record in records[-167:]])
    assert 10 * np.log10(power) == pytest.approx(-34, abs=3)


def test_unplugged_device_ends_the_command_with_valid_output(shared, noise_path):
    script = 'set -o pipefail; "$@" | { IFS= read -r first; echo "$first"; kill $VIRTUAL_MIC_PID; cat; }'
    command = ["bash", "-c", script, "bash", *LISTEN]
    status, stdout, stderr = run_process(wrap_with_microphone(shared, noise_path, command))
    assert status == 1
    assert "the input 'default'" in stderr and "Traceback" not in stderr
    assert parse_records(stdout)[0]["time_s"] == FRAME_S


def test_pause_and_reconnection_are_placed_at_their_true_times(shared, noise_path):
    program = """
        import json, logging, subprocess, time, numpy as np, rtclf

        def set_suspended(flag):
            subprocess.run(["pactl", "suspend-sink", "mic", flag], check=True)

        class ResumeHandler(logging.Handler):
            def emit(self, record):
                if "waiting for it" in record.getMessage():
                    set_suspended("0")

        logging.getLogger("rtclf").addHandler(ResumeHandler())
        with rtclf.listen(reconnect=True) as microphone:
            time.sleep(1)  # the consumer is busy before, during and after the pause
            set_suspended("1")
            time.sleep(0.5)
            paused_at_s = microphone.capture.ring.get_count() * 0.012
            set_suspended("0")
            while microphone.capture.ring.get_count() * 0.012 < paused_at_s + 0.4:
                time.sleep(0.05)
            set_suspended("1")
            times_s = []
            while not microphone.losses.disconnections:
                times_s += next(microphone).time_s.tolist()
        gaps = [(index * 0.012, gap_s) for index, gap_s in enumerate(np.diff(times_s) - 0.012) if gap_s > 0.3]
        print(json.dumps([paused_at_s, gaps, microphone.losses.lost_s]))
    """
    status, stdout, stderr = run_process(
        wrap_with_microphone(shared, noise_path, make_python_command(program))
    )
    assert status == 0, stderr
    paused_at_s, gaps, lost_s = json.loads(stdout)
    assert any(abs(received_s - paused_at_s) < 0.2 for received_s, _ in gaps[:-1])
    assert gaps[-1][1] > 1.5
    assert sum(gap_s for _, gap_s in gaps) <= lost_s + 2 * FRAME_S


def test_command_reports_that_there_is_no_device(tmp_path):
    require_programs()
    status, stdout, stderr = run_process(LISTEN, make_environment_without_devices(tmp_path))
    assert (status, stdout) == (1, "")
    assert "no sound input" in stderr


def test_device_is_found_by_index_or_name_and_opened_at_its_own_rate(tmp_path):
    program = """
        import rtclf
        from rtclf.sources.devices import MicrophoneError, find_input, list_inputs

        [device] = list_inputs()
        assert (device.name, device.channels, device.rate_hz) == ("system", 2, 48000) and device.is_default
        for query in (None, 0, "0", "SYS", "system, " + device.host_api):
            assert find_input(query) == device
        for query in ("lapel", 7, "7", -1, "9" * 30):
            try:
                rtclf.listen(query)
            except MicrophoneError as error:
                print(error)
        with rtclf.listen("system") as microphone:
            frame_count = 0
            while frame_count < 30:
                frame_count += len(estimates := next(microphone))
        assert microphone.rate_hz == 48000
        assert 0 <= estimates.time_s[-1] - 0.012 * frame_count + 0.006 < microphone.losses.lost_s + 0.0121
    """
    with start_jack_server(tmp_path, 48_000) as (_, environment):
        status, stdout, stderr = run_process(make_python_command(program), environment)
    assert status == 0, stderr
    assert stdout.count("; the inputs are 0 'system'\n") == 5
    assert "'lapel'" in stdout


def test_callback_runs_without_the_gil_and_reports_a_real_overflow(tmp_path):
    # A Python callback would receive nothing while the GIL is held.
    program = """
        import ctypes, rtclf

        with rtclf.listen() as microphone:
            ring, counts = microphone.capture.ring, []
            for _ in range(4):
                previous_count = ring.get_count()
                ctypes.PyDLL(None).usleep(200_000)  # PyDLL keeps the GIL
                counts.append(ring.get_count() - previous_count)
            print(max(counts), flush=True)
            frame_count = 0
            while microphone.losses.lost_s < 0.4 or not microphone.losses.overflows:
                frame_count += len(next(microphone))
            for _ in range(20):
                frame_count += len(estimates := next(microphone))
        print(estimates.time_s[-1] - 0.012 * frame_count)
    """
    with (
        start_jack_server(tmp_path, 16_000) as (_, environment),
        start_process(make_python_command(program), environment) as process,
    ):
        assert int(process.stdout.readline()) * FRAME_S > 0.1
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.7)
        process.send_signal(signal.SIGCONT)
        stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert float(stdout) > 0.38
    assert "the input lost" in stderr


@pytest.mark.parametrize(
    ("signal_name", "options"), [("SIGTERM", ["--reconnect"]), ("SIGSTOP", [])], ids=["quits", "freezes"]
)
def test_command_exits_although_portaudio_blocks_on_the_jack_server(tmp_path, signal_name, options):
    with (
        start_jack_server(tmp_path, 16_000) as (server, environment),
        start_process(LISTEN + options, environment) as process,
    ):
        process.stdout.readline()
        server.send_signal(getattr(signal, signal_name))
        stderr = process.communicate()[1]
    assert process.returncode == 1, stderr
    assert "the input 'system'" in stderr
