"""A model's cost sheet: multiply-adds, bytes and delays."""

import math
from collections.abc import Iterable
from typing import Any

from ..chain import constants as c
from ..chain.scenes import SWITCH_DELAY_S
from ..jit.target import TARGET
from .layers import Layer
from .packing import pack_model
from .serialization import FORMAT_VERSION, HEADS
from .spec import LearnedEncoder, Model

# Counts for the stages without parameters; those of the features are approximate.
_LOG_OR_EXP = 7
_DELAY_LINE = c.BLOCK_SAMPLES * c.TAPS + c.TAPS + 10 * (c.TAPS // 4) ** 2
_FILTERBANK = (
    c.FRAME_BLOCKS * (_DELAY_LINE + c.TAPS + c.BANDS * (c.BANDS + 1) + 2 * c.BANDS) + c.FRAME_SAMPLES
)
_BAND_FEATURES = c.BANDS * ((5 * 4 + 2) * c.FRAME_BLOCKS + 5 * 5 + _LOG_OR_EXP + 15)
_TONAL_FEATURES = c.BANDS * c.TONAL_BLOCKS * (2 * math.log2(c.TONAL_BLOCKS) + 17)


def _sum_multiply_adds(layers: Iterable[Layer]) -> int:
    return sum(layer.multiply_add_count for layer in layers)


def _count_split_layer(layer: Layer, frame_channels: int) -> float:
    """Return the multiply-adds a frame of a layer whose inputs after `frame_channels` change once a step."""
    frame_term = layer.select_inputs(0, frame_channels, layer.bias).multiply_add_count
    return frame_term + (layer.multiply_add_count - frame_term) / c.STEP_FRAMES


def count_multiply_adds_per_frame(model: Model) -> dict[str, float]:
    """Return the multiply-adds of each stage, as the kernels do them. Only a FrontEnd runs `band_shares`."""
    encoder, levels, frame_channels = model.encoder, model.levels, model.encoder.frame_channels
    stages: dict[str, float] = {"spectrum": _FILTERBANK}
    if isinstance(encoder, LearnedEncoder):
        step_count = _sum_multiply_adds(encoder.layers[1:]) + c.STEP_HISTOGRAMS * encoder.step_channels
        stages["band_features"] = _BAND_FEATURES
        stages["partials"] = _TONAL_FEATURES / c.STEP_FRAMES
        stages["fast_bins"] = encoder.frame_layer.multiply_add_count + frame_channels
        stages["slow_bins"] = frame_channels + step_count / c.STEP_FRAMES
    else:
        stages |= {"band_features": c.BANDS * _LOG_OR_EXP, "fast_bins": frame_channels}
    stages["network"] = (
        _count_split_layer(levels.hidden, frame_channels)
        + _sum_multiply_adds([levels.output, levels.uncertainty.log_variance])
        + (_LOG_OR_EXP + 2) * levels.hidden.out_features
        + 3 * _LOG_OR_EXP * len(levels.classes)
        + 2 * frame_channels
    )
    if activity := model.activity:
        stages["activity"] = (
            _count_split_layer(activity.input_layer, frame_channels)
            + _sum_multiply_adds(activity.layers[1:])
            + (_LOG_OR_EXP + 1) * (activity.channels * len(activity.recurrent_layers) + 1)
        )
    if shares := model.band_shares:
        per_band = _sum_multiply_adds([shares.hidden, shares.output]) + _LOG_OR_EXP
        stages["band_shares"] = shares.context_layer.multiply_add_count + c.BANDS * per_band
    if tags := model.tags:
        stages["tags"] = (tags.output.multiply_add_count + _LOG_OR_EXP * len(tags.tags)) / c.STEP_FRAMES
    return stages


def count_parameter_bytes(model: Model) -> int:
    """Return the bytes of parameters that the kernels read: weights, scales, indices and descriptors."""
    return pack_model(model).params.nbytes


def describe_model(model: Model) -> dict[str, Any]:
    """Return the cost sheet that `rtclf info` prints."""
    encoder, packed = model.encoder, pack_model(model)
    per_second = {
        stage: round(count / c.FRAME_S) for stage, count in count_multiply_adds_per_frame(model).items()
    }
    layers = (*model.layers, model.levels.uncertainty.log_variance)
    # The time for a histogram to go half-way to a new sound bounds the delay of the shares.
    half_lives_s = [value_s * math.log(2) for value_s in encoder.time_constants_s]
    half_lives_s[1:] = [value_s + encoder.step_delay_frames * c.FRAME_S for value_s in half_lives_s[1:]]
    return {
        "classes": list(model.classes),
        "scenes": list(model.scene_names),
        "heads": [name for name in HEADS if getattr(model, name)],
        "tags": list(model.tags.tags) if model.tags else [],
        "design": model.design,
        "format_version": FORMAT_VERSION,
        "histogram_bins": encoder.histogram_size,
        "hidden_units": model.levels.hidden.out_features,
        "weights": model.nonzero_parameter_count,
        "weights_before_pruning": model.dense_parameter_count,
        "multiply_adds_per_s": per_second | {"total": sum(per_second.values())},
        "bytes": {
            "weights": packed.params.nbytes,
            "weights_left_by_pruning": sum(
                layer.weights.itemsize * (layer.nonzero_parameter_count - layer.out_features)
                + layer.bias.nbytes
                for layer in layers
            ),
            "weights_with_zeros": sum(layer.weights.nbytes + layer.bias.nbytes for layer in layers),
            "state_needed": pack_model(model, TARGET._replace(tile_frames=1)).state_bytes,
            "state_per_stream": packed.state_bytes,
            "scratch_per_stream": 0,  # scratch arrays are on the calling thread's stack
        },
        "delay_s": {
            "frame": c.FRAME_S,
            "shares_least": round(c.FRAME_S + min(half_lives_s), 3),
            "shares_most": round(c.FRAME_S + max(half_lives_s), 3),
            "scene_least": round(c.STEP_S + min(half_lives_s) + SWITCH_DELAY_S, 3),
            "scene_most": round(c.STEP_S + max(half_lives_s) + SWITCH_DELAY_S, 3),
        },
    }
