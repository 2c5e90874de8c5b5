"""Finding and opening sound inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

from ..audio.validation import MAX_CHANNELS
from ..chain.constants import RATE_HZ
from . import portaudio
from .portaudio import PortAudioFailure, Stream, StreamCallback

MIN_LATENCY_S = 0.03  # how late the audio thread may be; the device delivers a fraction of it at a time


class MicrophoneError(OSError):
    """A sound input is missing, cannot be opened, or has stopped."""


@dataclass(frozen=True)
class Input:
    """A device that can record. `channels` is its maximum, and `rate_hz` its default sample rate."""

    index: int
    name: str
    host_api: str
    channels: int
    rate_hz: int
    is_default: bool


def list_inputs() -> list[Input]:
    """Return the devices that can record, as PortAudio found them when it started."""

    def query_inputs(sounddevice: Any) -> list[Input]:
        return [
            Input(
                index=device["index"],
                name=device["name"],
                host_api=sounddevice.query_hostapis(device["hostapi"])["name"],
                channels=device["max_input_channels"],
                rate_hz=round(device["default_samplerate"]),
                is_default=device["index"] == sounddevice.default.device[0],
            )
            for device in sounddevice.query_devices()
            if device["max_input_channels"] > 0
        ]

    with _translate_errors():
        return portaudio.call(query_inputs)


def find_input(query: int | str | None) -> Input:
    """Return the default input (None), the one with an index, or the one whose name has some words."""
    inputs = {device.index: device for device in list_inputs()}
    if not inputs:
        raise MicrophoneError("no sound input was found: connect a microphone")
    key = int(query) if isinstance(query, str) and query.isdecimal() else query
    try:
        return inputs[portaudio.call(lambda sounddevice: sounddevice.query_devices(key, "input"))["index"]]
    except (ValueError, OverflowError, PortAudioFailure) as error:
        problem = "there is no default input" if query is None else f"no single input matches {query!r}"
        choices = ", ".join(f"{device.index} {device.name!r}" for device in inputs.values())
        raise MicrophoneError(f"{problem}; the inputs are {choices}") from error


def choose_format(device: Input) -> tuple[int, int]:
    """Return the sample rate in Hz and the channel count to record with: all channels, at 16 kHz if allowed.

    Asked for mono, a driver would take the first channel, or a mean in which opposed channels cancel.
    """
    channel_counts = dict.fromkeys(min(device.channels, limit) for limit in (MAX_CHANNELS, 2, 1))

    def find_supported_format(sounddevice: Any) -> tuple[int, int]:
        for channels, rate_hz in product(channel_counts, dict.fromkeys([RATE_HZ, device.rate_hz])):
            try:
                sounddevice.check_input_settings(device.index, channels, "float32", samplerate=rate_hz)
                return rate_hz, channels
            except sounddevice.PortAudioError as error:
                last_error = error
        raise last_error

    with _translate_errors(device):
        return portaudio.call(find_supported_format)


def open_stream(device: Input, callback: StreamCallback) -> Stream:
    """Start recording from `device` into `callback`, at the callback's rate and channel count."""
    with _translate_errors(device):
        info = portaudio.call(lambda sounddevice: sounddevice.query_devices(device.index))
        if device.host_api == "Core Audio":
            # pa_mac_core.c multiplies the request by the stream's rate, subtracts the device's fixed latency
            # in samples at the device's rate, and makes the rest its buffer. This leaves the default buffer.
            latency_s = info["default_high_input_latency"] * device.rate_hz / callback.rate_hz
        else:
            latency_s = info["default_low_input_latency"]  # MME needs 90 ms, and DirectSound 120 ms
        return Stream(device.index, max(latency_s, MIN_LATENCY_S), callback)


def refresh_inputs() -> None:
    """Enumerate the devices again. Raise MicrophoneError while an earlier call still blocks PortAudio."""
    if portaudio.is_blocked():
        raise MicrophoneError("the sound system does not respond")
    with _translate_errors():
        portaudio.restart()


@contextmanager
def _translate_errors(device: Input | None = None) -> Iterator[None]:
    try:
        yield
    except PortAudioFailure as error:
        prefix = f"cannot open the input {device.name!r}: " if device else ""
        raise MicrophoneError(f"{prefix}{error}") from error
