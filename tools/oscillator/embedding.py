"""Delay embedding, and the rules that choose its lag and dimension from a signal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import correlate
from scipy.spatial import KDTree
from scipy.stats import entropy

_MIN_PAIRS = 32
_INFORMATION_BINS = 16
_MAX_LAG = 500
# Neighbours in noise take quadratic time to find, and more states than this do not change the answer.
_MAX_STATES = 5000


@dataclass(frozen=True)
class Embedding:
    """The state v[n] = (x[n], x[n − lag], …), of `dimension` samples."""

    dimension: int
    lag: int

    def __post_init__(self) -> None:
        if self.dimension < 1 or self.lag < 1:
            raise ValueError(f"dimension and lag must be at least 1, got {self.dimension} and {self.lag}")

    @property
    def span(self) -> int:
        """The length of the delay line, in samples."""
        return (self.dimension - 1) * self.lag + 1

    def get_states(self, signal: np.ndarray) -> np.ndarray:
        """Return v[n], (states, dimension), for every n with a full delay line."""
        if len(signal) < self.span + _MIN_PAIRS:
            raise ValueError(
                f"signal must have at least {self.span + _MIN_PAIRS} samples for {self}, got {len(signal)}"
            )
        return np.lib.stride_tricks.sliding_window_view(signal, self.span)[:, :: -self.lag]

    def pairs(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs v[n], (pairs, dimension), and targets x[n + 1] of a one-step predictor."""
        return self.get_states(signal)[:-1], signal[self.span :]


def normalise_signal(signal: ArrayLike) -> tuple[np.ndarray, float, float]:
    """Return the signal with mean 0 and peak 1, and its original mean and peak."""
    signal = np.asarray(signal, dtype=float)
    if signal.ndim != 1 or len(signal) <= _MIN_PAIRS:
        raise ValueError(f"signal must be 1-D with over {_MIN_PAIRS} samples, got shape {signal.shape}")
    if not np.isfinite(signal).all():
        raise ValueError("signal must be finite, got NaN or infinity")
    if np.ptp(signal) == 0:
        raise ValueError("the signal is silent")
    mean = float(signal.mean())
    peak = float(np.abs(signal - mean).max())
    return (signal - mean) / peak, mean, peak


def lag_by_correlation(signal: ArrayLike) -> int:
    """Return the first lag, in samples, at which the autocorrelation of the 1-D `signal` is below 1/e."""
    signal = normalise_signal(signal)[0]
    correlation = correlate(signal, signal, method="fft")[len(signal) - 1 :]
    return int(np.argmax(correlation < correlation[0] / np.e))


def lag_by_information(signal: ArrayLike) -> int:
    """Return the lag, in samples, of the first minimum of the mutual information (Fraser and Swinney)."""
    bins = _INFORMATION_BINS
    bin_indices = np.minimum((normalise_signal(signal)[0] + 1) * bins / 2, bins - 1).astype(int)
    max_lag = min(len(bin_indices) // 4, _MAX_LAG)
    previous = np.inf
    for lag in range(1, max_lag + 1):
        joint = np.bincount(bins * bin_indices[:-lag] + bin_indices[lag:], minlength=bins**2).reshape(
            bins, bins
        )
        information = entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1)) - entropy(joint.ravel())
        if information >= previous:
            return lag - 1
        previous = information
    raise ValueError(
        f"the mutual information has no minimum within {max_lag} samples: the signal is oversampled"
    )


def dimension_by_neighbours(signal: ArrayLike, lag: int, max_dimension: int = 5) -> int:
    """Return the smallest dimension with under 2 % false nearest neighbours (Kennel), or else the best one.

    A neighbour is false if one more coordinate moves it 10 times as far away, and by more than a third
    of the signal's standard deviation. The second condition ignores weak noise.
    """
    signal = normalise_signal(signal)[0]
    false_fractions = []
    for dimension in range(1, max_dimension + 1):
        states = Embedding(dimension + 1, lag).get_states(signal)[:_MAX_STATES]
        known, added = states[:, 1:], states[:, 0]
        distance, nearest = KDTree(known).query(known, k=[2])
        added_distance = np.abs(added - added[nearest[:, 0]])
        false_fractions.append(
            np.mean((added_distance > 10 * distance[:, 0]) & (added_distance > signal.std() / 3))
        )
        if false_fractions[-1] < 0.02:
            break
    return int(np.argmin(false_fractions)) + 1


def choose_embedding(signal: ArrayLike) -> Embedding:
    """Choose the lag of the 1-D `signal` by mutual information, then its dimension by false neighbours."""
    lag = lag_by_information(signal)
    return Embedding(dimension_by_neighbours(signal, lag), lag)
