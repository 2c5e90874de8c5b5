"""The optimiser's loop for a learned encoder: cycles of steps, each followed by validation and pruning."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from rtclf.chain.constants import BLOCK_INPUTS, BLOCK_OUTPUTS, FRAME_S
from rtclf.model.cost import count_multiply_adds_per_frame, count_parameter_bytes
from rtclf.model.layers import Layer
from rtclf.model.spec import Model

from .assembly import assemble_model, disassemble_encoder
from .batches import BAND_CLIP_STRIDE, Batch
from .config import TrainingConfig
from .kinds import TAGS
from .losses import compute_losses
from .network import Array, Layers, Outputs, run_network
from .parameters import Parameters, specify_layers, specify_level_head
from .soap import scale_by_soap
from .sparsity import (
    Masks,
    apply_mask,
    compute_block_rms,
    count_blocks,
    estimate_alphas,
    prune_blocks,
    shrink_blocks,
)
from .targets import SCORED_FRAMES

_MAX_CYCLES, _MIN_CYCLE_STEPS = 50, 4
_REFERENCE_STEPS = 1000  # the length of run for which `learning_rate` is stated
_PATH_END_DENSITY = 0.35  # the path's cycles are spaced to reach this, or less if a budget needs it
_MAX_REJECTED_CYCLES = 2
_CPU_PART_CLIPS = 2 * BAND_CLIP_STRIDE
_PART_THREADS = ThreadPoolExecutor(os.cpu_count())  # XLA's own threads gain little on operations this small


class DeviceState(NamedTuple):
    parameters: Parameters
    averaged: Parameters  # an EMA, whose validation loss does not carry the noise of a high learning rate
    optimizer_state: Any
    step: Array
    loss_sum: Array


@dataclass
class CycleRecord:
    step: int
    training_loss: float
    validation_losses: dict[str, float]
    strength: float
    alphas: dict[str, float]
    parameter_count: int
    byte_count: int
    multiply_adds_per_s: int


@dataclass
class PathState:
    """Progress along the pruning path. `accepted_masks` are the sparsest that validation has passed."""

    masks: Masks
    accepted_masks: Masks
    strength: float = 0.0
    min_loss: float = math.inf
    rejected_count: int = 0
    is_finished: bool = False
    cycles: list[CycleRecord] = field(default_factory=list)


class Trainer:
    """Trains a new network or, given `base`, a new level head on that model's frozen encoder.

    Args:
        sample: A training batch, from which the features' means and deviations are taken.
        tags: The members of kinds.TAGS that are trained.
    """

    def __init__(
        self,
        config: TrainingConfig,
        classes: tuple[str, ...],
        tags: tuple[str, ...],
        sample: Batch,
        base: Model | None = None,
    ) -> None:
        self._frozen: dict[str, Layer] = {}
        if base:
            network, self._frozen = disassemble_encoder(base)
            config, tags = replace(config, network=network), ()
            self.specs = specify_level_head(network, len(classes))
        else:
            has_speech = "speech" in map(str.casefold, classes)
            self.specs = specify_layers(config.network, sample, len(tags), has_speech)
        self.config, self._classes, self._tags, self._base = config, classes, tags, base
        cycle_count = int(np.clip(config.step_count // _MIN_CYCLE_STEPS, 1, _MAX_CYCLES))
        self.cycle_ends = np.linspace(0, config.step_count, cycle_count + 1).round().astype(int)[1:].tolist()

        rng = np.random.default_rng(config.seed)
        parameters = {name: spec.initialize_parameters(rng) for name, spec in self.specs.items()}
        if base and base.levels.hidden.out_features == config.network.hidden_units:
            hidden, std = base.levels.hidden.to_float(), self.specs["hidden"].get_input_std()
            parameters["hidden"] = {"weights": hidden.weights * std[:, None], "bias": hidden.bias}
        self._schedule = self._make_schedule()
        # SOAP's whitened steps suit features that are as correlated as neighbouring bands.
        self._optimizer = optax.chain(
            scale_by_soap(),
            optax.add_decayed_weights(
                config.optimizer.weight_decay, jax.tree.map(lambda leaf: leaf.ndim == 2, parameters)
            ),
            optax.scale_by_learning_rate(self._schedule),
        )
        optimizer_state = jax.jit(self._optimizer.init)(parameters)
        self.state = DeviceState(parameters, parameters, optimizer_state, np.int32(0), np.float32(0))
        masks = {
            name: np.ones(compute_block_rms(parameters[name]["weights"]).shape, bool)
            for name, spec in self.specs.items()
            if spec.is_pruned
        }
        self.path = PathState(masks, masks)
        self._update_state, self.evaluate_batch = jax.jit(self._compute_update), jax.jit(self._evaluate_batch)
        self._get_layers, self._differentiate = jax.jit(self._resolve_layers), jax.jit(self._compute_gradient)
        self.input_peaks = {name: np.ones(spec.in_features) for name, spec in self.specs.items()}
        self._dense_block_count = count_blocks(masks)
        self._check_budgets()
        self._is_dense_over_budget = self._count_excess_blocks() > 0
        self.load_prior()

    def _make_schedule(self) -> optax.Schedule:
        step_count = self.config.step_count
        # Gradient noise limits a long run, and distance a short one.
        rate = self.config.optimizer.learning_rate * (_REFERENCE_STEPS / step_count) ** 0.25
        # The rate is constant along the pruning path, so that its cycles can be compared.
        decay_start = step_count * self.config.sparsity.path_end
        knots = np.array([-1, step_count / 40, decay_start, (decay_start + step_count) / 2, step_count])
        return lambda step: jnp.interp(step, knots, rate * np.array([0, 1, 1, 0.35, 0]))

    def _resolve_layers(self, parameters: Parameters) -> Layers:
        return {name: spec.resolve_layer(parameters[name]) for name, spec in self.specs.items()}

    def _run_layers(self, layers: Layers, batch: Batch) -> tuple[dict[str, Array], Outputs]:
        frozen = {name: (layer.to_float().weights, layer.bias) for name, layer in self._frozen.items()}
        features = batch.band_features, batch.tonal_features
        outputs = run_network(
            self.config.network, {**frozen, **layers}, *features, SCORED_FRAMES, BAND_CLIP_STRIDE
        )
        return compute_losses(
            outputs, batch, self.config.optimizer, tuple(map(TAGS.index, self._tags))
        ), outputs

    def _evaluate_batch(self, parameters: Parameters, batch: Batch) -> tuple[dict[str, Array], Outputs]:
        return self._run_layers(self._resolve_layers(parameters), batch)

    def _compute_gradient(self, layers: Layers, batch: Batch) -> tuple[Array, Layers]:
        return jax.value_and_grad(lambda each: self._run_layers(each, batch)[0]["total"])(layers)

    def _compute_update(
        self,
        state: DeviceState,
        prior: dict[str, tuple[Array, Array]],
        part_results: list[tuple[Array, Layers]],
    ) -> DeviceState:
        loss, layer_gradient = jax.tree.map(lambda *terms: sum(terms), *part_results)
        (gradient,) = jax.vjp(self._resolve_layers, state.parameters)[1](layer_gradient)
        for name, (mask, _) in prior.items():
            gradient[name]["weights"] = apply_mask(gradient[name]["weights"], mask)
        updates, optimizer_state = self._optimizer.update(gradient, state.optimizer_state, state.parameters)
        parameters = optax.apply_updates(state.parameters, updates)
        for name, (mask, shrinkage) in prior.items():
            weights = apply_mask(parameters[name]["weights"], mask)
            parameters[name]["weights"] = shrink_blocks(weights, shrinkage * self._schedule(state.step))
        averaged = optax.incremental_update(parameters, state.averaged, min(5 / self.cycle_ends[0], 1.0))
        return DeviceState(parameters, averaged, optimizer_state, state.step + 1, state.loss_sum + loss)

    def load_prior(self) -> None:
        """Re-estimate the α's, and make the path's masks and strength those of the following steps."""
        alphas = estimate_alphas(self.state.parameters, self.path.masks)
        rate = self.config.sparsity.laplace_rate * self.path.strength
        self._prior = jax.device_put(
            {name: (mask, np.float32(rate / alphas[name])) for name, mask in self.path.masks.items()}
        )

    def train_step(self, batch: Batch) -> None:
        layers = self._get_layers(self.state.parameters)
        # A thread waits for its part, so that JAX cannot fall behind.
        part_results = _PART_THREADS.map(
            lambda part: jax.block_until_ready(self._differentiate(layers, part)), _split_batch(batch)
        )
        self.state = self._update_state(self.state, self._prior, list(part_results))

    def finish_cycle(self, validation_batches: Sequence[Batch]) -> CycleRecord:
        """Validate, record the cycle, and move along the pruning path."""
        path, step = self.path, int(self.state.step)
        parameters = self.state.parameters if step == self.config.step_count else self.state.averaged
        results = []
        for batch in validation_batches:
            losses, outputs = self.evaluate_batch(parameters, batch)
            losses, batch_peaks = jax.device_get((losses, outputs.input_peaks))
            results.append(losses)
            self.input_peaks = {
                name: np.maximum(peaks, batch_peaks[name]) for name, peaks in self.input_peaks.items()
            }
        model, previous_step = self.export_model(), path.cycles[-1].step if path.cycles else 0
        record = CycleRecord(
            step,
            float(self.state.loss_sum) / (step - previous_step),
            {name: float(np.mean([result[name] for result in results])) for name in results[0]},
            path.strength,
            estimate_alphas(self.state.parameters, path.masks),
            model.nonzero_parameter_count,
            *_measure_cost(model),
        )
        path.cycles.append(record)
        self.state = self.state._replace(loss_sum=jnp.zeros((), np.float32))
        if not path.is_finished and step >= self.config.sparsity.path_start * self.config.step_count:
            self._advance_path(record)
        self.load_prior()
        return record

    def _advance_path(self, record: CycleRecord) -> None:
        path, config = self.path, self.config
        loss, excess_count = record.validation_losses["total"], self._count_excess_blocks()
        if not excess_count:
            path.min_loss = min(path.min_loss, loss)
            if loss <= path.min_loss + config.sparsity.loss_tolerance * abs(path.min_loss):
                path.accepted_masks, path.rejected_count = path.masks, 0
            else:
                path.rejected_count += 1
        cycles_left = sum(
            record.step < end <= config.sparsity.path_end * config.step_count for end in self.cycle_ends
        )
        # A budget that needs pruning is the target. Past it, training progress can hide a loss.
        is_at_budget = self._is_dense_over_budget and not excess_count
        if is_at_budget or not cycles_left or path.rejected_count == _MAX_REJECTED_CYCLES:
            path.masks, path.is_finished = path.masks if excess_count else path.accepted_masks, True
            while excess_count := self._count_excess_blocks():
                self._prune_blocks(excess_count)
            return
        block_count = count_blocks(path.masks)
        end_count = min(_PATH_END_DENSITY * self._dense_block_count, 0.8 * (block_count - excess_count))
        pruned_count = math.ceil(block_count * (1 - min(end_count / block_count, 1) ** (1 / cycles_left)))
        self._prune_blocks(min(pruned_count, excess_count or pruned_count))

    def _prune_blocks(self, pruned_count: int) -> None:
        previous_count = count_blocks(self.path.masks)
        self.path.masks, self.path.strength = prune_blocks(self.state.averaged, self.path.masks, pruned_count)
        if self.path.is_finished and count_blocks(self.path.masks) == previous_count:
            raise ValueError("training failed: no more blocks can be pruned, so raise the budget")

    def _count_excess_blocks(self) -> int:
        """Return the smallest number of blocks whose pruning could meet the budgets."""
        byte_count, multiply_adds_per_s = self._measure_mask_cost(self.path.masks)
        budgets, block_size = self.config.sparsity, BLOCK_INPUTS * BLOCK_OUTPUTS
        byte_excess = (byte_count - (budgets.max_bytes or byte_count)) / (block_size + 1)
        # A block of a frame-rate layer saves this much, and one of a step-rate layer a quarter of it.
        rate_excess = (
            multiply_adds_per_s - (budgets.max_multiply_adds_per_s or multiply_adds_per_s)
        ) * FRAME_S
        return math.ceil(max(byte_excess, 2 * rate_excess / block_size, 0))

    def _check_budgets(self) -> None:
        """Refuse a budget that would leave less than a twentieth of the blocks."""
        masks = {
            name: np.arange(mask.size).reshape(mask.shape) % 20 == 0 for name, mask in self.path.masks.items()
        }
        budgets = self.config.sparsity.max_bytes, self.config.sparsity.max_multiply_adds_per_s
        minima = self._measure_mask_cost(masks)
        for option, budget, minimum in zip(
            ("--max-bytes", "--max-multiply-adds"), budgets, minima, strict=True
        ):
            if budget is not None and budget < minimum:
                raise ValueError(f"{option} must be at least {minimum} for this network, got {budget}")

    def _measure_mask_cost(self, masks: Masks) -> tuple[int, int]:
        """Return the cost of a model whose only zero weights are those that `masks` prunes."""
        filled = jax.tree.map(lambda leaf: np.full(leaf.shape, 0.01, np.float32), self.state.parameters)
        return _measure_cost(self._export_masked(filled, masks))

    def export_model(self) -> Model:
        """Return the current model. Its uncertainty head still has to be calibrated."""
        return self._export_masked(jax.device_get(self.state.parameters), self.path.masks)

    def _export_masked(self, parameters: Parameters, masks: Masks) -> Model:
        layers = dict(self._frozen)
        for name, spec in self.specs.items():
            layer = parameters[name]
            if name in masks:
                layer = layer | {"weights": apply_mask(layer["weights"], masks[name])}
            layers[name] = spec.export_layer(layer, self.input_peaks[name])
        model = assemble_model(self.config.network, layers, self._classes, self._tags)
        if self._base:  # the other heads read only the encoder, so they stay valid
            model = replace(self._base, levels=model.levels, dense_parameter_count=0)
        return replace(model, training_config=self.config.to_json())


def _measure_cost(model: Model) -> tuple[int, int]:
    """Return the parameter bytes and the multiply-adds per second."""
    return count_parameter_bytes(model), round(sum(count_multiply_adds_per_frame(model).values()) / FRAME_S)


def _split_batch(batch: Batch) -> list[Batch]:
    """On a CPU, return parts whose activations stay in the cache, which halves the time."""
    part_count, remainder = divmod(len(batch.band_features), _CPU_PART_CLIPS)
    if remainder or jax.default_backend() != "cpu":
        return [batch]
    return [Batch(*arrays) for arrays in zip(*(np.split(array, part_count) for array in batch), strict=True)]
