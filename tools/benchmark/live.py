"""The cost of live input with the model `default`: the callback, `rtclf listen` and the latency."""

import contextlib
import ctypes
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba.core.runtime import _nrt_python, rtsys
from numpy.typing import NDArray

from rtclf.chain.constants import BLOCK_SAMPLES, FRAME_S, RATE_HZ
from rtclf.classifier import Classifier
from rtclf.live.callback import SIGNATURE
from rtclf.live.capture import Capture, Losses
from rtclf.live.microphone import listen
from rtclf.sources import devices
from rtclf.sources.portaudio import StreamCallback

from .context import BenchmarkContext
from .timing import Row

SOUND_SERVER_CHANNELS = 32
WARM_UP_S = 2.0
POLL_INTERVAL_S = 0.0005

_POINTER, _NUMBER = ctypes.c_void_p, ctypes.c_ulong
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, _NUMBER, _POINTER, _NUMBER, _POINTER)


@dataclass(frozen=True)
class CallbackCost:
    median_s: float
    p999_s: float
    allocations: int


@dataclass(frozen=True)
class ListenLoad:
    """Fractions of one core."""

    listen: float
    empty_callback: float


@dataclass(frozen=True)
class Latency:
    median_s: float
    p99_s: float
    max_s: float
    resampled: bool  # if so, the figures include the resampler's own delay


class _NullReceiver:
    """A receiver whose compiled callback does nothing."""

    def __init__(self, rate_hz: int, channels: int) -> None:
        self.rate_hz, self.channels, self.userdata_address = rate_hz, channels, 0
        self._callback: Any = numba.cfunc(SIGNATURE)(lambda samples, output, count, times, status, user: 0)
        self.callback_address: int = self._callback.address


def connect(receiver: StreamCallback) -> Callable[..., int]:
    """Return a function that hands a receiver the block at an address, as PortAudio would."""
    callback, userdata = _CALLBACK(receiver.callback_address), receiver.userdata_address
    return lambda address, status=0: callback(address, None, BLOCK_SAMPLES, None, status, userdata)


def time_callback(samples: NDArray[np.float32], channel_count: int = 1) -> CallbackCost:
    """Time each block, with a block's pause between them so that caches cool as they do live.

    The times include a call from Python, which PortAudio does not pay; an empty one first warms that path.
    """
    capture = Capture(Classifier(RATE_HZ), RATE_HZ, channel_count, Losses())
    null_receiver = _NullReceiver(RATE_HZ, 1)
    send_block, warm_up = connect(capture), connect(null_receiver)
    blocks = np.array(samples[: len(samples) // BLOCK_SAMPLES * BLOCK_SAMPLES], np.float32)
    blocks = np.repeat(blocks, channel_count).reshape(-1, BLOCK_SAMPLES * channel_count)
    addresses = [block.ctypes.data for block in blocks]
    times_s = []
    _nrt_python.memsys_enable_stats()
    allocations = rtsys.get_allocation_stats().alloc
    for address in addresses:
        time.sleep(BLOCK_SAMPLES / RATE_HZ)
        time.perf_counter()
        warm_up(address)
        start_s = time.perf_counter()
        send_block(address)
        times_s.append(time.perf_counter() - start_s)
    allocations = rtsys.get_allocation_stats().alloc - allocations
    median_s, p999_s = np.percentile(times_s, [50, 99.9]).tolist()
    return CallbackCost(median_s, p999_s, allocations)


def time_estimate_delivery(duration_s: float = 5.0) -> Latency:
    """Time from a frame's last sample in the callback to its arrival in a loop over `listen`."""
    observations: list[tuple[float, int]] = []  # the ring held no more than this many entries at this time
    arrivals_s: list[float] = []
    with listen(duration_s=duration_s) as microphone:
        capture, is_finished = microphone.capture, threading.Event()

        def poll_ring() -> None:
            while not is_finished.wait(POLL_INTERVAL_S):
                observations.append((time.perf_counter(), capture.ring.get_count()))

        threading.Thread(target=poll_ring, daemon=True).start()
        try:
            for estimates in microphone:
                arrivals_s += [time.perf_counter()] * len(estimates)
        finally:
            is_finished.set()
    times_s, counts = np.transpose(observations)
    required_counts = np.ceil(np.arange(1, len(arrivals_s) + 1) * FRAME_S / capture.entry_s - 1e-6)
    last_incomplete = np.searchsorted(counts, required_counts) - 1  # overestimates the delay
    delays_s = (np.array(arrivals_s) - times_s[last_incomplete])[last_incomplete >= 0]
    median_s, p99_s, max_s = np.percentile(delays_s, [50, 99, 100]).tolist()
    return Latency(median_s, p99_s, max_s, capture.rate_hz != RATE_HZ)


def measure_listen_load(duration_s: float = 10.0) -> ListenLoad:
    """Compare `rtclf listen`, drawing its meter, with a stream whose compiled callback does nothing."""
    if sys.platform != "linux":
        raise OSError("reading another process's CPU clock needs Linux")
    empty_callback = _measure_empty_callback_load(duration_s)  # first, since it names a missing device
    return ListenLoad(_measure_meter_load(duration_s), empty_callback)


def _measure_load(cpu_clock: int, duration_s: float) -> float:
    time.sleep(WARM_UP_S)
    cpu_s, wall_s = time.clock_gettime(cpu_clock), time.monotonic()
    time.sleep(duration_s)
    return (time.clock_gettime(cpu_clock) - cpu_s) / (time.monotonic() - wall_s)


def _measure_empty_callback_load(duration_s: float) -> float:
    device = devices.find_input(None)
    stream = devices.open_stream(device, _NullReceiver(*devices.choose_format(device)))
    try:
        return _measure_load(time.CLOCK_PROCESS_CPUTIME_ID, duration_s)
    finally:
        stream.close()


def _measure_meter_load(duration_s: float) -> float:
    controller, terminal = os.openpty()
    drawing = threading.Event()

    def drain_terminal() -> None:
        with contextlib.suppress(OSError):  # EIO on Linux: the other end has closed
            while text := os.read(controller, 65536):
                if b"dBFS" in text:
                    drawing.set()
        os.close(controller)
        drawing.set()

    command = [sys.executable, "-m", "rtclf", "listen"]
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "30"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        threading.Thread(target=drain_terminal, daemon=True).start()
        try:
            cpu_clock = ctypes.c_int()
            ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(cpu_clock))
            if not drawing.wait(60):
                raise OSError("rtclf listen drew no meter")
            load = _measure_load(cpu_clock.value, duration_s)
            if process.poll() is not None:
                raise OSError(f"rtclf listen ended early, with status {process.returncode}")
            return load
        finally:
            process.terminate()


def measure_callback(context: BenchmarkContext) -> Iterator[Row]:
    cost = time_callback(context.make_audio(context.select_size(10, 2)))
    target_us = 0.02 * 1e6 * BLOCK_SAMPLES / RATE_HZ
    multichannel = time_callback(context.make_audio(1), SOUND_SERVER_CHANNELS)
    note = f"median {cost.median_s * 1e6:.1f} µs"
    note += f"; {multichannel.median_s * 1e6:.1f} with {SOUND_SERVER_CHANNELS} channels"
    yield Row("a block in the audio callback, 99.9th percentile", cost.p999_s * 1e6, "µs", target_us, note)
    yield Row("allocations in the audio callback", cost.allocations, "", 0)


def measure_listen(context: BenchmarkContext) -> Iterator[Row]:
    load = measure_listen_load(context.select_size(10, 2))
    name, factor = "`rtclf listen` with the meter, above an empty callback", load.listen - load.empty_callback
    note = f"the empty callback: {100 * load.empty_callback:.1f} %"
    yield Row(name, 100 * factor, "% of a core", 1.5, note, real_time_factor=factor)


def measure_latency(context: BenchmarkContext) -> Iterator[Row]:
    latency = time_estimate_delivery(context.select_size(5, 2))
    note = f"maximum {latency.max_s * 1e3:.1f} ms, median {latency.median_s * 1e3:.1f} ms"
    note += ", with the resampler's own delay" * latency.resampled
    name = "a frame's end to its estimate in Python, 99th percentile"
    yield Row(name, latency.p99_s * 1e3, "ms", None if latency.resampled else 15.0, note)
