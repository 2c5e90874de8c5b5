"""Atomic writes of files and directories, and the overwrite guard of every command."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]

_STANDARD_STREAM_NAMES = {0: "standard input", 1: "standard output"}


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and move it over `path` if the block succeeds."""
    target = Path(os.path.realpath(path))  # write through a symbolic link, not over it
    _check_parent_directory(path)
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    temporary = target.with_name(f".rtclf-{os.urandom(6).hex()}{target.suffix}")
    try:
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing_directory(path: StrPath) -> Iterator[Path]:
    """Yield an empty staging directory, and rename it to `path` if the block succeeds.

    `path` must be absent or an empty directory. Missing parent directories are created.
    """
    check_empty_directory(path)
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".rtclf-", dir=target.parent) as parent:
        staging = Path(parent, target.name)  # unlike `parent`, it has the default permissions
        staging.mkdir()
        yield staging
        if target.is_dir():
            target.rmdir()  # Windows cannot rename over a directory
        staging.rename(target)


def check_empty_directory(path: StrPath) -> None:
    """Raise FileExistsError unless `path` is absent or an empty directory."""
    if os.path.exists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise FileExistsError(f"{path} already exists: the output directory must be new or empty")


def check_overwrite(
    path: StrPath,
    kind_name: str,
    matches_kind: Callable[[Path], bool] | None,
    *,
    inputs: Iterable[StrPath | int] = (),
    force: bool = False,
) -> None:
    """Raise unless `path` can be written without destroying data. Call it before any slow work.

    A new file, an empty file, a pipe and a device always pass.

    Args:
        path: The output file.
        kind_name: What the command writes, for the error message: "a model", "audio".
        matches_kind: Tells from its content whether an existing file is of that kind, and so may be
            replaced. With None, as for audio, a file is replaced only with `force`.
        inputs: Paths or file descriptors that the command reads. They are never replaced.
        force: Replace any file that is not an input.

    Raises:
        ValueError: `path` is an input, or has content that may not be replaced.
        OSError: `path` cannot be written.
    """
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    _check_parent_directory(path)
    check_not_input(path, inputs)
    existing = path if os.path.exists(path) else os.path.dirname(os.path.realpath(path))
    if not os.access(existing, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    if force or not os.path.isfile(path) or not os.path.getsize(path):
        return
    if matches_kind is None:
        raise ValueError(f"{path} already exists, and {kind_name} replaces a file only with --force")
    if not matches_kind(Path(path)):
        raise ValueError(f"{path} already exists and is not {kind_name}, so it will not be overwritten")


def check_not_input(output: StrPath | int, inputs: Iterable[StrPath | int]) -> None:
    """Raise ValueError if `output` is one of `inputs` under any name. Each is a path or a file descriptor."""
    if output_id := _get_file_id(output):
        for source in inputs:
            if _get_file_id(source) == output_id:
                raise ValueError(
                    f"{_get_name(output)}: an output may not overwrite its input, {_get_name(source)}"
                )


def _check_parent_directory(path: StrPath) -> None:
    parent = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(parent):
        raise FileNotFoundError(f"cannot write {path}: the directory {parent} does not exist")


def _get_file_id(file: StrPath | int) -> tuple[int, int] | None:
    """Return the device and inode numbers of a regular file, or None for anything else."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _get_name(file: StrPath | int) -> str:
    if isinstance(file, int):
        return _STANDARD_STREAM_NAMES.get(file, f"file descriptor {file}")
    return os.fspath(file)
