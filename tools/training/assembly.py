"""From named layers to a Model, and from a Model's encoder back to a network's settings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rtclf.model.layers import Layer
from rtclf.model.spec import (
    ActivityHead,
    BandShareHead,
    LearnedEncoder,
    LevelHead,
    Model,
    TagHead,
    UncertaintyHead,
)

from .config import NetworkConfig


def assemble_model(
    config: NetworkConfig, layers: Mapping[str, Layer], classes: tuple[str, ...], tags: tuple[str, ...]
) -> Model:
    """Return the model of these layers. Its uncertainty head still has to be calibrated."""
    encoder = LearnedEncoder(
        layers["frame"],
        layers["step"],
        tuple(layers[f"context_{index}"] for index in range(len(config.dilations))),
        config.dilations,
        config.frame_time_constant_s,
        config.step_time_constants_s,
        config.step_delay_frames,
    )
    unit_zeros, channel_zeros = (
        np.zeros(size, np.float32) for size in (config.hidden_units, config.frame_channels)
    )
    uncertainty = UncertaintyHead(layers["log_variance"], unit_zeros, 0, 1, channel_zeros, channel_zeros)
    model = Model(encoder, LevelHead(classes, layers["hidden"], layers["output"], uncertainty))
    if "activity_input" in layers:
        recurrent = tuple(layers[f"recurrent_{index}"] for index in range(config.recurrent_layer_count))
        model = replace(
            model,
            activity=ActivityHead(layers["activity_input"], recurrent, layers["activity_output"]),
            band_shares=BandShareHead(
                layers["band_context"], layers["band_hidden"].to_float(), layers["band_output"].to_float()
            ),
            dense_parameter_count=0,
        )
    return replace(model, tags=TagHead(tags, layers["tags"]), dense_parameter_count=0) if tags else model


def disassemble_encoder(model: Model) -> tuple[NetworkConfig, dict[str, Layer]]:
    """Return the settings and the named layers of a model's learned encoder."""
    encoder = model.encoder
    if not isinstance(encoder, LearnedEncoder):
        raise ValueError(
            f"--from needs a model with learned bins, such as default; got the design {encoder.design}"
        )
    short_s, long_s = encoder.step_time_constants_s
    config = NetworkConfig(
        encoder.frame_channels,
        encoder.step_channels,
        encoder.dilations,
        encoder.frame_time_constant_s,
        (short_s, long_s),
        encoder.step_delay_frames,
    )
    layers = {f"context_{index}": layer for index, layer in enumerate(encoder.context_layers)}
    return config, layers | {"frame": encoder.frame_layer, "step": encoder.step_layer}
