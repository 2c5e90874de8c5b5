"""One connection to a device: the callback's memory, and the frames that it yields, at their true times."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..audio.conversion import MonoConverter
from ..audio.downmix import create_downmix_state
from ..audio.validation import Floats
from ..chain.constants import BLOCK_SAMPLES, FRAME_S, FRAME_SAMPLES, RATE_HZ
from ..classifier import Classifier
from ..estimates import Estimates
from .callback import ENTRY_ROW, ENTRY_SAMPLES, STATE, compile_callback
from .clock import Clock
from .dropout_detector import DropoutDetector
from .frame_batch import BatchClassifier, FrameBatch
from .ring_buffer import RingBuffer

DEFAULT_BUFFER_S = 120.0
_CallbackState: Any = np.ctypeslib.as_ctypes_type(STATE)  # its fields read much faster than a NumPy record's


@dataclass
class Losses:
    """Totals since listening began."""

    overflows: int = 0  # as the device reports them
    lost_s: float = 0.0  # audio that never arrived: overflows, pauses and disconnections
    skipped_s: float = 0.0  # audio that arrived but was not read in time
    bad_samples: int = 0  # not finite or out of range, and replaced by 0
    disconnections: int = 0


class Timestamp(NamedTuple):
    """One instant, as the stream's `time_s` and as a reading of the Clock."""

    time_s: float
    clock_s: float


class Capture:
    """Receives blocks through `callback_address`, and returns frames from `read`. It is not thread-safe.

    Args:
        classifier: A new classifier for mono at 16 kHz. The audio thread may use it, so nothing else may.
        rate_hz, channels: The format of the blocks.
        losses: The totals to add to.
        channel: The only channel to use, from 1. None downmixes all.
        buffer_s: The duration that the ring buffer holds.
        previous_end: The `end` of the previous connection, from which time continues. None starts at 0.
    """

    def __init__(
        self,
        classifier: Classifier,
        rate_hz: int,
        channels: int,
        losses: Losses,
        *,
        channel: int | None = None,
        buffer_s: float = DEFAULT_BUFFER_S,
        previous_end: Timestamp | None = None,
    ) -> None:
        self.rate_hz, self.channels, self.clock = rate_hz, channels, Clock()
        self.schema, self.entry_s = classifier.schema, FRAME_SAMPLES / rate_hz
        self._classifier, self._losses = classifier, losses
        # At any other rate the reader resamples and classifies.
        self._reader_classifier = (
            None
            if rate_hz == RATE_HZ
            else BatchClassifier(MonoConverter(rate_hz, low_latency=True), classifier)
        )
        self._row_end = ENTRY_ROW + (0 if self._reader_classifier else self.schema.row_floats)
        entry_floats = self._row_end + self._row_end % 2  # keeps the float64 stamps aligned
        self.ring = RingBuffer(math.ceil(buffer_s / self.entry_s), entry_floats)

        state = self._state = _CallbackState()
        state.block_s = BLOCK_SAMPLES / rate_hz
        state.mixed_channels = 1 if channel else channels
        state.first_channel, state.sample_stride = (channel - 1, channels) if channel else (0, 1)
        self._block = np.zeros(BLOCK_SAMPLES * state.mixed_channels, np.float32)
        self._downmix_state = create_downmix_state(rate_hz, state.mixed_channels)
        state.ring, state.block = self.ring.address, self._block.ctypes.data
        state.downmix_state = self._downmix_state.ctypes.data
        state.clock_function, state.clock_argument = self.clock.function_address, self.clock.argument
        state.clock_reading, state.seconds_per_tick = self.clock.reading_address, self.clock.seconds_per_tick
        if not self._reader_classifier:
            state.params = classifier.stream.params_address
            state.chain_state, state.row_floats = classifier.stream.state_address, self.schema.row_floats
        self.userdata_address: int = ctypes.addressof(state)
        self.callback_address: int = compile_callback().address

        # `_offset_s` is the stream's time that the ring buffer's count leaves out.
        self._offset_s, start_clock_s = previous_end or (0.0, math.inf)
        self._detector = DropoutDetector(self.entry_s, start_clock_s)
        self._initial_overflows, self._initial_bad_samples = losses.overflows, losses.bad_samples
        self._created_at_s = self.clock.read_s()
        self.received_count = 0  # entries published, as of the last read
        self._read_count = 0
        self._resampler_position = (0, 0.0)  # the entry index and the offset that would follow without a gap

    @property
    def end(self) -> Timestamp:
        """Where the audio read so far ends."""
        read_s, floor_s = self._read_count * self.entry_s, self._detector.floor_s
        return Timestamp(
            self._offset_s + read_s, floor_s + read_s if floor_s < math.inf else self._created_at_s
        )

    @property
    def silent_s(self) -> float:
        """How long the device has sent only zeros."""
        return self._state.silent_block_count * self._state.block_s

    def read(self, is_final: bool = False) -> list[FrameBatch]:
        """Return the new frames without waiting. Pass `is_final` once the device has stopped.

        Frames are delayed while the audio before them may be either lost or late.
        """
        count = self.ring.get_count()
        if count == self.received_count and not is_final:
            return []
        self.received_count = count
        self._losses.overflows = self._initial_overflows + self._state.overflow_count
        self._losses.bad_samples = self._initial_bad_samples + self._state.bad_sample_count
        entries = self.ring.copy(self._read_count, count)
        first_index = count - len(entries)
        if skipped_count := first_index - self._read_count:
            self._losses.skipped_s += skipped_count * self.entry_s
            self._detector.skip(skipped_count)
        batches = []
        for start, stop, lost_s in self._detector.split_runs(
            entries.view(np.float64)[:, :2].tolist(), is_final
        ):
            self._offset_s += lost_s
            self._losses.lost_s += lost_s
            self._read_count = first_index + stop
            if stop > start:
                batches += self._convert_entries(first_index + start, entries[start:stop])
        if is_final and self._reader_classifier:
            batches.append(self._reader_classifier.flush())
        elif is_final:
            batches += [batch._replace(is_last=True) for batch in self._convert_entries(0, entries[:0])]
        return batches

    def _convert_entries(self, first_index: int, entries: Floats) -> list[FrameBatch]:
        samples, classifier = entries[:, ENTRY_SAMPLES:ENTRY_ROW], self._reader_classifier
        if classifier is None:
            first_frame = first_index + round(self._offset_s / FRAME_S)
            table = entries[:, ENTRY_ROW : self._row_end].copy()
            return [FrameBatch(first_frame, Estimates(self.schema, table, first_frame), samples)]
        batches = []
        if (first_index, self._offset_s) != self._resampler_position:
            batches.append(classifier.flush())  # what the resampler holds belongs before the gap
            classifier.skip_to(self._offset_s + first_index * self.entry_s)
        batches.append(classifier.process(samples.ravel()))
        self._resampler_position = (first_index + len(entries), self._offset_s)
        return batches
