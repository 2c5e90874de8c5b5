"""Private sound servers for the tests that use PortAudio itself.

PortAudio reads its environment once, so each test's program runs in a process of its own.
"""

import contextlib
import ctypes.util
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time

import pytest

from rtclf.live.callback import compile_callback

TIMEOUT_S = 180  # only ends a hang; no test depends on the machine's speed


def require_programs(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")
    if not ctypes.util.find_library("portaudio"):
        pytest.skip("needs PortAudio")
    compile_callback()  # once here, and the processes find it in the cache


def make_python_command(program, *arguments):
    return [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]


def make_environment_without_devices(directory):
    """Return an environment in which PortAudio on Linux finds neither the user's sound cards nor a server."""
    if sys.platform != "linux":
        pytest.skip("hides the real devices in a way that needs Linux")
    # PortAudio aborts if ALSA defines no device at all, so define one that cannot open.
    (directory / "alsa.conf").write_text("pcm.absent { type hw }\n")
    return os.environ | {
        "ALSA_CONFIG_PATH": str(directory / "alsa.conf"),
        "PULSE_SERVER": f"unix:{os.devnull}",
        "JACK_DEFAULT_SERVER": f"rtclf-{os.getpid()}",
        "JACK_NO_START_SERVER": "1",
        "JACK_NO_AUDIO_RESERVATION": "1",
    }


def wrap_with_microphone(shared, recording, command, channels=1):
    """Return `command`, wrapped so that its default input plays a recording."""
    require_programs("pulseaudio", "pactl", "sox")
    return [shared / "bin" / "virtual-mic", "--channels", str(channels), recording, "--", *command]


@contextlib.contextmanager
def start_process(command, environment=None):
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        kill_timer = threading.Timer(TIMEOUT_S, process.kill)
        kill_timer.start()
        try:
            yield process
        finally:
            kill_timer.cancel()
            process.terminate()


def run_process(command, environment=None):
    """Return the exit status, the standard output and the standard error."""
    with start_process(command, environment) as process:
        stdout, stderr = process.communicate()
    return process.returncode, stdout, stderr


@contextlib.contextmanager
def start_jack_server(directory, rate_hz):
    """Yield a JACK server with no hardware, and the environment in which it is the only device."""
    require_programs("jackd", "jack_wait")
    environment = make_environment_without_devices(directory)
    name = environment["JACK_DEFAULT_SERVER"]
    command = ["jackd", "-n", name, "--no-realtime", "-d", "dummy", "-r", str(rate_hz), "-p", "512"]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while "not running" in run_process(["jack_wait", "--check"], environment)[1]:
                assert server.poll() is None, "jackd did not start"
                time.sleep(0.1)
            yield server, environment
        finally:
            server.send_signal(signal.SIGCONT)
            server.terminate()
