"""Text files and tables as editors and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = ",;\t|"


def read_lines(path: Path) -> list[str]:
    """Decode a text file in the first of ENCODINGS that fits; return its lines without line endings."""
    matches = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=math.inf)
    text = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if text is None or "\0" in str(text):
        raise ValueError(f"{path} is not a text file: save it as UTF-8 text or CSV")
    return re.split(r"\r\n?|\n", str(text).lstrip("\ufeff"))


@contextmanager
def locate_errors(path: Path, line_number: int) -> Iterator[None]:
    """Prefix the message of a ValueError with the file and line that caused it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}, line {line_number}: {error}") from None


def parse_decimal(text: str, name: str) -> float:
    """Parse a finite number with a decimal point or comma. `name` identifies the field in an error."""
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{name} must be a number, got {text!r}")
    return value


def _normalize_name(cell: str) -> str:
    return "_".join(re.findall(r"\w+", cell.lower()))


def find_header(lines: Sequence[str], columns: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the first line that has one of the accepted names of each of `columns`."""
    headers = (set(map(_normalize_name, re.split(f"[{DELIMITERS}]", line))) for line in lines)
    return next((index for index, names in enumerate(headers) if all(map(names.intersection, columns))), None)


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], optional: Collection[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the stripped cells of each non-empty row below the header.

    Args:
        columns: For each key of the result, the header names that it accepts, in order of preference.
            Case is ignored, and spaces and hyphens equal underscores.
        optional: Keys whose column may be missing. They are then missing from each row.
    """
    lines = read_lines(path)
    header_index = find_header(lines, [names for key, names in columns.items() if key not in optional])
    if header_index is None:
        expected = ", ".join("/".join(names) for key, names in columns.items() if key not in optional)
        raise ValueError(f"{path} has no header line with the columns {expected}")
    reader = None
    try:
        delimiter = csv.Sniffer().sniff(lines[header_index], DELIMITERS).delimiter
        body = (text + "\n" for text in lines[header_index:])
        reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
        header = list(map(_normalize_name, next(reader)))
        indices = {}
        for key, names in columns.items():
            if name := next((name for name in names if name in header), None):
                if header.count(name) > 1:
                    raise csv.Error(f"two columns are named {name}")
                indices[key] = header.index(name)
            elif key not in optional:
                raise csv.Error(f"the header has no column {names[0]}")
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * len(header)
            if any(cells[len(header) :]):
                raise csv.Error(f"more cells than the header's {len(header)} columns")
            if any(cells):
                yield header_index + reader.line_num, {key: cells[index] for key, index in indices.items()}
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {header_index + (reader.line_num if reader else 1)}: {error}"
        ) from None
