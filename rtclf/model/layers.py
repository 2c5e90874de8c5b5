"""Layer types. Each validates its arrays and reports its own storage and multiply-adds."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..chain.constants import (
    BLOCK_INPUTS,
    BLOCK_OUTPUTS,
    MAX_IN_FEATURES,
    MAX_OUT_FEATURES,
    SCALE_GROUP_INPUTS,
)

MAX_WEIGHT = 1e5
MIN_INPUT_SCALE = 1e-20


def check_range(name: str, value: float, minimum: float, maximum: float, unit: str = "") -> None:
    """Raise ValueError unless minimum <= value <= maximum. NaN is out of range."""
    if not minimum <= value <= maximum:
        raise ValueError(f"{name} must be in the range [{minimum:g}, {maximum:g}]{unit}, got {value}")


def check_shape(name: str, actual: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if actual != expected:
        raise ValueError(f"{name} must have shape {expected}, got {actual}")


def freeze_array(
    owner: object,
    name: str,
    dtype: type = np.float32,
    minimum: float = -MAX_WEIGHT,
    maximum: float = MAX_WEIGHT,
) -> None:
    """Replace the field `name` of a frozen dataclass with a range-checked, read-only copy."""
    values: ArrayLike = getattr(owner, name)
    source = np.asarray(values)
    for extreme in (source.min(), source.max()) if source.size else ():
        check_range(f"every value of {name}", float(extreme), minimum, maximum)
    array: np.ndarray = np.array(source, dtype, order="C")
    if array.dtype.kind == "i" and not np.array_equal(array, source):
        raise ValueError(f"{name} must hold integers, got fractional {source.dtype} values")
    array.flags.writeable = False
    object.__setattr__(owner, name, array)


def pad_to_multiple(array: np.ndarray, *multiples: int) -> np.ndarray:
    """Append zeros along each axis, up to a multiple of that axis's entry in `multiples`."""
    padding = [(0, -size % multiple) for size, multiple in zip(array.shape, multiples, strict=True)]
    return np.pad(array, padding)


@dataclass(frozen=True, eq=False)
class _LayerBase:
    weights: np.ndarray
    bias: NDArray[np.float32]

    def __post_init__(self) -> None:
        freeze_array(self, "bias")
        if self.weights.ndim != 2:
            raise ValueError(f"weights must have shape (in_features, out_features), got {self.weights.shape}")
        check_shape("bias", self.bias.shape, (self.out_features,))
        check_range("in_features", self.in_features, 1, MAX_IN_FEATURES)
        check_range("out_features", self.out_features, 1, MAX_OUT_FEATURES)

    @property
    def in_features(self) -> int:
        return self.weights.shape[0]

    @property
    def out_features(self) -> int:
        return self.weights.shape[1]

    @property
    def nonzero_parameter_count(self) -> int:
        """Non-zero weights, and all biases."""
        return int(np.count_nonzero(self.weights)) + self.out_features


@dataclass(frozen=True, eq=False)
class Linear(_LayerBase):
    """y = bias + x @ weights, in float32. Pruned weights are stored and multiplied as zeros.

    weights: (in_features, out_features).
    bias: (out_features,).
    """

    def __post_init__(self) -> None:
        freeze_array(self, "weights")
        super().__post_init__()

    @property
    def multiply_add_count(self) -> int:
        return self.weights.size

    @property
    def byte_count(self) -> int:
        return self.weights.nbytes + self.bias.nbytes

    def to_float(self) -> "Linear":
        return self

    def select_inputs(self, start: int, stop: int, bias: ArrayLike) -> "Linear":
        """Return the term of inputs[start:stop], with another bias."""
        return Linear(self.weights[start:stop], np.asarray(bias))

    def compute_output_bound(self, input_bound: float) -> float:
        """Return an upper bound of |y| for |x| <= input_bound."""
        return float(np.abs(self.weights).sum(axis=0).max()) * input_bound + float(np.abs(self.bias).max())


@dataclass(frozen=True, eq=False)
class QuantizedLinear(_LayerBase):
    """y = bias + weight_scale * (saturate_int16(round(x[i] / input_scale[i // 16])) @ weights).

    The sums are exact, in int32. Only blocks of 2 inputs by 16 outputs with a non-zero weight are stored
    and multiplied.

    weights: int8 (in_features, out_features), from -127 to 127.
    bias, weight_scale: (out_features,).
    input_scale: (ceil(in_features / 16),), positive.
    """

    weight_scale: NDArray[np.float32]
    input_scale: NDArray[np.float32]

    def __post_init__(self) -> None:
        freeze_array(self, "weights", np.int8, -127, 127)
        freeze_array(self, "weight_scale")
        freeze_array(self, "input_scale", minimum=MIN_INPUT_SCALE)
        super().__post_init__()
        check_shape("weight_scale", self.weight_scale.shape, (self.out_features,))
        check_shape("input_scale", self.input_scale.shape, (-(-self.in_features // SCALE_GROUP_INPUTS),))

    def split_blocks(self) -> NDArray[np.int8]:
        """Return the zero-padded weights as (output block, input block, 16 outputs, 2 inputs)."""
        padded = pad_to_multiple(self.weights, BLOCK_INPUTS, BLOCK_OUTPUTS)
        blocks = padded.reshape(len(padded) // BLOCK_INPUTS, BLOCK_INPUTS, -1, BLOCK_OUTPUTS)
        return blocks.transpose(2, 0, 3, 1)

    @property
    def block_count(self) -> int:
        """Blocks with a non-zero weight."""
        return int(self.split_blocks().any(axis=(2, 3)).sum())

    @property
    def multiply_add_count(self) -> int:
        return self.block_count * BLOCK_INPUTS * BLOCK_OUTPUTS

    @property
    def byte_count(self) -> int:
        """The stored blocks, a one-byte index for each, the bias and the scales."""
        float_bytes = self.bias.nbytes + self.weight_scale.nbytes + self.input_scale.nbytes
        return self.multiply_add_count + self.block_count + float_bytes

    def to_float(self) -> Linear:
        """Return the same layer without the rounding and saturation of its inputs."""
        input_scale = self.input_scale.astype(float).repeat(SCALE_GROUP_INPUTS)[: self.in_features]
        return Linear(self.weights * self.weight_scale.astype(float) / input_scale[:, None], self.bias)

    def select_inputs(self, start: int, stop: int, bias: ArrayLike) -> "QuantizedLinear":
        """Return the term of inputs[start:stop], with another bias. Both indices are multiples of 16."""
        input_scale = self.input_scale[start // SCALE_GROUP_INPUTS : stop // SCALE_GROUP_INPUTS]
        return QuantizedLinear(self.weights[start:stop], np.asarray(bias), self.weight_scale, input_scale)

    def compute_output_bound(self, input_bound: float) -> float:
        """Return an upper bound of |y|. The inputs saturate, so it holds for any input_bound."""
        sums = np.abs(self.weights).sum(axis=0) * 2.0**15
        return float((sums * np.abs(self.weight_scale) + np.abs(self.bias)).max())


Layer: TypeAlias = Linear | QuantizedLinear
