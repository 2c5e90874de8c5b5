"""Trainable parameters, and their conversion to the runtime's layers.

The optimiser sees weights on standardised inputs. Layers that the runtime stores as int8 are rounded in every
forward pass, with a straight-through gradient, so training sees the weights that will run.
"""

from dataclasses import dataclass
from typing import TypeAlias

import jax
import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import (
    BAND_FEATURES,
    BANDS,
    CONTEXT_TAPS,
    SCALE_GROUP_INPUTS,
    STEP_HISTOGRAMS,
    TONAL_FEATURES,
)
from rtclf.model.layers import Layer, Linear, QuantizedLinear

from .batches import Batch
from .config import NetworkConfig
from .network import Array

# Each trained layer's "weights" and "bias", by the layer's name.
Parameters: TypeAlias = dict[str, dict[str, Array]]

_MAX_INT8, _MAX_INT16 = 127, 32767
_INPUT_HEADROOM = 8.0  # above the largest input seen; int16 still resolves that input to 12 bits
_MIN_STD = 1e-2


@dataclass(frozen=True)
class LayerSpec:
    """A trained layer. Its inputs are standardised by `mean` and `std`; in a quantised layer, `std` is
    constant within each group of 16 inputs, which share a scale in the runtime."""

    in_features: int
    out_features: int
    is_quantized: bool = True
    is_pruned: bool = True
    gain: float = 1.0  # of the random initial weights
    mean: np.ndarray | float = 0.0
    std: np.ndarray | float = 1.0
    initial_bias: np.ndarray | float = 0.0

    def initialize_parameters(self, rng: Generator) -> dict[str, Array]:
        weights = rng.normal(0, self.gain / np.sqrt(self.in_features), (self.in_features, self.out_features))
        bias = np.broadcast_to(self.initial_bias, self.out_features)
        return {"weights": weights.astype(np.float32), "bias": bias.astype(np.float32)}

    def get_input_std(self) -> np.ndarray:
        return np.broadcast_to(self.std, self.in_features).astype(np.float32)

    def resolve_layer(self, parameters: dict[str, Array]) -> tuple[Array, Array]:
        """Return the weights and bias for inputs that are not standardised."""
        weights = parameters["weights"]
        if self.is_quantized:
            integers, scale = quantize_weights(weights)
            weights = weights + jax.lax.stop_gradient(integers * scale - weights)
        return self._fold_standardization(weights, parameters["bias"])

    def export_layer(self, parameters: dict[str, np.ndarray], input_peaks: np.ndarray) -> Layer:
        if not self.is_quantized:
            return Linear(*self._fold_standardization(parameters["weights"], parameters["bias"]))
        integers, scale = quantize_weights(parameters["weights"])
        _, bias = self._fold_standardization(integers * scale, parameters["bias"])
        std = self.get_input_std()
        unit = max(float((input_peaks / std).max()), 1.0) * _INPUT_HEADROOM / _MAX_INT16
        return QuantizedLinear(integers.astype(np.int8), bias, scale * unit, std[::SCALE_GROUP_INPUTS] * unit)

    def _fold_standardization(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        weights = weights / self.get_input_std()[:, None]
        mean = np.broadcast_to(self.mean, self.in_features).astype(np.float32)
        return weights, bias - (mean[:, None] * weights).sum(axis=0)


def quantize_weights(weights: Array) -> tuple[Array, Array]:
    """Return whole numbers from −127 to 127, and each column's scale."""
    scale = abs(weights).max(axis=0).clip(1e-6) / _MAX_INT8
    return (weights / scale).round(), scale


def _measure_features(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each feature in each band, and each feature's deviation pooled over the bands."""
    rows = features.reshape(-1, features.shape[-1] // BANDS, BANDS)
    std = np.sqrt(rows.var(axis=0, dtype=float).mean(axis=1))
    return rows.mean(axis=0, dtype=float), np.maximum(std, _MIN_STD)


def specify_level_head(config: NetworkConfig, class_count: int) -> dict[str, LayerSpec]:
    histogram_size = config.frame_channels + STEP_HISTOGRAMS * config.step_channels
    # With these deviations the logistic units train as tanh units would.
    output = LayerSpec(config.hidden_units, class_count, False, False, gain=0.5, mean=0.5, std=0.5)
    return {
        "hidden": LayerSpec(histogram_size, config.hidden_units, gain=0.5, std=0.5),
        "output": output,
        "log_variance": LayerSpec(config.hidden_units, class_count, False, False, 0.1, 0.5, 0.5, -1.5),
    }


def specify_layers(
    config: NetworkConfig, sample: Batch, tag_count: int, has_speech: bool
) -> dict[str, LayerSpec]:
    """Return every layer of a new network for features like those of `sample`."""
    frame, step, recurrent = config.frame_channels, config.step_channels, config.recurrent_channels
    band_mean, band_std = _measure_features(sample.band_features)
    tonal_mean, tonal_std = _measure_features(sample.tonal_features)
    specs = {
        "frame": LayerSpec(BAND_FEATURES, frame, mean=band_mean.ravel(), std=band_std.repeat(BANDS)),
        "step": LayerSpec(
            frame + TONAL_FEATURES,
            step,
            mean=np.r_[np.zeros(frame), tonal_mean.ravel()],
            std=np.r_[np.ones(frame), tonal_std.repeat(BANDS)],
        ),
    }
    for index in range(len(config.dilations)):
        specs[f"context_{index}"] = LayerSpec(CONTEXT_TAPS * step, step, gain=0.5)
    specs |= specify_level_head(config, sample.level_targets.shape[-1])
    histogram_size = specs["hidden"].in_features
    if tag_count:
        specs["tags"] = LayerSpec(histogram_size, tag_count, is_pruned=False, gain=0.1, initial_bias=-3.0)
    if has_speech:
        specs["activity_input"] = LayerSpec(histogram_size + step, recurrent)
        # Time constants start between one frame and about half a second.
        bias = np.r_[np.linspace(1, -4, recurrent), np.zeros(recurrent)]
        for index in range(config.recurrent_layer_count):
            specs[f"recurrent_{index}"] = LayerSpec(
                recurrent, 2 * recurrent, is_pruned=False, initial_bias=bias
            )
        context, hidden = config.band_context_channels, config.band_hidden_units
        mean, std = np.r_[band_mean.mean(axis=1), np.zeros(context)], np.r_[band_std, np.ones(context)]
        specs |= {
            "activity_output": LayerSpec(recurrent, 1, False, False, gain=0.1),
            "band_context": LayerSpec(frame + recurrent, context * BANDS, gain=0.5),
            "band_hidden": LayerSpec(len(mean), hidden, False, False, mean=mean, std=std),
            "band_output": LayerSpec(hidden, 1, False, False, gain=0.3),
        }
    return specs
