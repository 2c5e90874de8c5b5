"""WAV, RF64, W64, AIFF and CAF: a header, one chunk of audio, and optional chunks of metadata.

FFmpeg trusts the audio chunk's stated size, which is stale after a recorder's crash and a placeholder in a
pipe. So it is shown an unlimited size, and the audio ends where metadata, another file or the stream's end
follows.
"""

import re
from typing import Literal, NamedTuple

from .byte_stream import ByteStream
from .links import SIGNATURES, SequentialLink, find_pattern

PLACEHOLDER_BYTES = 0x7F00_0000  # a writer that cannot seek states a size of 0, or at least this
MAX_METADATA_BYTES = 1 << 26
MIN_TAIL_BYTES = 1024  # fewer bytes than this after the stated end are padding
MIN_PACKET_BYTES, MAX_PACKET_BYTES = 1 << 12, 1 << 16


class Layout(NamedTuple):
    first_chunk: int
    name_bytes: int
    size_bytes: int
    byte_order: Literal["little", "big"]
    alignment: int
    audio_name: bytes
    format_pattern: bytes  # occurs before the audio, unless decoding needs a later chunk
    unlimited_size: int
    size_includes_header: bool = False


LAYOUTS = {
    "wav": Layout(12, 4, 4, "little", 2, b"data", rb"fmt ", 2**32 - 1),
    "w64": Layout(40, 16, 8, "little", 8, b"data", rb"fmt ", 2**62, size_includes_header=True),
    "aiff": Layout(12, 4, 4, "big", 2, b"SSND", rb"COMM", 2**32 - 2),
    "caf": Layout(8, 4, 8, "big", 1, b"data", rb"lpcm|[ua]law|ima4", 2**64 - 1),
}
_ANY_SIGNATURE = b"|".join(SIGNATURES[name] for name in LAYOUTS)
_FORMAT_CHUNKS = b"fmt ", b"ds64", b"FVER", b"COMM", b"wave", b"desc", b"kuki"
_CHUNK_NAME = rb"[A-Za-z_(][ -~]{3}"


class Chunk(NamedTuple):
    name: bytes
    start: int  # of its content
    size: int


def _read_chunk(stream: ByteStream, position: int, layout: Layout) -> Chunk | None:
    header_bytes = layout.name_bytes + layout.size_bytes
    header = stream.peek(position, header_bytes)
    if len(header) < header_bytes or not re.match(_CHUNK_NAME, header):
        return None
    size = int.from_bytes(header[layout.name_bytes :], layout.byte_order)
    return Chunk(
        header[:4], position + header_bytes, max(0, size - header_bytes * layout.size_includes_header)
    )


def open_chunked_link(stream: ByteStream, start: int, format_name: str) -> "ChunkedLink | None":
    """Return a link, or None if the header is unusual and must be left to FFmpeg."""
    layout, ds64_size = LAYOUTS[format_name], None
    header, position = stream.peek(start, layout.first_chunk), start + layout.first_chunk
    if format_name == "aiff":  # of these formats, FFmpeg reads only this one's size of the whole file
        header = b"FORM\x7f\xff\xff\xff" + header[8:]
    while position - start < MAX_METADATA_BYTES and (chunk := _read_chunk(stream, position, layout)):
        if chunk.name == layout.audio_name:
            if not re.search(layout.format_pattern, header):
                break
            header += stream.peek(position, layout.name_bytes)
            header += layout.unlimited_size.to_bytes(layout.size_bytes, layout.byte_order)
            audio = chunk if ds64_size is None else chunk._replace(size=ds64_size)
            return ChunkedLink(stream, start, format_name, header, audio)
        end = chunk.start + chunk.size + -chunk.size % layout.alignment
        if chunk.name in _FORMAT_CHUNKS and chunk.size < MAX_METADATA_BYTES:
            header += stream.peek(position, end - position)
        if chunk.name == b"ds64":  # RF64's 64-bit sizes: of the file, then of the audio
            ds64_size = int.from_bytes(stream.peek(chunk.start + 8, 8), "little")
        position = end
    return None


class ChunkedLink(SequentialLink):
    """A minimal header with an unlimited size, then all of the audio."""

    def __init__(self, stream: ByteStream, start: int, format_name: str, header: bytes, audio: Chunk) -> None:
        super().__init__(stream, start, format_name)
        self._header, self._audio, self._layout = header, audio, LAYOUTS[format_name]
        self.position, self._stated_end = audio.start, audio.start + audio.size
        # AIFF and CAF count up to 8 bytes of fields before the first sample.
        self._is_size_known = 8 < audio.size < PLACEHOLDER_BYTES
        self.demuxer_options = {"max_probe_packets": "1", "max_ts_probe": "1"}  # not seconds of a live pipe
        if format_name == "wav":
            self.demuxer_options["ignore_length"] = "1"  # RF64 has its size elsewhere
        if format_name in ("wav", "w64") and stream.size is not None:
            # Long packets are cheaper to decode, but FFmpeg searches the first for DTS at 40 ns a byte.
            self.demuxer_options["max_size"] = str(
                min(max(stream.size // 32, MIN_PACKET_BYTES), MAX_PACKET_BYTES)
            )

    def read(self, size: int) -> bytes:
        if self._header:
            data, self._header = self._header[:size], self._header[size:]
            return data
        remaining = self._stated_end - self.position
        if remaining == 0 and not self._is_audio_at(self.position):
            return b""
        data = super().read(min(size, remaining) if remaining > 0 else size)
        if remaining == 0 or (remaining > 1 and not data):  # some writers count a pad byte that they omit
            self.is_truncated = self._is_size_known or self.stream.size is not None
        return data

    def find_next_start(self, last_packet_position: int) -> int | None:
        return super().find_next_start(last_packet_position) or find_pattern(
            self.stream, _ANY_SIGNATURE, self.position
        )

    def _find_end(self, window: bytes, window_start: int) -> int | None:
        if self._is_size_known and self.position <= self._stated_end <= (self.stream.size or 0):
            return None
        return super()._find_end(window, window_start)

    def _is_audio_at(self, position: int) -> bool:
        """Return whether the bytes after the stated end are more audio."""
        tail = self.stream.peek(position, MIN_TAIL_BYTES)
        if len(tail) < MIN_TAIL_BYTES or re.search(_ANY_SIGNATURE, tail, re.DOTALL):
            return False
        for padding in {0, -self._audio.size % self._layout.alignment}:  # some writers omit it
            if tail.startswith((b"ID3", b"APETAGEX"), padding):
                return False
            chunk = _read_chunk(self.stream, position + padding, self._layout)
            if chunk and chunk.size < MAX_METADATA_BYTES:
                # Samples can resemble a chunk's header, but hardly one that ends where a chunk should.
                following = self.stream.peek(chunk.start + chunk.size - 1, 13)
                if following and re.match(rb".\0{0,7}(%s|.?$)|.\0{12}" % _CHUNK_NAME, following, re.DOTALL):
                    return False
        return True
