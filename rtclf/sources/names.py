"""How recordings are named. PyAV is not imported here, so listening does not load it."""

import os
from typing import Protocol, TypeGuard

FilePath = str | os.PathLike[str]


class BinaryFile(Protocol):
    def read(self, size: int, /) -> bytes: ...


FileSource = FilePath | BinaryFile

STANDARD_INPUT = "-"

# Only for finding the recordings in a directory: a file's format is detected from its content.
_SUFFIXES = """
    .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .bwf .caf .dts .eac3 .flac .flv .gsm .m2ts .m4a
    .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mts .mxf .oga .ogg .ogv .opus .rf64 .sph .spx .ts
    .tta .w64 .wav .wave .weba .webm .wma .wmv .wv
"""
AUDIO_SUFFIXES = frozenset(_SUFFIXES.split())


def is_file_source(source: object) -> TypeGuard[FileSource]:
    """Return whether `source` is a path or a file object, as opposed to an array of samples."""
    return isinstance(source, str | os.PathLike) or hasattr(source, "read")


def get_display_name(source: FileSource) -> str:
    """Return the name of a recording in messages and records."""
    if isinstance(source, str | os.PathLike):
        return "stdin" if source == STANDARD_INPUT else os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "file object"


def is_pipe(path: FilePath) -> bool:
    """Return whether `path` may be readable only once: standard input, a FIFO or a device."""
    return path == STANDARD_INPUT or (
        os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    )
