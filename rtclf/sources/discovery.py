"""Directory traversal: from paths to a list of recordings."""

import glob
import logging
import os
from collections.abc import Callable, Iterator, Sequence

from .names import AUDIO_SUFFIXES, STANDARD_INPUT, FilePath

logger = logging.getLogger("rtclf")

SHELL_EXPANDS_WILDCARDS = os.name != "nt"


def expand_wildcards(paths: Sequence[str]) -> list[str]:
    """Expand patterns such as `*.wav` on Windows, whose shells leave that to each program."""
    if SHELL_EXPANDS_WILDCARDS:
        return list(paths)
    # A Windows file name can contain brackets but neither * nor ?.
    return [match for path in paths for match in sorted(glob.glob(path.replace("[", "[[]"))) or [path]]


def is_directory(path: str) -> bool:
    return path != STANDARD_INPUT and os.path.isdir(path)


def is_hidden(name: str) -> bool:
    """Return whether a directory entry is a dot file or the metadata directory of a macOS archive."""
    return name.startswith(".") or name == "__MACOSX"


def has_audio_suffix(path: FilePath) -> bool:
    return os.path.splitext(path)[1].lower() in AUDIO_SUFFIXES


def walk_files(
    directory: FilePath, on_skip: Callable[[str, str], object] = lambda reason, path: None
) -> Iterator[str]:
    """Yield the paths of the files below `directory`: its own in name order, then each subdirectory's.

    Links are followed, and each directory is read once. `on_skip(reason, path)` is called for hidden
    entries, repeated directories and special files. Broken links and unreadable directories are yielded,
    so that opening them reports the cause.
    """
    pending, visited = [os.fspath(directory)], set()
    while pending:
        current = pending.pop()
        if (real_path := os.path.realpath(current)) in visited:
            on_skip("a link to a directory that was already read", current)
            continue
        visited.add(real_path)
        try:
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError:
            yield current
            continue
        subdirectories = []
        for entry in entries:
            if is_hidden(entry.name):
                on_skip("hidden", entry.path)
            elif os.path.isfile(entry) or not os.path.exists(entry):
                yield entry.path
            elif os.path.isdir(entry):
                subdirectories.append(entry.path)
            else:
                on_skip("not a regular file", entry.path)
        pending += reversed(subdirectories)


def find_recordings(paths: Sequence[str]) -> list[str]:
    """Replace each directory in `paths` with the audio and video files below it, and remove repeats."""
    recordings = [
        recording
        for path in paths
        for recording in (_find_in_directory(path) if is_directory(path) else [path])
    ]
    if not recordings:
        raise ValueError(f"no audio or video files in {', '.join(paths)}")
    return list(dict.fromkeys(recordings))


def _find_in_directory(directory: str) -> list[str]:
    paths = list(walk_files(directory))
    recordings = [path for path in paths if has_audio_suffix(path) or os.path.isdir(path)]
    if skipped_count := len(paths) - len(recordings):
        logger.info("%s: left out %d file(s) without an audio or video extension", directory, skipped_count)
    return recordings
