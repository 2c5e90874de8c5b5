"""Utterances from a microphone and from a user's chunks, with a model that takes a low tone for speech."""

import asyncio
import re
import sys
import threading
import tracemalloc
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from random_models import make_random_model
from simulated_device import SimulatedDevice

import rtclf
from rtclf.chain.constants import BAND_FEATURES, FRAME_S
from rtclf.live.frame_batch import FrameBatch
from rtclf.live.utterances import SpeechGate
from rtclf.model.layers import Linear
from rtclf.model.spec import ActivityHead
from rtclf.sources.devices import MicrophoneError

SPEECH_INTERVALS_S = [(0.6, 1.1), (2.2, 3.0), (4.0, 5.0)]  # the last one lasts to the end
MAX_MARGIN_S = 0.4


def make_tone_model():
    """The speech probability is high while band 3 is 18 dB above band 9."""
    model = make_random_model(frame_channels=16, step_channels=16)
    frame_weights = np.zeros((BAND_FEATURES, 16))
    frame_weights[[3, 16 + 3, 9, 16 + 9], 0] = 1, 1, -1, -1  # features 0 and 1 sum to the relative level
    output_weights = np.zeros((16, 1))
    output_weights[0] = 4
    return replace(
        model,
        encoder=replace(model.encoder, frame_layer=Linear(frame_weights, np.zeros(16))),
        activity=ActivityHead(Linear(np.eye(64, 16), np.zeros(16)), (), Linear(output_weights, [-24.0])),
    )


MODEL = make_tone_model()


def make_audio(intervals_s=SPEECH_INTERVALS_S, duration_s=5.0, rate_hz=16_000):
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    is_speech = sum((start_s <= time_s) & (time_s < end_s) for start_s, end_s in intervals_s)
    noise = np.random.default_rng(0).normal(0, 1e-3, len(time_s))
    return (noise + 0.1 * is_speech * np.sin(2 * np.pi * 431.7 * time_s)).astype(np.float32)


def split_randomly(audio, max_size=2000):
    edges = np.cumsum(np.random.default_rng(0).integers(0, max_size, 4 * len(audio) // max_size))
    return np.split(audio, edges[edges < len(audio)])


def assert_utterances_match(utterances, audio, intervals_s=SPEECH_INTERVALS_S, tolerance=0.0):
    """Each utterance holds its interval with a pre-roll, and its samples are those at its times."""
    assert len(utterances) == len(intervals_s)
    for utterance, (start_s, end_s) in zip(utterances, intervals_s, strict=True):
        assert start_s - MAX_MARGIN_S < utterance.start_s < start_s - 0.1
        assert end_s - FRAME_S < utterance.end_s < end_s + MAX_MARGIN_S
        expected = audio[round(utterance.start_s * 16_000) : round(utterance.end_s * 16_000)]
        np.testing.assert_allclose(utterance.samples, expected, rtol=0, atol=tolerance, strict=True)


async def collect_async(items):
    return [item async for item in items]


async def iter_async(items):
    for item in items:
        yield item


@pytest.mark.parametrize(("rate_hz", "channels"), [(16_000, 1), (8000, 1), (44_100, 2)])
def test_utterances_hold_the_speech_for_any_chunking(rate_hz, channels):
    mono = make_audio(rate_hz=rate_hz)
    audio = np.tile(mono[:, None], channels)
    utterances = list(rtclf.iter_utterances(split_randomly(audio), rate_hz, channels, MODEL))
    assert_utterances_match(utterances, soxr.resample(mono, rate_hz, 16_000), tolerance=1e-5)
    np.testing.assert_equal(list(rtclf.iter_utterances(audio, rate_hz, channels, MODEL)), utterances)


def test_integer_chunks_may_reuse_one_buffer():
    pcm = (make_audio() * 32768).astype(np.int16)

    def iter_chunks():
        buffer = np.empty(320, np.int16)
        for buffer[:] in pcm.reshape(-1, 320):
            yield buffer

    utterances = list(rtclf.iter_utterances(iter_chunks(), 16_000, model=MODEL))
    assert_utterances_match(utterances, pcm / np.float32(32768))


def test_events_come_as_soon_as_their_durations_have_passed():
    detector = rtclf.UtteranceDetector(16_000, model=MODEL, min_speech_s=0.2, min_silence_s=0.5)
    chunks = make_audio().reshape(-1, 80)
    timed = [
        (index * 0.005, event) for index, chunk in enumerate(chunks, 1) for event in detector.process(chunk)
    ]
    assert [time_s for time_s, _ in timed] == pytest.approx([0.8, 1.6, 2.4, 3.5, 4.2], abs=0.03)
    events = [event for _, event in timed] + detector.flush()
    assert [event.kind for event in events] == ["start", "end"] * 3
    assert [event.time_s for event in events] == [
        time_s for end in events[1::2] for time_s in end.utterance[:2]
    ]


@pytest.mark.parametrize("seed", range(8))
def test_random_streams_give_ordered_utterances_that_lose_no_speech(seed):
    rng = np.random.default_rng(seed)
    intervals_s = np.cumsum(rng.choice([0.1, 0.3, 0.7, 2.5], 12)).reshape(-1, 2)
    audio = make_audio(intervals_s, intervals_s.max() + 0.5)
    options = {"pre_roll_s": rng.uniform(0, 0.6), "min_silence_s": rng.uniform(0, 0.5), "min_speech_s": 0.05}
    chunks = split_randomly(audio, int(rng.choice([300, 30_000])))
    events = list(rtclf.iter_speech_events(chunks, 16_000, model=MODEL, max_speech_s=1.5, **options))
    assert [event.kind for event in events] == ["start", "end"] * (len(events) // 2)
    assert (np.diff([event.time_s for event in events]) >= 0).all()
    is_covered = np.zeros(len(audio), bool)
    for start, end in zip(events[::2], events[1::2], strict=True):
        span = slice(round(start.time_s * 16_000), round(end.time_s * 16_000))
        assert 0 < len(end.utterance.samples) <= 24_000
        np.testing.assert_array_equal(end.utterance.samples, audio[span])
        is_covered[span] = True
    assert is_covered[abs(audio) > 0.05].all()


@pytest.mark.parametrize("seed", range(8))
def test_buffering_delays_no_event(seed):
    rng = np.random.default_rng(seed)
    intervals_s = np.cumsum(rng.choice([0.04, 0.1, 0.3, 0.7, 2.5], 16)).reshape(-1, 2)
    audio = make_audio(intervals_s, intervals_s.max() + 1)
    options = {"min_silence_s": rng.uniform(0, 0.6), "min_speech_s": rng.uniform(0, 0.3), "max_speech_s": 1.5}
    detector = rtclf.UtteranceDetector(16_000, model=MODEL, **options)
    classifier = rtclf.Classifier(16_000, model=MODEL)
    gate, event_count = SpeechGate(classifier.schema, **options), 0
    for index, frame in enumerate(audio[: len(audio) // 192 * 192].reshape(-1, 192)):
        expected = gate.push(FrameBatch(index, classifier.process(frame), frame[None]))
        assert [event[:2] for event in detector.process(frame)] == [event[:2] for event in expected]
        event_count += len(expected)
    assert event_count >= 4


@pytest.mark.parametrize("intervals_s", [[], [(0, 1)]], ids=["silence", "endless speech"])
def test_buffer_is_bounded(intervals_s):
    chunk = make_audio(intervals_s, 1.0)
    detector = rtclf.UtteranceDetector(16_000, model=MODEL)
    detector.process(chunk)
    tracemalloc.start()
    try:
        for _ in range(200):  # 13 MB of audio
            detector.process(chunk)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < (6e6 if intervals_s else 1e6)


@pytest.mark.parametrize("wrap", [iter, iter_async], ids=["iterable", "asynchronous iterable"])
def test_async_for_gives_the_same_utterances(wrap):
    audio = make_audio()
    utterances = rtclf.iter_utterances(wrap(np.split(audio, 20)), 16_000, model=MODEL)
    assert_utterances_match(asyncio.run(collect_async(utterances)), audio)


@pytest.mark.parametrize("is_async", [False, True])
def test_timeout_neither_blocks_the_event_loop_nor_loses_audio(is_async):
    audio, may_continue = make_audio(), threading.Event()

    def iter_chunks():
        yield audio[:12_000]
        may_continue.wait(60)
        yield audio[12_000:]

    async def iter_chunks_async():
        yield audio[:12_000]
        await asyncio.to_thread(may_continue.wait, 60)
        yield audio[12_000:]

    async def collect_after_timeout():
        utterances = rtclf.iter_utterances(
            iter_chunks_async() if is_async else iter_chunks(), 16_000, model=MODEL
        )
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(utterances), 0.05)
        may_continue.set()
        return await collect_async(utterances)

    assert_utterances_match(asyncio.run(collect_after_timeout()), audio)


def test_source_error_comes_after_the_open_utterance():
    def iter_chunks():
        yield make_audio()[:16_000]
        raise ConnectionResetError

    utterances = rtclf.iter_utterances(iter_chunks(), 16_000, model=MODEL)
    assert next(utterances).end_s == pytest.approx(1, abs=FRAME_S)
    with pytest.raises(ConnectionResetError):
        next(utterances)


def test_invalid_chunk_raises_and_leaves_the_stream_unchanged():
    audio = make_audio()
    chunks = [audio[:12_000], np.full(500, np.nan), b"\0\0", audio[12_000:]]
    utterances = rtclf.iter_utterances(chunks, 16_000, model=MODEL)
    for message in ("finite", "frombuffer"):
        with pytest.raises(ValueError, match=message):
            next(utterances)
    assert_utterances_match(list(utterances), audio)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "kates"}, "speech_probability.*default"),
        ({"pre_roll_s": -1}, "pre_roll_s .* got -1"),
        ({"pre_roll_s": 2, "max_speech_s": 2}, "max_speech_s .* got 2 with pre_roll_s=2"),
        ({"threshold": 2}, "threshold .* got 2"),
    ],
)
def test_invalid_option_raises_before_iteration(options, message):
    with pytest.raises(ValueError, match=message):
        rtclf.iter_utterances([], 16_000, **{"model": MODEL} | options)


def test_plain_loop_over_an_asynchronous_source_names_async_for():
    with pytest.raises(TypeError, match="async for"):
        list(rtclf.iter_utterances(iter_async([]), 16_000, model=MODEL))


@pytest.mark.parametrize("rate_hz", [16_000, 48_000])
@pytest.mark.parametrize("is_async", [False, True])
def test_microphone_yields_utterances_with_their_audio(monkeypatch, rate_hz, is_async):
    audio = make_audio(duration_s=5.2, rate_hz=rate_hz)
    SimulatedDevice(monkeypatch, audio, rate_hz)
    with rtclf.listen(model=MODEL, duration_s=5) as microphone:
        iterator = microphone.iter_utterances()
        utterances = asyncio.run(collect_async(iterator)) if is_async else list(iterator)
    assert_utterances_match(utterances, soxr.resample(audio, rate_hz, 16_000), tolerance=1e-5)


def test_microphone_yields_an_utterance_once_min_silence_has_passed(monkeypatch):
    device = SimulatedDevice(monkeypatch, make_audio())
    with rtclf.listen(model=MODEL) as microphone:
        next(microphone.iter_utterances(min_silence_s=0.3))
    assert device.now_s == pytest.approx(1.1 + 0.3, abs=0.04)


def test_busy_consumer_that_restarts_its_loop_loses_no_utterance(monkeypatch):
    device = SimulatedDevice(monkeypatch, make_audio())
    with rtclf.listen(model=MODEL, duration_s=5) as microphone:
        device.sleep(40)
        utterances = [next(microphone.iter_utterances()) for _ in SPEECH_INTERVALS_S]
    assert_utterances_match(utterances, make_audio())


@pytest.mark.parametrize("rate_hz", [16_000, 48_000])
def test_dropout_splits_an_utterance(monkeypatch, rate_hz):
    SimulatedDevice(monkeypatch, make_audio([(0.6, 3)], 4, rate_hz), rate_hz, [(1.5, 2, "pause")])
    with rtclf.listen(model=MODEL, duration_s=4) as microphone:
        first, second = microphone.iter_utterances()
    assert (first.end_s, second.start_s) == pytest.approx((1.5, 2), abs=0.02)
    assert len(second.samples) == round((second.end_s - second.start_s) * 16_000)


@pytest.mark.parametrize("rate_hz", [16_000, 48_000])
@pytest.mark.parametrize("reconnect", [False, True])
def test_unplugging_yields_the_open_utterance_at_once(monkeypatch, rate_hz, reconnect):
    device = SimulatedDevice(monkeypatch, make_audio(rate_hz=rate_hz), rate_hz, [(1, 99, "unplug")])
    with rtclf.listen(model=MODEL, reconnect=reconnect) as microphone:
        utterances = microphone.iter_utterances()
        assert next(utterances).end_s == pytest.approx(1, abs=0.02)
        assert device.now_s < 1.2
        if not reconnect:
            with pytest.raises(MicrophoneError, match="disconnected"):
                next(utterances)


def test_documented_example_feeds_the_recogniser(monkeypatch, capsys):
    page = (Path(__file__).parents[3] / "docs/microphone.md").read_text("utf-8")
    [example] = re.findall(r"```py\n([^`]*faster_whisper[^`]*)```", page)
    recogniser = SimpleNamespace(transcribe=lambda audio: ([SimpleNamespace(text=str(audio.dtype))], None))
    monkeypatch.setitem(sys.modules, "faster_whisper", SimpleNamespace(WhisperModel=lambda name: recogniser))
    SimulatedDevice(monkeypatch, make_audio())
    listen = rtclf.listen
    monkeypatch.setattr(rtclf, "listen", lambda: listen(model=MODEL, duration_s=5))
    exec(example, {})
    assert capsys.readouterr().out.split()[1::2] == ["float32"] * 3
