"""The segments of a whole recording."""

from collections.abc import Iterable
from typing import Any

from .estimates import Estimates
from .offline import iter_estimates
from .segmentation.base import Segment
from .segmentation.factory import create_decoder
from .sources.files import Source


def segment_scenes(source: Source | Estimates, **keywords: Any) -> list[Segment]:
    """Return a recording's scenes, with their boundaries where the sound changes.

    The segments cover all of the audio. A file is streamed, so only the result grows with its length.

    Args:
        source: As for `classify`, or its result.
        **keywords: Those of `classify`, such as `sample_rate` and `model`.
    """
    return _decode_segments(source, keywords, "scene", {})


def segment_speech(
    source: Source | Estimates,
    *,
    threshold: float | None = None,
    min_speech_s: float | None = None,
    min_silence_s: float | None = None,
    max_speech_s: float | None = None,
    padding_s: float | None = None,
    **keywords: Any,
) -> list[Segment]:
    """Return the segments in which someone speaks. They never overlap. None selects an option's default.

    Args:
        source: As for `classify`, or its result.
        threshold: Speech starts at this probability, and ends below 0.7 times it.
        min_speech_s: A segment with less speech than this is dropped.
        min_silence_s: A pause of this length ends a segment.
        max_speech_s: A segment that reaches this length is split at the least probable frame of its second
            half. By default there is no limit.
        padding_s: Added to both ends, within the recording and up to the previous segment.
        **keywords: Those of `classify`, such as `sample_rate` and `model`.
    """
    options = {
        "threshold": threshold,
        "min_speech_s": min_speech_s,
        "min_silence_s": min_silence_s,
        "max_speech_s": max_speech_s,
        "padding_s": padding_s,
    }
    given_options = {name: value for name, value in options.items() if value is not None}
    return _decode_segments(source, keywords, "speech", given_options)


def _decode_segments(
    source: Source | Estimates, keywords: dict[str, Any], kind: str, options: dict[str, float]
) -> list[Segment]:
    if isinstance(source, Estimates) and keywords:
        raise ValueError(f"{', '.join(keywords)}: for audio, not for Estimates, which are classified already")
    chunks: Iterable[Estimates] = (
        [source] if isinstance(source, Estimates) else iter_estimates(source, **keywords)
    )
    decoder, segments = None, []
    for estimates in chunks:
        decoder = decoder or create_decoder(estimates.schema, kind, **options)
        segments += decoder.push(estimates)
    return segments + (decoder.flush() if decoder else [])
