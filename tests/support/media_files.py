"""Media files with chosen time stamps, and what the reader makes of them."""

import io
from fractions import Fraction
from types import SimpleNamespace
from typing import NamedTuple

import av
import numpy as np
import soundfile

from rtclf.sources.files import read_chunks

FRAME_S = 0.02
DURATION_S = 6
BURSTS_S = [0.3, 3.5, 5.3]


def make_marked_signal(rate_hz=16_000, start_s=0, stop_s=DURATION_S):
    """Return faint noise with a loud tone at each of BURSTS_S."""
    time_s = np.arange(DURATION_S * rate_hz) / rate_hz
    is_burst = sum((start <= time_s) & (time_s < start + 0.2) for start in BURSTS_S)
    signal = np.random.default_rng(0).normal(0, 0.02, len(time_s)) + 0.6 * is_burst * np.sin(6000 * time_s)
    return signal[round(start_s * rate_hz) : round(stop_s * rate_hz)].astype(np.float32)


def find_bursts_s(source, **options):
    """Return the times at which the reader places the tones."""
    loud = np.flatnonzero(np.abs(np.concatenate(list(read_chunks(source, **options)))) > 0.35)
    return (loud[np.diff(loud, prepend=-16_000) > 8000] / 16_000).tolist()


class Track(NamedTuple):
    codec: str
    samples: np.ndarray | None = None  # (n,) or (n, 2); by default the marked signal
    rate_hz: int = 16_000
    get_stamp_s: object = float  # maps a packet's time to its time stamp, or to None to drop it
    language: str | None = None
    is_default: bool = False


def mux_tracks(format_name, *tracks, video_s=0, is_seekable=True, **options):
    """Return the bytes of a container with these audio tracks, and a picture of `video_s` seconds."""
    file, packets = io.BytesIO(), []
    target = file if is_seekable else SimpleNamespace(write=file.write)
    with av.open(target, "w", format_name, container_options=options) as output:
        if video_s:
            video = output.add_stream("mpeg2video", rate=25)
            video.cctx.width = video.cctx.height = 16
        streams = []
        for track in tracks:
            layout = "stereo" if track.samples is not None and track.samples.ndim == 2 else "mono"
            streams.append(stream := output.add_stream(track.codec, rate=track.rate_hz, layout=layout))
            stream.metadata.update({"language": track.language} if track.language else {})
            stream.disposition = av.stream.Disposition(track.is_default)
        for index in range(25 * video_s):
            picture = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), "yuv420p")
            picture.pts, picture.time_base = index, Fraction(1, 25)
            packets += video.encode(picture)
        packets += video.encode(None) if video_s else []
        for track, stream in zip(tracks, streams, strict=True):
            packets += _encode_track(track, stream)
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


def _encode_track(track, stream):
    samples = make_marked_signal(track.rate_hz) if track.samples is None else track.samples
    planes, size, packets = np.atleast_2d(samples.T), round(FRAME_S * track.rate_hz), []
    for start in range(0, planes.shape[1], size):
        frame = av.AudioFrame.from_ndarray(planes[:, start : start + size].copy(), "fltp", stream.cctx.layout)
        frame.sample_rate, frame.pts = track.rate_hz, start
        packets += stream.encode(frame)
    for packet in packets + stream.encode(None):
        if (stamp_s := track.get_stamp_s(float(packet.pts * packet.time_base))) is not None:
            packet.pts = packet.dts = round(stamp_s / float(packet.time_base))
            yield packet


def encode_with_libsndfile(samples, format_name, subtype=None, rate_hz=16_000, **options):
    soundfile.write(file := io.BytesIO(), samples, rate_hz, subtype, format=format_name, **options)
    return file.getvalue()


class Pipe:
    """A file object that cannot seek, and returns short reads."""

    def __init__(self, data, max_read_bytes=4001):
        self._file, self._max_read_bytes = io.BytesIO(data), max_read_bytes

    def read(self, size):
        return self._file.read(min(size, self._max_read_bytes))
