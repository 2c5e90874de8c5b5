"""Opening each link of a recording with FFmpeg, and reading its packets."""

import re
from collections.abc import Generator, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import av
from av.stream import Discard, Stream

from .byte_stream import READ_BYTES, ByteStream
from .chunked import LAYOUTS, open_chunked_link
from .integrity import DecodeDiagnostics
from .links import (
    ID3_HEADER,
    SIGNATURES,
    Link,
    OggLink,
    SequentialLink,
    TransportStreamLink,
    find_riff_end,
    get_id3_end,
)
from .options import ReadOptions
from .wavpack import WavPackLink

# Containers that hold their own audio. Playlists and scripts (hls, dash, concat, sdp...) are excluded,
# because FFmpeg would open the other files and URLs that they name.
CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dts,eac3,flac,flv,gsm,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,ogg,tta,w64,wav,wv"
)
# A demuxer may advance through its buffer a few bytes at a time.
MAX_ERRORS_WITHOUT_READING = READ_BYTES // 16


def create_link(stream: ByteStream, start: int, options: ReadOptions, previous: Link | None = None) -> Link:
    """Return the link that begins at byte `start`."""
    if options.raw_format:
        link = Link(stream, start, options.raw_format)
        link.demuxer_options["sample_rate"] = str(round(options.sample_rate or 0))
        link.demuxer_options["ch_layout"] = f"{options.raw_channels or 1}C"
        return link
    file_start = start
    if tag := ID3_HEADER.match(stream.peek(start, 10)):  # some taggers put one before any format
        start += get_id3_end(tag)
    first_bytes = stream.peek(start, 1024)
    if first_bytes.startswith(b"RIFX"):  # FFmpeg would decode each sample with its bytes swapped
        raise ValueError(
            "is a big-endian WAV (RIFX), which cannot be decoded: convert it with `sox IN -L OUT`"
        )
    if first_bytes.startswith(b"OggS"):
        return OggLink(stream, start)
    if first_bytes.startswith(b"wvpk"):
        return WavPackLink(stream, start)
    for format_name, signature in SIGNATURES.items():
        if re.match(signature, first_bytes, re.DOTALL):
            if format_name in LAYOUTS and (chunked_link := open_chunked_link(stream, start, format_name)):
                return chunked_link
            # FFmpeg would decode a following FLAC file with this one's header.
            is_sequential = stream.size is None or format_name == "flac"
            link = (SequentialLink if is_sequential else Link)(stream, start, format_name)
            if format_name == "avi" and stream.size and find_riff_end(stream, start) <= stream.size:
                link.demuxer_options["fflags"] = "sortdts"  # the index keeps time after damage
            return link
    if isinstance(previous, TransportStreamLink) or TransportStreamLink.has_sync_bytes(first_bytes):
        return TransportStreamLink(stream, start)
    return Link(stream, file_start)


class Demuxer:
    """FFmpeg's view of one link. The caller closes `container`."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._read_errors: list[BaseException] = []
        self._file = self._create_file()
        options = {"format_whitelist": link.format_name or CONTAINERS, "protocol_whitelist": "none"}
        try:
            self.container = av.open(
                self._file,
                "r",
                link.format_name or None,
                container_options=options | link.demuxer_options,
                buffer_size=READ_BYTES,
            )
        except av.FFmpegError as error:
            self.raise_read_error()
            if link.start:
                raise
            raise ValueError(
                "cannot be decoded: its header is damaged"
                if link.format_name
                else "cannot be decoded: it is in no known audio format, or its header is damaged"
                " (raw PCM needs --raw-format and --sample-rate)"
            ) from error

    def _create_file(self) -> Any:
        """Return a file object whose methods are not Python functions, as far as possible.

        PyAV discards a KeyboardInterrupt from a callback, and one that is pending would be raised on entry to
        a Python function, before any `try`. A generator resumes inside its `try`.
        """
        link = self._link
        if link.seekable() and link.start + link.stream.origin == 0:
            link.stream.file.seek(0)
            return link.stream.file
        reader = _serve_reads(link, self._read_errors)
        next(reader)
        return SimpleNamespace(read=reader.send, seek=link.seek, tell=link.tell, seekable=link.accepts_seeks)

    def raise_read_error(self) -> None:
        """Raise the exception, if any, that FFmpeg saw as the end of the link."""
        if self._read_errors:
            raise self._read_errors[0]

    def read_packets(self, streams: Sequence[Stream], diagnostics: DecodeDiagnostics) -> Iterator[av.Packet]:
        """Yield the packets of `streams`. After an error, continue for as long as FFmpeg advances."""
        link, last_packets = self._link, diagnostics.last_packets
        indexes = {stream.index for stream in streams}
        if streams[0].duration or not link.seekable():  # otherwise any stream may reach the stated duration
            for stream in self.container.streams:
                if stream.index not in indexes:
                    stream.discard = Discard.all
        error_count, progress = 0, None
        while True:
            try:
                for packet in self.container.demux():
                    index = packet.stream_index
                    if packet.pts is not None:
                        last_packets[index] = packet
                    if index in indexes:
                        yield packet
                return
            except av.FFmpegError:
                diagnostics.error_count += 1
                previous, progress = progress, (self._file.tell(), *last_packets.values())
                error_count = error_count + 1 if progress == previous else 0
                if error_count > MAX_ERRORS_WITHOUT_READING:
                    if self._file.read(1):
                        raise
                    return


def _serve_reads(link: Link, errors: list[BaseException]) -> Generator[bytes, int, None]:
    """Yield `link.read(size)` for each size sent. After an exception, report the end of the file."""
    data = b""
    try:
        while True:
            data = link.read((yield data))
    except GeneratorExit:
        raise
    except BaseException as error:
        errors.append(error)
    while True:
        yield b""
