"""Prune beyond the re-estimated α.

The likelihood takes every example as independent. Mixtures that reuse recordings are not, so the
re-estimated prior is too weak by a factor that only held-out recordings can determine.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from .fitting import CollapseError, Schedule
from .regressor import Regressor

STRENGTHS = tuple(2 ** (half_octaves / 2) for half_octaves in range(2, 25))


def iterate_pruning_path(
    regressor: Regressor, schedule: Schedule, strengths: Sequence[float] = STRENGTHS
) -> Iterator[tuple[float, Regressor]]:
    """Continue training under each multiple of α = W/Σ|w| in `strengths`, until all weights are zero.

    Yield each strength with its trained regressor.
    """
    with suppress(CollapseError):
        for strength in strengths:
            regressor = replace(regressor, fit=regressor.fit.reestimate_hyperparameters(strength)).trained(
                schedule, strength
            )
            yield strength, regressor
