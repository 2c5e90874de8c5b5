"""The `table` format: CSV with one row for each recording."""

import numpy as np

from ..estimates import Estimates
from .base import TextContext, Writer
from .statistics import Totals, TotalsAccumulator
from .text import escape_csv_field

RATIO_COLUMNS = ("speech_to_background_db", "speech_to_background_sigma_db")
_RESERVED_COLUMNS = (
    "file",
    "duration_s",
    "label",
    "speech_s",
    "level_dbfs",
    "level_db_spl",
    "lost_s",
    "error",
)


class TableWriter(Writer):
    def __init__(self, context: TextContext) -> None:
        self._write, self._schema = context.write, context.schema
        schema, used_names = self._schema, {*_RESERVED_COLUMNS, *RATIO_COLUMNS}

        def reserve_name(name: str, prefix: str) -> str:
            while name in used_names:
                name = prefix + name
            used_names.add(name)
            return name

        self._tag_columns = [reserve_name(f"tag_{tag}", "tag_") for tag in schema.tags]
        self._tag_time_columns = [reserve_name(f"tag_{tag}_s", "tag_") for tag in schema.tags]
        self._class_columns = [reserve_name(name, "class_") for name in schema.classes]
        self._has_ratio = schema.has_field(RATIO_COLUMNS[0])
        self._has_activity = schema.has_field("speech_probability")
        self._columns = [
            *("file", "duration_s", "label"),
            *["speech_s"] * (self._has_ratio or self._has_activity),
            *(*self._class_columns, "level_dbfs"),
            *filter(schema.has_field, (*RATIO_COLUMNS, "level_db_spl")),
            *(*self._tag_columns, *self._tag_time_columns, "lost_s", "error"),
        ]
        self._header = ",".join(map(escape_csv_field, self._columns)) + "\n"
        self._accumulator = TotalsAccumulator(schema, needs_scenes=False)

    def begin_recording(self, name: str) -> None:
        self._name = name
        self._weight_sum, self._ratio_sums = 0.0, np.zeros(len(RATIO_COLUMNS))

    def write_estimates(self, estimates: Estimates) -> None:
        power = self._accumulator.add_estimates(estimates)
        is_active = estimates.speech_probability >= 0.5 if self._has_activity else np.True_
        if not (self._has_ratio and is_active.any()):
            return
        ratio_db, sigma_db = ratios = np.array([getattr(estimates, name) for name in RATIO_COLUMNS])
        if not self._has_activity:
            is_active = ratio_db > -self._schema.within_db
        # The inverse variance discounts the first frames of a stream, which have not converged.
        weights = power * is_active / (sigma_db * sigma_db)
        self._weight_sum += weights.sum()
        self._ratio_sums += ratios @ weights

    def end_recording(self, error: str | None = None) -> None:
        totals = self._accumulator.flush_totals()
        row = {"file": escape_csv_field(self._name), "error": escape_csv_field(error or "")}
        if totals.frame_count:
            row |= self._format_totals(totals)
        header, self._header = self._header, ""
        self._write(header + ",".join(row.get(column, "") for column in self._columns) + "\n")

    def _format_totals(self, totals: Totals) -> dict[str, str]:
        schema, shares = self._schema, totals.shares
        label = schema.classes[shares.index(max(shares))] if any(shares) else schema.scene_names[0]
        times_s = {"duration_s": totals.duration_s, "speech_s": totals.speech_s, "lost_s": totals.lost_s}
        times_s |= zip(self._tag_time_columns, totals.tag_s.tolist(), strict=True)
        fractions = dict(zip(self._class_columns, shares, strict=True))
        fractions |= zip(
            self._tag_columns, (totals.tag_probability_sum / totals.frame_count).tolist(), strict=True
        )
        levels_db = {"level_dbfs": totals.level_dbfs}
        if schema.full_scale_db_spl is not None:
            levels_db["level_db_spl"] = totals.level_dbfs + schema.full_scale_db_spl
        if totals.speech_s and self._weight_sum:
            levels_db |= zip(RATIO_COLUMNS, (self._ratio_sums / self._weight_sum).tolist(), strict=True)
        row = {"label": escape_csv_field(label)}
        for values, decimals in (times_s, 3), (fractions, 4), (levels_db, 2):
            row |= {column: f"{value:z.{decimals}f}" for column, value in values.items()}
        return row
