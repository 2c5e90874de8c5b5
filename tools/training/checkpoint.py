"""Saving and restoring a trainer between cycles."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rtclf.atomic import replacing

from .trainer import CycleRecord, PathState, Trainer


def _get_arrays(trainer: Trainer) -> tuple[Any, ...]:
    return trainer.state, trainer.path.masks, trainer.path.accepted_masks, trainer.input_peaks


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    progress = {name: value for name, value in asdict(trainer.path).items() if not name.endswith("masks")}
    with replacing(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, *jax.tree.leaves(_get_arrays(trainer)), progress=json.dumps(progress))


def load_checkpoint(trainer: Trainer, path: Path) -> None:
    """Restore a trainer that was built with the configuration and data of the saved one."""
    initial_leaves, structure = jax.tree.flatten(_get_arrays(trainer))
    with np.load(path, allow_pickle=False) as archive:
        leaves = [archive[f"arr_{index}"] for index in range(len(initial_leaves))]
        progress = json.loads(str(archive["progress"]))
    trainer.state, masks, accepted_masks, trainer.input_peaks = jax.tree.unflatten(structure, leaves)
    progress["cycles"] = [CycleRecord(**record) for record in progress["cycles"]]
    trainer.path = PathState(masks, accepted_masks, **progress)
    trainer.load_prior()
