"""Training the learned-bin design from end to end: data, cycles, checkpoints and calibration."""

import hashlib
import logging
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from rtclf.chain.constants import BANDS, RANGE_DB
from rtclf.chain.filterbank import compute_centres_hz
from rtclf.model.spec import Model

from ..bayes.history import Cycle, History
from ..data.corpus import Corpus
from ..data.signal_ops import Samples
from .ambient_tags import refit_ambient_tags
from .batches import Batch, BatchBuilder, iter_batches
from .calibration import Examples, fit_uncertainty_head
from .checkpoint import load_checkpoint, save_checkpoint
from .clips import ClipSampler
from .config import DataConfig, TrainingConfig
from .kinds import REVERBERATION, TAGS, get_tag_targets
from .targets import SCORED_ELAPSED_S
from .trainer import Trainer

logger = logging.getLogger("rtclf")

CHECKPOINT_INTERVAL_S = 60.0
_MIN_CALIBRATION_CLIPS, _MAX_CALIBRATION_CLIPS = 128, 2560
_MIN_TAG_CLIPS, _MAX_TAG_CLIPS = 256, 8000
_SAMPLE_STREAM, _VALIDATION_STREAM, _CALIBRATION_STREAM, _TRAINING_STREAM, _TAG_STREAM = range(5)


@dataclass(frozen=True)
class TrainingData:
    training: Corpus
    validation: Corpus
    rirs: Sequence[Samples] = ()

    def find_tags(self) -> tuple[str, ...]:
        """Return the tags that the recordings' kinds give examples of."""
        classes = self.training.classes
        kinds = {(classes[each.class_index].casefold(), each.kind) for each in self.training.recordings}
        is_present = np.any([get_tag_targets(*pair) == 1 for pair in kinds], axis=0)
        # Simulated rooms supply reverberation wherever there is speech.
        is_present[REVERBERATION] |= is_present.any() and any(role == "speech" for role, _ in kinds)
        return tuple(tag for tag, present in zip(TAGS, is_present, strict=True) if present)

    def make_builder(self, config: DataConfig, seed: Sequence[int], is_training: bool) -> BatchBuilder:
        """Return a builder of augmented training batches, or of plain validation batches."""
        corpus = self.training if is_training else self.validation
        clips = ClipSampler(corpus, np.random.default_rng(seed), config, is_training, self.rirs)
        return BatchBuilder(clips, config.batch_clips)

    def compute_digest(self) -> bytes:
        recordings = (*self.training.recordings, *self.validation.recordings)
        excerpts = [each.samples[:: len(each.samples) // 64 + 1] for each in recordings] + list(self.rirs)
        excerpts += [
            np.ravel(each.speech_intervals_s) for each in recordings if each.speech_intervals_s is not None
        ]
        labels = repr([(each.class_index, each.group, each.kind, len(each.samples)) for each in recordings])
        return hashlib.sha256(labels.encode() + np.concatenate(excerpts).tobytes()).digest()


def _count_calibration_batches(config: TrainingConfig) -> int:
    clip_count = int(np.clip(config.step_count, _MIN_CALIBRATION_CLIPS, _MAX_CALIBRATION_CLIPS))
    return -(-clip_count // config.data.batch_clips)


def make_trainer(data: TrainingData, config: TrainingConfig, base: Model | None = None) -> Trainer:
    sample_config = replace(config.data, batch_clips=int(np.clip(config.step_count // 8, 16, 128)))
    sample = data.make_builder(sample_config, (config.seed, _SAMPLE_STREAM), True).build_batch()
    return Trainer(config, data.training.classes, data.find_tags(), sample, base)


def build_validation_batches(data: TrainingData, config: TrainingConfig) -> list[Batch]:
    builder = data.make_builder(config.data, (config.seed, _VALIDATION_STREAM), False)
    return [builder.build_batch() for _ in range(-(-_count_calibration_batches(config) // 3))]


def _run_cycles(trainer: Trainer, data: TrainingData, checkpoint_path: Path | None) -> None:
    config, step, saved_time_s = trainer.config, int(trainer.state.step), time.monotonic()
    validation_batches = build_validation_batches(data, config)
    builders = [
        data.make_builder(config.data, (config.seed, _TRAINING_STREAM, worker, step), True)
        for worker in range(config.data.worker_count)
    ]
    interval_s = 1 if sys.stderr.isatty() else 30
    progress = tqdm(
        desc="training", total=config.step_count, initial=step, unit="step", mininterval=interval_s
    )
    with progress, closing(iter_batches(builders)) as batches:
        for cycle_end in [end for end in trainer.cycle_ends if end > step]:
            for batch in islice(batches, cycle_end - progress.n):
                trainer.train_step(batch)
                progress.update()
            record = trainer.finish_cycle(validation_batches)
            progress.set_postfix(
                validation=record.validation_losses["total"], bytes=record.byte_count, refresh=False
            )
            if checkpoint_path and time.monotonic() - saved_time_s >= CHECKPOINT_INTERVAL_S:
                save_checkpoint(trainer, checkpoint_path)
                saved_time_s = time.monotonic()


def _collect_examples(trainer: Trainer, data: TrainingData, is_training: bool) -> Examples:
    config = trainer.config
    steady = replace(config.data, sparse_probability=0, change_probability=0, entry_probability=0)
    builder = data.make_builder(steady, (config.seed, _CALIBRATION_STREAM), is_training)
    histograms, targets = [], []
    for _ in range(_count_calibration_batches(config)):
        batch = builder.build_batch()
        histograms += list(np.asarray(trainer.evaluate_batch(trainer.state.parameters, batch)[1].histograms))
        targets += list(batch.level_targets)
    return Examples(np.vstack(histograms), np.vstack(targets), np.tile(SCORED_ELAPSED_S, len(targets)))


def calibrate_model(trainer: Trainer, data: TrainingData) -> Model:
    """Return the trainer's model with a calibrated uncertainty head."""
    model = trainer.export_model()
    examples = [_collect_examples(trainer, data, is_training) for is_training in (True, False)]
    levels = model.levels
    uncertainty = fit_uncertainty_head(model.encoder.frame_channels, levels.hidden, levels.output, *examples)
    return replace(model, levels=replace(levels, uncertainty=uncertainty))


def _summarize_training(trainer: Trainer) -> History:
    history = History(error_name="weighted loss of all heads")
    for record in trainer.path.cycles:
        loss = record.validation_losses["total"]
        history.cycles.append(Cycle(record.training_loss, loss, record.parameter_count, record.alphas))
    cycles = trainer.path.cycles
    history.pruning_path = [
        (
            record.byte_count,
            record.multiply_adds_per_s,
            RANGE_DB * record.validation_losses["squared_error"] ** 0.5,
        )
        for previous, record, following in zip(cycles, cycles[1:], cycles[2:], strict=False)
        if record.byte_count < previous.byte_count or following.byte_count < record.byte_count
    ]
    for name, mask in trainer.path.masks.items():
        history.kept[f"{name}: blocks"] = int(mask.sum()), mask.size
        history.kept[f"{name}: pairs of input units"] = int(mask.any(axis=1).sum()), len(mask)
    if "frame" in trainer.specs:
        weights = np.abs(trainer.state.parameters["frame"]["weights"])
        by_band = weights.reshape(-1, BANDS, weights.shape[1]).mean(axis=(0, 2))
        history.band_relevance = dict(zip(compute_centres_hz().tolist(), by_band.tolist(), strict=True))
        history.relevance_name = "mean magnitude of the weights on its standardised features"
    return history


def get_checkpoint_path(
    model_path: Path, data: TrainingData, config: TrainingConfig, base: Model | None
) -> Path:
    """Return a path beside the model, named so that only the same run resumes from it."""
    digest = hashlib.sha256(data.compute_digest() + config.to_json().encode())
    for layer in base.layers if base else ():
        digest.update(layer.weights.tobytes())
    return model_path.with_name(f"{model_path.stem}.{digest.hexdigest()[:8]}.checkpoint")


def train_learned_bins(
    data: TrainingData, config: TrainingConfig, base: Model | None = None, checkpoint_path: Path | None = None
) -> tuple[Model, History]:
    """Train a new network or, on the frozen encoder of `base`, only a level head.

    Args:
        checkpoint_path: Written about once a minute. If it exists, training resumes from it.
    """
    trainer = make_trainer(data, config, base)
    if checkpoint_path and checkpoint_path.exists():
        load_checkpoint(trainer, checkpoint_path)
        logger.info("resuming from step %d of %s", trainer.state.step, checkpoint_path)
    _run_cycles(trainer, data, checkpoint_path)
    model = calibrate_model(trainer, data)
    if base is None:
        rng = np.random.default_rng((config.seed, _TAG_STREAM))
        clip_count = int(np.clip(config.step_count, _MIN_TAG_CLIPS, _MAX_TAG_CLIPS))
        model = refit_ambient_tags(model, data.training, data.rirs, rng, clip_count)
    return model, _summarize_training(trainer)
