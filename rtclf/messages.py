"""The standard streams of a command, and its diagnostics: one line each, on standard error."""

import errno
import io
import logging
import os
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

logger = logging.getLogger("rtclf")

_JOINERS = "\u200c\u200d"  # part of ordinary Persian and Indic spelling


def escape_unprintable(text: str) -> str:
    """Escape tabs, line breaks, control codes and undecodable bytes, so that `text` prints as one line."""
    if text.isprintable():
        return text
    return "".join(character if _is_printable(character) else ascii(character)[1:-1] for character in text)


def _is_printable(character: str) -> bool:
    """Python counts only one space as printable, but macOS and Japanese keyboards put others in names."""
    return character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs"


def describe_error(error: BaseException) -> str:
    """Return the message for an exception. Errors that users can cause are ValueError or OSError."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ValueError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"


class _SingleLineFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        return f"rtclf: {prefix}{escape_unprintable(record.getMessage())}"


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print the records of the logger "rtclf", from level INFO up, on standard error."""
    handler, previous_level = logging.StreamHandler(), logger.level
    handler.setFormatter(_SingleLineFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


class _ClosedOutput(io.FileIO):
    def write(self, data: Any) -> int:
        raise OSError(errno.EBADF, "the stream is closed", "standard output")


@contextmanager
def guard_standard_streams() -> Iterator[None]:
    """Make closed or broken standard streams safe. Enter it first, before `log_to_stderr`.

    A closed standard input is empty, a closed standard error discards its text, and a write to a closed
    standard output raises OSError.
    """
    # The null device takes each free descriptor. Otherwise an output file would, and a C library's
    # diagnostics would be written into it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(io.FileIO(os.devnull)))
    sys.stdout = sys.stdout or io.TextIOWrapper(_ClosedOutput(os.devnull, "w"))
    sys.stderr = sys.stderr or io.TextIOWrapper(io.FileIO(os.devnull, "w"), errors="backslashreplace")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # a failed print raises at once, not at exit
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Python would retry at exit, print a traceback and exit with status 120
                with open(os.devnull, "wb") as null_device:
                    os.dup2(null_device.fileno(), stream.fileno())
