"""Training curves and pruning statistics, for the report."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cycle:
    """The state after one cycle of optimisation. Fields that a trainer lacks stay None or empty."""

    training_error: float
    validation_error: float
    weights: int  # count of non-zero weights
    alpha: Mapping[str, float] = field(default_factory=dict)  # by the name of the group
    beta: float | None = None
    gamma: float | None = None


@dataclass
class History:
    error_name: str = "mean squared error"
    cycles: list[Cycle] = field(default_factory=list)
    # (kept, before pruning) for each part, such as "input weights" or "hidden units"
    kept: dict[str, tuple[int, int]] = field(default_factory=dict)
    # by centre frequency in Hz; higher is more relevant
    band_relevance: dict[float, float] = field(default_factory=dict)
    relevance_name: str = "relevance"
    log_evidence_by_hidden: dict[int, float] = field(default_factory=dict)
    # (parameter bytes, multiply-adds per second, validation RMSE in dB) for each cycle of block pruning
    pruning_path: list[tuple[int, int, float]] = field(default_factory=list)
