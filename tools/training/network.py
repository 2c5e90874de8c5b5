"""The forward pass over whole clips, in JAX for its gradients. Tests hold it equal to the kernels."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from rtclf.chain.constants import BANDS, CONTEXT_TAPS, FRAME_S, STEP_FRAMES, STEP_S

from .config import NetworkConfig

Array: TypeAlias = Any
# Each layer's (weights, bias) by its name, as the runtime applies them. Heads without layers are left out.
Layers: TypeAlias = Mapping[str, tuple[Array, Array]]


class Outputs(NamedTuple):
    """The first axis counts clips. Everything but the histograms is a logit, or None without that head."""

    histograms: Array  # (clips, scored frames, size)
    levels: Array  # (clips, scored frames, classes)
    log_variance: Array
    tags: Array
    activity: Array  # (clips, frames)
    band_shares: Array  # (band clips, frames, bands)
    input_peaks: dict[str, Array]  # the largest magnitude of each input of each layer


def _make_ema_matrix(end_indices: np.ndarray, length: int, decay: float) -> np.ndarray:
    """Return the matrix that gives a sequence's bias-corrected EMA at each of `end_indices`."""
    age = end_indices[:, None] - np.arange(length)
    weights = np.where(age >= 0, decay ** np.maximum(age, 0), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _scan_linear(decay: Array, increment: Array, reverse: bool = False) -> Array:
    """Return h, where h[t] = decay[t]·h[t − 1] + increment[t] along the first axis."""
    if jax.default_backend() == "cpu":
        advance = lambda state, pair: (pair[0] * state + pair[1],) * 2  # noqa: E731
        return jax.lax.scan(advance, jnp.zeros_like(increment[0]), (decay, increment), reverse=reverse)[1]
    # An accelerator would spend a kernel launch on every frame.
    combine = lambda early, late: (early[0] * late[0], late[0] * early[1] + late[1])  # noqa: E731
    return jax.lax.associative_scan(combine, (decay, increment), reverse=reverse)[1]


@jax.custom_vjp
def apply_recurrence(gate: Array, candidate: Array) -> Array:
    """Return the states of `state += gate·(candidate − state)` along the first axis, starting from 0."""
    return _scan_linear(1 - gate, gate * candidate)


def _apply_recurrence_forward(gate: Array, candidate: Array) -> tuple[Array, tuple[Array, ...]]:
    states = apply_recurrence(gate, candidate)
    return states, (gate, candidate, states)


def _apply_recurrence_backward(residuals: tuple[Array, ...], cotangent: Array) -> tuple[Array, Array]:
    gate, candidate, states = residuals
    adjoint = _scan_linear(jnp.roll(1 - gate, -1, axis=0), cotangent, reverse=True)
    previous = jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]])
    return adjoint * (candidate - previous), adjoint * gate


apply_recurrence.defvjp(_apply_recurrence_forward, _apply_recurrence_backward)


class _ForwardPass:
    def __init__(self, config: NetworkConfig, layers: Layers) -> None:
        self.config, self.layers = config, layers
        self.input_peaks: dict[str, Array] = {}

    def apply_layer(self, name: str, *inputs: Array) -> Array:
        joined = jnp.concatenate(inputs, axis=-1)
        self._record_peaks(name, joined)
        weights, bias = self.layers[name]
        return (joined.reshape(-1, len(weights)) @ weights + bias).reshape(*joined.shape[:-1], -1)

    def _record_peaks(self, name: str, *inputs: Array) -> None:
        peaks = [abs(part).max(axis=tuple(range(part.ndim - 1))) for part in inputs]
        self.input_peaks[name] = jnp.concatenate(peaks)

    def encode_steps(self, frames: Array, tonal_features: Array) -> Array:
        clip_count, step_count, _ = tonal_features.shape
        # Step k pools frames 4 k − 3 to 4 k.
        padded = jnp.pad(frames, ((0, 0), (STEP_FRAMES - 1, 0), (0, 0)))[:, : step_count * STEP_FRAMES]
        pooled = padded.reshape(clip_count, step_count, STEP_FRAMES, -1).mean(axis=2)
        steps = jax.nn.relu(self.apply_layer("step", pooled, tonal_features))
        for index, dilation in enumerate(self.config.dilations):
            taps = [
                jnp.pad(steps, ((0, 0), (tap * dilation, 0), (0, 0)))[:, :step_count]
                for tap in range(CONTEXT_TAPS)
            ]
            steps = steps + jax.nn.relu(self.apply_layer(f"context_{index}", *taps))
        return steps

    def compute_activity_state(self, frames: Array, step_inputs: Array) -> Array:
        """Return the activity head's last activations, (frames, clips, channels)."""
        self._record_peaks("activity_input", frames, step_inputs)
        (weights, bias), (_, frame_count, channels) = self.layers["activity_input"], frames.shape
        step_term = jnp.repeat(step_inputs @ weights[channels:], STEP_FRAMES, axis=1)
        step_term = jnp.pad(step_term, ((0, 0), (self.config.step_delay_frames, 0), (0, 0)))[:, :frame_count]
        state = jax.nn.relu(frames @ weights[:channels] + step_term + bias).swapaxes(0, 1)
        for index in range(self.config.recurrent_layer_count):
            gate, candidate = jnp.split(self.apply_layer(f"recurrent_{index}", state), 2, axis=-1)
            state = state + jax.nn.relu(apply_recurrence(jax.nn.sigmoid(gate), candidate))
        return state

    def compute_band_logits(self, band_features: Array, frames: Array, activity_state: Array) -> Array:
        context = self.apply_layer("band_context", frames, activity_state)
        by_band = [
            part.reshape(*part.shape[:2], -1, BANDS).swapaxes(2, 3) for part in (band_features, context)
        ]
        return self.apply_layer("band_output", jax.nn.relu(self.apply_layer("band_hidden", *by_band)))[..., 0]


def run_network(
    config: NetworkConfig,
    layers: Layers,
    band_features: Array,
    tonal_features: Array,
    scored_frames: np.ndarray,
    band_clip_stride: int,
) -> Outputs:
    """Run fresh streams through the encoder and each head that `layers` holds.

    Args:
        band_features: (clips, frames, features), where frames is a multiple of 4.
        tonal_features: (clips, frames / 4, features).
        scored_frames: Indices of the frames for which levels and tags are computed.
        band_clip_stride: Band shares are computed for one clip in this many.
    """
    forward, (_, frame_count, _) = _ForwardPass(config, layers), band_features.shape
    frames = jax.nn.relu(forward.apply_layer("frame", band_features[..., : len(layers["frame"][0])]))
    steps = forward.encode_steps(frames, tonal_features)
    step_indices = np.arange(steps.shape[1])
    step_histograms = jnp.concatenate(
        [
            _make_ema_matrix(step_indices, len(step_indices), np.exp(-STEP_S / time_constant_s)) @ steps
            for time_constant_s in config.step_time_constants_s
        ],
        axis=-1,
    )
    frame_decay = np.exp(-FRAME_S / config.frame_time_constant_s)
    visible_steps = (scored_frames - config.step_delay_frames) // STEP_FRAMES
    histograms = jnp.concatenate(
        [
            _make_ema_matrix(scored_frames, frame_count, frame_decay) @ frames,
            step_histograms[:, np.maximum(visible_steps, 0)] * (visible_steps >= 0)[:, None],
        ],
        axis=-1,
    )
    hidden = jax.nn.sigmoid(forward.apply_layer("hidden", histograms))
    levels, log_variance = (forward.apply_layer(name, hidden) for name in ("output", "log_variance"))
    tags = forward.apply_layer("tags", histograms) if "tags" in layers else None
    activity = band_shares = None
    if "activity_input" in layers:
        state = forward.compute_activity_state(frames, jnp.concatenate([steps, step_histograms], axis=-1))
        activity = forward.apply_layer("activity_output", state)[..., 0].T
        band_shares = forward.compute_band_logits(
            band_features[::band_clip_stride],
            frames[::band_clip_stride],
            state[:, ::band_clip_stride].swapaxes(0, 1),
        )
    return Outputs(histograms, levels, log_variance, tags, activity, band_shares, forward.input_peaks)
