"""Estimates together with the 16 kHz audio that they describe."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..audio.conversion import MonoConverter
from ..audio.validation import Floats
from ..chain.constants import FRAME_SAMPLES, RATE_HZ
from ..classifier import Classifier
from ..estimates import Estimates

FRAME_BYTES = 4 * FRAME_SAMPLES


class FrameBatch(NamedTuple):
    """Consecutive frames, possibly none."""

    first_frame: int
    estimates: Estimates
    samples: Floats  # (frames, 192)
    is_last: bool = False  # the stream ends after these frames, or a gap follows


class BatchClassifier:
    """Converts a stream, passes it to a classifier for mono at 16 kHz, and keeps the converted samples."""

    def __init__(self, converter: MonoConverter, classifier: Classifier) -> None:
        self._converter, self._classifier = converter, classifier
        self._buffer = bytearray()  # converted samples that are in no batch yet
        self._next_frame = 0
        self._no_estimates = classifier.process(np.empty(0, np.float32))

    def process(self, samples: ArrayLike) -> FrameBatch:
        """Return the frames that `samples` complete. Invalid samples raise ValueError and change nothing."""
        self.buffer_samples(samples)
        return self.classify_buffer()

    def buffer_samples(self, samples: ArrayLike) -> int:
        """Convert `samples` for a later batch, and return the number of whole frames in the buffer."""
        self._buffer += self._converter.process(samples).tobytes()
        return len(self._buffer) // FRAME_BYTES

    def flush(self) -> FrameBatch:
        """Return the frames that the resampler has delayed. Further input continues the stream."""
        self._buffer += self._converter.flush().tobytes()
        return self.classify_buffer()._replace(is_last=True)

    def skip_to(self, time_s: float) -> None:
        """After `flush`, declare a gap: the next sample is at `time_s`."""
        frame = round(time_s * RATE_HZ / FRAME_SAMPLES - len(self._buffer) / FRAME_BYTES)
        self._next_frame = max(self._next_frame, frame)

    def classify_buffer(self) -> FrameBatch:
        """Remove the whole frames from the buffer, and return them."""
        frame_count = len(self._buffer) // FRAME_BYTES
        samples = np.frombuffer(self._buffer, np.float32, frame_count * FRAME_SAMPLES)
        self._buffer = self._buffer[frame_count * FRAME_BYTES :]
        first_frame = self._next_frame
        self._next_frame += frame_count
        estimates = self._no_estimates
        if frame_count:
            estimates = Estimates(estimates.schema, self._classifier.process(samples).table, first_frame)
        return FrameBatch(first_frame, estimates, samples.reshape(-1, FRAME_SAMPLES))
