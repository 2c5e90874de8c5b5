"""Round trips through lossy codecs, in memory."""

import io
from typing import NamedTuple

import av
import numpy as np
import soundfile
import soxr

from rtclf.chain.constants import RATE_HZ

from .signal_ops import Signal

MAX_MP3_BITS_PER_S = 48_000  # at 128 kb/s, the LAME encoder in the PyAV wheels can crash when flushed


class Codec(NamedTuple):
    """FFmpeg's names of a container and an encoder, and the encoder's settings."""

    container: str
    encoder: str
    rate_hz: int
    bits_per_s: int


def make_mp3_codec(bits_per_s: int, rate_hz: int = RATE_HZ) -> Codec:
    """Return constant-bit-rate MP3 of up to MAX_MP3_BITS_PER_S."""
    if not 0 < bits_per_s <= MAX_MP3_BITS_PER_S:
        raise ValueError(f"bits_per_s must be in the range [1, {MAX_MP3_BITS_PER_S}], got {bits_per_s}")
    return Codec("mp3", "libmp3lame", rate_hz, bits_per_s)


GSM = Codec("wav", "GSM610", 8000, 13_000)  # libsndfile's name: PyAV's wheels have no GSM encoder
MU_LAW = Codec("wav", "pcm_mulaw", 8000, 64_000)
TELEPHONE_CODECS = (
    GSM,
    MU_LAW,
    Codec("wav", "pcm_alaw", 8000, 64_000),
    Codec("wav", "g726", 8000, 24_000),
    Codec("ogg", "libopus", 8000, 8000),
)
MEDIA_CODECS = (
    make_mp3_codec(16_000),
    make_mp3_codec(32_000),
    make_mp3_codec(48_000, 22_050),
    Codec("adts", "aac", 16_000, 16_000),
    Codec("adts", "aac", 16_000, 32_000),
    Codec("ogg", "libopus", 16_000, 8_000),
    Codec("ogg", "libopus", 16_000, 14_000),
    Codec("ogg", "libopus", 16_000, 30_000),
)


def encode_samples(samples: Signal, codec: Codec) -> io.BytesIO:
    """Return a rewound mono file of `samples` (n,), which lie within ±1 and have the rate `codec.rate_hz`."""
    file = io.BytesIO()
    if codec == GSM:
        soundfile.write(file, samples, codec.rate_hz, codec.encoder, format=codec.container)
    else:
        with av.open(file, "w", codec.container, options={"fflags": "+bitexact"}) as container:
            stream = container.add_stream(
                codec.encoder, codec.rate_hz, layout="mono", bit_rate=codec.bits_per_s
            )
            assert isinstance(stream, av.AudioStream)
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
            frame.sample_rate, frame.pts = codec.rate_hz, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    return file


def transcode_samples(samples: Signal, codec: Codec) -> Signal:
    """Encode and decode 16 kHz `samples` (n,) within ±1. Length and dtype are kept; a codec may add delay."""
    file = encode_samples(soxr.resample(samples, RATE_HZ, codec.rate_hz), codec)
    with av.open(file, "r", "aac" if codec.container == "adts" else codec.container) as container:
        resampler = av.AudioResampler("flt", "mono", RATE_HZ)
        frames = [part for frame in container.decode(audio=0) for part in resampler.resample(frame)]
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])[: len(samples)]
    result = np.zeros_like(samples)
    result[: len(decoded)] = decoded
    return result
