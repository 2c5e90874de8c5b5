"""Instruction counts of the exported code on an emulated Cortex-M7."""

import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import unicorn
from numpy.typing import NDArray
from unicorn import arm_const

from rtclf.chain.constants import BLOCK_SAMPLES, RATE_HZ
from rtclf.export.directory import export_model
from rtclf.export.targets import TARGETS
from rtclf.model.serialization import ModelSource

_CODE_ADDRESS, _RAM_ADDRESS, _REGION_BYTES = 0x10000, 0x20000000, 0x400000
_RETURN_ADDRESS = _CODE_ADDRESS + _REGION_BYTES - 4
_STATE, _FILTER_STATE, _INPUT, _OUTPUT, _GAINS, _BSS = (_RAM_ADDRESS + index * 0x80000 for index in range(6))
_STACK_TOP, _STACK_BYTES, _STACK_FILL = _RAM_ADDRESS + _REGION_BYTES - 64, 0x10000, b"\xa5"
_ARGUMENT_REGISTERS = [getattr(arm_const, f"UC_ARM_REG_R{index}") for index in range(4)]


@dataclass(frozen=True)
class DeviceCost:
    """Instructions are counted over calls of 24 samples. They are not cycles."""

    instructions_per_s: float
    max_block_instructions: int
    code_and_parameter_bytes: int  # linked, with the warped filter
    state_bytes: int
    stack_bytes: int
    filter_instructions_per_s: float


class CortexM7:
    """Links an exported directory, and calls its functions in Unicorn."""

    def __init__(self, directory: Path, *compiler_arguments: str) -> None:
        with tempfile.TemporaryDirectory() as build_directory:
            elf_path, image_path = Path(build_directory, "rtclf.elf"), Path(build_directory, "rtclf.bin")
            compiler = TARGETS["cortex-m7"].compiler.split()
            options = ["-nostartfiles", f"-Wl,-e,rtclf_init,-Ttext={_CODE_ADDRESS:#x},-Tbss={_BSS:#x}", "-lm"]
            subprocess.run(
                [*compiler, directory / "rtclf.S", *compiler_arguments, *options, "-o", elf_path], check=True
            )
            subprocess.run(["arm-none-eabi-objcopy", "-O", "binary", elf_path, image_path], check=True)
            symbols = subprocess.check_output(["arm-none-eabi-nm", "-n", elf_path], text=True)
            self.image = image_path.read_bytes()
        self.addresses = {line.split()[2]: int(line.split()[0], 16) for line in symbols.splitlines()}
        self.block_counts: Counter[tuple[int, int]] = Counter()  # by a basic block's address and size
        self._block_lengths: dict[tuple[int, int], int] = {}
        self._blocks: list[tuple[int, int]] = []
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self.cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M7)
        self.cpu.mem_map(_CODE_ADDRESS, _REGION_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.cpu.mem_map(_RAM_ADDRESS, _REGION_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self.cpu.mem_write(_CODE_ADDRESS, self.image)
        self.cpu.mem_write(_STACK_TOP - _STACK_BYTES, _STACK_FILL * _STACK_BYTES)
        self.cpu.hook_add(
            unicorn.UC_HOOK_BLOCK, lambda _, start, size, __: self._blocks.append((start, size))
        )

    def call_function(self, name: str, *arguments: int) -> tuple[int, int]:
        """Return the function's integer result, and the number of instructions that it executed."""
        for register, argument in zip(_ARGUMENT_REGISTERS, arguments, strict=False):
            self.cpu.reg_write(register, argument)
        self.cpu.mem_write(_STACK_TOP, np.array(arguments[4:], "<u4").tobytes())
        self.cpu.reg_write(arm_const.UC_ARM_REG_SP, _STACK_TOP)
        self.cpu.reg_write(arm_const.UC_ARM_REG_LR, _RETURN_ADDRESS | 1)
        self._blocks.clear()
        self.cpu.emu_start(self.addresses[name] | 1, _RETURN_ADDRESS)
        counts = Counter(self._blocks)
        self.block_counts += counts
        result = np.uint32(self.cpu.reg_read(arm_const.UC_ARM_REG_R0)).view(np.int32)
        return int(result), sum(count * self.count_instructions(block) for block, count in counts.items())

    def count_instructions(self, block: tuple[int, int]) -> int:
        """Count the Thumb instructions in a basic block. One that starts at 0xE800 or above has 32 bits."""
        if block not in self._block_lengths:
            halfwords = np.frombuffer(self.image, "<u2", block[1] // 2, block[0] - _CODE_ADDRESS)
            index = count = 0
            while index < len(halfwords):
                index += 2 if halfwords[index] >= 0xE800 else 1
                count += 1
            self._block_lengths[block] = count
        return self._block_lengths[block]

    def measure_stack_bytes(self) -> int:
        return len(self.cpu.mem_read(_STACK_TOP - _STACK_BYTES, _STACK_BYTES).lstrip(_STACK_FILL))

    def measure_cost(self, samples: NDArray[np.floating]) -> DeviceCost:
        """Classify mono 16 kHz `samples` block by block, and filter them with new gains in every frame."""
        blocks = (
            samples[: len(samples) // BLOCK_SAMPLES * BLOCK_SAMPLES].astype("<f4").reshape(-1, BLOCK_SAMPLES)
        )
        self.call_function("rtclf_init", _STATE)
        self.call_function("rtclf_filter_init", _FILTER_STATE, 0)
        self.cpu.mem_write(_GAINS, np.full(16, 0.5, "<f4").tobytes())
        counts, filter_counts = [], []
        for block in blocks:
            self.cpu.mem_write(_INPUT, block.tobytes())
            row_count, count = self.call_function("rtclf_process", _STATE, _INPUT, BLOCK_SAMPLES, _OUTPUT)
            if row_count < 0:
                raise ValueError(f"rtclf_process returned error {row_count}: samples must be finite")
            counts.append(count)
            arguments = _FILTER_STATE, _INPUT, BLOCK_SAMPLES, _GAINS, row_count, _OUTPUT
            filter_counts.append(self.call_function("rtclf_filter_process", *arguments)[1])
        blocks_per_s = RATE_HZ / BLOCK_SAMPLES
        return DeviceCost(
            instructions_per_s=float(np.mean(counts)) * blocks_per_s,
            max_block_instructions=max(counts),
            code_and_parameter_bytes=len(self.image),
            state_bytes=self.call_function("rtclf_get_state_size")[0],
            stack_bytes=self.measure_stack_bytes(),
            filter_instructions_per_s=float(np.mean(filter_counts)) * blocks_per_s,
        )


def measure_cortex_m7(model: ModelSource, samples: NDArray[np.floating]) -> DeviceCost:
    """Export `model` and measure it on mono 16 kHz `samples`.

    Raises:
        FileNotFoundError: The cross compiler is not installed.
    """
    if not shutil.which("arm-none-eabi-gcc"):
        raise FileNotFoundError("needs arm-none-eabi-gcc (gcc-arm-none-eabi and libnewlib-arm-none-eabi)")
    with tempfile.TemporaryDirectory() as directory:
        export_model("cortex-m7", directory, model)
        return CortexM7(Path(directory)).measure_cost(samples)
