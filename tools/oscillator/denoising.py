"""Move a noisy signal towards an orbit of the network that was fitted to it.

Regression assumes exact inputs. In a delay embedding they are as noisy as the targets, which flattens
the fitted map and makes its exponents too negative. Fitting and denoising in turn removes most of that bias.
"""

import numpy as np
from scipy.linalg import solveh_banded

from .embedding import Embedding
from .networks import RbfNetwork


def denoise_signal(
    observed: np.ndarray, estimate: np.ndarray, network: RbfNetwork, embedding: Embedding
) -> np.ndarray:
    """Take one Gauss–Newton step from `estimate` on Σ(x[n] − observed[n])² + Σ(x[n + 1] − f(v[n]))²."""
    states, targets = embedding.pairs(estimate)
    residuals = targets - network.predict(states)
    # Residual n depends on sample n + offset with these derivatives, so the normal equations are banded.
    derivatives = {embedding.span: np.ones(len(targets))}
    for tap, derivative in enumerate(network.gradient(states).T):
        derivatives[embedding.span - 1 - tap * embedding.lag] = -derivative

    bands = np.zeros((embedding.span + 1, len(observed)))
    bands[0] = 1
    descent = observed - estimate
    for offset, derivative in derivatives.items():
        samples = slice(offset, offset + len(targets))
        descent[samples] -= derivative * residuals
        for later_offset, later_derivative in derivatives.items():
            if later_offset >= offset:
                bands[later_offset - offset, samples] += derivative * later_derivative
    return estimate + solveh_banded(bands, descent, lower=True)
