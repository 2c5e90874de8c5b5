"""The CPUs that a model can be exported to. This module imports nothing heavy, for the command line."""

from typing import NamedTuple


class ExportTarget(NamedTuple):
    triple: str
    cpu: str
    features: str
    kernel_target: str  # the value of RTCLF_TARGET that the kernels are lowered with
    pointer_bits: int
    compiler: str  # a command that builds the exported files

    @property
    def is_linux(self) -> bool:
        return "linux" in self.triple


# A device calls with short blocks, so frames are not tiled. The Linux targets all have 128-bit vectors.
_VECTOR_KERNELS, _SCALAR_KERNELS = "4,1,1", "2,1,1,1"

TARGETS = {
    "x86_64": ExportTarget("x86_64-unknown-linux-gnu", "x86-64-v2", "", _VECTOR_KERNELS, 64, "cc"),
    "aarch64": ExportTarget(
        "aarch64-unknown-linux-gnu", "generic", "+neon", _VECTOR_KERNELS, 64, "aarch64-linux-gnu-gcc"
    ),
    "armv7": ExportTarget(
        "armv7-unknown-linux-gnueabihf", "cortex-a8", "+neon", _VECTOR_KERNELS, 32, "arm-linux-gnueabihf-gcc"
    ),
    "cortex-m7": ExportTarget(
        "thumbv7em-unknown-none-eabihf",
        "cortex-m7",
        "-fp64",
        _SCALAR_KERNELS,
        32,
        "arm-none-eabi-gcc -mcpu=cortex-m7 -mthumb -mfloat-abi=hard -mfpu=fpv5-sp-d16",
    ),
}

# The targets that each host runs on.
HOSTS = {"tympan": ("cortex-m7",), "openmha": ("x86_64", "aarch64", "armv7")}
