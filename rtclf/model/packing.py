"""From a model to the position-independent bytes that the kernels read, and the layout of its state."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..chain.constants import BLOCK_OUTPUTS, FRAME_S, STEP_FRAMES, STEP_HISTOGRAMS, STEP_S, TONAL_FEATURES
from ..chain.layout import (
    BLOCK_SPARSE,
    DENSE,
    FEATURE_STATE_SIZE,
    PARAMS,
    ROW_LAYOUT,
    STATE_HEADER_SIZE,
    TRANSPOSED,
)
from ..jit.memory import ALIGNMENT_BYTES, allocate_aligned
from ..jit.target import TARGET, Target
from .layers import Layer, Linear, QuantizedLinear, pad_to_multiple
from .schema import OutputSchema
from .spec import ActivityHead, BandShareHead, Encoder, LearnedEncoder, LevelHead, Model


class PackedModel(NamedTuple):
    params: NDArray[np.float32]  # read-only: a PARAMS record, then its arrays
    state_bytes: int


def _round_up(width: int) -> int:
    return -(-width // 16) * 16


class _Packer:
    """Fills a PARAMS record, and collects the arrays that its offset fields point to."""

    def __init__(self, encoder: Encoder, target: Target) -> None:
        self._step_row_count = 1 + math.ceil(target.tile_frames / STEP_FRAMES)
        self._weight_type = np.dtype(f"i{target.weight_bytes}")
        self.header = np.zeros(1, PARAMS)
        self._arrays: list[tuple[np.ndarray, str, np.ndarray]] = []
        self._encoder = encoder
        self._buffers_size = 0
        self._add_encoder(encoder)

    def _add_arrays(self, record: np.ndarray, **arrays: np.ndarray) -> None:
        self._arrays += [(record, name, array) for name, array in arrays.items()]

    def _reserve_state(self, size: int) -> int:
        self._buffers_size += size
        return self._buffers_size - size

    def _reserve_step_columns(self, width: int) -> int:
        self.header["step_output_size"] += _round_up(width)
        return self.header["step_output_size"][0] - _round_up(width)

    def _add_transposed(self, record: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> None:
        record["storage"], record["in_features"], record["out_features"] = TRANSPOSED, *weights.shape
        self._add_arrays(record, weights=weights.T, bias=bias)

    def _add_layer(self, record: np.ndarray, layer: Layer) -> None:
        if isinstance(layer, Linear) and layer.out_features < BLOCK_OUTPUTS:
            self._add_transposed(
                record, pad_to_multiple(layer.weights, 16, 4), pad_to_multiple(layer.bias, 4)
            )
            return
        record["out_features"] = _round_up(layer.out_features)
        self._add_arrays(record, bias=pad_to_multiple(layer.bias, 16))
        if isinstance(layer, QuantizedLinear):
            blocks = layer.split_blocks()
            is_stored = blocks.any(axis=(2, 3))
            record["storage"], record["in_features"] = BLOCK_SPARSE, _round_up(layer.in_features)
            self._add_arrays(
                record,
                blocks=blocks[is_stored].astype(self._weight_type),
                block_indices=np.nonzero(is_stored)[1].astype(np.uint8),
                block_counts=is_stored.sum(axis=1, dtype=np.int16),
                weight_scale=pad_to_multiple(layer.weight_scale, 16),
                input_gain=1 / layer.input_scale,
            )
        else:
            record["storage"], record["in_features"] = DENSE, layer.in_features
            self._add_arrays(record, weights=pad_to_multiple(layer.weights, 1, 16))

    def _add_split_layer(self, name: str, layer: Layer) -> None:
        """Add a layer as two terms: of its frame-rate inputs, and of the step-rate inputs after them."""
        split = self._encoder.frame_channels
        self._add_layer(self.header[f"{name}_frame_term"], layer.select_inputs(0, split, layer.bias))
        if layer.in_features > split:
            step_term = layer.select_inputs(split, layer.in_features, np.zeros_like(layer.bias))
            self._add_layer(self.header[f"{name}_step_term"], step_term)
        self.header[f"{name}_channels"] = _round_up(layer.out_features)
        self.header[f"{name}_column"] = self._reserve_step_columns(layer.out_features)

    def _add_encoder(self, encoder: Encoder) -> None:
        header, frame_channels, step_channels = self.header, encoder.frame_channels, encoder.step_channels
        header["frame_channels"], header["step_channels"] = frame_channels, step_channels
        header["frame_decay"] = math.exp(-FRAME_S / encoder.time_constants_s[0])
        if isinstance(encoder, LearnedEncoder):
            self._reserve_state(FEATURE_STATE_SIZE)
            self._reserve_step_columns((1 + STEP_HISTOGRAMS) * step_channels)
            self._add_layer(header["frame_layer"], encoder.frame_layer)
            self._add_layer(header["step_layer"], encoder.step_layer)
            for index, dilation in enumerate(encoder.dilations):
                self._add_layer(header["context_layers"][:, index], encoder.context_layers[index])
                header["dilations"][:, index] = dilation
                header["context_histories"][:, index] = self._reserve_state(2 * dilation * step_channels)
            header["context_layer_count"] = len(encoder.context_layers)
            header["step_delay_frames"] = encoder.step_delay_frames
            header["step_decays"] = np.exp(-STEP_S / np.array(encoder.step_time_constants_s))
            header["pooled_frames"] = self._reserve_state(frame_channels)
            header["step_input_size"] = size = frame_channels + TONAL_FEATURES + step_channels
            header["step_inputs"] = self._reserve_state(self._step_row_count * size)
        else:
            header["level_floor_db"] = encoder.floor_db
            header["reference_decay"] = math.exp(-FRAME_S / encoder.reference_s)
        header["frame_histogram"] = self._reserve_state(frame_channels)

    def _add_level_head(self, head: LevelHead) -> None:
        header, uncertainty = self.header, head.uncertainty
        self._add_split_layer("hidden", head.hidden)
        self._add_layer(header["level_output"], head.output)
        self._add_layer(header["log_variance"], uncertainty.log_variance)
        self._add_arrays(
            header,
            posterior_variance=pad_to_multiple(uncertainty.posterior_variance, 16),
            frame_mean=uncertainty.frame_mean,
            frame_precision=uncertainty.frame_precision,
        )
        header["startup_variance"] = uncertainty.startup_variance
        header["startup_decay"] = math.exp(-FRAME_S / uncertainty.startup_s)

    def _add_activity_head(self, head: ActivityHead) -> None:
        self._add_split_layer("activity", head.input_layer)
        for index, layer in enumerate(head.recurrent_layers):
            self._add_layer(self.header["recurrent_layers"][:, index], layer)
        self._add_layer(self.header["activity_output"], head.output)
        self.header["recurrent_layer_count"] = len(head.recurrent_layers)
        self.header["recurrent_states"] = self._reserve_state(len(head.recurrent_layers) * head.channels)

    def _add_band_share_head(self, head: BandShareHead) -> None:
        self._add_layer(self.header["band_context"], head.context_layer)
        hidden, output = head.hidden, head.output  # the kernel computes four hidden units at a time
        weights, bias = pad_to_multiple(hidden.weights, 1, 4), pad_to_multiple(hidden.bias, 4)
        self._add_transposed(self.header["band_hidden"], weights, bias)
        self._add_transposed(self.header["band_output"], pad_to_multiple(output.weights, 4, 1), output.bias)

    def add_heads(self, model: Model) -> None:
        self.header["row"] = OutputSchema.from_model(model).row_layout.view(ROW_LAYOUT)
        self._add_level_head(model.levels)
        if model.activity:
            self._add_activity_head(model.activity)
        if model.band_shares:
            self._add_band_share_head(model.band_shares)
        if model.tags:
            self._add_layer(self.header["tag_output"], model.tags.output)
            self.header["tag_column"] = self._reserve_step_columns(len(model.tags.tags))

    def finish(self) -> PackedModel:
        header = self.header
        header["step_outputs"] = self._reserve_state(
            self._step_row_count * int(header["step_output_size"][0])
        )
        header["state_size"] = state_size = STATE_HEADER_SIZE + self._buffers_size
        # In order of falling alignment, every array is aligned without padding.
        self._arrays.sort(key=lambda entry: -math.gcd(entry[2].nbytes, ALIGNMENT_BYTES))
        position = header.nbytes
        for record, name, array in self._arrays:
            record[name] = position - (record.ctypes.data - header.ctypes.data)
            position += array.nbytes
        content = header.tobytes() + b"".join(array.tobytes() for *_, array in self._arrays)
        params = allocate_aligned(-(-len(content) // 4))
        params.view(np.uint8)[: len(content)] = np.frombuffer(content, np.uint8)
        params.flags.writeable = False
        return PackedModel(params, 4 * state_size)


@lru_cache(maxsize=8)
def pack_model(model: Model, target: Target = TARGET) -> PackedModel:
    """Return the model as the kernels of `target` read it."""
    packer = _Packer(model.encoder, target)
    packer.add_heads(model)
    return packer.finish()


@lru_cache(maxsize=8)
def pack_encoder(encoder: Encoder) -> PackedModel:
    """Return an encoder without heads. Its rows hold level_dbfs, then any extras."""
    packer = _Packer(encoder, TARGET)
    packer.header["row"]["size"] = 1
    return packer.finish()
