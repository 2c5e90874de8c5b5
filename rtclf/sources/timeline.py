"""Aligning decoded frames with their time stamps, and joining them into batches."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import av
import numpy as np
from av.stream import Stream
from numpy.typing import NDArray

# Time is the sample count, corrected where the time stamps differ from it by more than TOLERANCE_S for
# CONFIRMATION_S. A shorter difference is jitter or a corrupt time stamp.
TOLERANCE_S = 0.05
CONFIRMATION_S, MAX_PENDING_FRAMES = 1.0, 100
BATCH_SAMPLES = 1 << 17  # a decoder's frames are too short for a NumPy call each
RESTART_S = 0.5  # time stamps that go back by more than this have restarted, as in joined recordings


class Batch(NamedTuple):
    """Consecutive samples of a recording."""

    samples: NDArray[Any]  # (n, channels): floats, or integer PCM of up to 32 bits
    rate_hz: float
    start_s: float  # later than the previous batch's end after a gap

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / self.rate_hz


class _PendingFrame(NamedTuple):
    frame: av.AudioFrame
    stamp_s: float | None
    error_s: float | None


class Timeline:
    """Turns one track's frames into batches, which collect in `batches`."""

    def __init__(self, start_s: float = 0.0) -> None:
        self.batches: list[Batch] = []
        self.batch_samples = BATCH_SAMPLES  # a batch is complete once it has this many
        self.end_s = start_s
        self.gap_count, self.gap_total_s, self.first_gap_s = 0, 0.0, 0.0
        self.overlap_total_s = 0.0
        self._fifo, self._batch_start_s = av.AudioFifo(), start_s
        self._origin_s = math.inf  # the time stamp of time 0
        self._is_new_clock, self._min_error_s = True, -RESTART_S
        self._pending: list[_PendingFrame] = []
        self._pending_s = 0.0

    def start_clock(self, streams: Sequence[Stream]) -> None:
        """Continue with the time stamps of `streams`, the earliest of which starts now."""
        starts_s = [
            float(stream.start_time * stream.time_base) for stream in streams if stream.start_time is not None
        ]
        self._origin_s, self._is_new_clock = min(starts_s, default=math.inf) - self.end_s, True
        # Overlapping audio is cut only to stay in step with a picture.
        self._min_error_s = -TOLERANCE_S if any(stream.type == "video" for stream in streams) else -RESTART_S

    def add_frame(self, frame: av.AudioFrame, stamp_s: float | None) -> None:
        """Add the next frame and its time stamp."""
        if self._pending or (
            stamp_s is not None
            and (
                self._is_new_clock
                or not self._min_error_s <= stamp_s - self._origin_s - self.end_s <= TOLERANCE_S
            )
        ):
            self._align_frame(frame, stamp_s)
            if len(self._pending) >= MAX_PENDING_FRAMES or self._pending_s >= CONFIRMATION_S:
                self._apply_correction()
        else:
            self._write_frame(frame)

    def flush(self) -> None:
        """Complete a batch with all frames so far."""
        while self._pending:
            # The end of the stream cuts the confirmation short, so only a clear jump counts.
            is_clear = len(self._pending) > 1 and abs(self._get_confirmed_error_s()) > RESTART_S
            if is_clear or self._pending_s > CONFIRMATION_S / 4:
                self._apply_correction()
            else:
                self._write_pending()
        self._complete_batch()

    def _align_frame(self, frame: av.AudioFrame, stamp_s: float | None) -> None:
        error_s = None
        if stamp_s is not None:
            if self._is_new_clock:  # a frame before the origin is an encoder's delay
                self._origin_s, self._is_new_clock = min(self._origin_s, stamp_s - self.end_s), False
            error_s = stamp_s - self._origin_s - self.end_s - self._pending_s
            if self._min_error_s <= error_s <= TOLERANCE_S:
                error_s = None
            if self._pending and (error_s or 0) * (self._pending[0].error_s or 0) <= 0:
                self._write_pending()
        if error_s is None and not self._pending:
            self._write_frame(frame)
        else:
            self._pending.append(_PendingFrame(frame, stamp_s, error_s))
            self._pending_s += frame.samples / frame.sample_rate

    def _get_confirmed_error_s(self) -> float:
        return min((pending.error_s for pending in self._pending if pending.error_s), key=abs)

    def _apply_correction(self) -> None:
        error_s, frames = self._get_confirmed_error_s(), deque(self._pending)
        self._pending, self._pending_s = [], 0.0
        if error_s > 0:
            self._complete_batch()
            if self._fifo.samples_written:  # a late start is no gap
                self.first_gap_s = self.first_gap_s or self.end_s
                self.gap_count, self.gap_total_s = self.gap_count + 1, self.gap_total_s + error_s
            self.end_s = self._batch_start_s = self.end_s + error_s
        elif error_s < -RESTART_S:
            self._origin_s += error_s
        else:
            while (
                frames
                and -error_s > (duration_s := frames[0].frame.samples / frames[0].frame.sample_rate) / 2
            ):
                error_s += duration_s
                self.overlap_total_s += duration_s
                frames.popleft()
        if frames:
            self._write_frame(frames.popleft().frame)
        for frame, stamp_s, _ in frames:  # they may hold a second jump
            self._align_frame(frame, stamp_s)

    def _write_pending(self) -> None:
        for pending in self._pending:
            self._write_frame(pending.frame)
        self._pending, self._pending_s = [], 0.0

    def _write_frame(self, frame: av.AudioFrame) -> None:
        frame.pts = None  # the FIFO rejects rounded time stamps
        try:
            self._fifo.write(frame)
        except ValueError:  # the rate, the layout or the sample type has changed
            self._complete_batch()
            self._fifo = av.AudioFifo()
            self._fifo.write(frame)
        self.end_s += frame.samples / frame.sample_rate
        if self._fifo.samples >= self.batch_samples:
            self._complete_batch()

    def _complete_batch(self) -> None:
        if (frame := self._fifo.read()) is not None:
            self.batches.append(Batch(_to_samples(frame), frame.sample_rate, self._batch_start_s))
            self._batch_start_s = self.end_s


def _to_samples(frame: av.AudioFrame) -> NDArray[Any]:
    if frame.format.name == "s64":  # which PyAV does not convert
        pcm = np.frombuffer(bytes(frame.planes[0]), np.int64, frame.samples * frame.layout.nb_channels)
        return pcm.reshape(frame.samples, -1) * 0.5**63
    if frame.format.is_planar:
        return frame.to_ndarray().T
    return frame.to_ndarray(copy=False).reshape(frame.samples, -1)
