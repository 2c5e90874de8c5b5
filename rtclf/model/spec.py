"""A trained model: one encoder and its heads. Each part rejects values that the kernels cannot run safely."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..chain.constants import (
    BAND_FEATURES,
    BANDS,
    CONTEXT_TAPS,
    LEVEL_BANDS,
    LEVEL_BINS,
    MAX_CONTEXT_LAYERS,
    MAX_DILATION,
    MAX_RECURRENT_LAYERS,
    MAX_WIDTH,
    STEP_FRAMES,
    STEP_HISTOGRAMS,
    TONAL_FEATURES,
)
from .layers import Layer, Linear, check_range, check_shape, freeze_array
from .names import check_class_names, check_tag_names, list_scene_names

MAX_BACKGROUND_ROWS = 8192
_MAX_ACTIVATION = 1e30  # a float32 sum of such terms still cannot overflow
_MAX_FEATURE = 256.0


def _check_time_constant(name: str, value_s: float) -> None:
    check_range(name, value_s, 0.01, 60, " s")


def _check_layer(name: str, layer: Layer, in_features: int, out_features: int) -> None:
    check_shape(f"{name}.weights", layer.weights.shape, (in_features, out_features))


def _check_width(name: str, width: int, maximum: int = MAX_WIDTH) -> None:
    if width % 16 or width > maximum:
        raise ValueError(f"{name} must be a multiple of 16 up to {maximum}, got {width}")


@dataclass(frozen=True)
class LevelHistogramEncoder:
    """Kates's histograms: 14 bins of 3 dB in each of the 8 odd bands."""

    floor_db: float = -30.0  # the lowest bin's edge, relative to the running broadband power
    reference_s: float = 1.0  # time constant of that power
    time_constant_s: float = 1.0  # of the histograms

    design: ClassVar[str] = "level_bins"
    frame_channels: ClassVar[int] = LEVEL_BANDS * LEVEL_BINS
    step_channels: ClassVar[int] = 0
    step_delay_frames: ClassVar[int] = 0
    histogram_size: ClassVar[int] = frame_channels
    layers: ClassVar[tuple[Layer, ...]] = ()

    def __post_init__(self) -> None:
        check_range("floor_db", self.floor_db, -120, 20, " dB")
        _check_time_constant("reference_s", self.reference_s)
        _check_time_constant("time_constant_s", self.time_constant_s)

    @property
    def time_constants_s(self) -> tuple[float, ...]:
        return (self.time_constant_s,)


@dataclass(frozen=True, eq=False)
class LearnedEncoder:
    """A frame-rate and a step-rate ReLU layer, residual dilated causal convolutions, and EMA pooling."""

    frame_layer: Layer  # a prefix of the band features -> F
    step_layer: Layer  # F + tonal features -> S
    context_layers: tuple[Layer, ...]  # 3 S -> S
    dilations: tuple[int, ...]  # in steps, one for each context layer
    frame_time_constant_s: float
    step_time_constants_s: tuple[float, ...]
    step_delay_frames: int = 0  # step k's results are visible from frame 4 k + step_delay_frames

    design: ClassVar[str] = "learned_bins"

    def __post_init__(self) -> None:
        frame_channels, step_channels = self.frame_channels, self.step_channels
        _check_width("frame_layer.in_features", self.frame_layer.in_features, BAND_FEATURES)
        _check_width("frame_layer.out_features", frame_channels)
        _check_width("step_layer.out_features", step_channels)
        _check_layer("step_layer", self.step_layer, frame_channels + TONAL_FEATURES, step_channels)
        check_range("len(context_layers)", len(self.context_layers), 0, MAX_CONTEXT_LAYERS)
        check_shape("dilations", np.shape(self.dilations), (len(self.context_layers),))
        for index, layer in enumerate(self.context_layers):
            _check_layer(f"context_layers[{index}]", layer, CONTEXT_TAPS * step_channels, step_channels)
            check_range(f"dilations[{index}]", self.dilations[index], 1, MAX_DILATION)
        _check_time_constant("frame_time_constant_s", self.frame_time_constant_s)
        check_shape("step_time_constants_s", np.shape(self.step_time_constants_s), (STEP_HISTOGRAMS,))
        for index, value_s in enumerate(self.step_time_constants_s):
            _check_time_constant(f"step_time_constants_s[{index}]", value_s)
        check_range("step_delay_frames", self.step_delay_frames, 0, STEP_FRAMES - 1)

    @property
    def frame_channels(self) -> int:
        return self.frame_layer.out_features

    @property
    def step_channels(self) -> int:
        return self.step_layer.out_features

    @property
    def histogram_size(self) -> int:
        return self.frame_channels + STEP_HISTOGRAMS * self.step_channels

    @property
    def time_constants_s(self) -> tuple[float, ...]:
        return (self.frame_time_constant_s, *self.step_time_constants_s)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (self.frame_layer, self.step_layer, *self.context_layers)


Encoder: TypeAlias = LevelHistogramEncoder | LearnedEncoder


@dataclass(frozen=True, eq=False)
class UncertaintyHead:
    """The variance of an output y with hidden units h, t seconds after a state reset, with s = y·(1 − y):

    exp(log_variance(h))·(s + 0.01) + s²·Σ posterior_variance·(h − ½)² + startup_variance·exp(−t/startup_s)

    Out-of-distribution input adds 0.02 for each unit by which Σ frame_precision·(x − frame_mean)² exceeds 1,
    where x is the frame-rate histogram: a network can be confident far from its training data.
    """

    log_variance: Layer
    posterior_variance: NDArray[np.float32]
    startup_variance: float
    startup_s: float
    frame_mean: NDArray[np.float32]
    frame_precision: NDArray[np.float32]

    def __post_init__(self) -> None:
        freeze_array(self, "posterior_variance", minimum=0)
        freeze_array(self, "frame_mean")
        freeze_array(self, "frame_precision")
        check_shape("posterior_variance", self.posterior_variance.shape, (self.log_variance.in_features,))
        check_shape("frame_precision", self.frame_precision.shape, self.frame_mean.shape)
        check_range("startup_variance", self.startup_variance, 0, 1)
        _check_time_constant("startup_s", self.startup_s)


@dataclass(frozen=True, eq=False)
class LevelHead:
    """The Bayesian MLP: histograms -> logistic hidden units -> a logistic output for each class."""

    classes: tuple[str, ...]
    hidden: Layer
    output: Layer
    uncertainty: UncertaintyHead

    def __post_init__(self) -> None:
        check_class_names(self.classes)
        shape = self.hidden.out_features, len(self.classes)
        check_range("hidden.out_features", self.hidden.out_features, 1, MAX_WIDTH)
        _check_layer("output", self.output, *shape)
        _check_layer("log_variance", self.uncertainty.log_variance, *shape)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (self.hidden, self.output)


@dataclass(frozen=True, eq=False)
class ActivityHead:
    """Speech activity: a ReLU layer, residual minimal GRUs and a logistic output."""

    input_layer: Layer  # frame activations, step activations and step histograms (F + 3 S) -> R
    recurrent_layers: tuple[Layer, ...]  # R -> R gates, then R candidates
    output: Layer  # R -> 1

    def __post_init__(self) -> None:
        _check_width("input_layer.out_features", self.channels)
        check_range("len(recurrent_layers)", len(self.recurrent_layers), 0, MAX_RECURRENT_LAYERS)
        for index, layer in enumerate(self.recurrent_layers):
            _check_layer(f"recurrent_layers[{index}]", layer, self.channels, 2 * self.channels)
        _check_layer("output", self.output, self.channels, 1)

    @property
    def channels(self) -> int:
        return self.input_layer.out_features

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (self.input_layer, *self.recurrent_layers, self.output)


@dataclass(frozen=True, eq=False)
class BandShareHead:
    """Each band's speech share: one MLP, shared by the bands, over a band's features and K context values."""

    context_layer: Layer  # F + R -> K * 16; index = k * 16 + band
    hidden: Linear  # 15 + K -> H
    output: Linear  # H -> 1

    def __post_init__(self) -> None:
        for name, layer in (("hidden", self.hidden), ("output", self.output)):
            if not isinstance(layer, Linear):
                raise ValueError(f"{name} of a BandShareHead must be Linear, got {type(layer).__name__}")
        _check_width("context_layer.out_features", self.context_layer.out_features)
        in_features = (BAND_FEATURES + self.context_layer.out_features) // BANDS
        _check_layer("hidden", self.hidden, in_features, self.hidden.out_features)
        _check_layer("output", self.output, self.hidden.out_features, 1)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (self.context_layer, self.hidden, self.output)


@dataclass(frozen=True, eq=False)
class TagHead:
    """Independent probabilities: histograms -> a logistic output for each tag, once a step."""

    tags: tuple[str, ...]
    output: Layer

    def __post_init__(self) -> None:
        check_tag_names(self.tags)
        _check_layer("output", self.output, self.output.in_features, len(self.tags))

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (self.output,)


@dataclass(frozen=True, eq=False)
class Model:
    """An encoder and its heads. A model is immutable, so any number of classifiers can share one.

    dense_parameter_count: weights and biases before pruning; 0 means those of the layers' shapes.
    training_config: the trainer's settings, as JSON text.
    tag_background: float16 (rows, histogram_size): histograms of unrelated sound, for training more tags.
    """

    encoder: Encoder
    levels: LevelHead
    activity: ActivityHead | None = None
    band_shares: BandShareHead | None = None
    tags: TagHead | None = None
    dense_parameter_count: int = 0
    training_config: str = ""
    tag_background: NDArray[np.float16] | None = None

    def __post_init__(self) -> None:
        self._check_head_inputs()
        self._check_overflow()
        if not self.dense_parameter_count:
            count = sum(layer.weights.size + layer.out_features for layer in self.layers)
            object.__setattr__(self, "dense_parameter_count", count)
        check_range("dense_parameter_count", self.dense_parameter_count, self.nonzero_parameter_count, 1e9)
        if self.tag_background is not None:
            limit = float(np.finfo(np.float16).max)
            freeze_array(self, "tag_background", np.float16, -limit, limit)
            shape = self.tag_background.shape
            check_shape("tag_background", shape, (*shape[:1], self.encoder.histogram_size))
            check_range("len(tag_background)", shape[0], 1, MAX_BACKGROUND_ROWS)

    def __deepcopy__(self, memo: dict[int, object]) -> "Model":
        return self

    def _check_head_inputs(self) -> None:
        encoder, frame_channels = self.encoder, self.encoder.frame_channels
        check_shape("frame_mean", self.levels.uncertainty.frame_mean.shape, (frame_channels,))
        inputs = [("levels.hidden", self.levels.hidden, encoder.histogram_size)]
        if self.tags:
            inputs.append(("tags.output", self.tags.output, encoder.histogram_size))
        if self.activity:
            if not isinstance(encoder, LearnedEncoder):
                raise ValueError(f"an activity head needs the design learned_bins, got {encoder.design}")
            in_features = encoder.histogram_size + encoder.step_channels
            inputs.append(("activity.input_layer", self.activity.input_layer, in_features))
        if self.band_shares:
            if not self.activity:
                raise ValueError("a band_shares head needs an activity head, got activity=None")
            in_features = frame_channels + self.activity.channels
            inputs.append(("band_shares.context_layer", self.band_shares.context_layer, in_features))
        for name, layer, in_features in inputs:
            _check_layer(name, layer, in_features, layer.out_features)

    def _check_overflow(self) -> None:
        activity_path = [layer for head in (self.activity, self.band_shares) if head for layer in head.layers]
        for head_layers in ([self.levels.hidden], activity_path, self.tags.layers if self.tags else ()):
            bound = _MAX_FEATURE
            for layer in (*self.encoder.layers, *head_layers):
                bound += layer.compute_output_bound(bound)
            if bound > _MAX_ACTIVATION:
                raise ValueError(
                    f"the weights allow activations up to {bound:.3g}; the limit is {_MAX_ACTIVATION:g}"
                )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.levels.classes

    @property
    def scene_names(self) -> tuple[str, ...]:
        return list_scene_names(self.classes)

    @property
    def design(self) -> str:
        return self.encoder.design

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers of the encoder and of each head, without the uncertainty's."""
        parts = (self.encoder, self.levels, self.activity, self.band_shares, self.tags)
        return tuple(layer for part in parts if part for layer in part.layers)

    @property
    def nonzero_parameter_count(self) -> int:
        return sum(layer.nonzero_parameter_count for layer in self.layers)
