"""Resampling a mono stream to the chain's 16 kHz."""

import os
import threading
from typing import Any

import numpy as np
import soxr

from ..chain.constants import RATE_HZ
from .validation import Floats, validate_rate

# soxr filters by FFT and holds back up to one block. Its shortest blocks give the same samples to within
# 1e-6 with less than half the delay, but take up to 1.6 times the CPU time. They are therefore the default
# only below this rate, where resampling is cheap and the delay is long.
_LONG_BLOCKS_MIN_RATE_HZ = 44_100
# python-soxr has no parameter for the block size. libsoxr reads this variable when it creates a stream.
_BLOCK_SIZE_VARIABLE, _MIN_LOG2_BLOCK_SIZE = "SOXR_LARGE_DFT_SIZE", "8"
_environment_lock = threading.Lock()


def _create_stream(sample_rate: float, low_latency: bool) -> soxr.ResampleStream:
    use_short_blocks = low_latency or sample_rate < _LONG_BLOCKS_MIN_RATE_HZ
    with _environment_lock:
        overrides = use_short_blocks and _BLOCK_SIZE_VARIABLE not in os.environ
        try:
            if overrides:
                os.putenv(_BLOCK_SIZE_VARIABLE, _MIN_LOG2_BLOCK_SIZE)
            return soxr.ResampleStream(float(sample_rate), RATE_HZ, 1)
        finally:
            if overrides:
                os.unsetenv(_BLOCK_SIZE_VARIABLE)


class Resampler:
    """A soxr stream to 16 kHz. At that rate already, samples pass through with no delay."""

    def __init__(self, sample_rate: float, low_latency: bool = False) -> None:
        validate_rate(sample_rate)
        self._sample_rate, self._low_latency = sample_rate, low_latency
        self._stream: soxr.ResampleStream | None = None  # exists from the first sample until flush()

    def process(self, mono: Floats) -> Floats:
        if self._stream is None:
            if self._sample_rate == RATE_HZ or not len(mono):
                return mono
            self._stream = _create_stream(self._sample_rate, self._low_latency)
        return self._stream.resample_chunk(mono)

    def flush(self) -> Floats:
        """Return the delayed samples, and start a new stream."""
        stream, self._stream, empty = self._stream, None, np.empty(0, np.float32)
        return empty if stream is None else stream.resample_chunk(empty, last=True)

    def __getstate__(self) -> dict[str, Any]:
        if self._stream is not None:
            raise TypeError(
                f"cannot copy or pickle a stream while it is being resampled from {self._sample_rate} Hz,"
                f" because soxr does not expose the resampler's state: call flush() or reset() first,"
                f" or use a sample_rate of {RATE_HZ}"
            )
        return self.__dict__


def measure_resampler_delay_s(sample_rate: float, low_latency: bool = False) -> float:
    """Return the longest time by which the 16 kHz stream lags input at `sample_rate`."""
    resampler, chunk = Resampler(sample_rate, low_latency), np.zeros(int(sample_rate) // 4000, np.float32)
    output_count, max_delay_s = 0, 0.0
    for chunk_count in range(1, 2000):  # half a second, several of soxr's blocks
        max_delay_s = max(max_delay_s, chunk_count * len(chunk) / sample_rate - output_count / RATE_HZ)
        output_count += len(resampler.process(chunk))
    return 0.0 if sample_rate == RATE_HZ else max_delay_s
