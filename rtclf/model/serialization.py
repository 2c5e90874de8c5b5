"""Model files: a NumPy .npz of plain arrays, keyed by their paths in the Model (docs/model-format.md)."""

import dataclasses
import os
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import rtclf_models

from ..atomic import replacing
from ..chain import constants
from . import migration
from .archive import CORRUPTION_ERRORS, parse_archive, read_limited_bytes
from .layers import Layer, Linear, QuantizedLinear
from .spec import (
    ActivityHead,
    BandShareHead,
    Encoder,
    LearnedEncoder,
    LevelHead,
    LevelHistogramEncoder,
    Model,
    TagHead,
    UncertaintyHead,
)

ModelSource: TypeAlias = str | os.PathLike[str] | Model

FORMAT_VERSION = 2
SHIPPED = ("default", "kates")
HEADS = ("levels", "activity", "band_shares", "tags")
_FEATURE_SETTINGS = {
    "rate_hz": constants.RATE_HZ,
    "block_samples": constants.BLOCK_SAMPLES,
    "frame_blocks": constants.FRAME_BLOCKS,
    "step_frames": constants.STEP_FRAMES,
    "taps": constants.TAPS,
    "warp": constants.WARP,
    "dc_pole": constants.DC_POLE,
    "bands": constants.BANDS,
    "level_bins": constants.LEVEL_BINS,
    "level_bin_db": constants.LEVEL_BIN_DB,
    "band_features": constants.BAND_FEATURES,
    "tonal_features": constants.TONAL_FEATURES,
    "range_db": constants.RANGE_DB,
}


def _flatten_fields(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each array, number and text under `value`."""
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _flatten_fields(f"{path}.{field.name}".lstrip("."), getattr(value, field.name))
    elif path.endswith("_layers"):
        for index, layer in enumerate(value):
            yield from _flatten_fields(f"{path}.{index}", layer)
    elif value is not None:
        yield path, np.array(value, np.int64) if path.endswith("dilations") else value


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model in the current format. A failure leaves any existing file at `path` unchanged."""
    arrays = {"format_version": FORMAT_VERSION, **_FEATURE_SETTINGS, "design": model.design}
    arrays |= dict(_flatten_fields("", model))
    arrays["heads"] = [name for name in HEADS if getattr(model, name)]
    arrays["layers"] = [key.removesuffix(".weights") for key in arrays if key.endswith(".weights")]
    with replacing(path) as temporary, open(temporary, "wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]


def load_model(source: ModelSource) -> Model:
    """Return the model with this shipped name ("default", "kates") or at this path. A Model passes through.

    Raises FileNotFoundError, or ValueError with the cause if the file is invalid.
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, str) and source in SHIPPED:
        return _load_shipped_model(source)
    return _read_model(Path(source))


def get_model_path(source: str | os.PathLike[str]) -> Path:
    """Return the file of a shipped model's name, or the path itself."""
    return Path(rtclf_models.__file__).with_name(f"{source}.npz") if source in SHIPPED else Path(source)


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Return whether the file's content is an rtclf model of any format, valid or not."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {"format_version.npy", "design.npy", "warp.npy"} <= set(archive.namelist())
    except (ValueError, *CORRUPTION_ERRORS):
        return False


@cache
def _load_shipped_model(name: str) -> Model:
    return _read_model(get_model_path(name))


def _read_model(path: Path) -> Model:
    if not path.is_file():
        raise FileNotFoundError(
            f"no model file {str(path)!r}; the shipped models are {' and '.join(SHIPPED)}"
        )
    content = read_limited_bytes(path)
    try:
        return _build_model(parse_archive(content))
    except CORRUPTION_ERRORS as error:
        raise ValueError(
            f"cannot load the model {str(path)!r}: it is damaged or not a model ({error})"
        ) from None
    except ValueError as error:
        raise ValueError(f"cannot load the model {str(path)!r}: {error}") from None


class _Reader:
    """Type-checked access to the arrays under one path."""

    def __init__(self, arrays: dict[str, np.ndarray], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def enter(self, name: str) -> "_Reader":
        return _Reader(self._arrays, f"{self._prefix}{name}.")

    def read_array(self, name: str, dimension_count: int = 1, kinds: str = "f") -> np.ndarray:
        if name not in self:
            raise ValueError(f"it has no {self._prefix}{name}, so it is not a complete rtclf model")
        array = self._arrays[self._prefix + name]
        if array.dtype.kind not in kinds or array.ndim != dimension_count:
            raise ValueError(f"{self._prefix}{name} is a {array.ndim}-dimensional array of {array.dtype}")
        return array

    def read_scalar(self, name: str, kinds: str = "iuf") -> Any:
        return self.read_array(name, 0, kinds).item()

    def read_tuple(self, name: str, kinds: str) -> tuple[Any, ...]:
        return tuple(self.read_array(name, 1, kinds).tolist())

    def read_layer(self, name: str) -> Any:
        layer = self.enter(name)
        is_quantized = "weight_scale" in layer
        arrays = [layer.read_array("weights", 2, "i" if is_quantized else "f"), layer.read_array("bias")]
        if is_quantized:
            arrays += [layer.read_array("weight_scale"), layer.read_array("input_scale")]
        try:
            return QuantizedLinear(*arrays) if is_quantized else Linear(*arrays)
        except ValueError as error:
            raise ValueError(f"in {self._prefix}{name}, {error}") from None

    def read_layers(self, name: str) -> tuple[Layer, ...]:
        layers: list[Layer] = []
        while f"{name}.{len(layers)}.weights" in self:
            layers.append(self.read_layer(f"{name}.{len(layers)}"))
        return tuple(layers)


def _build_encoder(design: str, reader: _Reader) -> Encoder:
    if design == LevelHistogramEncoder.design:
        return LevelHistogramEncoder(*map(reader.read_scalar, ("floor_db", "reference_s", "time_constant_s")))
    if design != LearnedEncoder.design:
        raise ValueError(f"design must be level_bins or learned_bins, got {design[:40]!r}")
    return LearnedEncoder(
        reader.read_layer("frame_layer"),
        reader.read_layer("step_layer"),
        reader.read_layers("context_layers"),
        reader.read_tuple("dilations", "iu"),
        reader.read_scalar("frame_time_constant_s"),
        reader.read_tuple("step_time_constants_s", "iuf"),
        reader.read_scalar("step_delay_frames", "iu"),
    )


def _build_head(name: str, reader: _Reader) -> Any:
    output = reader.read_layer("output")
    if name == "activity":
        return ActivityHead(reader.read_layer("input_layer"), reader.read_layers("recurrent_layers"), output)
    if name == "band_shares":
        return BandShareHead(reader.read_layer("context_layer"), reader.read_layer("hidden"), output)
    if name == "tags":
        return TagHead(reader.read_tuple("tags", "U"), output)
    part = reader.enter("uncertainty")
    uncertainty = UncertaintyHead(
        part.read_layer("log_variance"),
        part.read_array("posterior_variance"),
        part.read_scalar("startup_variance"),
        part.read_scalar("startup_s"),
        part.read_array("frame_mean"),
        part.read_array("frame_precision"),
    )
    return LevelHead(reader.read_tuple("classes", "U"), reader.read_layer("hidden"), output, uncertainty)


def _build_model(arrays: dict[str, np.ndarray]) -> Model:
    version, settings = _Reader(arrays).read_scalar("format_version", "iu"), _FEATURE_SETTINGS
    if version == 1:
        arrays, settings = (
            migration.migrate_format_1(arrays),
            settings | {"band_features": migration.BAND_FEATURES},
        )
    elif version != FORMAT_VERSION:
        advice = "; it is newer, so upgrade rtclf" if version > FORMAT_VERSION else ""
        raise ValueError(f"format_version must be 1 or {FORMAT_VERSION}, got {version}{advice}")
    reader = _Reader(arrays)
    for name, expected in settings.items():
        if (actual := reader.read_scalar(name)) != expected:
            raise ValueError(f"it was trained on other features: its {name} is {actual:g}, not {expected:g}")
    head_names = reader.read_tuple("heads", "U")
    if not {"levels"} <= set(head_names) <= set(HEADS):
        raise ValueError(f"heads must be levels and any of {HEADS[1:]}, got {ascii(head_names)[:200]}")
    return Model(
        _build_encoder(reader.read_scalar("design", "U"), reader.enter("encoder")),
        **{name: _build_head(name, reader.enter(name)) for name in HEADS if name in head_names},
        dense_parameter_count=reader.read_scalar("dense_parameter_count", "iu"),
        training_config=reader.read_scalar("training_config", "U"),
        tag_background=reader.read_array("tag_background", 2) if "tag_background" in reader else None,
    )
