"""The segment type, and the interface of the decoders."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..chain.constants import FRAME_SAMPLES, RATE_HZ
from ..estimates import Estimates


class Segment(NamedTuple):
    """A labelled time interval. Both times are multiples of the 12 ms frame."""

    start_s: float
    end_s: float
    label: str
    confidence: float  # from 0 to 1


def frames_to_seconds(frame_count: float) -> float:
    return frame_count * FRAME_SAMPLES / RATE_HZ


def seconds_to_frames(duration_s: float) -> int:
    return round(duration_s * RATE_HZ / FRAME_SAMPLES)


def split_at_gaps(estimates: Estimates) -> Iterator[tuple[int, Estimates]]:
    """Yield each run of consecutive frames, after the index of its first frame."""
    frames = estimates.frames
    if not len(frames):
        return
    if frames[-1] - frames[0] == len(frames) - 1:
        yield int(frames[0]), estimates
        return
    edges = [0, *(np.flatnonzero(np.diff(frames) != 1) + 1).tolist(), len(frames)]
    for start, end in itertools.pairwise(edges):
        yield int(frames[start]), estimates[start:end]


class Decoder:
    """Turns one stream's estimates into segments. The result does not depend on the chunking.

    Lost audio, which is a jump in `time_s`, ends the open segment and belongs to no segment.
    """

    _next_frame: int | None = None  # None before the first frame and after flush()

    def push(self, estimates: Estimates) -> list[Segment]:
        """Consume any number of frames, and return the segments that they complete."""
        segments = []
        for first_frame, run in split_at_gaps(estimates):
            if first_frame != self._next_frame:
                segments += self.flush()
                self._start_run(first_frame)
            segments += self._decode_frames(run, first_frame)
            self._next_frame = first_frame + len(run)
        return segments

    def flush(self) -> list[Segment]:
        """End the stream and return its remaining segments. The decoder can then start another stream."""
        end_frame, self._next_frame = self._next_frame, None
        return [] if end_frame is None else self._end_run(end_frame)

    def decode(self, chunks: Iterable[Estimates]) -> Iterator[Segment]:
        """Yield the segments of a whole stream, each as soon as it is complete."""
        for estimates in chunks:
            yield from self.push(estimates)
        yield from self.flush()

    @property
    def open_label(self) -> str:
        """The label of the segment in progress, if `open_start_s` is not None."""
        raise NotImplementedError

    @property
    def open_start_s(self) -> float | None:
        """The `start_s` of the segment in progress, from when it is certain to be returned; else None."""
        raise NotImplementedError

    @property
    def decided_s(self) -> float:
        """The segment in progress lasts at least until this time, and no other one starts before it."""
        raise NotImplementedError

    def _start_run(self, first_frame: int) -> None:
        raise NotImplementedError

    def _decode_frames(self, estimates: Estimates, first_frame: int) -> list[Segment]:
        raise NotImplementedError

    def _end_run(self, end_frame: int) -> list[Segment]:
        raise NotImplementedError
