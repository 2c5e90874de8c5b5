"""Validation of sample rates, channel counts and sample arrays."""

import numbers

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..chain.constants import MAX_SAMPLE

Floats = NDArray[np.float32]

MIN_RATE_HZ, MAX_RATE_HZ = 8_000, 192_000
MAX_CHANNELS = 64


def validate_rate(sample_rate: object) -> None:
    if not isinstance(sample_rate, numbers.Real) or not MIN_RATE_HZ <= float(sample_rate) <= MAX_RATE_HZ:
        raise ValueError(
            f"the sample rate must be from {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz, not {sample_rate!r}"
        )


def validate_channels(channels: object) -> None:
    if not isinstance(channels, numbers.Integral) or not 1 <= int(channels) <= MAX_CHANNELS:
        raise ValueError(f"channels must be a whole number from 1 to {MAX_CHANNELS}, not {channels!r}")


class SampleValueError(ValueError):
    """The sample at `index` is NaN, infinite or larger than MAX_SAMPLE."""

    def __init__(self, index: int, value: float) -> None:
        super().__init__(index, value)
        self.index, self.value = index, value

    def __str__(self) -> str:
        return f"samples must be finite and within ±{MAX_SAMPLE:g}: sample {self.index} is {self.value}"


def validate_samples(samples: np.ndarray) -> None:
    """Raise SampleValueError, naming the first row of `samples` that holds an invalid value."""
    if samples.size and not (float(samples.min()) >= -MAX_SAMPLE and float(samples.max()) <= MAX_SAMPLE):
        index = np.unravel_index(np.argmin(np.abs(samples, dtype=np.float64) <= MAX_SAMPLE), samples.shape)
        raise SampleValueError(int(index[0]), samples[index])


def to_array(samples: ArrayLike) -> np.ndarray:
    if isinstance(samples, bytes | bytearray) or (isinstance(samples, memoryview) and samples.format == "B"):
        raise ValueError("raw bytes have no sample type: pass np.frombuffer(data, np.int16) or the like")
    return np.asarray(samples)


def to_audio_array(samples: ArrayLike, channels: int) -> np.ndarray:
    """Return `samples` as an array of shape (n, channels), or (n,) for mono, with a supported dtype."""
    array = samples if type(samples) is np.ndarray else to_array(samples)
    if array.shape[1:] != (channels,) and (array.ndim, channels) != (1, 1):
        if array.shape == (0,):
            return np.empty((0, channels), np.float32)
        expected = "(n,) or (n, 1)" if channels == 1 else f"(n, {channels})"
        raise ValueError(f"samples have shape {array.shape}, but channels={channels} needs {expected}")
    # A list of Python integers becomes int64, which says nothing about its full scale.
    if array.dtype.kind != "f" and (array.dtype.kind not in "iu" or array.itemsize > 4) and array.size:
        raise ValueError(f"samples must be floats or 8, 16 or 32-bit integer PCM, not {array.dtype}")
    return array
