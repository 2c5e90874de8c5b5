"""Labels of whole recordings: Audacity, RTTM and TextGrid files beside them, or a CSV list of files."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from praatio.utilities import textgrid_io
from praatio.utilities.errors import PraatioException

from rtclf.sources.discovery import has_audio_suffix, walk_files

from .text_tables import locate_errors, parse_decimal, read_lines, read_table

logger = logging.getLogger("rtclf")

# In order of preference: beside a TextGrid or an RTTM file, a .txt file is usually a transcript.
LABEL_SUFFIXES = (".TextGrid", ".rttm", ".txt")
# Lossy codecs pad a recording, and annotation tools round its duration.
END_TOLERANCE_S = 0.1
RTTM_TYPES = (
    *("SPEAKER", "SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "SU", "CB", "A/P"),
)
LIST_COLUMNS = {
    "file": ("file", "path", "filename", "file_name", "file_path", "filepath", "fname", "slice_file_name"),
    "label": ("label", "category", "class", "tag"),
    "group": ("fold", "group"),
}


@dataclass(frozen=True)
class Label:
    """A named interval of a recording, in seconds from its start. The name may be empty."""

    start_s: float
    end_s: float
    name: str


@dataclass(frozen=True)
class ListedFile:
    """A row of a file list. Files of one group belong on the same side of a train/validation split."""

    path: Path
    label: str
    group: str


def find_label_file(recording_path: str | Path) -> Path | None:
    """Return the label file that has the recording's name and one of LABEL_SUFFIXES, if there is one."""
    suffixes = (
        spelling for suffix in LABEL_SUFFIXES for spelling in (suffix, suffix.lower(), suffix.upper())
    )
    return next(filter(Path.is_file, map(Path(recording_path).with_suffix, suffixes)), None)


def list_recordings(directory: str | Path) -> list[Path]:
    """Return the visible audio and video files at any depth, in name order."""
    return [Path(path) for path in walk_files(str(directory)) if has_audio_suffix(path)]


def find_labelled_recordings(directory: str | Path) -> list[Path]:
    """Return the recordings at any depth that have a label file. If any does, warn about those without."""
    recordings = list_recordings(directory)
    labelled = dict.fromkeys(filter(find_label_file, recordings))
    if labelled and (unlabelled := [path for path in recordings if path not in labelled]):
        logger.warning(
            "skipped %d recording(s) with no label file, such as %s", len(unlabelled), unlabelled[0]
        )
    return list(labelled)


def read_labels(recording_path: str | Path, duration_s: float = math.inf) -> list[Label]:
    """Read the label file beside a recording. Labels are sorted by start time and may overlap.

    A label's name is Audacity's label text, RTTM's speaker, or the text of a TextGrid's interval on any tier.
    Point labels are skipped with a warning.

    Args:
        duration_s: The recording's duration. A label that ends later is an error.

    Raises:
        ValueError: There is no label file, or a row is malformed or out of range. The message has its line.
    """
    path = find_label_file(recording_path)
    if path is None:
        raise ValueError(f"{recording_path} has no label file beside it ({', '.join(LABEL_SUFFIXES)})")
    parse = {".txt": _parse_audacity, ".rttm": _parse_rttm, ".textgrid": _parse_textgrid}[path.suffix.lower()]
    labels, point_lines = [], []
    for line_number, label in parse(path, read_lines(path)):
        with locate_errors(path, line_number):
            if not 0 <= label.start_s <= label.end_s:
                raise ValueError(f"expected 0 <= start <= end, got {label.start_s:g} and {label.end_s:g} s")
            if label.end_s > duration_s + END_TOLERANCE_S:
                raise ValueError(
                    f"the label ends at {label.end_s:g} s, but the recording at {duration_s:g} s"
                )
        if label.start_s == label.end_s:
            point_lines.append(line_number)
        elif label.start_s < duration_s:
            labels.append(Label(label.start_s, min(label.end_s, duration_s), label.name))
    if point_lines:
        logger.warning(
            "%s, line %d: skipped %d label(s) of zero length", path, point_lines[0], len(point_lines)
        )
    return sorted(labels, key=lambda label: label.start_s)


def _parse_audacity(path: Path, lines: list[str]) -> Iterator[tuple[int, Label]]:
    for line_number, line in enumerate(lines, 1):
        fields = line.split(maxsplit=2)
        if not fields or fields[0] == "\\":  # a backslash starts the frequency range of the label above
            continue
        with locate_errors(path, line_number):
            if len(fields) < 2:
                raise ValueError(f"expected a start, an end and a name separated by tabs, got {line!r}")
            start_s, end_s = parse_decimal(fields[0], "the start"), parse_decimal(fields[1], "the end")
        yield line_number, Label(start_s, end_s, "".join(fields[2:]).strip())


def _parse_rttm(path: Path, lines: list[str]) -> Iterator[tuple[int, Label]]:
    rows_by_id: dict[str, list[tuple[int, Label]]] = {}
    for line_number, line in enumerate(lines, 1):
        fields = line.split()
        if not fields or fields[0].startswith((";", "#")):
            continue
        with locate_errors(path, line_number):
            if not 8 <= len(fields) <= 10 or fields[0].upper() not in RTTM_TYPES:
                raise ValueError(f"expected an RTTM row such as SPEAKER with 8 to 10 fields, got {line!r}")
            if fields[0].upper() == "SPEAKER":
                start_s, length_s = (
                    parse_decimal(fields[3], "the onset"),
                    parse_decimal(fields[4], "the duration"),
                )
                label = Label(start_s, start_s + length_s, "" if fields[7] == "<NA>" else fields[7])
                rows_by_id.setdefault(fields[1], []).append((line_number, label))
    if len(rows_by_id) > 1 and path.stem not in rows_by_id:
        with locate_errors(path, list(rows_by_id.values())[1][0][0]):
            raise ValueError(f"the rows have {len(rows_by_id)} file ids, and none is {path.stem!r}")
    yield from rows_by_id.get(path.stem) or next(iter(rows_by_id.values()), [])


def _parse_textgrid(path: Path, lines: list[str]) -> Iterator[tuple[int, Label]]:
    # praatio reports no line numbers and drops minus signs, so the times are located and checked here.
    line_number_of_time: dict[float, int] = {}
    for line_number, line in enumerate(lines, 1):
        if match := re.fullmatch(r"\s*x(?:min|max) *=(.*)|\s*([-\d][^\s\"]*)\s*", line):
            with locate_errors(path, line_number):
                text = (match[1] or match[2] or "").strip()
                time_s = parse_decimal(text, "a time")
                if time_s < 0 or "," in text:
                    raise ValueError(f"a time must be 0 or more, with a decimal point, got {text!r}")
            lines[line_number - 1] = line.replace(text, f"{abs(time_s):.9f}")  # praatio reads no exponents
            line_number_of_time[round(time_s, 9)] = line_number
    try:
        tiers = textgrid_io.parseTextgridStr("\n".join(lines).lstrip() + "\n", includeEmptyIntervals=True)[
            "tiers"
        ]
        intervals = [
            Label(float(start_s), float(end_s), name)
            for tier in tiers
            if tier["class"] == "IntervalTier"
            for start_s, end_s, name in tier["entries"]
        ]
    except (PraatioException, ValueError, LookupError, AttributeError) as error:
        raise ValueError(f"{path} is not a complete TextGrid in Praat's text format") from error
    declared_count = sum(map(int, re.findall(r"intervals: *size *= *(\d+)", "\n".join(lines))))
    if declared_count > len(intervals):
        raise ValueError(f"{path} declares {declared_count} intervals but holds {len(intervals)}")
    yield from ((line_number_of_time.get(label.end_s, 1), label) for label in intervals if label.name)


def read_file_list(csv_path: str | Path, audio_directory: str | Path | None = None) -> list[ListedFile]:
    """Read a table with a file, a label and optionally a fold or group in each row (LIST_COLUMNS).

    A file with several labels has several rows. Without a group column, each file is its own group.

    Args:
        audio_directory: Where relative paths start. Default: the directory of `csv_path`.

    Raises:
        ValueError: A cell is empty, a file is missing, or a file is in two groups. The message has the line.
    """
    csv_path = Path(csv_path)
    directory = Path(audio_directory or csv_path.parent)
    files = []
    group_of_path: dict[Path, str] = {}
    for line_number, cells in read_table(csv_path, LIST_COLUMNS, optional=("group",)):
        with locate_errors(csv_path, line_number):
            if empty := [name for name, cell in cells.items() if not cell]:
                raise ValueError(f"the {empty[0]} cell is empty")
            path = directory / cells["file"].replace("\\", "/")
            if not path.is_file():
                raise ValueError(f"there is no file {path}")
            group = cells.get("group", cells["file"])
            if group_of_path.setdefault(path, group) != group:
                raise ValueError(f"{path} is in the groups {group_of_path[path]!r} and {group!r}")
        files.append(ListedFile(path, cells["label"], group))
    if not files:
        raise ValueError(f"{csv_path} lists no files")
    return list(dict.fromkeys(files))
