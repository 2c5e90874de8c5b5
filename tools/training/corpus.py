"""Assemble the training and validation sets of a run from one or more directories."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data.corpus import Corpus, Recording, check_validation_fraction, load_corpus, split_corpus
from ..data.decoding import SkippedFileLog
from ..data.deduplication import find_originals
from .kinds import refine_kind


def load_training_data(
    directory: str | Path, also_directories: Sequence[str | Path], validation_fraction: float, seed: int
) -> tuple[Corpus, Corpus]:
    """Return (training, validation).

    Args:
        directory: The corpus that `split_corpus` splits, with `numpy.random.default_rng(seed)`.
        also_directories: Corpora with any of the same classes, added to the training set. Their groups are
            named `DIRECTORY/GROUP`. Duplicates of validation recordings are skipped and logged.
        validation_fraction: Of each class's duration in `directory`.
    """
    check_validation_fraction(validation_fraction)
    corpus = load_corpus(directory)
    training, validation = split_corpus(corpus, np.random.default_rng(seed), validation_fraction)
    # A validation recording can be the end of a file, of which a duplicate would hold all.
    validation_paths = {recording.path for recording in validation.recordings}
    held_out = [recording for recording in corpus.recordings if recording.path in validation_paths]
    recordings = list(training.recordings)
    for also_directory in also_directories:
        candidates = load_corpus(also_directory, corpus.classes).recordings
        recordings += [
            replace(recording, group=f"{also_directory}/{recording.group}")
            for recording in _skip_duplicates(candidates, held_out)
        ]
    return _refine_kinds(corpus.classes, recordings), _refine_kinds(corpus.classes, validation.recordings)


def _refine_kinds(classes: tuple[str, ...], recordings: Sequence[Recording]) -> Corpus:
    return Corpus(
        classes, tuple(replace(each, kind=refine_kind(each.kind, each.path.name)) for each in recordings)
    )


def _skip_duplicates(candidates: Sequence[Recording], held_out: Sequence[Recording]) -> Iterator[Recording]:
    skipped = SkippedFileLog()
    original_indices = find_originals([each.samples for each in (*held_out, *candidates)])
    for recording, index in zip(candidates, original_indices[len(held_out) :], strict=True):
        if index < len(held_out):
            skipped.add(
                "a copy of a validation recording", f"{recording.path} repeats {held_out[index].path}"
            )
        else:
            yield recording
    skipped.log()
