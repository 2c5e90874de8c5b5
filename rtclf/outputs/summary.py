"""The `summary` format: a few lines about each recording, for people."""

from ..estimates import Estimates
from ..messages import escape_unprintable
from .base import TextContext, Writer
from .statistics import Totals, TotalsAccumulator
from .text import format_level, format_time


class SummaryWriter(Writer):
    def __init__(self, context: TextContext) -> None:
        self._context = context
        self._accumulator = TotalsAccumulator(context.schema, needs_scenes=True)
        self._batch_totals: Totals | None = None
        self._recording_count = 0

    def begin_recording(self, name: str) -> None:
        self._name = name

    def write_estimates(self, estimates: Estimates) -> None:
        self._accumulator.add_estimates(estimates)

    def end_recording(self, error: str | None = None) -> None:
        totals = self._accumulator.flush_totals()
        if totals.frame_count:
            self._write_section(self._name, totals)
            self._batch_totals = self._batch_totals + totals if self._batch_totals else totals
            self._recording_count += 1

    def close(self) -> None:
        if self._batch_totals and self._recording_count > 1:
            self._write_section(f"All {self._recording_count} recordings", self._batch_totals)

    def _write_section(self, title: str, totals: Totals) -> None:
        schema = self._context.schema
        level = format_level(totals.level_dbfs, schema.full_scale_db_spl)
        shares = (f"{name} {share:.0%}" for name, share in zip(schema.classes, totals.shares, strict=True))
        lines = [""] * bool(self._recording_count)
        lines += [f"{title}: {format_time(totals.duration_s)} at {level}"]
        lines += [f"  share of the power: {', '.join(shares)}"]
        if schema.has_field("speech_probability"):
            lines.append(f"  speaking time: {format_time(totals.speech_s)}")
        tag_times_s = zip(schema.tags, totals.tag_s, strict=True)
        if tags := [f"{tag} {format_time(time_s)}" for tag, time_s in tag_times_s if time_s >= 0.5]:
            lines.append(f"  tags: {', '.join(tags)}")
        lines.append("  time in each scene:")
        times_s = totals.scene_s.most_common() + [("lost audio", totals.lost_s)] * bool(totals.lost_s)
        width = max(len(name) for name, _ in times_s)
        for name, time_s in times_s:
            lines.append(f"    {name:{width}} {format_time(time_s):>11} {time_s / totals.duration_s:5.0%}")
        self._context.write("".join(escape_unprintable(line) + "\n" for line in lines))
