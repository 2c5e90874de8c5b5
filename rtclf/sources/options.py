"""Options for reading a recording. PyAV and Numba are not imported here, so `--help` starts quickly."""

import numbers
from dataclasses import dataclass

# FFmpeg's names.
RAW_FORMATS = (
    *("s16le", "s16be", "s24le", "s24be", "s32le", "s32be", "f32le", "f32be", "f64le", "f64be"),
    *("u8", "s8", "mulaw", "alaw"),
)


@dataclass(frozen=True)
class ReadOptions:
    """What to read from a source.

    Attributes:
        sample_rate: The rate in Hz of an array or of raw PCM. Other sources state their own.
        channel: Use only this channel, counted from 1. By default all are downmixed.
        track: Use only this audio track, counted from 1. By default, the file's default track.
        raw_format: One of RAW_FORMATS, if the source is PCM without a header.
        raw_channels: The number of interleaved channels of raw PCM. By default 1.
    """

    sample_rate: float | None = None
    channel: int | None = None
    track: int | None = None
    raw_format: str | None = None
    raw_channels: int | None = None

    def __post_init__(self) -> None:
        if self.track is not None and not (isinstance(self.track, numbers.Integral) and self.track >= 1):
            raise ValueError(f"track must be a whole number, counted from 1, not {self.track!r}")
        if self.raw_format is None:
            if self.raw_channels is not None:
                raise ValueError("raw_channels (--raw-channels) needs a raw_format (--raw-format)")
        elif self.raw_format not in RAW_FORMATS:
            raise ValueError(f"raw_format must be one of {', '.join(RAW_FORMATS)}, not {self.raw_format!r}")
        elif self.sample_rate is None:
            raise ValueError("raw PCM needs its sample_rate (--sample-rate)")


DEFAULT_OPTIONS = ReadOptions()
