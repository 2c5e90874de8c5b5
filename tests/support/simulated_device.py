"""A simulated sound device and clock around the real compiled callback."""

import asyncio
import ctypes
import threading

import numpy as np

from rtclf.chain.constants import BLOCK_SAMPLES
from rtclf.live import capture, microphone
from rtclf.sources import devices

INPUT_OVERFLOW = 2
CLOCK_OFFSET_S = 1000

_POINTER, _ULONG = ctypes.c_void_p, ctypes.c_ulong
_CALLBACK_TYPE = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, _ULONG, _POINTER, _ULONG, _POINTER)


class SimulatedClock:
    """Replaces Clock. Its C function has no effect; the device writes the reading itself."""

    function_address = ctypes.cast(ctypes.pythonapi.Py_IsInitialized, ctypes.c_void_p).value
    argument, seconds_per_tick = 0, 1e-9

    def __init__(self, read_s):
        self.reading, self.read_s = (ctypes.c_int64 * 2)(), read_s
        self.reading_address = ctypes.addressof(self.reading)


class SimulatedDevice:
    """Plays `audio` in a loop, in bursts, as simulated time advances. Only sleeping advances it.

    Each fault is (start_s, stop_s, kind). Audio in that interval is lost for "overflow" (flagged), "pause"
    (not flagged) and "unplug" (which also ends the stream), and arrives at its end for "late".
    """

    def __init__(self, monkeypatch, audio, rate_hz=16_000, faults=(), burst_blocks=5, speed=1.0):
        self.channels = audio.shape[1] if audio.ndim == 2 else 1
        self.blocks = np.array(audio[: len(audio) // BLOCK_SAMPLES * BLOCK_SAMPLES], np.float32, order="C")
        self.blocks = self.blocks.reshape(-1, BLOCK_SAMPLES * self.channels)
        self.block_s = BLOCK_SAMPLES / rate_hz / speed
        self.faults, self.burst_blocks = faults, burst_blocks
        self.now_s, self.block_index, self.status = 0.0, 0, 0
        self.name, self.is_open, self.has_ended, self.queries = "toy", False, False, []
        self.clock = SimulatedClock(self.monotonic)
        self.lock = threading.Lock()  # there is one audio thread, however many threads sleep
        real_sleep = asyncio.sleep
        monkeypatch.setattr(asyncio, "sleep", lambda duration_s: self.sleep(duration_s) or real_sleep(0))
        monkeypatch.setattr(microphone, "time", self)
        monkeypatch.setattr(capture, "Clock", lambda: self.clock)
        monkeypatch.setattr(devices, "find_input", self.find_input)
        monkeypatch.setattr(devices, "choose_format", lambda device: (rate_hz, self.channels))
        monkeypatch.setattr(devices, "open_stream", self.open_stream)
        monkeypatch.setattr(devices, "refresh_inputs", lambda: None)

    def get_fault(self, time_s):
        """Return the end and the kind of the fault at `time_s`."""
        matches = ((stop_s, kind) for start_s, stop_s, kind in self.faults if start_s <= time_s < stop_s)
        return next(matches, (0, None))

    def find_input(self, query):
        self.queries.append(query)
        if self.get_fault(self.now_s)[1] == "unplug":
            raise devices.MicrophoneError("no sound input was found")
        return devices.Input(3, self.name, "simulation", self.channels, 48_000, True)

    def open_stream(self, device, callback):
        self.callback, self.call_callback = callback, _CALLBACK_TYPE(callback.callback_address)
        self.is_open, self.has_ended = True, False
        return self

    def close(self):
        self.is_open = False

    def monotonic(self):
        return CLOCK_OFFSET_S + self.now_s

    def sleep(self, duration_s):
        with self.lock:
            self.now_s += duration_s
            self.deliver_due_bursts()

    def deliver_due_bursts(self):
        while True:
            arrival_s = (self.block_index + self.burst_blocks) * self.block_s
            stop_s, kind = self.get_fault(arrival_s)
            arrival_s = stop_s if kind == "late" else arrival_s
            if arrival_s > self.now_s:
                return
            kind = self.get_fault(self.block_index * self.block_s)[1]
            self.has_ended |= kind == "unplug"
            if kind in (None, "late") and self.is_open and not self.has_ended:
                self.deliver_burst(arrival_s)
            self.status = INPUT_OVERFLOW if kind == "overflow" else 0
            self.block_index += self.burst_blocks

    def deliver_burst(self, arrival_s):
        self.clock.reading[0] = round((CLOCK_OFFSET_S + arrival_s) * 1e9)
        first_address, userdata = self.blocks.ctypes.data, self.callback.userdata_address
        for index in range(self.block_index, self.block_index + self.burst_blocks):
            address = first_address + index % len(self.blocks) * self.blocks.strides[0]
            assert self.call_callback(address, None, BLOCK_SAMPLES, None, self.status, userdata) == 0
