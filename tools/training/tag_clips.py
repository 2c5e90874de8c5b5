"""Load the examples of new tags from subdirectories, labelled recordings or a CSV list, as short clips."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rtclf.chain.constants import FRAME_SAMPLES, RATE_HZ, STEP_FRAMES, STEP_S
from rtclf.model.names import check_tag_names
from rtclf.sources.discovery import has_audio_suffix, is_hidden

from ..data.decoding import SkippedFileLog, decode_files, find_files
from ..data.deduplication import find_originals
from ..data.labels import (
    Label,
    ListedFile,
    find_label_file,
    find_labelled_recordings,
    read_file_list,
    read_labels,
)
from ..data.signal_ops import Samples

STEP_SAMPLES = STEP_FRAMES * FRAME_SAMPLES
COUNTEREXAMPLE_PREFIX = "_"  # of a subdirectory or label that is no tag
MIN_DURATION_S = 0.1
_CLIP_STEPS = round(10 / STEP_S)
_EDGE_MARGIN_STEPS = round(2 / STEP_S)
_LEVEL_BATCH_STEPS = 4096

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class TagClip:
    """A recording, or a part of about 10 s of a longer one."""

    name: str
    group: str  # clips of one group are held out together
    samples: Samples = field(repr=False)  # mono, 16 kHz
    presence: Mask = field(repr=False)  # (steps, tags): whether the tag is sounding in each 48 ms step

    @property
    def has_tag(self) -> Mask:
        return np.asarray(self.presence.any(axis=0))


def load_tag_clips(data: Path, model_tags: Sequence[str] = ()) -> tuple[tuple[str, ...], list[TagClip]]:
    """Return the tag names in `data`, in alphabetical order, and its clips.

    Args:
        data: A CSV list of files; a directory of recordings with label files; or a directory with one
            subdirectory per tag.
        model_tags: The existing tags. Names are case-insensitive, and these keep their spelling.
    """
    skipped = SkippedFileLog()
    try:
        if data.is_file():
            return _load_listed_files(read_file_list(data), model_tags, skipped)
        if not data.is_dir():
            raise FileNotFoundError(f"{data} does not exist: expected a directory or a CSV list of files")
        paths = list(find_files(data, skipped))
        if any(map(find_label_file, filter(has_audio_suffix, paths))):
            return _load_labelled_recordings(data, model_tags, skipped)
        return _load_listed_files(_list_subdirectories(data, paths, skipped), model_tags, skipped)
    finally:
        skipped.log()


def _list_subdirectories(directory: Path, paths: Iterable[Path], skipped: SkippedFileLog) -> list[ListedFile]:
    files = []
    for path in paths:
        parts = path.relative_to(directory).parts
        if len(parts) == 1:
            skipped.add("not in a tag's subdirectory", path)
        else:
            files.append(ListedFile(path, parts[0], "/".join(parts[:2])))
    names = {file.label for file in files}
    for path in directory.iterdir():
        if path.is_dir() and not is_hidden(path.name) and path.name not in names:
            raise ValueError(f"the tag directory {path} is empty")
    if not files:
        raise ValueError(
            f"{directory} has no examples: expected recordings in one subdirectory per tag, such as "
            f"{directory / 'doorbell'}, or label files beside the recordings"
        )
    return files


def _collect_tags(label_names: Iterable[str], model_tags: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct names. Raise ValueError unless the model can hold them beside `model_tags`."""
    spellings = {name.casefold(): name for name in reversed(list(label_names))}
    spellings |= {name.casefold(): name for name in model_tags if name.casefold() in spellings}
    tags = tuple(name for key, name in sorted(spellings.items()) if not key.startswith(COUNTEREXAMPLE_PREFIX))
    if not tags:
        raise ValueError(
            f"DATA names no tag: names that start with {COUNTEREXAMPLE_PREFIX} are counterexamples"
        )
    check_tag_names(list(dict.fromkeys([*model_tags, *tags])))
    return tags


def _match_tags(tags: Sequence[str], label_name: str) -> Mask:
    return np.array([tag.casefold() == label_name.casefold() for tag in tags])


def _load_listed_files(
    files: Sequence[ListedFile], model_tags: Sequence[str], skipped: SkippedFileLog
) -> tuple[tuple[str, ...], list[TagClip]]:
    tags = _collect_tags((file.label for file in files), model_tags)
    audio = decode_files(list(dict.fromkeys(file.path for file in files)), skipped, MIN_DURATION_S)
    paths = list(audio)
    # Copies of one recording would leak into the held-out groups, so they become one with all their tags.
    original_paths = {
        path: paths[index] for path, index in zip(paths, find_originals(list(audio.values())), strict=True)
    }
    has_tag = {path: np.zeros(len(tags), bool) for path in original_paths.values()}
    for file in files:
        if original_path := original_paths.get(file.path):
            has_tag[original_path] |= _match_tags(tags, file.label)
            if original_path != file.path:
                skipped.add("the same recording twice", f"{file.path} repeats {original_path}")
    groups = {file.path: file.group for file in files}
    clips = [
        clip
        for path, mask in has_tag.items()
        for clip in _split_recording(
            path, groups[path], audio[path], np.outer(find_active_steps(audio[path]), mask)
        )
    ]
    return tags, clips


def _load_labelled_recordings(
    directory: Path, model_tags: Sequence[str], skipped: SkippedFileLog
) -> tuple[tuple[str, ...], list[TagClip]]:
    audio = decode_files(find_labelled_recordings(directory), skipped, MIN_DURATION_S)
    labels = {path: _read_named_labels(path, len(samples) / RATE_HZ) for path, samples in audio.items()}
    tags = _collect_tags((label.name for path in labels for label in labels[path]), model_tags)
    clips: list[TagClip] = []
    for path, samples in audio.items():
        presence = np.zeros((len(samples) // STEP_SAMPLES, len(tags)), bool)
        for label in labels[path]:
            start = min(int(label.start_s / STEP_S), len(presence) - 1)
            presence[start : int(label.end_s / STEP_S) + 1] |= _match_tags(tags, label.name)
        clips += _split_recording(path, str(path), samples, presence)
    return tags, clips


def _read_named_labels(path: Path, duration_s: float) -> list[Label]:
    labels = read_labels(path, duration_s)
    for label in labels:
        if not label.name:
            raise ValueError(f"{find_label_file(path)}: the label at {label.start_s:g} s needs a tag's name")
    return labels


def find_active_steps(samples: Samples) -> Mask:
    """Return whether each step holds the recording's sound, rather than the noise floor around it."""
    steps = samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES].reshape(-1, STEP_SAMPLES)
    # The first difference suppresses rumble. Batches bound the memory.
    batches = np.array_split(steps, len(steps) // _LEVEL_BATCH_STEPS + 1)
    level_db = 10 * np.log10(np.concatenate([np.diff(batch).var(axis=1) for batch in batches]) + 1e-20)
    floor_db, peak_db = np.percentile(level_db, [10, 99.5], method="higher")
    return level_db >= np.clip(floor_db + 6, peak_db - 25, peak_db - 12)


def _split_recording(path: Path, group: str, samples: Samples, presence: Mask) -> Iterator[TagClip]:
    """Split into clips of 5 to 20 s, preferably outside the tags and away from their edges."""
    boundaries = [0]
    while len(presence) - boundaries[-1] > 2 * _CLIP_STEPS:
        window = presence[boundaries[-1] :][: 2 * _CLIP_STEPS]
        edges = np.r_[0, 1 + np.flatnonzero(np.diff(window, axis=0).any(axis=1))]
        candidates = np.arange(_CLIP_STEPS // 2, 3 * _CLIP_STEPS // 2)
        margins = np.abs(candidates[:, None] - edges).min(axis=1) / _EDGE_MARGIN_STEPS
        costs = window[candidates].any(axis=1) - margins.clip(max=1) + 1e-4 * np.abs(candidates - _CLIP_STEPS)
        boundaries.append(boundaries[-1] + int(candidates[costs.argmin()]))
    for start, stop in pairwise([*boundaries, len(presence)]):
        name = f"{path} ({start * STEP_S:.0f} to {stop * STEP_S:.0f} s)" if len(boundaries) > 1 else str(path)
        yield TagClip(name, group, samples[start * STEP_SAMPLES : stop * STEP_SAMPLES], presence[start:stop])
