"""Models with random weights, for tests that must not depend on training."""

import numpy as np

from rtclf.chain.constants import BAND_FEATURES, TONAL_FEATURES
from rtclf.model.layers import Linear, QuantizedLinear
from rtclf.model.spec import (
    ActivityHead,
    BandShareHead,
    LearnedEncoder,
    LevelHead,
    LevelHistogramEncoder,
    Model,
    TagHead,
    UncertaintyHead,
)

TAGS = ("babble", "traffic", "wind", "alarm", "singing", "reverberation")


def make_float_layer(rng, in_features, out_features, gain=1.0):
    weights = rng.normal(0, gain / np.sqrt(in_features), (in_features, out_features))
    return Linear(weights, rng.normal(0, 0.1, out_features))


def make_quantized_layer(rng, in_features, out_features, gain=1.0, sparsity=0.4):
    is_stored = rng.random((-(-in_features // 2), -(-out_features // 16))) >= sparsity
    mask = is_stored.repeat(2, axis=0).repeat(16, axis=1)[:in_features, :out_features]
    weight_scale = rng.uniform(0.5, 1.5, out_features) * gain * 1e-3 / (60 * np.sqrt(in_features))
    input_scale = rng.uniform(0.7e-3, 1.4e-3, -(-in_features // 16))
    weights = rng.integers(-127, 128, mask.shape) * mask
    return QuantizedLinear(weights, rng.normal(0, 0.1, out_features), weight_scale, input_scale)


def make_random_model(
    design="learned_bins",
    classes=("speech", "music", "noise"),
    frame_channels=48,
    step_channels=32,
    hidden_units=20,
    dilations=(1, 7),
    step_delay_frames=0,
    activity_channels=0,
    recurrent_layer_count=2,
    tags=(),
    is_quantized=False,
    seed=0,
):
    """With activity_channels, the model has the activity and band share heads."""
    rng = np.random.default_rng(seed)
    make_layer = make_quantized_layer if is_quantized else make_float_layer
    if design == "level_bins":
        encoder = LevelHistogramEncoder(-28.0, 0.8, 0.6)
    else:
        encoder = LearnedEncoder(
            make_layer(rng, BAND_FEATURES, frame_channels),
            make_layer(rng, frame_channels + TONAL_FEATURES, step_channels),
            tuple(make_layer(rng, 3 * step_channels, step_channels) for _ in dilations),
            tuple(dilations),
            0.3,
            (0.4, 1.5),
            step_delay_frames,
        )
    log_variance = make_float_layer(rng, hidden_units, len(classes))
    uncertainty = UncertaintyHead(
        Linear(log_variance.weights, log_variance.bias - 3),
        rng.uniform(0, 0.1, hidden_units),
        0.1,
        0.2,
        *rng.uniform(0, 0.3, (2, encoder.frame_channels)),
    )
    hidden = make_layer(rng, encoder.histogram_size, hidden_units, 2)
    levels = LevelHead(
        tuple(classes), hidden, make_float_layer(rng, hidden_units, len(classes), 3), uncertainty
    )
    heads = {}
    if width := activity_channels:
        heads["activity"] = ActivityHead(
            make_layer(rng, frame_channels + 3 * step_channels, width),
            tuple(make_layer(rng, width, 2 * width) for _ in range(recurrent_layer_count)),
            make_float_layer(rng, width, 1, 0.5),
        )
        heads["band_shares"] = BandShareHead(
            make_layer(rng, frame_channels + width, 3 * 16),
            make_float_layer(rng, 15 + 3, 16),
            make_float_layer(rng, 16, 1),
        )
    if tags:
        heads["tags"] = TagHead(tuple(tags), make_layer(rng, encoder.histogram_size, len(tags)))
    return Model(encoder, levels, **heads)


def make_full_model(**options):
    """A quantized model with every head, of about the size of `default`."""
    sizes = {"frame_channels": 32, "step_channels": 64, "hidden_units": 64, "dilations": (1, 3, 7)}
    heads = {"activity_channels": 32, "tags": TAGS}
    return make_random_model(**sizes | heads | {"step_delay_frames": 2, "is_quantized": True} | options)
