"""Decoding with PyAV: a file, a pipe or a file object becomes batches of samples on the file's time base."""

import logging
from collections.abc import Iterator

import av

from .byte_stream import ByteStream, open_byte_stream
from .demuxing import Demuxer, create_link
from .integrity import ByteClock, DecodeDiagnostics
from .links import Link
from .names import FileSource, get_display_name
from .options import ReadOptions
from .timeline import Batch, Timeline
from .tracks import (
    describe_unused_tracks,
    follow_handovers,
    get_program_streams,
    merge_channels,
    select_tracks,
)

logger = logging.getLogger("rtclf")

PIPE_BATCH_SAMPLES, LIVE_BATCH_SAMPLES = 1 << 14, 1 << 11  # shorter than a file's, for lower latency


def decode_batches(source: FileSource, options: ReadOptions) -> Iterator[Batch]:
    """Yield the audio of `source`. Log a warning if some is missing, or if other tracks exist."""
    with open_byte_stream(source) as stream:
        if not stream.peek(0, 1):
            raise ValueError("is empty")
        decoder, end_s = _Decoder(stream, options, get_display_name(source)), 0.0
        try:
            for batch in decoder.decode_links():
                if batch.start_s < end_s - 1e-3:
                    raise ValueError("has mono tracks that are not interleaved: choose one with --track")
                end_s = batch.end_s
                yield batch
        except av.FFmpegError as error:
            raise ValueError(f"cannot be decoded past {end_s:.1f} s ({error.strerror})") from error


class _Decoder:
    """Decodes the links of one recording onto one timeline."""

    def __init__(self, stream: ByteStream, options: ReadOptions, name: str) -> None:
        self._stream, self._options, self._name = stream, options, name
        self._timeline, self._diagnostics = Timeline(), DecodeDiagnostics()
        self._has_audio_track = self._has_named_tracks = False
        self._broadcast_id: int | None = None  # the packet identifier of a transport stream's track

    def decode_links(self) -> Iterator[Batch]:
        link, last_packets = create_link(self._stream, 0, self._options), self._diagnostics.last_packets
        while True:
            demuxer = Demuxer(link)
            with demuxer.container as container:
                if container.streams.audio:
                    yield from self._decode_link(link, demuxer)
                demuxer.raise_read_error()
                last_position = max((packet.pos or 0 for packet in last_packets.values()), default=0)
                last_packets.clear()
            if (start := link.find_next_start(last_position)) is None:
                break
            link = create_link(self._stream, start, self._options, link)
        if not self._has_audio_track:
            raise ValueError("holds no audio")
        if not self._timeline.end_s:
            hint = "" if self._stream.size else " (an MP4 or M4A may need to be a file, not a pipe)"
            raise ValueError(f"holds no audio that can be decoded{hint}")
        if warning := self._diagnostics.format_warning(self._timeline):
            logger.warning("%s: %s", self._name, warning)

    def _decode_link(self, link: Link, demuxer: Demuxer) -> Iterator[Batch]:
        container = demuxer.container
        tracks = streams = select_tracks(container, self._options.track, self._broadcast_id)
        program = get_program_streams(container, tracks[0])
        format_name, is_pipe = container.format.name, self._stream.size is None
        is_broadcast = format_name == "mpegts"
        if self._options.track is None and len(tracks) < len(container.streams.audio):
            if not self._has_named_tracks:
                logger.warning("%s: %s", self._name, describe_unused_tracks(container, tracks[0]))
            self._has_named_tracks = True
            if is_broadcast:
                streams = [track for track in container.streams.audio if track in program and track.cctx]

        start_s = self._timeline.end_s
        timelines = [self._timeline, *(Timeline(start_s) for _ in tracks[1:])]
        if self._broadcast_id is None:  # a transport stream's clock runs on from link to link
            for timeline in timelines:
                timeline.start_clock(program)
        self._has_audio_track, self._broadcast_id = True, tracks[0].id if is_broadcast else None

        packets = demuxer.read_packets(streams, self._diagnostics)
        if streams is not tracks:
            packets = follow_handovers(packets, tracks[0])
        if format_name == "caf" and tracks[0].cctx.name == "alac":
            tracks[0].cctx.options = {"flags2": "skip_manual"}  # FFmpeg would trim the last packet twice
        clock = ByteClock(link, format_name) if format_name in ByteClock.FORMATS else None
        targets = {
            stream.index: (stream.cctx, float(stream.time_base), timelines[index % len(timelines)])
            for index, stream in enumerate(streams)
        }
        for packet in packets:
            codec, tick_s, timeline = targets[packet.stream_index]
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                is_padding = packet.size < codec.block_align
                self._diagnostics.error_count += not (is_padding or (clock and clock.is_tag(packet)))
                continue
            if is_pipe:
                timeline.batch_samples = LIVE_BATCH_SAMPLES if self._stream.is_drained else PIPE_BATCH_SAMPLES
            stamp_s = clock.stamp_packet(packet, frames) if clock and packet.size else None
            for frame in frames:
                if not clock and (pts := frame.pts) is not None:
                    stamp_s = pts * tick_s
                timeline.add_frame(frame, stamp_s)
                stamp_s = None
            if timeline.batches:
                yield from _take_batches(timelines, is_final=False)

        for timeline in timelines:
            timeline.flush()
        yield from _take_batches(timelines, is_final=True)
        self._timeline = max(timelines, key=lambda timeline: timeline.end_s)
        self._diagnostics.check_link(link, container, tracks[0], self._timeline.end_s - start_s)


def _take_batches(timelines: list[Timeline], is_final: bool) -> Iterator[Batch]:
    if len(timelines) > 1:
        yield from merge_channels([timeline.batches for timeline in timelines], is_final)
    else:
        batches, timelines[0].batches = timelines[0].batches, []
        yield from batches
