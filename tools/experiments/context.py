"""The settings of one experiment run, and the figures that it draws."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
from matplotlib.figure import Figure

Setting = TypeVar("Setting")


@dataclass(frozen=True)
class ExperimentContext:
    quick: bool
    data_directory: Path | None
    rng: np.random.Generator
    figures: dict[str, Figure] = field(default_factory=dict)

    def select(self, full: Setting, quick: Setting) -> Setting:
        """Return `quick` under --quick, else `full`."""
        return quick if self.quick else full

    def add_figure(self, name: str, rows: int = 1, columns: int = 1) -> np.ndarray:
        """Create the figure that is saved as NAME.png, and return its axes as a flat array."""
        figure = Figure(figsize=(max(3.8 * columns, 6.0), 3.2 * rows), layout="constrained")
        self.figures[name] = figure
        return figure.subplots(rows, columns, squeeze=False).ravel()
