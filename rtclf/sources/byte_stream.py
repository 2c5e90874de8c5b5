"""Positional reads from a file, a pipe or a file object."""

import errno
import io
import logging
import os
import re
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from .names import STANDARD_INPUT, FileSource, get_display_name

logger = logging.getLogger("rtclf")

READ_BYTES = 1 << 16
STALL_TIMEOUT_S = 5.0
_URL_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
# The only time stamps of an AVI or MXF are in its index. The header tells a finished file from a live stream.
_FINISHED_AVI = rb"RIFF(?!\0{4}|\xff{4})....AVI "
_FINISHED_MXF = rb"\x06\x0e\x2b\x34\x02\x05\x01\x01\x0d\x01\x02\x01\x01\x02\x04"


class ByteStream:
    """The bytes of a source, from its position when opened.

    A pipe is buffered from the last position given to `release`, so a reader can look ahead and go back.
    """

    def __init__(self, file: Any, is_seekable: bool) -> None:
        self.file = file
        self.origin = file.tell() if is_seekable else 0
        self.size: int | None = None  # unknown for a pipe
        if is_seekable:
            file.seek(0, os.SEEK_END)
            self.size = file.tell() - self.origin
        self.is_drained = False  # the last read emptied the pipe, so the writer is probably live
        self.blocked_since_s: float | None = None
        self.first_position = 0  # of the bytes that have not been released
        self._buffer, self._is_at_end = bytearray(), False

    def read(self, position: int, max_size: int, min_size: int = 1) -> bytes:
        """Return up to `max_size` bytes. Fewer than `min_size` means that the stream has ended."""
        if self.size is None:
            start = position - self.first_position
            while len(self._buffer) < start + min_size and not self._is_at_end:
                self._read_pipe()
            return bytes(self._buffer[start : start + max_size])
        data = b""
        if position < self.size:
            previous_position = self.file.tell()  # FFmpeg may be reading the same file
            self.file.seek(self.origin + position)
            while len(data) < min_size and (more := self.file.read(max_size - len(data))):
                data += more
            self.file.seek(previous_position)
        return data

    def peek(self, position: int, size: int) -> bytes:
        """Return `size` bytes, or all that remain."""
        return self.read(position, size, size)

    def release(self, position: int) -> None:
        """Declare that no byte before `position` will be read again."""
        if (count := min(position - self.first_position, len(self._buffer))) > 0:
            del self._buffer[:count]
            self.first_position += count

    def _read_pipe(self) -> None:
        self.blocked_since_s = time.monotonic()
        # A buffered file's read() would wait until it has READ_BYTES.
        read = self.file.read1 if isinstance(self.file, io.BufferedReader) else self.file.read
        while (data := read(READ_BYTES)) is None:  # the descriptor is non-blocking
            time.sleep(0.01)
        self.blocked_since_s = None
        self._buffer += data
        self._is_at_end, self.is_drained = not data, len(data) < READ_BYTES


@contextmanager
def open_byte_stream(source: FileSource) -> Iterator[ByteStream]:
    """Open a path or "-", or wrap a binary file object, which stays open."""
    with ExitStack() as stack:
        file: Any = source
        if isinstance(source, str | os.PathLike):
            file = stack.enter_context(_open_path(os.fspath(source)))
            is_seekable = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        elif isinstance(file, io.TextIOBase):
            raise ValueError("is open in text mode: open it with 'rb', or use sys.stdin.buffer")
        elif isinstance(file, io.IOBase) and (file.closed or not file.readable()):
            raise ValueError("is not open for reading")
        else:
            is_seekable = hasattr(file, "seekable") and file.seekable()
        stream = ByteStream(file, is_seekable)
        if not is_seekable:
            closed = threading.Event()
            stack.callback(closed.set)
            arguments = stream, get_display_name(source), closed
            threading.Thread(target=_warn_if_stalled, args=arguments, daemon=True).start()
            if re.match(_FINISHED_AVI + b"|" + _FINISHED_MXF, stream.peek(0, 16), re.DOTALL):
                stream = _spool_stream(stream, stack.enter_context(tempfile.TemporaryFile()))
        yield stream


def _spool_stream(stream: ByteStream, file: IO[bytes]) -> ByteStream:
    """Copy a pipe to `file`, and return that as a seekable stream."""
    while data := stream.read(file.tell(), READ_BYTES):
        file.write(data)
        stream.release(file.tell())
    file.seek(0)
    return ByteStream(file, is_seekable=True)


def _open_path(path: str) -> io.FileIO:
    if path == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise ValueError("no audio is piped in")
        return io.FileIO(0, closefd=False)
    if os.path.isdir(path):
        raise ValueError("is a directory, not a recording")
    if _URL_PATTERN.match(path) and not os.path.exists(path):
        advice = "URLs are not opened; pipe the audio in: ffmpeg -i URL -f wav - | rtclf classify -"
        raise FileNotFoundError(errno.ENOENT, advice, path)
    return io.FileIO(path)


def _warn_if_stalled(stream: ByteStream, name: str, closed: threading.Event) -> None:
    """Log one warning if a read blocks for STALL_TIMEOUT_S. Windows pipes have no read timeout."""
    while not closed.wait(STALL_TIMEOUT_S / 10):
        since_s = stream.blocked_since_s
        if since_s is not None and time.monotonic() - since_s > STALL_TIMEOUT_S:
            logger.warning("%s: has stalled: no data for %g s; still waiting", name, STALL_TIMEOUT_S)
            return
