"""The thesis's synthetic problem: estimate the gains of three patterns in an 8 × 8 grid."""

import numpy as np

from ..bayes.regressor import Regressor

_FALLING = np.array([8, 7.5, 7, 6.75, 6, 4, 2, 1])
# Only the second pattern is published in numbers. The first mirrors it, and the third is constant.
COLUMN_MEANS = np.array([_FALLING[::-1], _FALLING, np.full(8, 4.5)])
ROWS = np.arange(1, 9)


def make_regressor(
    examples: tuple[np.ndarray, np.ndarray], rng: np.random.Generator, prior: str, hidden: int = 8
) -> Regressor:
    return Regressor.untrained(*examples, rng, prior=prior, hidden=hidden, logistic_outputs=False)


def render_grids(gains: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return 64 inputs per row of `gains`. Each column of a pattern is a Gaussian with a random shift."""
    means = COLUMN_MEANS + rng.standard_normal((len(gains), *COLUMN_MEANS.shape))
    densities = np.exp(-0.5 * (ROWS - means[..., None]) ** 2) / np.sqrt(2 * np.pi)
    return np.einsum("np,npcr->ncr", gains, densities).reshape(len(gains), -1)


def draw_mixtures(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw inputs and targets: one pattern has gain 1, one a uniform gain, and one is absent."""
    gains = rng.permuted(np.column_stack([np.ones(count), rng.random(count), np.zeros(count)]), axis=1)
    return render_grids(gains, rng), gains


def draw_sweep(count: int, rng: np.random.Generator, end: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Fade from pattern 1 to pattern 3, up to the gain `end`. The one target is the gain of pattern 3.

    Pattern 1 has the rest, so as a second target it would count every example twice.
    """
    gain = np.linspace(0, end, count)
    return render_grids(np.column_stack([1 - gain, np.zeros(count), gain]), rng), gain[:, None]
