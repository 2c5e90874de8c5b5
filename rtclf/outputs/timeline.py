"""A recording of any length, reduced while it streams to the columns of a plot."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..chain.constants import FRAME_S
from ..front_end import Analysis
from ..model.schema import OutputSchema
from ..segmentation.base import Segment
from ..segmentation.scenes import SceneDecoder
from .base import GapCounter

MAX_COLUMNS = 2048
MEAN_FIELDS = ("relative_db", "sigma_db", "speech_probability", "tag_probability")


class Columns(NamedTuple):
    edges_s: NDArray[np.float64]  # (columns + 1,)
    # "band_power" and the model's MEAN_FIELDS, each (columns, width); NaN in a column without audio
    means: dict[str, NDArray[np.float64]]


class Timeline:
    """Sums frames into columns. When the columns run out, neighbours merge and each takes twice as many."""

    def __init__(self, schema: OutputSchema) -> None:
        self.schema = schema
        self.lost_spans_s: list[tuple[float, float]] = []  # start and duration
        self._segments: list[Segment] = []
        self._decoder, self._gaps = SceneDecoder(schema), GapCounter()
        self._frames_per_column = 1
        self._sums: dict[str, NDArray[np.float64]] = {}

    def add_analysis(self, analysis: Analysis) -> None:
        """Consume one or more consecutive frames."""
        estimates, previous_end_frame = analysis.estimates, self._gaps.end_frame
        if lost_count := self._gaps.add_estimates(estimates):
            self.lost_spans_s.append((previous_end_frame * FRAME_S, lost_count * FRAME_S))
        self._segments += self._decoder.push(estimates)
        while self._gaps.end_frame > MAX_COLUMNS * self._frames_per_column:
            self._frames_per_column *= 2
            for sums in self._sums.values():
                sums[:] = np.vstack([sums[::2] + sums[1::2], np.zeros_like(sums[::2])])

        fields = {name: getattr(estimates, name) for name in MEAN_FIELDS if self.schema.has_field(name)}
        fields["band_power"] = np.exp(analysis.band_dbfs * np.float32(np.log(10) / 10))
        fields["frame_count"] = np.ones(len(estimates))
        columns, starts = np.unique(estimates.frames // self._frames_per_column, return_index=True)
        for name, values in fields.items():
            column_sums = np.add.reduceat(values.reshape(len(estimates), -1), starts, dtype=float)
            if name not in self._sums:
                self._sums[name] = np.zeros((MAX_COLUMNS, column_sums.shape[1]))
            self._sums[name][columns] += column_sums

    def flush_segments(self) -> list[Segment]:
        """End the recording, and return all of its scene segments."""
        self._segments += self._decoder.flush()
        return self._segments

    def compute_columns(self) -> Columns:
        end_frame = self._gaps.end_frame
        edges = np.append(np.arange(0, end_frame, self._frames_per_column), end_frame)
        sums = {name: values[: len(edges) - 1] for name, values in self._sums.items()}
        frame_counts = sums.pop("frame_count")
        frame_counts = np.where(frame_counts > 0, frame_counts, np.nan)
        return Columns(edges * FRAME_S, {name: values / frame_counts for name, values in sums.items()})
