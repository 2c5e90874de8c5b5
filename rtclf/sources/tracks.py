"""Choosing among a container's audio tracks, and combining them."""

import math
from collections.abc import Iterator, Sequence

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition, Stream

from ..audio.downmix import Downmixer
from .timeline import Batch

MAX_SKEW_S = 30.0  # between the mono tracks of one recording, as they are stored
HANDOVER_S = 2.0  # more than a multiplexer shifts one track against another
_SECONDARY = Disposition.visual_impaired | Disposition.hearing_impaired | Disposition.comment


def select_tracks(
    container: InputContainer, track_number: int | None, previous_id: int | None
) -> list[av.AudioStream]:
    """Return the track to decode, or several mono tracks that are the channels of one recording.

    `previous_id` is the packet identifier that a transport stream's previous link was decoded from.
    """
    tracks = list(container.streams.audio)
    if continued := [track for track in tracks if track.id == previous_id]:
        tracks = continued
    elif track_number is not None:
        if track_number > len(tracks):
            raise ValueError(f"there is no audio track {track_number}, only {len(tracks)} counted from 1")
        tracks = [tracks[track_number - 1]]
    decodable = [track for track in tracks if track.cctx is not None]
    if not decodable:
        raise ValueError("holds audio in a codec that cannot be decoded")
    if len(tracks) == 1 or (decodable == tracks and _are_camera_channels(tracks)):
        return tracks
    return [max(decodable, key=_rank_track)]


def _are_camera_channels(tracks: Sequence[av.AudioStream]) -> bool:
    """Cameras and field recorders store each input as a mono PCM track. Translations differ in language."""
    return (
        all(track.cctx.channels == 1 and track.cctx.name.startswith("pcm_") for track in tracks)
        and len({track.cctx.sample_rate for track in tracks}) == 1
        and len({track.language for track in tracks} - {None, "und"}) <= 1
    )


def _rank_track(track: av.AudioStream) -> tuple[bool, ...]:
    has_packets = track.cctx.sample_rate > 0
    return has_packets, Disposition.default in track.disposition, not track.disposition & _SECONDARY


def describe_unused_tracks(container: InputContainer, used: av.AudioStream) -> str:
    """Return a warning that names every audio track."""
    descriptions = {}
    for number, track in enumerate(container.streams.audio, 1):
        codec = "unknown codec" if track.cctx is None else track.cctx.codec.canonical_name
        details = track.metadata.get("title"), track.language != "und" and track.language, codec
        descriptions[track.index] = f"track {number} ({', '.join(detail for detail in details if detail)})"
    first = descriptions.pop(used.index)
    return f"using audio {first}, not {' or '.join(descriptions.values())}; choose with --track or track="


def get_program_streams(container: InputContainer, track: av.AudioStream) -> list[Stream]:
    """Return the audio and moving pictures that share `track`'s clock."""
    programs = (program.streams for program in container.programs if track in program.streams)
    return [
        stream
        for stream in next(programs, container.streams)
        if stream.type in ("audio", "video") and Disposition.attached_pic not in stream.disposition
    ]


def follow_handovers(packets: Iterator[av.Packet], preferred: av.AudioStream) -> Iterator[av.Packet]:
    """Yield the packets of `preferred`, and another track's wherever it pauses, as a broadcast's may."""
    current: Stream | None = preferred
    end_s = -math.inf
    waiting: dict[Stream | None, list[tuple[float, av.Packet]]] = {}  # other tracks' packets after end_s
    for packet in packets:
        if packet.pts is None:
            if packet.stream is current:
                yield packet
            continue
        time_s = float(packet.pts * packet.time_base)
        if packet.stream is not current and end_s - HANDOVER_S < time_s <= end_s:
            continue
        queue = waiting.setdefault(packet.stream, [])
        queue.append((time_s, packet))
        if packet.stream in (current, preferred) or abs(time_s - queue[0][0]) > HANDOVER_S:
            current, end_s = packet.stream, time_s
            yield from (queued for _, queued in waiting.pop(current))
            for queue in waiting.values():
                queue[:] = [item for item in queue if end_s < item[0] < end_s + HANDOVER_S]
    queue = max(waiting.values(), key=len, default=[])
    if queue and queue[-1][0] - queue[0][0] > HANDOVER_S / 4:
        yield from (queued for _, queued in queue)


def merge_channels(tracks: Sequence[list[Batch]], is_final: bool) -> Iterator[Batch]:
    """Remove from each mono track's batches the time that all have reached, and yield it as channels.

    A track that has no samples where another has some is silent there.
    """
    while first_batches := [batches[0] for batches in tracks if batches]:
        stored_s = max(sum(len(batch.samples) / batch.rate_hz for batch in batches) for batches in tracks)
        if len(first_batches) < len(tracks) and not is_final and stored_s < MAX_SKEW_S:
            return
        rate_hz = first_batches[0].rate_hz
        spans = [
            (start := round(batch.start_s * rate_hz), start + len(batch.samples)) for batch in first_batches
        ]
        start = min(spans)[0]
        stop = min(edge for span in spans for edge in span if edge > start)
        planes = np.zeros((len(tracks), stop - start), np.float32)
        for plane, batches in zip(planes, tracks, strict=True):
            if batches and round(batches[0].start_s * rate_hz) == start:
                samples = batches.pop(0).samples
                plane[:] = Downmixer(rate_hz, 1).process(samples[: len(plane)])
                if len(samples) > len(plane):
                    batches.insert(0, Batch(samples[len(plane) :], rate_hz, stop / rate_hz))
        yield Batch(planes.T, rate_hz, start / rate_hz)
