"""The tab-separated tables that describe a corpus: manifest.tsv and speech_activity.tsv."""

import csv
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MANIFEST_NAME = "manifest.tsv"
SPEECH_ACTIVITY_NAME = "speech_activity.tsv"


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write a header of `columns` and then `rows` as UTF-8."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows([columns, *rows])


def normalize_path(path: Path) -> str:
    """Return the key under which `read_kinds` and `read_speech_intervals` list `path`."""
    return os.path.normcase(os.path.abspath(path))


def _read_rows(directory: Path, name: str, columns: Sequence[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield (file and line, normalised path, values of `columns`) from the parent's table, then the own."""
    directory = Path(os.path.abspath(directory))
    for table in filter(Path.is_file, (directory.parent / name, directory / name)):
        with table.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            reader = csv.DictReader(file, delimiter="\t", restval="")
            try:
                if not {"path", *columns} <= set(reader.fieldnames or ()):
                    continue  # other toolkits use the same file name
                for row in reader:
                    path = normalize_path(table.parent / row["path"])
                    yield f"{table}, line {reader.line_num}", path, [row[each].strip() for each in columns]
            except csv.Error as error:
                raise ValueError(f"{table}, line {reader.line_num}: {error}") from error


def read_kinds(directory: Path) -> dict[str, str]:
    """Return the `kind` by normalised path, from a manifest.tsv in `directory` or its parent."""
    return {path: kind for _, path, (kind,) in _read_rows(directory, MANIFEST_NAME, ["kind"])}


def read_speech_intervals(directory: Path) -> dict[str, NDArray[np.float64]]:
    """Return (n, 2) start and end times in s by normalised path, from speech_activity.tsv likewise."""
    intervals = defaultdict(list)
    for location, path, values in _read_rows(directory, SPEECH_ACTIVITY_NAME, ["start_s", "end_s"]):
        try:
            start_s, end_s = map(float, values)
        except ValueError:
            start_s = end_s = np.nan
        if not 0 <= start_s <= end_s < np.inf:
            raise ValueError(f"{location}: expected numbers with 0 <= start_s <= end_s, got {values}")
        intervals[path].append((start_s, end_s))
    return {path: np.array(sorted(rows)) for path, rows in intervals.items()}
