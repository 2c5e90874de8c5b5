"""From the kernels' LLVM IR and a packed model to assembly for one target."""

import os
import re
import subprocess
import sys
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from ..jit.memory import ALIGNMENT_BYTES
from ..jit.target import TARGET_VARIABLE
from ..model.schema import DEFAULT_QUIET_DBFS, DEFAULT_WITHIN_DB
from .targets import ExportTarget

_WORDS_PER_LINE = 16
_UNROLL_COUNT, _MAX_UNROLLED_INSTRUCTIONS = 4, 60
_FIRST_METADATA_ID = 1_000_000  # above those in the module


class Assembly(NamedTuple):
    text: str
    code_bytes: int  # with the constant tables, without the model's parameters


@cache
def lower_kernels(kernel_target: str) -> str:
    """Return the IR of the entries, which depends on neither the model nor the instruction set."""
    environment = os.environ | {TARGET_VARIABLE: kernel_target, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", f"{__package__}.lowering"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"lowering the kernels failed with status {result.returncode}: {result.stderr}")
    return result.stdout


def _narrow_integers(module_text: str) -> str:
    """Make Numba's 64-bit integers 32 bits wide. In the kernels, they are only counts and indices."""
    text = re.sub(r"\bi64\b", "i32", module_text)
    text = re.sub(r"\b(?:[sz]ext|trunc) (i32 \S+ to i32)\b", r"bitcast \1", text)
    return text.replace(str(2**63), str(2**31)).replace(str(2**63 - 1), str(2**31 - 1))


def _define_wrappers(module_text: str, prefix: str, size_type: str) -> str:
    """Define the C functions. A Numba function returns a status, and its result through a pointer."""
    wrappers = []
    for name, parameters in re.findall(r"^define i32 @entry\.(\w+)\((.*)\)", module_text, re.MULTILINE):
        declarations, conversions, arguments = [], [], []
        for index, parameter in enumerate(parameters.split(", ")[2:]):
            value_type = parameter.split()[0]
            if parameter.endswith("%arg.packed"):
                arguments.append(f"ptr @{prefix}_params")
            elif value_type == "i64":
                declarations.append(f"i32 %in{index}")
                conversions.append(f"%wide{index} = sext i32 %in{index} to i64")
                arguments.append(f"i64 %wide{index}")
            else:
                declarations.append(f"{value_type} %in{index}")
                arguments.append(declarations[-1])
        result_type = size_type if name == "get_state_size" else "i32"
        wrappers.append(f"""
            define {result_type} @{prefix}_{name}({", ".join(declarations)}) {{
                %result = alloca i64
                %exception = alloca ptr
                {" ".join(conversions)}
                call i32 @entry.{name}(ptr %result, ptr %exception, {", ".join(arguments)})
                %wide = load i64, ptr %result
                %value = {"bitcast" if result_type == "i64" else "trunc"} i64 %wide to {result_type}
                ret {result_type} %value
            }}""")
    defaults = ", ".join(
        f"float {float(np.float32(value))!r}" for value in (DEFAULT_QUIET_DBFS, DEFAULT_WITHIN_DB)
    )
    wrappers.append(f"""
        define void @{prefix}_init(ptr %state) {{
            call i32 @{prefix}_init_with_thresholds(ptr %state, {defaults})
            ret void
        }}""")
    return module_text.replace("define i32 @entry.", "define internal i32 @entry.") + "".join(wrappers)


def _request_dual_transfers(module_text: str) -> str:
    """Make each load or store of two words one instruction, which LLVM promises only for a volatile i64."""
    text = re.sub(
        r"(%([\w.]+)) = load <2 x i32>(.*)",
        r"%dual\2 = load volatile i64\3\n  \1 = bitcast i64 %dual\2 to <2 x i32>",
        module_text,
    )
    return re.sub(
        r"store <2 x i32> (%([\w.]+))",
        r"%dual\2 = bitcast <2 x i32> \1 to i64\n  store volatile i64 %dual\2",
        text,
    )


def _request_unrolling(module_text: str) -> str:
    """Mark each short loop of one basic block for unrolling.

    LLVM takes a loop with vector types to be unrolled already, even where the vectors become scalars.
    """
    metadata: list[str] = []

    def mark_block(match: re.Match[str]) -> str:
        block, label = match[0], match[1]
        branch = block.rpartition("\n")[2]
        if not re.search(rf"label %{re.escape(label)}(,|$)", branch) or "!llvm.loop" in branch:
            return block
        if block.count("\n") > _MAX_UNROLLED_INSTRUCTIONS or "<16 x" in block:
            return block
        node = f"!{_FIRST_METADATA_ID + len(metadata)}"
        metadata.append(f'{node} = distinct !{{{node}, !{{!"llvm.loop.unroll.count", i32 {_UNROLL_COUNT}}}}}')
        return f"{block}, !llvm.loop {node}"

    text = re.sub(r"^(\S+):.*(?:\n  .*)+", mark_block, module_text, flags=re.MULTILINE)
    return "\n".join([text, *metadata])


def _optimize_module(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def format_words(params: NDArray[np.float32]) -> str:
    """Return the assembler's data directives for a packed model."""
    words = params.view("<u4").tolist()
    rows = (words[start : start + _WORDS_PER_LINE] for start in range(0, len(words), _WORDS_PER_LINE))
    return "\n".join(f"\t.long {','.join(map(hex, row))}" for row in rows)


def compile_assembly(
    kernel_ir: str, target: ExportTarget, params: NDArray[np.float32], prefix: str
) -> Assembly:
    """Compile the result of `lower_kernels` for a packed model, which the caller defines as PREFIX_params."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic" if target.is_linux else "static", codemodel="small"
    )
    text = re.sub(r"^target .*\n", "", kernel_ir, flags=re.MULTILINE)
    text = _define_wrappers(text, prefix, f"i{target.pointer_bits}")
    text = re.sub(r"store ptr @\.const\.picklebuf[\w.]+", "store ptr null", text)  # Python's exceptions
    # Without builtins, loops are not replaced with calls of the C library.
    text = re.sub(r"^( *define .*\))(.*\{)$", r'\1 nounwind "no-builtins"\2', text, flags=re.MULTILINE)
    text = re.sub(r"declare float @sqrtf.*", "", text).replace("@sqrtf(", "@llvm.sqrt.f32(")
    # These targets' vectors need no more alignment than the stack has, and realigning it costs a register.
    text = re.sub(rf"(alloca .*), align {ALIGNMENT_BYTES}", r"\1, align 8", text)
    text = text.replace(" optsize", "")  # it saves compile time in Python, but forbids unrolling
    if target.pointer_bits == 32:
        text = _narrow_integers(text)
    if not target.is_linux:
        text = _request_dual_transfers(text)
    # The optimiser sees the parameters, so it folds the layer sizes and drops the code of absent heads.
    words = params.view("<u4")
    text += (
        f"\n@{prefix}_params = available_externally hidden constant [{len(words)} x i32]"
        f" [i32 {', i32 '.join(map(str, words.tolist()))}], align {ALIGNMENT_BYTES}\n"
    )
    module = llvm.parse_assembly(f'target datalayout = "{machine.target_data}"\n{text}')
    module.triple = target.triple
    module.verify()
    _optimize_module(module, machine)
    if not target.is_linux:
        module = llvm.parse_assembly(_request_unrolling(str(module)))
        _optimize_module(module, machine)

    sections = llvm.ObjectFileRef.from_data(machine.emit_object(module.clone())).sections()
    code_bytes = sum(
        part.size() for part in sections if (part.name() or b"").startswith((b".text", b".rodata"))
    )
    code = machine.emit_assembly(module)
    if not target.is_linux:  # beside newlib's objects, which have no such note, it causes a linker warning
        code = re.sub(r".*\.note\.GNU-stack.*\n", "", code)
    return Assembly(code, code_bytes)
