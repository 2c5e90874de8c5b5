"""A decoder for each kind of segment."""

from typing import Any

from ..model.schema import OutputSchema
from .activity import SpeechDecoder, TagDecoder
from .base import Decoder
from .scenes import SceneDecoder


def create_decoder(schema: OutputSchema, kind: str, **options: Any) -> Decoder:
    """Return a decoder of the estimates that `schema` describes.

    Args:
        kind: "scene", "speech", or a tag as NAME or tag_NAME.
        options: Those of `SpeechDecoder`, for speech or a tag.
    """
    if kind == "scene":
        if options:
            raise ValueError(f"{', '.join(options)}: for segments of speech or of a tag, not of scenes")
        return SceneDecoder(schema)
    if kind == "speech":
        schema.require_field("speech_probability")
        return SpeechDecoder(**options)
    for tag in kind, kind.removeprefix("tag_"):
        if tag in schema.tags:
            return TagDecoder(tag, **options)
    kinds = ", ".join(("scene", "speech", *schema.tags))
    raise ValueError(f"the kind of segment must be one of {kinds} with this model, got {kind!r}")
