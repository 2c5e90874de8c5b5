"""Reading recordings: at their own rate and channels, or as mono at the chain's rate."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..audio.conversion import MonoConverter
from ..audio.validation import (
    MAX_CHANNELS,
    Floats,
    SampleValueError,
    to_array,
    to_audio_array,
    validate_channels,
    validate_rate,
    validate_samples,
)
from ..chain.constants import FRAME_S, RATE_HZ
from .decoding import decode_batches
from .names import FileSource, get_display_name, is_file_source
from .options import DEFAULT_OPTIONS, ReadOptions
from .timeline import Batch

Source = FileSource | ArrayLike

BATCH_VALUES = 1 << 18
MAX_FILLED_GAP_S = 3600.0


class MonoChunk(NamedTuple):
    """Consecutive mono samples at 16 kHz."""

    samples: Floats
    start_sample: int  # later than the previous chunk's end after a gap


def read_chunks(source: FileSource, channel: int | None = None, **options: Any) -> Iterator[Floats]:
    """Stream a recording as mono float32 at 16 kHz, in constant memory.

    Args:
        source: A local path, "-" for standard input, or a binary file object.
        channel: Use only this channel, counted from 1. By default all are downmixed.
        **options: `track`, `raw_format`, `sample_rate` and `raw_channels`, as for `rtclf.classify`.

    Gaps of up to an hour in all are filled with zeros, so sample i lies at i / 16000 s of the file's time. A
    damaged recording logs a warning. An unusable one raises ValueError or OSError.
    """
    sample_count = filled_count = 0
    for samples, start_sample in convert_batches(
        read_batches(source, ReadOptions(channel=channel, **options))
    ):
        filled_count += start_sample - sample_count
        if filled_count > MAX_FILLED_GAP_S * RATE_HZ:
            raise ValueError(
                f"{get_display_name(source)}: its gaps must total at most {MAX_FILLED_GAP_S:g} s to be filled"
                f" with silence, not {filled_count / RATE_HZ:.0f} s"
            )
        for index in range(sample_count, start_sample, BATCH_VALUES):
            yield np.zeros(min(BATCH_VALUES, start_sample - index), np.float32)
        sample_count = start_sample + len(samples)
        yield samples


def read_mono(source: FileSource) -> Floats:
    """Return all of `read_chunks(source)` as one array."""
    return np.concatenate(list(read_chunks(source)))


def read_batches(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Batch]:
    """Stream a file or an array at its own rate and sample type, with every channel or `options.channel`.

    The rate and the channel count can change between batches.
    """
    if not is_file_source(source):
        yield from _split_array(source, options)
        return
    if options.raw_format:
        validate_rate(options.sample_rate)
        validate_channels(1 if options.raw_channels is None else options.raw_channels)
    elif options.sample_rate is not None:
        raise ValueError("sample_rate is for arrays and raw PCM (raw_format): a file states its own")
    duration_s = 0.0
    try:
        for batch in decode_batches(source, options):
            validate_rate(batch.rate_hz)
            samples = select_channel(batch.samples, options.channel)
            if samples.dtype.kind == "f":
                with _locate_invalid_sample(batch):
                    validate_samples(samples)
            duration_s += len(samples) / batch.rate_hz
            yield batch._replace(samples=samples)
        if duration_s < FRAME_S:
            raise ValueError(f"is too short: one frame takes {FRAME_S * 1000:g} ms")
    except ValueError as error:
        raise ValueError(f"{get_display_name(source)}: {error}") from error


def convert_batches(batches: Iterable[Batch]) -> Iterator[MonoChunk]:
    """Downmix and resample batches, and keep their times. No chunk is empty."""
    converter, position, end_s = MonoConverter(RATE_HZ), 0, 0.0
    for batch in batches:
        is_after_gap = batch.start_s > end_s + 1e-3
        has_new_format = (batch.rate_hz, batch.samples.shape[1]) != (
            converter.sample_rate,
            converter.channels,
        )
        if is_after_gap or has_new_format:
            if len(samples := converter.flush()):
                yield MonoChunk(samples, position)
            position = max(position + len(samples), round(batch.start_s * RATE_HZ) if is_after_gap else 0)
        if has_new_format:
            converter = MonoConverter(batch.rate_hz, batch.samples.shape[1])
        with _locate_invalid_sample(batch):
            samples = converter.process(batch.samples)
        if len(samples):
            yield MonoChunk(samples, position)
        position, end_s = position + len(samples), batch.end_s
    if len(samples := converter.flush()):
        yield MonoChunk(samples, position)


def select_channel(samples: np.ndarray, channel: int | None) -> np.ndarray:
    """Return (n, channels) samples unchanged, or only `channel`, counted from 1, as (n, 1)."""
    validate_channels(samples.shape[1])
    if channel is None:
        return samples
    if channel not in range(1, samples.shape[1] + 1):
        raise ValueError(f"there is no channel {channel!r}, only {samples.shape[1]} counted from 1")
    return samples[:, int(channel) - 1, None]


@contextmanager
def _locate_invalid_sample(batch: Batch) -> Iterator[None]:
    """Count an invalid sample's index from the start of the recording."""
    try:
        yield
    except SampleValueError as error:
        raise SampleValueError(round(batch.start_s * batch.rate_hz) + error.index, error.value) from None


def _split_array(source: Any, options: ReadOptions) -> Iterator[Batch]:
    if isinstance(source, bytes):
        raise ValueError(
            "bytes have no sample type: pass io.BytesIO(data) for a file, or np.frombuffer for samples"
        )
    samples = to_array(source)
    if samples.dtype.kind in "OSU":
        raise ValueError(
            f"source must be one path, file object or array of samples, not {type(source).__name__}"
        )
    if options.sample_rate is None:
        raise ValueError("an array of samples needs its sample_rate")
    if options.track is not None or options.raw_format is not None:
        raise ValueError("track and raw_format are for files, not arrays")
    validate_rate(options.sample_rate)
    if samples.ndim == 2 and 0 < samples.shape[0] <= MAX_CHANNELS < samples.shape[1]:
        samples = samples.T
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < samples.shape[1] <= MAX_CHANNELS):
        raise ValueError(
            f"samples must have shape (n,), (n, channels) or (channels, n), with 1 to {MAX_CHANNELS}"
            f" channels, not {samples.shape}"
        )
    samples = select_channel(samples[:, None] if samples.ndim == 1 else samples, options.channel)
    samples = to_audio_array(samples, samples.shape[1])
    row_count = BATCH_VALUES // samples.shape[1]
    for start in range(0, len(samples), row_count):
        yield Batch(samples[start : start + row_count], options.sample_rate, start / options.sample_rate)
