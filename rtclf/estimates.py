"""What a classifier returns: one row for each 12 ms frame."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .audio.validation import Floats
from .chain.constants import FRAME_SAMPLES, RATE_HZ
from .chain.layout import as_row_layout
from .chain.speech_ratio import compute_speech_ratio
from .jit.compiler import compile_entry
from .jit.memory import offset_pointer
from .model.schema import Column, OutputSchema, make_missing_head_error

TABLE_TYPE = types.Array(types.float32, 2, "C", readonly=True)
LAYOUT_TYPE = types.Array(types.float32, 1, "C", readonly=True)
_RATIO_SIGNATURE = types.none(LAYOUT_TYPE, TABLE_TYPE, types.float32[:, ::1])


def _compute_speech_ratios(layout: Floats, table: Floats, out: Floats) -> None:
    for frame in range(len(table)):
        row = offset_pointer(table, frame * table.shape[1])
        out[0, frame], out[1, frame] = compute_speech_ratio(as_row_layout(offset_pointer(layout, 0)), row)


@cache
def load_ratio_entry() -> Any:
    return compile_entry(_compute_speech_ratios, _RATIO_SIGNATURE)


class Estimates:
    """Class levels, their standard deviations, speech activity, tags and scenes of n frames.

    The fields are views of one table, made on demand so that a short call costs little. Later calls never
    overwrite them.
    """

    __slots__ = ("_frames", "schema", "table")

    def __init__(self, schema: OutputSchema, table: Floats, first_frame: int | NDArray[np.int64]) -> None:
        """table: (n, schema.row_floats). first_frame: counts from 0; an array numbers each row."""
        self.schema = schema
        self.table = table
        self._frames = first_frame

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> "Estimates":
        table = self.table[rows]
        if table.ndim != 2:
            raise TypeError("index Estimates with a slice or a mask, or index a field: estimates.share[0]")
        if isinstance(rows, slice) and rows.step is None and not isinstance(self._frames, np.ndarray):
            return Estimates(self.schema, table, self._frames + rows.indices(len(self))[0])
        return Estimates(self.schema, table, self.frames[rows])

    def __repr__(self) -> str:
        return f"<Estimates: {len(self)} frames of {', '.join(self.classes)}>"

    @staticmethod
    def concatenate(parts: Iterable["Estimates"]) -> "Estimates":
        """Join the rows of one or more Estimates with the same fields and calibration."""
        parts = list(parts)
        schema = parts[0].schema if parts else None
        if schema is None or any(part.schema is not schema and part.schema != schema for part in parts):
            raise ValueError(
                "concatenate needs one or more Estimates with the same classes, heads and calibration"
            )
        table = np.concatenate([part.table for part in parts])
        return Estimates(schema, table, np.concatenate([part.frames for part in parts]))

    def get_column(self, column: Column) -> np.ndarray:
        """Return (n,): the values of one of `schema.columns`."""
        values = getattr(self, column.field)
        return values if column.item is None else values[:, column.item]

    def to_dict(self) -> dict[str, np.ndarray]:
        """Return the columns of the CSV format as arrays of shape (n,), as `pandas.DataFrame` takes them."""
        return {column.name: self.get_column(column) for column in self.schema.columns}

    def get_contiguous_table(self) -> Floats:
        """Return the table as a kernel can read it, after checking its shape."""
        if self.table.shape[1:] != (self.schema.row_floats,):
            raise ValueError(f"table must have shape (n, {self.schema.row_floats}), got {self.table.shape}")
        return np.ascontiguousarray(self.table, np.float32)

    def _get_field(self, name: str) -> Floats:
        try:
            return self.table[:, self.schema.stored_fields[name]]
        except KeyError:
            raise make_missing_head_error(name) from None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @property
    def scene_names(self) -> tuple[str, ...]:
        return self.schema.scene_names

    @property
    def tags(self) -> tuple[str, ...]:
        self.schema.require_field("tags")
        return self.schema.tags

    @property
    def frames(self) -> NDArray[np.int64]:
        """(n,): each row's frame number, from 0."""
        if isinstance(self._frames, np.ndarray):
            return self._frames
        return np.arange(self._frames, self._frames + len(self), dtype=np.int64)

    @property
    def time_s(self) -> NDArray[np.float64]:
        """(n,): the end of each frame, from the start of the stream."""
        return (self.frames + 1) * FRAME_SAMPLES / RATE_HZ

    @property
    def relative_db(self) -> Floats:
        """(n, classes): each class's level relative to the strongest; near −30 if absent."""
        return self._get_field("relative_db")

    @property
    def sigma_db(self) -> Floats:
        """(n, classes): the predictive standard deviation of relative_db."""
        return self._get_field("sigma_db")

    @property
    def share(self) -> Floats:
        """(n, classes): the levels as fractions of power. A row sums to 1, or is all 0 in silence."""
        return self._get_field("share")

    @property
    def speech_probability(self) -> Floats:
        """(n,): the causal probability that someone is speaking in this frame; 0 in silence."""
        return self._get_field("speech_probability")

    @property
    def tag_probability(self) -> Floats:
        """(n, tags): independent probabilities over the last second or two; 0 in silence."""
        return self._get_field("tag_probability")

    @property
    def level_dbfs(self) -> Floats:
        """(n,): the input's level, at least −120; 0 dBFS is an RMS of 1."""
        return self._get_field("level_dbfs")

    @property
    def level_db_spl(self) -> Floats:
        """(n,): level_dbfs plus the calibration."""
        self.schema.require_field("level_db_spl")
        return self.level_dbfs + np.float32(self.schema.full_scale_db_spl)

    @property
    def scene(self) -> NDArray[np.intp]:
        """(n,): the slow, causal label, as an index into scene_names."""
        return self._get_field("scene").astype(np.intp)

    @property
    def scene_labels(self) -> NDArray[np.str_]:
        """(n,): the name of each frame's scene."""
        return np.array(self.scene_names)[self.scene]

    def _compute_speech_ratios(self) -> Floats:
        self.schema.require_field("speech_to_background_db")
        ratios = np.empty((2, len(self)), np.float32)
        load_ratio_entry()(self.schema.row_layout, self.get_contiguous_table(), ratios)
        return ratios

    @property
    def speech_to_background_db(self) -> Floats:
        """(n,): speech relative to all other classes together; 0 in silence."""
        return self._compute_speech_ratios()[0]

    @property
    def speech_to_background_sigma_db(self) -> Floats:
        """(n,): the standard deviation of that ratio: speech's plus the background's."""
        return self._compute_speech_ratios()[1]
