"""One record for each frame, as CSV or JSON Lines."""

import itertools
import json
from typing import Any

import numba
import numpy as np

from ..estimates import Estimates
from ..jit.compiler import compile_entry
from .base import TextContext, Writer
from .text import escape_csv_field

_NAME = 0  # in place of a number of decimals: the value is a scene's index
DECIMALS_BY_UNIT = {"s": 3, "fraction": 4, "dB": 2, "name": _NAME}
_MAX_NUMBER_BYTES = 22  # a sign, a point and the digits of a uint64
_SIGNATURE = numba.int64(
    numba.float64[:, ::1],
    numba.int64[::1],
    numba.types.Array(numba.uint8, 1, "C", readonly=True),
    numba.uint64[::1],
    numba.uint8[::1],
)


def _format_rows(values: Any, decimals: Any, strings: Any, offsets: Any, output: Any) -> int:
    """Write `values` (columns, n) as text, and return its length. Python's formatting is 5 times slower.

    String i is `strings[offsets[i]:offsets[i + 1]]`. The strings are: the text before each column, the end
    of a record, and the scene names.
    """
    one, ten, length, column_count = np.uint64(1), np.uint64(10), np.uint64(0), len(decimals)
    for row in range(values.shape[1]):
        for column in range(column_count + 1):
            for index in range(offsets[column], offsets[column + 1]):
                output[length] = strings[index]
                length += one
            if column == column_count:
                break
            if decimals[column] == _NAME:
                string = min(max(column_count + 1 + int(values[column, row]), 0), len(offsets) - 2)
                for index in range(offsets[string], offsets[string + 1]):
                    output[length] = strings[index]
                    length += one
                continue
            scale = 100 if decimals[column] == 2 else 1000 if decimals[column] == 3 else 10_000
            scaled = np.rint(values[column, row] * scale)
            output[length] = 45  # "-"
            length += np.uint64(scaled < 0)
            magnitude = np.uint64(abs(scaled))
            digit_count, bound = decimals[column] + 1, np.uint64(10 * scale)
            while magnitude >= bound and digit_count < 19:
                digit_count, bound = digit_count + 1, bound * ten
            position = length = length + np.uint64(digit_count + 1)
            for digit_index in range(digit_count):
                if digit_index == decimals[column]:
                    position -= one
                    output[position] = 46  # "."
                position -= one
                output[position] = np.uint64(48) + magnitude % ten
                magnitude //= ten
    return int(length)


def load_format_entry() -> Any:
    return compile_entry(_format_rows, _SIGNATURE)


class RecordWriter(Writer):
    """Writes the columns of the schema. A subclass supplies the text between the values."""

    def __init__(self, context: TextContext) -> None:
        self._context, self._columns = context, context.schema.columns
        self._names = ["file"] * context.is_batch + [column.name for column in self._columns]
        self._decimals = np.array([DECIMALS_BY_UNIT[column.unit] for column in self._columns], np.int64)
        self._header, self._separators = self._format_layout(self._names)
        self._scene_strings = [self._escape_string(name) for name in context.schema.scene_names]
        self._kernel = load_format_entry()

    def begin_recording(self, name: str) -> None:
        separators = list(self._separators)
        if self._context.is_batch:
            separators[:2] = [separators[0] + self._escape_string(name) + separators[1]]
        strings = [string.encode() for string in separators + self._scene_strings]
        self._strings = np.frombuffer(b"".join(strings), np.uint8)
        self._offsets = np.array([0, *itertools.accumulate(map(len, strings))], np.uint64)
        self._max_row_bytes = len(self._strings) + _MAX_NUMBER_BYTES * len(self._columns)

    def write_estimates(self, estimates: Estimates) -> None:
        values = np.empty((len(self._columns), len(estimates)))
        for index, column in enumerate(self._columns):
            values[index] = estimates.scene if column.unit == "name" else estimates.get_column(column)
        output = np.empty(len(estimates) * self._max_row_bytes, np.uint8)
        length = self._kernel(values, self._decimals, self._strings, self._offsets, output)
        header, self._header = self._header, ""
        self._context.write(header + str(output[:length].data, "utf-8"))

    def _escape_string(self, text: str) -> str:
        raise NotImplementedError

    def _format_layout(self, names: list[str]) -> tuple[str, list[str]]:
        """Return the header, and the text before each column followed by the end of a record."""
        raise NotImplementedError


class CsvWriter(RecordWriter):
    def _escape_string(self, text: str) -> str:
        return escape_csv_field(text)

    def _format_layout(self, names: list[str]) -> tuple[str, list[str]]:
        return ",".join(map(escape_csv_field, names)) + "\n", ["", *[","] * (len(names) - 1), "\n"]


class JsonLinesWriter(RecordWriter):
    def _escape_string(self, text: str) -> str:
        # Strict parsers reject the lone surrogates that stand for a file name's undecodable bytes.
        return json.dumps(text.encode(errors="backslashreplace").decode())

    def _format_layout(self, names: list[str]) -> tuple[str, list[str]]:
        first, *others = (f"{self._escape_string(name)}: " for name in names)
        return "", ["{" + first, *(f", {key}" for key in others), "}\n"]
