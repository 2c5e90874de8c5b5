"""Segments of a recording as audio files, cut in one pass at the source's rate and channel count."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av
import numpy as np

from ..atomic import replacing
from ..estimates import Estimates
from ..segmentation.base import Decoder, Segment
from ..sources.timeline import Batch

# By the samples' dtype: FFmpeg's sample format, and the WAV codec that stores it without loss.
_ENCODINGS = {
    "uint8": ("u8", "pcm_u8"),
    "int16": ("s16", "pcm_s16le"),
    "int32": ("s32", "pcm_s32le"),
    "float32": ("flt", "pcm_f32le"),
    "float64": ("dbl", "pcm_f64le"),
}
MAX_FLAC_CHANNELS = 8


class AudioQueue:
    """The source audio that is not yet cut."""

    def __init__(self) -> None:
        self._batches: deque[Batch] = deque()
        self._offset = 0  # samples already taken from the first batch

    def append_batch(self, batch: Batch) -> None:
        self._batches.append(batch)

    def pop_batches(self, end_s: float) -> Iterator[Batch]:
        """Remove and yield the audio before `end_s`."""
        while self._batches:
            batch, start = self._batches[0], self._offset
            end = min(round((end_s - batch.start_s) * batch.rate_hz), len(batch.samples))
            if end > start:
                self._offset = end
                yield Batch(batch.samples[start:end], batch.rate_hz, batch.start_s + start / batch.rate_hz)
            if end < len(batch.samples):
                return
            self._batches.popleft()
            self._offset = 0


class ClipFile:
    """One WAV or FLAC file, by the suffix of `path`. It appears under that name when it is closed."""

    def __init__(self, path: Path, first_batch: Batch) -> None:
        self.path, self.start_s, self.end_s = path, first_batch.start_s, first_batch.start_s
        self.audio_format = get_audio_format(first_batch)
        rate_hz, channel_count, dtype_name = self.audio_format
        self._sample_format, codec = _ENCODINGS[dtype_name]
        self._layout = {1: "mono", 2: "stereo"}.get(channel_count, f"{channel_count} channels")
        self._sample_count = 0
        container_name = path.suffix[1:]
        if container_name == "flac" and channel_count > MAX_FLAC_CHANNELS:
            raise ValueError(f"FLAC has at most {MAX_FLAC_CHANNELS} channels, got {channel_count}: use WAV")
        with ExitStack() as stack:
            file = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
            options = {"fflags": "+bitexact"} | ({"rf64": "auto"} if container_name == "wav" else {})
            self._container = stack.enter_context(av.open(file, "w", container_name, options))
            if container_name == "flac":  # "s32" is 24 bits there
                codec, stored_format = "flac", "s16" if dtype_name in ("uint8", "int16") else "s32"
            else:
                stored_format = self._sample_format
            self._stream: Any = self._container.add_stream(
                codec, rate_hz, layout=self._layout, format=stored_format
            )
            self._resources = stack.pop_all()

    def write_batch(self, batch: Batch) -> None:
        interleaved = np.ascontiguousarray(batch.samples).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(interleaved, self._sample_format, self._layout)
        frame.sample_rate, frame.pts = self.audio_format[0], self._sample_count
        self._sample_count += len(batch.samples)
        self.end_s = self.start_s + self._sample_count / batch.rate_hz
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._resources:
            self._container.mux(self._stream.encode(None))


def get_audio_format(batch: Batch) -> tuple[int, int, str]:
    """Return the rate, channel count and dtype name, which are constant within a clip."""
    return round(batch.rate_hz), batch.samples.shape[1], batch.samples.dtype.name


class ClipCutter:
    """Writes one recording's segments as files. It holds only the audio that `decoder` has not decided.

    Args:
        decoder: Finds the segments.
        label: Only segments with this label are written.
        get_next_path: Returns the path of the next file.
        on_clip: Is called with each complete file's path and segment.
    """

    def __init__(
        self,
        decoder: Decoder,
        label: str,
        get_next_path: Callable[[], Path],
        on_clip: Callable[[Path, Segment], None],
    ) -> None:
        self._decoder, self._label = decoder, label
        self._get_next_path, self._on_clip = get_next_path, on_clip
        self._queue = AudioQueue()
        self._clips: list[ClipFile] = []  # of the open segment: several if the source changes its format

    def add_batch(self, batch: Batch) -> Batch:
        """Queue source audio, before its estimates are added. Return it."""
        self._queue.append_batch(batch)
        return batch

    def add_estimates(self, estimates: Estimates) -> None:
        decoder = self._decoder
        self._write_segments(decoder.push(estimates))
        if decoder.open_start_s is not None and decoder.open_label == self._label:
            self._write_audio(decoder.open_start_s, decoder.decided_s)
        else:
            deque(self._queue.pop_batches(decoder.decided_s), maxlen=0)

    def close(self) -> None:
        """End the recording, and complete the open segment's file."""
        self._write_segments(self._decoder.flush())

    def _write_segments(self, segments: list[Segment]) -> None:
        for segment in segments:
            if segment.label == self._label:
                self._write_audio(segment.start_s, segment.end_s)
                clips, self._clips = self._clips, []
                for clip in clips:
                    clip.close()
                    self._on_clip(clip.path, segment._replace(start_s=clip.start_s, end_s=clip.end_s))

    def _write_audio(self, start_s: float, end_s: float) -> None:
        deque(self._queue.pop_batches(start_s), maxlen=0)
        for batch in self._queue.pop_batches(end_s):
            if not self._clips or self._clips[-1].audio_format != get_audio_format(batch):
                self._clips.append(ClipFile(self._get_next_path(), batch))
            self._clips[-1].write_batch(batch)
