"""Compilation and caching of kernels."""

import hashlib
import inspect
import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic, register_jitable

from .target import TARGET

_KERNELS: set[Callable[..., Any]] = set()
NEWLY_CACHED: set[Callable[..., Any]] = set()  # the entries that this process has written to the disk cache


def kernel(function: Callable[..., Any]) -> Any:
    """Make a function callable from compiled code. It cannot allocate, so it is safe in an audio callback."""
    _KERNELS.add(function)
    return register_jitable(_nrt=False, error_model="numpy", no_rewrites=True, no_cfunc_wrapper=True)(
        function
    )


class _CompileListener(event.Listener):
    """Numba runs a compiler pass only on a cache miss. Logs `notice`, if there is one, at the first."""

    def __init__(self, notice: str) -> None:
        self.notice, self.has_compiled = notice, False

    def on_start(self, _: event.Event) -> None:
        if self.notice and not self.has_compiled:
            logging.getLogger("rtclf").info(self.notice)
        self.has_compiled = True

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _hash_directory(directory: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(directory.glob("*.py")))).digest()


# Taken on import: after an upgrade, a running process must not load code for another memory layout.
_PACKAGE = Path(__file__).parents[1]
KERNEL_DIGEST = _hash_directory(_PACKAGE / "jit") + _hash_directory(_PACKAGE / "chain")


def _find_source_directories(entry: Callable[..., Any]) -> list[Path]:
    """Return the directories of `entry` and of every kernel that its module imports, directly or not."""
    functions = [entry]
    for function in functions:
        imported = (value for value in function.__globals__.values() if isinstance(value, FunctionType))
        functions += [value for value in imported if value in _KERNELS and value not in functions]
    return sorted({Path(inspect.getfile(function)).parent for function in functions})


def _copy_with_cache_key(function: Callable[..., Any]) -> FunctionType:
    """Return a copy whose name holds a hash of the sources: Numba's cache watches only the entry's file."""
    directory_digests = b"".join(map(_hash_directory, _find_source_directories(function)))
    digest = hashlib.sha256(KERNEL_DIGEST + directory_digests + str(TARGET).encode())
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:16]}"
    return copy


@cache
def compile_entry(
    function: Callable[..., Any], signature: Any, callback: bool = False, notice: str = "", **options: Any
) -> Any:
    """Compile a function that Python calls or, with `callback`, one that C calls. Cached on disk.

    notice: logged if the cache does not have the function.
    options: further options of `numba.njit` or `numba.cfunc`.
    """
    build = partial(numba.cfunc if callback else numba.njit, signature, error_model="numpy", **options)
    keyed, listener = _copy_with_cache_key(function), _CompileListener(notice)
    with event.install_listener("numba:run_pass", listener):
        try:
            entry = build(cache=True)(keyed)
        except (OSError, RuntimeError):  # no directory is writable, or the disk is full
            return build(cache=False)(keyed)
    if listener.has_compiled:
        NEWLY_CACHED.add(function)
    return entry


@intrinsic
def release_gil(typing: Any) -> Any:
    """Numba's nogil holds for every call; this and `acquire_gil` let an entry decide by its input's size."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_python_api(builder).save_thread()

    return numba.types.voidptr(), lower


@intrinsic
def acquire_gil(typing: Any, thread_state: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.get_python_api(builder).restore_thread(values[0])
        return context.get_dummy_value()

    return numba.types.none(thread_state), lower


def _make_hint(*attributes: str) -> Any:
    """Return a statement that sets LLVM attributes of its kernel. Options would reach every callee."""

    @intrinsic
    def hint(typing: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            for attribute in attributes:
                builder.function.attributes.add(attribute)
            return context.get_dummy_value()

        return numba.types.none(), lower

    return hint


# optsize stops LLVM from unrolling loops, which triples the compile time and rarely pays.
always_inline = _make_hint("alwaysinline", "optsize")
keep_compact = _make_hint("noinline", "optsize")
never_inline = _make_hint("noinline")
