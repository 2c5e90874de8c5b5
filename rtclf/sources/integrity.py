"""Detecting that a recording is damaged or incomplete, which FFmpeg does not report."""

import math
import re
from dataclasses import dataclass, field

import av
from av.container import InputContainer

from .links import ID3_HEADER, Link, find_pattern, find_riff_end, get_id3_end
from .timeline import Timeline

PADDING_S = 0.3  # a stated duration may include an encoder's delay and its last, padded frame
VIDEO_PADDING_S = 1.0  # the last picture in storage order need not be the last one shown


@dataclass
class DecodeDiagnostics:
    """What went wrong while a recording was decoded."""

    error_count: int = 0  # packets that the demuxer or the decoder rejected
    is_truncated: bool = False
    stated_s: float = 0.0  # the header's duration, if the audio fell short of it
    last_packets: dict[int, av.Packet] = field(default_factory=dict)  # of the current link, by stream index

    def check_link(
        self, link: Link, container: InputContainer, track: av.AudioStream, decoded_s: float
    ) -> None:
        """Compare a link that has been read to its end with the duration in its header."""
        self.is_truncated |= link.is_truncated
        # A program that writes to a pipe cannot fill in the duration. Only FLAC marks it as unknown.
        if not link.seekable() and link.format_name != "flac":
            return
        last_packet = self.last_packets.get(track.index)
        self.is_truncated |= last_packet is not None and last_packet.is_corrupt
        if link.format_name == "avi":  # FFmpeg scales its duration to the file's size
            self.is_truncated |= find_riff_end(link.stream, link.start) > (link.stream.size or 0)
        if container.duration_estimation_method != "stream" or last_packet is None:
            return
        if track.duration:
            stated_s, padding_s = float(track.duration * track.time_base), PADDING_S
            reached_s = _get_end_s(last_packet) - float((track.start_time or 0) * track.time_base)
        else:  # only the longest track's duration is stated
            stated_s = ((container.duration or 0) - max(0, container.start_time or 0)) / av.time_base
            padding_s = PADDING_S if len(container.streams) == 1 else VIDEO_PADDING_S
            reached_s = max(map(_get_end_s, self.last_packets.values()))
            reached_s -= max(0, container.start_time or 0) / av.time_base
        if stated_s > max(reached_s, decoded_s) + padding_s:
            self.stated_s = stated_s

    def format_warning(self, timeline: Timeline) -> str | None:
        """Return a warning if audio is missing from `timeline`, which has reached the recording's end."""
        findings, end = [], f"its readable audio ends at {timeline.end_s:.1f} s"
        if self.stated_s:
            findings.append(f"is cut off or damaged: it should last {self.stated_s:.1f} s, and {end}")
        elif self.is_truncated:
            findings.append(f"is cut off or was never closed: {end}")
        elif self.error_count:
            findings.append("is damaged" if timeline.gap_count else f"is cut off or damaged: {end}")
        if timeline.gap_count:
            findings.append(
                f"has lost {timeline.gap_total_s:.1f} s of audio in {timeline.gap_count} gap(s), the first at"
                f" {timeline.first_gap_s:.1f} s"
            )
        if timeline.overlap_total_s:
            findings.append(
                f"has {timeline.overlap_total_s:.2f} s of audio with overlapping time stamps, which is left"
                " out to keep time with the picture"
            )
        return "; ".join(findings) or None


class ByteClock:
    """Time stamps for a format that has none, so that damage does not make later times early.

    Unreadable bytes count as audio at the mean bit rate so far, which is exact if that rate is constant.
    """

    FORMATS = "aac", "ac3", "dts", "eac3", "mp3"
    MAX_MPEG_FRAME_BYTES = 2881  # the parser joins unreadable bytes to a frame, which may still decode

    def __init__(self, link: Link, format_name: str) -> None:
        self._link = link
        self._max_frame_bytes = self.MAX_MPEG_FRAME_BYTES if format_name == "mp3" else math.inf
        self._audio_bytes = self._skipped_bytes = 0
        self._audio_s = self._lost_s = 0.0
        self._tag_end = 0
        self._rejected_start: int | None = None  # of the packets rejected since the last that decoded

    def is_tag(self, rejected: av.Packet) -> bool:
        """Note a packet that the decoder rejected. Return whether it is metadata, as between joined files."""
        start, data = (rejected.pos or 0) + self._skipped_bytes, bytes(rejected)
        if match := ID3_HEADER.search(data[:8192]):
            self._tag_end = start + max(get_id3_end(match), len(data))
        elif data.startswith((b"TAG", b"APETAGEX")):
            self._tag_end = start + len(data)
        if self._rejected_start is None:
            self._rejected_start = start
        return start < self._tag_end

    def stamp_packet(self, packet: av.Packet, frames: list[av.AudioFrame]) -> float:
        """Return the time stamp in seconds of a packet that decoded to `frames`."""
        size, stamp_s = packet.size, self._audio_s
        if self._rejected_start is not None:
            self._add_loss(self._locate_packet(packet) - max(self._rejected_start, self._tag_end))
            self._rejected_start = None
        if size > self._max_frame_bytes:
            self._add_loss(size)
        else:
            for frame in frames:
                self._audio_bytes += size
                self._audio_s += frame.samples / frame.sample_rate
                size = 0
        return stamp_s + self._lost_s

    def _locate_packet(self, packet: av.Packet) -> int:
        """Return the packet's position in the link. Its `pos` omits any bytes that the demuxer skipped."""
        link, position = self._link, self._link.start + (packet.pos or 0) + self._skipped_bytes
        stream, first_bytes = link.stream, bytes(packet)[:32]
        if link.seekable():
            self._skipped_bytes += (
                find_pattern(stream, re.escape(first_bytes), position) or position
            ) - position
        else:  # search only what has been read, so that the pipe is not consumed
            start = max(position, stream.first_position)
            if (offset := stream.peek(start, max(0, link.position - start)).find(first_bytes)) >= 0:
                self._skipped_bytes += start + offset - position
        return (packet.pos or 0) + self._skipped_bytes

    def _add_loss(self, byte_count: int) -> None:
        if byte_count > 0 and self._audio_bytes:
            self._lost_s += byte_count * self._audio_s / self._audio_bytes


def _get_end_s(packet: av.Packet) -> float:
    return float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base)
