"""Writes the directory of an export."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from .. import __version__
from ..atomic import StrPath, check_empty_directory, replacing_directory
from ..chain.warped_filter import FILTER_STATE
from ..classifier import DEFAULT_QUIET_DB_SPL
from ..jit.memory import ALIGNMENT_BYTES
from ..jit.target import parse_target
from ..model.cost import describe_model
from ..model.packing import pack_model
from ..model.schema import DEFAULT_WITHIN_DB
from ..model.serialization import ModelSource, load_model
from .codegen import compile_assembly, format_words, lower_kernels
from .entries import STATE_HEADER_BYTES
from .header import describe_header, expand_template
from .reference import describe_test_vectors
from .targets import HOSTS, TARGETS

_MAX_PREFIX_LENGTH = 32


def _validate_options(target: str, prefix: str, host: str | None) -> None:
    if target not in TARGETS:
        raise ValueError(f"target must be one of {', '.join(TARGETS)}, got {target!r}")
    if host is not None and host not in HOSTS:
        raise ValueError(f"host must be one of {', '.join(HOSTS)}, got {host!r}")
    if host is not None and target not in HOSTS[host]:
        raise ValueError(f"host {host} needs the target {' or '.join(HOSTS[host])}, got {target}")
    if not re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII) or len(prefix) > _MAX_PREFIX_LENGTH:
        raise ValueError(
            f"prefix must be a letter followed by letters, digits or underscores, at most "
            f"{_MAX_PREFIX_LENGTH} in all, got {prefix!r}"
        )


def _list_files(prefix: str, host: str | None) -> dict[str, str]:
    """Return the template of each file to write."""
    files = {
        name: name for name in ("rtclf.h", "rtclf.S", "example.c", "self_test.c", "test_vectors.h", "cost.md")
    }
    if host == "openmha":
        files |= {f"openmha/{name}": f"openmha/{name}" for name in ("plugin.cpp", "Makefile", "example.cfg")}
    if host == "tympan":
        # Arduino finds a library by its headers' names, so each has the prefix.
        library = {
            "library.properties": "tympan/library.properties",
            f"src/{prefix}.h": "rtclf.h",
            f"src/{prefix}.S": "rtclf.S",
            f"src/{prefix}_tympan.h": "tympan/node.h",
            "examples/PrintScene/PrintScene.ino": "tympan/sketch.ino",
        }
        files |= {f"tympan/{prefix}/{path}": template for path, template in library.items()}
    return files


def _format_rows(values: Mapping[str, float]) -> str:
    return "\n".join(f"| {name} | {value:,} |" for name, value in values.items())


def export_model(
    target: str,
    output_directory: StrPath,
    model: ModelSource = "default",
    *,
    prefix: str = "rtclf",
    host: str | None = None,
    band_shares: bool = True,
) -> None:
    """Write rtclf.h, rtclf.S, an example, a self-test and a cost sheet.

    Args:
        target: A key of TARGETS.
        output_directory: It must be new or empty, and appears only when it is complete.
        model: A model's name, its path or a loaded Model.
        prefix: Replaces `rtclf` in every symbol, type and macro. Trailing underscores are dropped.
        host: A key of HOSTS, whose files are added in a subdirectory of that name.
        band_shares: False leaves out the model's band share head.
    """
    _validate_options(target, prefix, host)
    check_empty_directory(output_directory)
    prefix, machine, model = prefix.rstrip("_"), TARGETS[target], load_model(model)
    if not band_shares:
        model = replace(model, band_shares=None)
    # On a first run, this process compiles the kernels for Python while the other lowers them for the target.
    with ThreadPoolExecutor(1) as pool:
        kernel_ir = pool.submit(lower_kernels, machine.kernel_target)
        test_vectors = describe_test_vectors(model)
    packed = pack_model(model, parse_target(machine.kernel_target))
    assembly = compile_assembly(kernel_ir.result(), machine, packed.params, prefix)

    # Whole multiples of the alignment let a program declare arrays of states.
    filter_state_bytes = -(-FILTER_STATE.itemsize // ALIGNMENT_BYTES) * ALIGNMENT_BYTES
    state_bytes, description = STATE_HEADER_BYTES + packed.state_bytes, describe_model(model)
    values = {
        "version": __version__,
        "target": target,
        "prefix": prefix,
        "compiler": machine.compiler,
        "code": assembly.text,
        "params": format_words(packed.params),
        "code_bytes": f"{assembly.code_bytes:,}",
        "parameter_bytes": f"{packed.params.nbytes:,}",
        "state_bytes": f"{state_bytes:,}",
        "filter_state_bytes": f"{filter_state_bytes:,}",
        "multiply_adds": _format_rows(description["multiply_adds_per_s"]),
        "delays": _format_rows(
            {name: s for name, s in description["delay_s"].items() if isinstance(s, float)}
        ),
        "quiet_db_spl": DEFAULT_QUIET_DB_SPL,
        "within_db": DEFAULT_WITHIN_DB,
        **describe_header(model, prefix, state_bytes, filter_state_bytes),
        **test_vectors,
    }
    with replacing_directory(output_directory) as staging_directory:
        for name, template in _list_files(prefix, host).items():
            path = staging_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(expand_template(template, prefix, values), "ascii", newline="\n")
