"""A directory of recordings with one subdirectory per class, and its training and validation split."""

import logging
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rtclf.chain.constants import RATE_HZ
from rtclf.model.names import check_class_names, order_classes
from rtclf.sources.discovery import is_hidden

from .decoding import (
    LEVEL_BLOCK_SAMPLES,
    SkippedFileLog,
    decode_files,
    find_audible_blocks,
    find_files,
)
from .deduplication import find_originals
from .manifest import MANIFEST_NAME, SPEECH_ACTIVITY_NAME, normalize_path, read_kinds, read_speech_intervals
from .signal_ops import Samples, seconds_to_samples

logger = logging.getLogger("rtclf")

DEFAULT_VALIDATION_FRACTION = 0.15
MAX_VALIDATION_FRACTION = 0.4
MIN_CLASS_S = 30.0
MIN_VALIDATION_S = 8.0
MIN_SUBDIRECTORY_COUNT = 6
MIN_FILE_COUNT = 4
SEGMENT_GAP_S = 1.0


@dataclass(frozen=True, eq=False)
class Recording:
    """One decoded file. `kind` and `speech_intervals_s` come from the corpus's tables, if it has them."""

    class_index: int
    group: str  # its subdirectory of the class directory, or its own name if it is in none
    path: Path
    samples: Samples = field(repr=False)  # mono, 16 kHz
    kind: str = ""
    speech_intervals_s: NDArray[np.float64] | None = field(default=None, repr=False)  # (n, 2): start, end

    @property
    def duration_s(self) -> float:
        return len(self.samples) / RATE_HZ

    def crop_samples(self, start: int, stop: int) -> "Recording":
        """Return the samples in [`start`, `stop`), with speech times relative to `start`."""
        intervals_s = self.speech_intervals_s
        if intervals_s is not None:
            intervals_s = np.clip(intervals_s - start / RATE_HZ, 0, (stop - start) / RATE_HZ)
            intervals_s = intervals_s[intervals_s[:, 0] < intervals_s[:, 1]]
        return replace(self, samples=self.samples[start:stop], speech_intervals_s=intervals_s)


@dataclass(frozen=True, eq=False)
class Corpus:
    """Recordings whose `class_index` refers to `classes`."""

    classes: tuple[str, ...]
    recordings: tuple[Recording, ...] = field(repr=False)

    def of_class(self, class_index: int) -> list[Recording]:
        return [recording for recording in self.recordings if recording.class_index == class_index]


def load_corpus(directory: str | Path, classes: Sequence[str] | None = None) -> Corpus:
    """Decode every usable recording under `directory`/CLASS/, at any depth, and log the skipped files.

    Args:
        directory: Has one subdirectory per class. A manifest.tsv or speech_activity.tsv in it or in its
            parent gives kinds and speech times, for paths relative to that table.
        classes: The classes of another corpus, of which `directory` may have any subset. By default, the
            names of the subdirectories.
    """
    directory = Path(directory)
    skipped = SkippedFileLog()
    try:
        names = _find_class_names(directory, skipped)
        classes = _validate_class_names(directory, names, classes)
        kinds, speech_intervals_s = read_kinds(directory), read_speech_intervals(directory)
        class_by_path = {path: name for name in names for path in find_files(directory / name, skipped)}
        _require_classes(directory, names, set(class_by_path.values()), "is empty")
        decoded = [
            Recording(
                classes.index(class_by_path[path]),
                path.relative_to(directory).parts[1],
                path,
                samples,
                kinds.get(normalize_path(path), ""),
                speech_intervals_s.get(normalize_path(path)),
            )
            for path, samples in decode_files(list(class_by_path), skipped).items()
        ]
        corpus = Corpus(classes, _remove_duplicates(decoded, skipped))
    finally:
        skipped.log()
    loaded_names = {classes[recording.class_index] for recording in corpus.recordings}
    _require_classes(directory, names, loaded_names, "holds no usable recording")
    for name in names:
        recordings = corpus.of_class(classes.index(name))
        logger.info("%s: %.1f min in %d files", name, _sum_durations_s(recordings) / 60, len(recordings))
    return corpus


def _find_class_names(directory: Path, skipped: SkippedFileLog) -> tuple[str, ...]:
    if not directory.is_dir():
        raise ValueError(f"{directory} is not a directory: expected one with a subdirectory per class")
    names = []
    for path in directory.iterdir():
        if is_hidden(path.name):
            skipped.add("hidden", path)
        elif path.is_dir():
            names.append(path.name)
        elif path.name not in (MANIFEST_NAME, SPEECH_ACTIVITY_NAME):
            skipped.add("not in a class directory", path)
    return tuple(order_classes(names))


def _validate_class_names(
    directory: Path, names: tuple[str, ...], classes: Sequence[str] | None
) -> tuple[str, ...]:
    """Return the corpus's classes: `classes` if given, else `names`."""
    if classes is None:
        try:
            check_class_names(names)
        except ValueError as error:
            raise ValueError(f"the subdirectories of {directory} name the classes: {error}") from error
        return names
    if unknown_names := set(names) - set(classes):
        raise ValueError(f"{directory} has classes that DATA lacks: {', '.join(sorted(unknown_names))}")
    if not names:
        raise ValueError(f"{directory} has no class subdirectory: expected any of {', '.join(classes)}")
    return tuple(classes)


def _require_classes(directory: Path, expected: Sequence[str], actual: set[str], error_text: str) -> None:
    for name in expected:
        if name not in actual:
            raise ValueError(f"the class directory {directory / name} {error_text}")


def _remove_duplicates(recordings: Sequence[Recording], skipped: SkippedFileLog) -> tuple[Recording, ...]:
    originals = [recordings[index] for index in find_originals([each.samples for each in recordings])]
    pairs = list(zip(recordings, originals, strict=True))
    # Either of two conflicting labels may be the wrong one, so neither recording is kept.
    conflicts = {original for recording, original in pairs if recording.class_index != original.class_index}
    for recording, original in pairs:
        if original in conflicts:
            skipped.add("the same recording in two classes", recording.path)
        elif recording is not original:
            skipped.add("the same recording twice", f"{recording.path} repeats {original.path}")
    return tuple(each for each, original in pairs if each is original and each not in conflicts)


def check_validation_fraction(fraction: float) -> None:
    """Raise ValueError unless `split_corpus` accepts `fraction`."""
    if not 0 < fraction <= MAX_VALIDATION_FRACTION:
        raise ValueError(
            f"the validation fraction must be in the range (0, {MAX_VALIDATION_FRACTION}], got {fraction}"
        )


def split_corpus(
    corpus: Corpus, rng: Generator, fraction: float = DEFAULT_VALIDATION_FRACTION
) -> tuple[Corpus, Corpus]:
    """Hold out about `fraction` of each class's duration; return (training, validation).

    A class is split by subdirectory if it has enough of them, else by file, else within its longest
    recording. The coarser the split, the better validation represents unseen sources.
    """
    check_validation_fraction(fraction)
    training: list[Recording] = []
    validation: list[Recording] = []
    for index, name in enumerate(corpus.classes):
        recordings = corpus.of_class(index)
        _require_min_duration(name, recordings)
        total_s = _sum_durations_s(recordings)
        kept, held_out, method = _split_class(recordings, max(fraction * total_s, MIN_VALIDATION_S), rng)
        logger.info(
            "%s: validating on %.0f s of %.0f s, %s", name, _sum_durations_s(held_out), total_s, method
        )
        training += kept
        validation += held_out
    return Corpus(corpus.classes, tuple(training)), Corpus(corpus.classes, tuple(validation))


def _sum_durations_s(recordings: Sequence[Recording]) -> float:
    return sum(recording.duration_s for recording in recordings)


def _require_min_duration(name: str, recordings: Sequence[Recording]) -> None:
    audible_s = 0.0
    for recording in recordings:
        audible_s += find_audible_blocks(recording.samples).sum() * LEVEL_BLOCK_SAMPLES / RATE_HZ
        if audible_s >= MIN_CLASS_S - 1e-6:
            return
    raise ValueError(
        f"too little data to validate: the class {name} has {audible_s:.1f} s of sound and needs at least "
        f"{MIN_CLASS_S:g} s (5 minutes or more is better)"
    )


def _split_class(
    recordings: list[Recording], target_s: float, rng: Generator
) -> tuple[list[Recording], list[Recording], str]:
    """Return the training recordings, about `target_s` of validation recordings, and the method's name."""
    subdirectories = {recording.group for recording in recordings if recording.group != recording.path.name}
    keys_by_unit: dict[str, list[Hashable]] = {}
    if len(subdirectories) >= MIN_SUBDIRECTORY_COUNT:
        keys_by_unit["subdirectory"] = [recording.group for recording in recordings]
    if len(recordings) >= MIN_FILE_COUNT:
        keys_by_unit["file"] = [recording.path for recording in recordings]
    for unit, keys in keys_by_unit.items():
        sample_counts: Counter[Hashable] = Counter()
        for key, recording in zip(keys, recordings, strict=True):
            sample_counts[key] += len(recording.samples)
        if selected := _select_keys(sample_counts, target_s * RATE_HZ, rng):
            kept = [each for each, key in zip(recordings, keys, strict=True) if key not in selected]
            held_out = [each for each, key in zip(recordings, keys, strict=True) if key in selected]
            return kept, held_out, f"split by {unit} ({len(selected)} of {len(sample_counts)})"
    return _split_longest_recording(recordings, target_s)


def _select_keys(sample_counts: Counter[Hashable], target_count: float, rng: Generator) -> set[Hashable]:
    """Draw keys until they have about `target_count` samples; none if their sizes do not allow that."""
    keys = list(sample_counts)
    max_count = min(2 * target_count, sample_counts.total() / 2)
    selected: set[Hashable] = set()
    selected_count = 0
    for index in rng.permutation(len(keys)):
        if selected_count < target_count and selected_count + sample_counts[keys[index]] <= max_count:
            selected.add(keys[index])
            selected_count += sample_counts[keys[index]]
    return selected if selected_count >= max(target_count / 2, MIN_VALIDATION_S * RATE_HZ) else set()


def _split_longest_recording(
    recordings: list[Recording], target_s: float
) -> tuple[list[Recording], list[Recording], str]:
    # Only audible blocks count, so that a recorder that was left running yields no silent validation data.
    audible_indices = {each: np.flatnonzero(find_audible_blocks(each.samples)) for each in recordings}
    longest = max(recordings, key=lambda each: len(audible_indices[each]))
    block_indices = audible_indices[longest]
    block_count = min(round(target_s * RATE_HZ / LEVEL_BLOCK_SAMPLES), len(block_indices) // 2)
    boundary = int(block_indices[-block_count]) * LEVEL_BLOCK_SAMPLES
    head = longest.crop_samples(0, boundary - seconds_to_samples(SEGMENT_GAP_S))
    tail = longest.crop_samples(boundary, len(longest.samples))
    method = (
        f"split within {longest.path.name}: "
        "more recordings would calibrate the error bars better for unseen sources"
    )
    return [head if each is longest else each for each in recordings], [tail], method
