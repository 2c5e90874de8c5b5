"""Splitting a byte stream into links: the parts that FFmpeg can demultiplex with one header.

Most recordings are one link. Chained Ogg, a transport stream whose tables change and files joined end to
end are several, and FFmpeg would stop at, or silently skip, all but the first.
"""

import os
import re
import zlib
from collections.abc import Iterator

from .byte_stream import READ_BYTES, ByteStream

OVERLAP_BYTES = 2048  # kept from the previous read, so that a pattern can span two reads
HISTORY_BYTES = 4 * READ_BYTES  # kept for formats without time stamps, whose packets ByteClock searches for
ID3_HEADER = re.compile(rb"ID3[\2-\4]\0.([\0-\x7f]{4})", re.DOTALL)

# The first bytes of the formats that state their own length, and so can hide a following file.
SIGNATURES = {
    "wav": rb"R(?:IFF|F64)....WAVE",
    "w64": rb"riff\x2e\x91\xcf\x11\xa5\xd6",
    "aiff": rb"FORM....AIF[FC]",
    "caf": rb"caff\0\x01\0\0desc",
    "avi": rb"RIFF....AVI LIST",
    "mov": rb"\0\0\0.ftyp[ -~]{4}",
    "matroska": rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "flv": rb"FLV\x01[\0-\5]\0\0\0\x09",
    "flac": rb"fLaC[\0\x80]\0\0\x22",
    "tta": rb"TTA1\x01\0",
    "ape": rb"MAC .\x0f\0\0",
}


class Link:
    """A file object for FFmpeg over the bytes of `stream` from `start`."""

    def __init__(self, stream: ByteStream, start: int, format_name: str = "") -> None:
        self.format_name = format_name  # if empty, FFmpeg detects it
        self.stream, self.start, self.position = stream, start, start
        self.demuxer_options: dict[str, str] = {}
        self.next_start: int | None = None  # of the following link, once it is known
        self.is_truncated = False

    def seekable(self) -> bool:
        return self.stream.size is not None

    def accepts_seeks(self) -> bool:
        """Return whether FFmpeg may call `seek`. Only a `seekable` link can reach every position."""
        return self.seekable()

    def tell(self) -> int:
        return self.position - self.start

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(self.start, offset + (self.start, self.position, self.stream.size or 0)[whence])
        return self.tell()

    def read(self, size: int) -> bytes:
        self.stream.release(self.position - (OVERLAP_BYTES if self.format_name else HISTORY_BYTES))
        data = self.stream.read(self.position, size)
        self.position += len(data)
        return data

    def find_next_start(self, last_packet_position: int) -> int | None:
        """Search the data that the demuxer left unread for another file. Call this at the link's end."""
        if self.format_name not in SIGNATURES:
            return None
        return find_pattern(self.stream, SIGNATURES[self.format_name], self.start + last_packet_position + 1)


def find_pattern(stream: ByteStream, pattern: bytes, position: int) -> int | None:
    """Return the position of the first match at or after `position`, or None at the end of the stream."""
    previous = b""
    while data := stream.read(position, READ_BYTES):
        if match := re.search(pattern, previous + data, re.DOTALL):
            return position - len(previous) + match.start()
        position, previous = position + len(data), (previous + data)[-32:]
        stream.release(position - len(previous))
    return None


def get_id3_end(header: re.Match[bytes]) -> int:
    """Return the offset of the end of the tag that ID3_HEADER matched."""
    return header.end() + sum(byte << shift for byte, shift in zip(header[1], (21, 14, 7, 0), strict=True))


def find_riff_end(stream: ByteStream, position: int) -> int:
    """Return the stated end of the consecutive RIFF chunks at `position`. An AVI over 1 GiB has several."""
    while (header := stream.peek(position, 8)).startswith(b"RIFF"):
        position += 8 + int.from_bytes(header[4:], "little")
    return position


class SequentialLink(Link):
    """A link that is read once, in order, and ends where its format's signature recurs."""

    def __init__(self, stream: ByteStream, start: int, format_name: str) -> None:
        super().__init__(stream, start, format_name)
        self._window = b""  # the last read, after the end of the one before

    def seekable(self) -> bool:
        return False

    def read(self, size: int) -> bytes:
        if self.next_start is not None or not (data := super().read(size)):
            return b""
        self._window = self._window[-OVERLAP_BYTES:] + data
        end = self._find_end(self._window, self.position - len(self._window))
        return data if end is None else data[: max(0, len(data) - (self.position - end))]

    def find_next_start(self, last_packet_position: int) -> int | None:
        while self.read(READ_BYTES):
            pass
        return self.next_start

    def _find_end(self, window: bytes, window_start: int) -> int | None:
        """If this link ends in `window`, set `next_start` and return the position of the end."""
        pattern = re.compile(SIGNATURES[self.format_name], re.DOTALL)
        if match := pattern.search(window, max(0, self.start + 1 - window_start)):
            self.next_start = window_start + match.start()
        return self.next_start


class OggLink(SequentialLink):
    """One link of a chain (RFC 3533): beginning-of-stream pages, then all other pages."""

    _BEGINS_STREAM, _ENDS_STREAM = 2, 4  # flags of a page

    def __init__(self, stream: ByteStream, start: int) -> None:
        super().__init__(stream, start, "ogg")
        self._body_start: int | None = None  # of the first page that begins no stream
        self._last_page_end = start
        self._last_page_flags = 0

    def _find_end(self, window: bytes, window_start: int) -> int | None:
        for match in re.finditer(rb"OggS\0([\0-\7]).{20}(.)", window, re.DOTALL):
            page_start, flags, segment_count = window_start + match.start(), match[1][0], match[2][0]
            if not flags & self._BEGINS_STREAM:
                self._body_start = self._body_start or page_start
                body_size = sum(window[match.end() : match.end() + segment_count])
                self._last_page_end = window_start + match.end() + segment_count + body_size
                self._last_page_flags = flags
            elif self._body_start and page_start > self._body_start:
                self.next_start = page_start
                break
        end = self.next_start or self.position
        self.is_truncated = end < self._last_page_end or not self._last_page_flags & self._ENDS_STREAM
        return self.next_start


class TransportStreamLink(SequentialLink):
    """MPEG-TS packets up to a change in the program association or program map table (ISO/IEC 13818-1)."""

    PACKET_BYTES = 188
    _BIT_REVERSAL = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))

    def __init__(self, stream: ByteStream, start: int) -> None:
        # A periodic signal in another format can imitate the sync bytes, so FFmpeg confirms the first link.
        super().__init__(stream, start, "mpegts" if start else "")
        self._tables: dict[bytes, bytes] = {}

    @staticmethod
    def has_sync_bytes(first_bytes: bytes) -> bool:
        """Return whether the sync byte recurs at one of the three packet sizes."""
        return bool(re.search(rb"G(?:(.{187}G){4}|(.{191}G){4}|(.{203}G){4})", first_bytes, re.DOTALL))

    def _find_end(self, window: bytes, window_start: int) -> int | None:
        association_offset = -len(window)
        for offset, section in self._find_sections(window):
            is_association = section[0] == 0
            association_offset = offset if is_association else association_offset
            program, content = b"" if is_association else section[3:5], section[8:-4]
            if self._tables.setdefault(program, content) != content:
                # FFmpeg synchronises by itself. It finds a program map only through the association table.
                is_adjacent = offset - association_offset < 4 * self.PACKET_BYTES
                first_offset = (association_offset if is_adjacent else offset) - self.PACKET_BYTES
                self.next_start = max(window_start + first_offset, self.start + 1)
                return window_start + offset
        return None

    def _find_sections(self, window: bytes) -> Iterator[tuple[int, bytes]]:
        for match in re.finditer(rb"\0[\0\2]\xb0(.)..[\xc1-\xff]\0\0", window, re.DOTALL):
            offset = match.start() + 1
            section = window[offset : offset + 3 + match[1][0]]
            if zlib.crc32(section.translate(self._BIT_REVERSAL)) == 0xFFFF_FFFF:  # MPEG's CRC, through zlib's
                yield offset, section
