"""Lowers the entries to unoptimised LLVM IR, which it prints.

It runs as a process of its own, because the kernels are specialised for RTCLF_TARGET when they are imported.
"""

import gc
import re
import sys

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

from .entries import ENTRIES

_modules: list[str] = []


class _RecordingLibrary(JITCodeLibrary):
    """Keeps each function's IR, and skips compiling it for this machine, which would take twice as long."""

    def add_ir_module(self, ir_module: ir.Module) -> None:
        _modules.append(str(ir_module))

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 1  # never called


def _shorten_name(mangled_name: str) -> str:
    """Return the last part of a Numba function's qualified name, for profilers. LLVM numbers duplicates."""
    match = re.match(r"_ZN.*?\d+([a-z_]+)B\d+v\d", mangled_name)
    return f"kernel.{match[1]}" if match else mangled_name


def lower_entries() -> str:
    """Return one module in which the kernel of each entry is named `entry.NAME`."""
    JITCPUCodegen._library_class, JITCPUCodegen.set_env = _RecordingLibrary, lambda *_: None
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    names = {}
    for name, (function, argument_types) in ENTRIES.items():
        dispatcher = numba.njit(numba.intp(*argument_types), **options)(function)
        names[dispatcher.overloads[argument_types].fndesc.mangled_name] = f"entry.{name}"
    module = llvm.parse_assembly(_modules[0])
    for text in _modules[1:]:
        module.link_in(llvm.parse_assembly(text))
    for value in [*module.functions, *module.global_variables]:
        if value.name in names:
            value.name = names[value.name]
        elif not value.is_declaration:
            value.linkage, value.name = "internal", _shorten_name(value.name)
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    machine = llvm.Target.from_default_triple().create_target_machine()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return str(module)


if __name__ == "__main__":
    gc.disable()  # the process is short, and collections would take a fifth of its time
    sys.stdout.write(lower_entries())
