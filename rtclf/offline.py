"""Classifying a recording: a file, a pipe or an array."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeVar

from numpy.typing import ArrayLike

from .chain.constants import FRAME_SAMPLES, RATE_HZ
from .classifier import Classifier
from .estimates import Estimates
from .front_end import Analysis
from .model.serialization import ModelSource
from .sources.files import Source, convert_batches, read_batches, select_channel
from .sources.options import DEFAULT_OPTIONS, ReadOptions
from .sources.timeline import Batch

RESET_GAP_S = 5.0  # as after silence of this length, the audio that follows is unrelated

Result = TypeVar("Result", Estimates, Analysis, covariant=True)


class Processor(Protocol[Result]):
    """A Classifier or a FrontEnd for mono at 16 kHz."""

    def process(self, samples: ArrayLike) -> Result: ...

    def reset(self) -> None: ...


def classify(
    source: Source,
    *,
    sample_rate: float | None = None,
    model: ModelSource = "default",
    channel: int | None = None,
    track: int | None = None,
    raw_format: str | None = None,
    raw_channels: int | None = None,
    **classifier_options: Any,
) -> Estimates:
    """Classify a whole recording. A file is streamed, so only the result grows with its length.

    Args:
        source: A local audio or video file, "-" for standard input, a binary file object, or an array of
            shape (n,), (n, channels) or (channels, n).
        sample_rate: The rate in Hz of an array or of raw PCM.
        model: "default", "kates", a path or a Model.
        channel: Use only this channel, counted from 1. By default all are downmixed.
        track: Use only this audio track, counted from 1. By default, the file's default track.
        raw_format: The sample format of PCM without a header, such as "s16le" or "f32le".
        raw_channels: The number of interleaved channels of raw PCM. By default 1.
        **classifier_options: As for Classifier.

    Returns:
        One row for each 12 ms frame. `time_s` is the file's time, and jumps where audio is missing.
    """
    options = ReadOptions(sample_rate, channel, track, raw_format, raw_channels)
    classifier = Classifier(RATE_HZ, model=model, **classifier_options)
    return Estimates.concatenate(list(process_source(classifier, source, options)) or [classifier.flush()])


def iter_estimates(source: Source, **keywords: Any) -> Iterator[Estimates]:
    """Yield the result of `classify(source, **keywords)` in chunks, in constant memory."""
    options = ReadOptions(
        **{field.name: keywords.pop(field.name, None) for field in dataclasses.fields(ReadOptions)}
    )
    return process_source(Classifier(RATE_HZ, **keywords), source, options)


def process_source(
    processor: Processor[Result], source: Source, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Result]:
    """Stream `source` through `processor`, as `process_batches` does."""
    return process_batches(processor, read_batches(source, options))


def process_batches(
    processor: Processor[Result], batches: Iterable[Batch], channel: int | None = None
) -> Iterator[Result]:
    """Reset `processor`, and yield its results with frames numbered by the recording's time.

    Each result has one or more consecutive frames. Frames in a gap are missing between two results.
    """
    if channel is not None:
        batches = (batch._replace(samples=select_channel(batch.samples, channel)) for batch in batches)
    processor.reset()
    processed_count = end_sample = 0
    for samples, start_sample in convert_batches(batches):
        if start_sample - end_sample >= RESET_GAP_S * RATE_HZ:
            processor.reset()
            processed_count = 0
        frame_offset = round((start_sample - processed_count) / FRAME_SAMPLES)
        result = processor.process(samples)
        processed_count, end_sample = processed_count + len(samples), start_sample + len(samples)
        if len(result if isinstance(result, Estimates) else result.estimates):
            yield _shift_frames(result, frame_offset) if frame_offset else result


def _shift_frames(result: Any, frame_offset: int) -> Any:
    if isinstance(result, Analysis):
        return dataclasses.replace(result, estimates=_shift_frames(result.estimates, frame_offset))
    return Estimates(result.schema, result.table, int(result.frames[0]) + frame_offset)
