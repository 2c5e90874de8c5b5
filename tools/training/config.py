"""The settings of a training run. They are saved in the model, as JSON."""

import json
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class NetworkConfig:
    """Layer sizes, chosen for the cost target; docs/architecture.md has the layers."""

    frame_channels: int = 48
    step_channels: int = 64
    dilations: tuple[int, ...] = (1, 3, 7)
    frame_time_constant_s: float = 0.4
    step_time_constants_s: tuple[float, float] = (0.4, 2.0)
    step_delay_frames: int = 2
    hidden_units: int = 64
    recurrent_channels: int = 32
    recurrent_layer_count: int = 2
    band_context_channels: int = 3
    band_hidden_units: int = 16


@dataclass(frozen=True)
class DataConfig:
    """How training clips are drawn."""

    batch_clips: int = 32
    sparse_probability: float = 0.3  # of a clip with pauses and short events; needs a speech class
    change_probability: float = 0.08  # of a steady clip whose scene changes midway
    entry_probability: float = 0.08  # of a steady clip whose weaker class enters midway
    babble_probability: float = 0.03  # of a steady clip that is one talker in babble
    worker_count: int = 2  # each worker has a random stream of its own, so this affects the result


@dataclass(frozen=True)
class OptimizerConfig:
    """The optimiser's settings, and the weight of each head's loss against that of the class levels."""

    learning_rate: float = 5e-3  # for 1000 steps; it falls as the fourth root of the step count
    weight_decay: float = 0.06
    activity_weight: float = 0.4
    event_weight: float = 7.0  # of the penalty on a cough or another event that reads as speech
    band_share_weight: float = 0.8
    tag_weight: float = 0.3
    variance_weight: float = 0.01


@dataclass(frozen=True)
class SparsityConfig:
    """The pruning path. It ends at a budget that needs pruning, or else once the validation loss rises."""

    max_bytes: int | None = None
    max_multiply_adds_per_s: int | None = None
    laplace_rate: float = 0.015  # shrinkage per step at unit strength, in units of learning rate / α
    loss_tolerance: float = 0.001  # relative to the lowest validation loss on the path
    path_start: float = 0.08  # fractions of the run
    path_end: float = 0.4


@dataclass(frozen=True)
class TrainingConfig:
    step_count: int
    seed: int = 0
    network: NetworkConfig = NetworkConfig()
    data: DataConfig = DataConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    sparsity: SparsityConfig = SparsityConfig()

    def to_json(self) -> str:
        return json.dumps(asdict(self))
