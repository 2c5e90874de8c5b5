"""Finding and opening devices, against a mock of sounddevice."""

import gc
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

import rtclf
from rtclf.sources import devices, portaudio
from rtclf.sources.devices import MicrophoneError

DEVICE = devices.Input(0, "toy", "simulation", channels=8, rate_hz=48_000, is_default=True)
CALLBACK = SimpleNamespace(rate_hz=16_000, channels=1, callback_address=0, userdata_address=0)


class PortAudioError(Exception):
    pass


@pytest.fixture
def sounddevice(monkeypatch):
    def record_call(name):
        module.calls.append(name)
        module.threads.add(threading.current_thread())

    class Stream:
        def __init__(self, kind, **settings):
            self.closed, module.settings = False, settings
            module.threads.add(threading.current_thread())

        def start(self):
            module.on_start()

        def close(self):
            self.closed = True
            record_call("close")

    module = SimpleNamespace(
        PortAudioError=PortAudioError,
        query_devices=lambda index: module.info,
        _StreamBase=Stream,
        _ffi=SimpleNamespace(cast=lambda kind, address: address),
        _initialized=1,
        _initialize=lambda: record_call("initialize"),
        _terminate=lambda: record_call("terminate"),
        info={"default_low_input_latency": 0.01},
        on_start=lambda: None,
        calls=[],
        threads=set(),
    )
    monkeypatch.setattr(portaudio, "_sounddevice", module)
    monkeypatch.setattr(portaudio, "CLOSE_TIMEOUT_S", 60)
    return module


def raise_unavailable(*_, **__):
    raise PortAudioError("Device unavailable")


def test_missing_portaudio_error_names_the_package(monkeypatch, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    monkeypatch.setattr(portaudio, "_sounddevice", None)
    for function in (rtclf.listen, devices.list_inputs):
        with pytest.raises(MicrophoneError, match="libportaudio2"):
            function()


@pytest.mark.parametrize(
    "supported",
    [[(16_000, 8), (48_000, 8)], [(48_000, 8), (16_000, 1)], [(48_000, 2), (16_000, 1)], [(48_000, 1)]],
)
def test_format_prefers_all_channels_then_16_khz(sounddevice, supported):
    sounddevice.check_input_settings = lambda device, channels, dtype, samplerate: (
        (samplerate, channels) in supported or raise_unavailable()
    )
    assert devices.choose_format(DEVICE) == supported[0]


def test_unsupported_device_is_named(sounddevice):
    sounddevice.check_input_settings = raise_unavailable
    with pytest.raises(MicrophoneError, match="'toy': Device unavailable"):
        devices.choose_format(DEVICE)


@pytest.mark.parametrize(
    ("host_api", "default_s", "expected_s"),
    [
        ("MME", 0.09, 0.09),
        ("Windows DirectSound", 0.12, 0.12),
        ("Windows WASAPI", 0.003, 0.03),
        ("ALSA", 0.009, 0.03),
    ],
)
def test_latency_is_at_least_the_device_default(sounddevice, host_api, default_s, expected_s):
    sounddevice.info = {"default_low_input_latency": default_s}
    devices.open_stream(replace(DEVICE, host_api=host_api), CALLBACK).close()
    assert sounddevice.settings["latency"] == expected_s


def test_core_audio_gets_its_default_buffer(sounddevice):
    """The formulas are those of CalculateDefaultDeviceLatencies and CalculateOptimalBufferSize."""
    fixed_samples, buffer_samples = 2160, 512
    sounddevice.info = {"default_high_input_latency": (fixed_samples + buffer_samples) / DEVICE.rate_hz}
    devices.open_stream(replace(DEVICE, host_api="Core Audio"), CALLBACK).close()
    settings = sounddevice.settings
    assert settings["latency"] * settings["samplerate"] - fixed_samples == pytest.approx(buffer_samples)


def test_portaudio_stays_on_one_thread(sounddevice):
    stream = devices.open_stream(DEVICE, CALLBACK)
    closer = threading.Thread(target=stream.close)
    closer.start()
    closer.join()
    devices.refresh_inputs()
    assert sounddevice.calls == ["close", "terminate", "initialize"]
    assert len(sounddevice.threads) == 1


def test_stream_that_fails_to_start_is_closed(sounddevice):
    sounddevice.on_start = raise_unavailable
    with pytest.raises(MicrophoneError, match="'toy': Device unavailable"):
        devices.open_stream(DEVICE, CALLBACK)
    assert sounddevice.calls == ["close"]


def test_open_times_out_and_closes_the_late_stream(sounddevice, monkeypatch):
    may_start = threading.Event()
    sounddevice.on_start = may_start.wait
    with monkeypatch.context() as patch:
        patch.setattr(portaudio, "CALL_TIMEOUT_S", 0.1)
        patch.setattr(portaudio, "CLOSE_TIMEOUT_S", 0)
        with pytest.raises(portaudio.PortAudioFailure, match="did not respond"):
            portaudio.Stream(0, 0.03, CALLBACK)
    with pytest.raises(MicrophoneError, match="does not respond"):
        devices.refresh_inputs()
    may_start.set()
    assert portaudio.call(lambda module: module.calls) == ["close"]
    assert not portaudio.is_blocked()


def test_unreferenced_stream_is_closed(sounddevice):
    devices.open_stream(DEVICE, CALLBACK)
    gc.collect()
    assert sounddevice.calls == ["close"]


def test_refresh_does_not_close_other_streams(sounddevice):
    other_stream = sounddevice._StreamBase("output")
    devices.refresh_inputs()
    other_stream.close()
    devices.refresh_inputs()
    assert sounddevice.calls == ["close", "terminate", "initialize"]
