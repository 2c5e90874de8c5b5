"""The oscillator: a one-step predictor that is fed its own output."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from .basis import grid
from .denoising import denoise_signal
from .embedding import Embedding, choose_embedding, normalise_signal
from .invariants import lyapunov_exponents
from .networks import BayesianNetwork, RbfNetwork

_MAX_PEAK_RATIO = 1.5  # times the training signal's peak
_MIN_STD_RATIO = 0.1  # times its standard deviation


class FreeRunError(ValueError):
    """The model predicts one step, but does not sustain the oscillation in a free run."""


@dataclass(frozen=True, eq=False)
class Oscillator:
    """`network` predicts `signal`, which is the original less `mean` and divided by `peak`."""

    network: RbfNetwork
    embedding: Embedding
    signal: np.ndarray
    mean: float = 0.0
    peak: float = 1.0

    def run(self, samples: int) -> np.ndarray:
        """Start from the signal's first `embedding.span` samples, and return the next `samples`.

        Raises FreeRunError if the run decays or leaves the data's range.
        """
        return self.mean + self.peak * self._run_and_validate(samples)

    def lyapunov_exponents(self, steps: int = 20_000, count: int = 3) -> np.ndarray:
        """Return the `count` largest exponents of the delay line, per sample, over `steps` samples."""
        states = self.embedding.get_states(self._run_and_validate(steps + self.embedding.span - 1))
        first_rows = np.zeros((steps, 1, self.embedding.span))
        first_rows[:, 0, :: self.embedding.lag] = self.network.gradient(states)
        return lyapunov_exponents(first_rows, min(count, self.embedding.span))

    def _run_and_validate(self, samples: int) -> np.ndarray:
        if samples < 1:
            raise ValueError(f"samples must be at least 1, got {samples}")
        span, basis = self.embedding.span, self.network.basis
        # A run shorter than the signal cannot distinguish a slow oscillation from a decayed one.
        delay_line = np.empty(span + max(samples, len(self.signal)))
        delay_line[:span] = self.signal[:span]
        is_used = self.network.weights_ != 0
        axes = np.ascontiguousarray(basis.centres[is_used].T, dtype=float)
        _iterate_predictor(delay_line, axes, self.network.weights_[is_used], basis.width, self.embedding.lag)

        run = delay_line[span:]
        is_outside = np.abs(run) > _MAX_PEAK_RATIO * np.abs(self.signal).max()
        if is_outside.any():
            raise FreeRunError(f"the free run leaves the data's range after {is_outside.argmax()} samples")
        if run[-len(self.signal) // 2 :].std() < _MIN_STD_RATIO * self.signal.std():
            raise FreeRunError("the free run decays to a constant")
        return run[:samples]


def fit_oscillator(
    signal: ArrayLike,
    embedding: Embedding | None = None,
    network: RbfNetwork | None = None,
    denoising_rounds: int = 0,
) -> Oscillator:
    """Fit a one-step predictor to a signal, scaled to mean 0 and peak 1.

    Args:
        signal: Shape (samples,), in any unit.
        embedding: Default: `choose_embedding(signal)`.
        network: Fitted in place. Default: a BayesianNetwork on a grid of 4 points per axis.
        denoising_rounds: Rounds of denoising the signal and fitting again. After any, the network's noise
            estimate describes the denoised signal.
    """
    observed, mean, peak = normalise_signal(signal)
    embedding = embedding or choose_embedding(observed)
    network = network or BayesianNetwork(grid(embedding.dimension, 4))
    estimate = observed
    network.fit(*embedding.pairs(estimate))
    for _ in range(denoising_rounds):
        estimate = denoise_signal(observed, estimate, network, embedding)
        network.fit(*embedding.pairs(estimate))
    return Oscillator(network, embedding, estimate, mean, peak)


@njit(cache=True, fastmath=True, nogil=True)
def _iterate_predictor(
    delay_line: np.ndarray, axes: np.ndarray, weights: np.ndarray, width: float, lag: int
) -> None:
    """Fill `delay_line` past its first span. `axes` has a row per dimension, so inner loops vectorise."""
    dimension, centres = axes.shape
    distances = np.empty(centres)
    for index in range((dimension - 1) * lag, len(delay_line) - 1):
        distances[:] = 0.0
        for tap in range(dimension):
            sample = delay_line[index - tap * lag]
            for centre in range(centres):
                distances[centre] += (sample - axes[tap, centre]) ** 2
        total = 0.0
        for centre in range(centres):
            total += weights[centre] * np.exp(distances[centre] * (-0.5 / width**2))
        delay_line[index + 1] = total
