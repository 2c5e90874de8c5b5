"""Text sinks: standard output, or a file whose old content survives a failed run."""

import codecs
import errno
import logging
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import BinaryIO

logger = logging.getLogger("rtclf")

PROBE_BYTES = 1 << 20  # of an existing file, to identify its kind
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f]")


def write_stdout(text: str) -> None:
    """Write unbuffered: UTF-8 to a file or pipe, and the terminal's own encoding to a terminal."""
    encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    # Python's buffer would keep the bytes of a failed write, and raise again at exit with a traceback.
    unbuffered = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
    _append_bytes(unbuffered, text.encode(encoding, "backslashreplace"), "standard output")


def is_text_file(path: Path) -> bool:
    """Return whether the file's content is lines of text, as opposed to audio, an image or other data."""
    with path.open("rb") as file:
        head = file.read(PROBE_BYTES)
    encoding = "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head)
    except UnicodeDecodeError:
        return False
    # Headerless samples can be valid text by chance, such as A-law silence ("UUUU"), but have no lines.
    has_lines = "\n" in text[:4096] or len(text) < 1024
    return (
        has_lines
        and not _CONTROL_CHARACTER.search(text)
        and not is_svg_header(head)
        and not text.startswith("%PDF-")
    )


def is_svg_header(head: bytes) -> bool:
    return head.lstrip().startswith(b"<") and b"<svg" in head


@contextmanager
def open_text_file(path: Path) -> Iterator[Callable[[str], None]]:
    """Yield a function that appends its whole text to the file or, on an error, none of it.

    A new file is written in place, so that `tail -f` can follow it. A file with content is replaced only
    if the block succeeds; otherwise both it and the new output are kept.
    """
    has_content = path.is_file() and path.stat().st_size > 0
    target = path.resolve() if has_content else path
    written_path = target.with_stem(f"{target.stem}.partial-{os.urandom(3).hex()}") if has_content else path
    is_created = has_content or not os.path.lexists(path)
    file = FileIO(written_path, "x" if is_created else "w")
    is_complete = False
    try:
        with file:
            if has_content:
                shutil.copymode(target, written_path)
            yield lambda text: _append_bytes(file, text.encode(), str(path))
        is_complete = True
    finally:
        if is_created and not is_complete and written_path.stat().st_size == 0:
            written_path.unlink()
        elif has_content and is_complete:
            written_path.replace(target)
        elif has_content:
            logger.warning("%s is unchanged; this run's output is in %s", path, written_path)


def _append_bytes(file: BinaryIO, data: bytes, name: str) -> None:
    written_count = 0
    try:
        while written_count < len(data):  # a signal or a full disk causes a short write
            written_count += file.write(data[written_count:]) or 0
    except OSError as error:
        if written_count and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            file.truncate(file.tell() - written_count)
        if error.errno == errno.EINVAL and sys.platform == "win32":  # how Windows reports a closed pipe
            raise BrokenPipeError from error
        raise OSError(error.errno, error.strerror, name) from error
