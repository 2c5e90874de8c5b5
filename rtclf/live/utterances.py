"""Utterances: the speech segments of a stream, with their audio, as soon as each has ended."""

import math
import threading
from collections.abc import AsyncIterable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..audio.conversion import MonoConverter
from ..audio.validation import Floats
from ..chain.constants import FRAME_SAMPLES, RATE_HZ
from ..classifier import Classifier
from ..model.schema import OutputSchema
from ..model.serialization import ModelSource
from ..segmentation.activity import SpeechDecoder
from ..segmentation.base import Segment, frames_to_seconds, seconds_to_frames
from .frame_batch import FRAME_BYTES, BatchClassifier, FrameBatch
from .stream_iterator import StreamIterator, create_chunk_reader

MAX_PRE_ROLL_S = 60.0
_MAX_BUFFERED_FRAMES = 32

Chunks = Iterable[ArrayLike] | AsyncIterable[ArrayLike]


class Utterance(NamedTuple):
    """The audio from `start_s` to `end_s`, pre-roll included, as mono float32 at 16 kHz."""

    start_s: float
    end_s: float
    samples: Floats


class SpeechEvent(NamedTuple):
    """The start or the end of an utterance. The two kinds alternate."""

    kind: Literal["start", "end"]
    time_s: float  # the utterance's start_s or end_s
    utterance: Utterance | None = None  # set for "end"


class SpeechGate:
    """Turns frame batches into events, and buffers only the audio that an utterance may still need.

    `UtteranceDetector` documents the options.
    """

    def __init__(
        self,
        schema: OutputSchema,
        *,
        pre_roll_s: float = 0.1,
        max_speech_s: float | None = 30.0,
        **options: Any,
    ) -> None:
        schema.require_field("speech_probability")
        if not 0 <= pre_roll_s <= MAX_PRE_ROLL_S:
            raise ValueError(f"pre_roll_s must be in the range [0, {MAX_PRE_ROLL_S:g}] s, got {pre_roll_s}")
        self._pre_roll_frames = math.ceil(pre_roll_s * RATE_HZ / FRAME_SAMPLES - 1e-6)
        self._decoder = SpeechDecoder(max_speech_s=max_speech_s, **options)
        if max_speech_s is not None:  # the limit includes the pre-roll: recognisers have a fixed window
            try:
                max_segment_s = max_speech_s - frames_to_seconds(self._pre_roll_frames)
                self._decoder = SpeechDecoder(max_speech_s=max_segment_s, **options)
            except ValueError:
                raise ValueError(
                    "max_speech_s must exceed the sum of pre_roll_s, padding_s and min_speech_s,"
                    f" got {max_speech_s} with pre_roll_s={pre_roll_s}"
                ) from None
        self._buffer = bytearray()  # unlike an array, it grows and shrinks at the front in constant time
        self._first_frame = 0  # of the buffer
        self._is_open = False

    def push(self, batch: FrameBatch) -> list[SpeechEvent]:
        """Return the events that `batch` causes. A gap ends the open utterance."""
        events = []
        if len(batch.samples):
            if batch.first_frame != self._first_frame + len(self._buffer) // FRAME_BYTES:
                events += self.flush()
                self._buffer.clear()
                self._first_frame = batch.first_frame
            self._buffer += batch.samples.tobytes()
            events += self._cut_utterances(self._decoder.push(batch.estimates))
            self._discard_frames(seconds_to_frames(self._decoder.earliest_start_s) - self._pre_roll_frames)
            if not self._is_open and self._decoder.open_start_s is not None:
                events.append(self._open_utterance())
        return events + self.flush() if batch.is_last else events

    def flush(self) -> list[SpeechEvent]:
        """End the open utterance, if there is one."""
        return self._cut_utterances(self._decoder.flush())

    def count_frames_to_event(self) -> int:
        """Return the smallest number of further frames that could cause an event."""
        return self._decoder.count_frames_to_event()

    def _cut_utterances(self, segments: list[Segment]) -> list[SpeechEvent]:
        events = []
        for segment in segments:
            self._discard_frames(seconds_to_frames(segment.start_s) - self._pre_roll_frames)
            if not self._is_open:
                events.append(self._open_utterance())
            end_frame = seconds_to_frames(segment.end_s)
            samples = np.frombuffer(self._buffer[: (end_frame - self._first_frame) * FRAME_BYTES], np.float32)
            utterance = Utterance(frames_to_seconds(self._first_frame), segment.end_s, samples)
            events.append(SpeechEvent("end", segment.end_s, utterance))
            self._discard_frames(end_frame)  # so the next pre-roll cannot repeat this audio
            self._is_open = False
        return events

    def _open_utterance(self) -> SpeechEvent:
        self._is_open = True
        return SpeechEvent("start", frames_to_seconds(self._first_frame))

    def _discard_frames(self, stop_frame: int) -> None:
        if stop_frame > self._first_frame:
            del self._buffer[: (stop_frame - self._first_frame) * FRAME_BYTES]
            self._first_frame = stop_frame


class UtteranceDetector:
    """Finds the utterances in one stream. The result does not depend on the chunking.

    Args:
        sample_rate: The input's rate in Hz.
        channels: The input's channel count.
        model: "default", a path or a loaded Model. It must have the activity head.
        **options: `pre_roll_s` (0.1) is the audio added before each padded speech segment, back to the
            previous utterance at most. `max_speech_s` (30) limits an utterance's length, and so the buffer.
            `threshold`, `min_speech_s`, `min_silence_s` and `padding_s` are those of `segment_speech`.
    """

    def __init__(
        self, sample_rate: float, channels: int = 1, model: ModelSource = "default", **options: Any
    ) -> None:
        converter = MonoConverter(sample_rate, channels, low_latency=True)
        classifier = Classifier(RATE_HZ, 1, model)
        self._classifier = BatchClassifier(converter, classifier)
        self._gate = SpeechGate(classifier.schema, **options)
        self._min_frame_count = 0
        self._lock = threading.RLock()

    def process(self, samples: ArrayLike) -> list[SpeechEvent]:
        """Take any number of samples, (n,) or (n, channels), and return the events that they cause.

        Invalid samples raise ValueError and leave the stream unchanged.
        """
        with self._lock:
            # A batch has a fixed cost, so audio waits for as long as it cannot cause an event.
            if self._classifier.buffer_samples(samples) < self._min_frame_count:
                return []
            events = self._gate.push(self._classifier.classify_buffer())
            self._min_frame_count = min(self._gate.count_frames_to_event(), _MAX_BUFFERED_FRAMES)
            return events

    def flush(self) -> list[SpeechEvent]:
        """End the open utterance, as at the end of the stream. Further input continues the stream's time."""
        with self._lock:
            self._min_frame_count = 0
            return self._gate.push(self._classifier.flush())


def iter_speech_events(
    chunks: Chunks, sample_rate: float, channels: int = 1, model: ModelSource = "default", **options: Any
) -> StreamIterator[SpeechEvent]:
    """Return an iterator, for `for` or `async for`, over the start and the end of each utterance.

    `chunks` is an iterable or an asynchronous iterable of arrays, (n,) or (n, channels). The other parameters
    are those of `UtteranceDetector`.
    """
    detector = UtteranceDetector(sample_rate, channels, model, **options)
    return StreamIterator(create_chunk_reader(_as_chunks(chunks)), detector.process, detector.flush)


def iter_utterances(
    chunks: Chunks, sample_rate: float, channels: int = 1, model: ModelSource = "default", **options: Any
) -> StreamIterator[Utterance]:
    """Like `iter_speech_events`, but yield each Utterance, as soon as `min_silence_s` has passed."""
    detector = UtteranceDetector(sample_rate, channels, model, **options)
    return StreamIterator(
        create_chunk_reader(_as_chunks(chunks)),
        lambda samples: select_utterances(detector.process(samples)),
        lambda: select_utterances(detector.flush()),
    )


def select_utterances(events: list[SpeechEvent]) -> list[Utterance]:
    return [event.utterance for event in events if event.utterance]


def _as_chunks(chunks: Chunks) -> Chunks:
    """Take an array for one chunk: iterating over it would take each row of channels for a chunk."""
    return [chunks] if isinstance(chunks, np.ndarray) else chunks
