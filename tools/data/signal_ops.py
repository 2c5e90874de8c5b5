"""Level, excerpt and mixing operations on mono 16 kHz signals, and the random draws that configure them."""

from collections.abc import Sequence
from typing import Any, TypeVar, overload

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rtclf.chain.constants import RATE_HZ

Samples = NDArray[np.float32]
Signal = TypeVar("Signal", bound=NDArray[np.floating[Any]])
Option = TypeVar("Option")


def choose_option(rng: Generator, options: Sequence[Option]) -> Option:
    """Draw one of `options` uniformly. Unlike `rng.choice`, this does not convert them to an array."""
    return options[int(rng.integers(len(options)))]


def draw_bernoulli(rng: Generator, probability: float) -> bool:
    """Return True with `probability`."""
    return bool(rng.random() < probability)


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw from [`low`, `high`) with a uniform logarithm. Both bounds must be positive."""
    return float(low * (high / low) ** rng.random())


def seconds_to_samples(duration_s: float) -> int:
    """Return the sample count of `duration_s` at 16 kHz."""
    return round(duration_s * RATE_HZ)


@overload
def db_to_amplitude(level_db: float) -> float: ...
@overload
def db_to_amplitude(level_db: Signal) -> Signal: ...
def db_to_amplitude(level_db: Any) -> Any:
    """Return 10 ** (`level_db` / 20). A scalar gives a Python float, which does not promote float32."""
    amplitude = np.exp(level_db * float(np.log(10) / 20))
    return amplitude if np.ndim(amplitude) else float(amplitude)


def compute_rms(samples: NDArray[np.floating[Any]]) -> float:
    """Return the root mean square of `samples` (n,), or 0 if n is 0."""
    return float(np.sqrt(np.dot(samples, samples) / max(len(samples), 1)))


def normalize_rms(samples: Signal, level_dbfs: float = 0.0) -> Signal:
    """Scale `samples` (n,) to an RMS of `level_dbfs`, where 0 dBFS is an RMS of 1. Silence stays silent."""
    return np.multiply(samples, db_to_amplitude(level_dbfs) / (compute_rms(samples) + 1e-12))  # type: ignore[return-value]


def normalize_peak(samples: Samples, peak: float) -> Samples:
    """Scale `samples` (n,) to a maximum magnitude of `peak`. Silence stays silent."""
    return samples * np.float32(peak / (float(np.abs(samples).max()) + 1e-12))


def get_looped_excerpt(samples: Signal, start: int, sample_count: int) -> Signal:
    """Copy `sample_count` samples from index `start`. If `samples` ends first, repeat from `start`."""
    if not 0 <= start < len(samples):
        raise ValueError(f"start must be in the range [0, {len(samples) - 1}], got {start}")
    return np.resize(samples[start : start + sample_count], sample_count)  # type: ignore[return-value]


def draw_excerpt(rng: Generator, samples: Signal, sample_count: int) -> Signal:
    """Copy `sample_count` samples from a random offset. A shorter signal is looped whole."""
    if len(samples) >= sample_count:
        return get_looped_excerpt(samples, int(rng.integers(len(samples) - sample_count + 1)), sample_count)
    return get_looped_excerpt(np.roll(samples, -rng.integers(len(samples))), 0, sample_count)  # type: ignore[return-value]


def mix_at_levels(sources: Sequence[Signal], levels_dbfs: Sequence[float]) -> Signal:
    """Sum equally long `sources`, each scaled to its RMS level in `levels_dbfs`."""
    stems = [normalize_rms(source, level) for source, level in zip(sources, levels_dbfs, strict=True)]
    return sum(stems[1:], stems[0])  # type: ignore[return-value]
