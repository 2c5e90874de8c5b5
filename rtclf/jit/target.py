"""The sizes that the kernels are specialised for. They change speed, and results only by rounding."""

import os
from typing import NamedTuple

import llvmlite.binding
import numba

TARGET_VARIABLE = "RTCLF_TARGET"  # the fields of a Target; read once, on import


class Target(NamedTuple):
    vector_width: int  # float32 lanes: 1, 2, 4, 8 or 16
    row_tile: int  # rows that share a pass over a layer's weights: 1 or 4
    tile_frames: int  # frames that are buffered within one call, to share those passes: 1 to 32
    is_cortex_m: int = 0  # 1 selects Arm's DSP and FPv5 instructions, so it is only for export

    @property
    def weight_bytes(self) -> int:
        """The size of a packed quantized weight. A Cortex-M would need an instruction to widen each pair."""
        return 2 if self.is_cortex_m else 1

    def __str__(self) -> str:
        return ",".join(map(str, self))


def parse_target(text: str) -> Target:
    """Parse the value of RTCLF_TARGET, which is `str` of a Target."""
    values = [int(part) if part.isdecimal() else -1 for part in text.split(",")]
    allowed = ((1, 2, 4, 8, 16), (1, 4), range(1, 33), (0, 1))
    if len(values) not in (3, 4) or any(
        v not in choices for v, choices in zip(values, allowed, strict=False)
    ):
        raise ValueError(
            f"{TARGET_VARIABLE} must be vector_width (1, 2, 4, 8 or 16), row_tile (1 or 4), tile_frames"
            f" (1 to 32) and optionally is_cortex_m (0 or 1), separated by commas, got {text!r}"
        )
    return Target(*values)


def detect_host_target() -> Target:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    enabled = features.split(",")
    return Target(16 if "+avx512f" in enabled else 8 if "+avx" in enabled else 4, 4, 16)


TARGET = parse_target(text) if (text := os.environ.get(TARGET_VARIABLE)) else detect_host_target()
