"""WavPack: self-contained blocks, each with the index of its first sample.

FFmpeg does not find the next block after damage, and in a pipe it takes the closing tag for a damaged block.
So it is shown only whole blocks.
"""

import os
import re
import struct

from .byte_stream import ByteStream
from .links import Link, find_pattern

# Size after these first 8 bytes, total samples, first sample's index, sample count, flags.
_HEADER = struct.Struct("<4xI4xIIII4x")
_HEADER_PATTERN = rb"wvpk..[\0-\x0f]\0[\x02-\x10]\x04"
_UNKNOWN_TOTAL = 2**32 - 1
_FIRST_CHANNELS_FLAG = 1 << 11  # more than two channels take several blocks


class WavPackLink(Link):
    """The blocks of one file, up to the next that starts at sample 0."""

    def __init__(self, stream: ByteStream, start: int) -> None:
        super().__init__(stream, start, "wv")
        self._block, self._block_start = b"", 0
        self._offset = 0  # this and the block's start count only the bytes that FFmpeg is shown
        self._total_samples = self._end_sample = 0

    def seekable(self) -> bool:
        return False

    def accepts_seeks(self) -> bool:
        return True  # FFmpeg reads a block twice to find an unusual rate or channel count

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET or not 0 <= offset - self._block_start <= len(self._block):
            return -1
        self._offset = offset
        return offset

    def read(self, size: int) -> bytes:
        if self._offset == self._block_start + len(self._block):
            self._block, self._block_start = self._read_block(), self._offset
        start = self._offset - self._block_start
        data = self._block[start : start + size]
        self._offset += len(data)
        return data

    def find_next_start(self, last_packet_position: int) -> int | None:
        return self.next_start

    def _read_block(self) -> bytes:
        """Return the next whole block, or no bytes at the link's end."""
        while (position := self._find_header()) is not None:
            header = self.stream.peek(position, _HEADER.size).ljust(_HEADER.size)
            size, total_samples, first_sample, sample_count, flags = _HEADER.unpack(header)
            if first_sample == 0 and sample_count and flags & _FIRST_CHANNELS_FLAG:
                if self._end_sample:
                    self.next_start = position
                    break
                self._total_samples = 0 if total_samples == _UNKNOWN_TOTAL else total_samples
            block = self.stream.peek(position, 8 + size)
            if len(block) < 8 + size or re.search(_HEADER_PATTERN, block[1:], re.DOTALL):
                self.position, self.is_truncated = position + 1, True
                continue
            self.position = position + len(block)
            if sample_count:
                self._end_sample = first_sample + sample_count
                self.is_truncated = self._end_sample < self._total_samples
            return block
        return b""

    def _find_header(self) -> int | None:
        self.stream.release(self.position)
        self.position = max(self.position, self.stream.first_position)  # a failed search releases the rest
        return find_pattern(self.stream, _HEADER_PATTERN, self.position)
