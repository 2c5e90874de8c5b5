import numpy as np

from rtclf.chain.constants import BAND_FEATURES, TONAL_FEATURES
from rtclf_tools.training.batches import Batch
from rtclf_tools.training.config import NetworkConfig, SparsityConfig, TrainingConfig
from rtclf_tools.training.network import Outputs
from rtclf_tools.training.trainer import Trainer

NETWORK = NetworkConfig(frame_channels=32, step_channels=32, dilations=(1,), hidden_units=32)


def run_path(validation_losses, max_bytes=None):
    """Return the model's size in each cycle. The path starts after the fourth of validation_losses."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1, 16, BAND_FEATURES)), rng.normal(size=(1, 4, TONAL_FEATURES))
    config = TrainingConfig(200, network=NETWORK, sparsity=SparsityConfig(max_bytes=max_bytes))
    trainer = Trainer(config, ("a", "b"), (), Batch(*features, np.zeros((1, 1, 2)), *[None] * 8))
    trainer.evaluate_batch = lambda _, loss: ({"total": loss}, Outputs(*[None] * 6, trainer.input_peaks))
    for step, loss in zip(trainer.cycle_ends, validation_losses, strict=False):
        trainer.state = trainer.state._replace(step=step)
        trainer.finish_cycle([loss])
    assert trainer.path.is_finished
    return [record.byte_count for record in trainer.path.cycles]


def test_path_returns_to_last_mask_before_validation_loss_rose():
    byte_counts = run_path([9, 8, 7, 6, 5, 4, 4.1, 4.1, 4, 4])
    assert byte_counts[3] > byte_counts[5] > byte_counts[7]
    assert byte_counts[-1] == byte_counts[5]


def test_path_ends_at_budget_although_validation_loss_falls():
    validation_losses = np.linspace(2, 1, 22)
    dense_bytes, *_, unconstrained_bytes = run_path(validation_losses)
    max_bytes = (dense_bytes + unconstrained_bytes) // 2
    assert 0.98 * max_bytes < run_path(validation_losses, max_bytes)[-1] <= max_bytes
    assert run_path(validation_losses, dense_bytes)[-1] == unconstrained_bytes
