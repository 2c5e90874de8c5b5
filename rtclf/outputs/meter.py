"""The live meter: class levels with error bars and history, speech probability, level, scene and tags."""

import logging
import math
import unicodedata
from collections import deque
from itertools import islice
from typing import NamedTuple

from ..chain.constants import FRAME_S, RANGE_DB
from ..estimates import Estimates
from ..messages import escape_unprintable
from .base import GapCounter, Writer
from .terminal import Terminal
from .text import format_level, format_time

logger = logging.getLogger("rtclf")

DRAW_FRAMES = 8  # about ten redraws a second
HISTORY_FRAMES = 42  # in one character of the history
HISTORY_CHARACTERS = 40
LEVEL_RANGE_DB = 80.0
LABEL_COLUMNS = 12
VALUE_COLUMNS = len(" -30 ± 10.0 dB 100% ")
COLORS = (32, 35, 33, 36, 34, 31)  # ANSI: green, magenta, yellow, cyan, blue, red


class Glyphs(NamedTuple):
    solid: str
    uncertain: str
    estimate: str
    empty: str
    plus_minus: str
    heights: str


UNICODE = Glyphs("█", "▒", "│", "·", " ± ", " ▁▂▃▄▅▆▇")
ASCII = Glyphs("#", "=", "|", ".", " +-", " ._-=+*#")


class MeterWriter(Writer):
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._glyphs = UNICODE if terminal.has_unicode else ASCII
        self._labels: list[str] = []
        self._histories: list[deque[str]] = []
        self._frames_until_draw = self._next_history_frame = 0
        self._latest: Estimates | None = None

    def begin_recording(self, name: str) -> None:
        self._title, self._gaps = self._escape_name(name), GapCounter()
        logger.addFilter(self._erase_before_log)

    def write_estimates(self, estimates: Estimates) -> None:
        self._latest = estimates
        self._gaps.add_estimates(estimates)
        self._frames_until_draw -= len(estimates)
        if self._frames_until_draw <= 0:
            self._draw_frame(estimates[-1:])

    def end_recording(self, error: str | None = None) -> None:
        logger.removeFilter(self._erase_before_log)
        if self._latest is not None:
            self._draw_frame(self._latest[-1:])

    def _erase_before_log(self, record: logging.LogRecord) -> bool:
        """A log message replaces the meter, which is then redrawn below it."""
        self._terminal.erase_lines()
        return True

    def _draw_frame(self, frame: Estimates) -> None:
        self._frames_until_draw = DRAW_FRAMES
        names, fractions = list(frame.classes), frame.share[0].tolist()
        if frame.schema.has_field("speech_probability"):
            names.append("speaking")
            fractions.append(float(frame.speech_probability[0]))
        if not self._labels:
            names = [self._escape_name(name) for name in names]
            self._label_columns = min(LABEL_COLUMNS, max(map(_count_columns, ["level", *names]))) + 1
            self._labels = [self._pad_label(name) for name in names]
            self._histories = [deque(" " * HISTORY_CHARACTERS, HISTORY_CHARACTERS) for _ in names]
        if (frame_index := int(frame.frames[0])) >= self._next_history_frame:
            self._next_history_frame = (frame_index // HISTORY_FRAMES + 1) * HISTORY_FRAMES
            for history, fraction in zip(self._histories, fractions, strict=True):
                history.append(self._glyphs.heights[round(fraction * (len(self._glyphs.heights) - 1))])
        columns, rows = self._terminal.get_size()
        self._terminal.draw_lines(self._render_lines(frame, columns)[:rows])

    def _render_lines(self, frame: Estimates, columns: int) -> list[str]:
        """As the terminal narrows, the history goes first and then the numeric values."""
        free_columns = columns - self._label_columns
        has_values = free_columns >= VALUE_COLUMNS + 10
        free_columns -= VALUE_COLUMNS * has_values
        history_columns = min(HISTORY_CHARACTERS, free_columns * 2 // 5) if free_columns >= 30 else 0
        bar_columns = max(0, min(60, free_columns - history_columns))

        def render_row(index: int, bar: str, values: str) -> str:
            history = "".join(islice(self._histories[index], HISTORY_CHARACTERS - history_columns, None))
            line = _truncate_line(self._labels[index], columns) + self._apply_color(bar, index)
            return line + values.rjust(VALUE_COLUMNS) * has_values + self._apply_color(history, index)

        lines = [_truncate_line(self._render_title(frame), columns)]
        levels = frame.relative_db[0].tolist(), frame.sigma_db[0].tolist(), frame.share[0].tolist()
        for index, (relative_db, sigma_db, share) in enumerate(zip(*levels, strict=True)):
            values = f"{relative_db:z3.0f}{self._glyphs.plus_minus}{sigma_db:4.1f} dB {share:4.0%} "
            lines.append(
                render_row(index, self._render_class_bar(relative_db, sigma_db, bar_columns), values)
            )
        lines.append(_truncate_line(self._render_scale(bar_columns, history_columns), columns))
        if frame.schema.has_field("speech_probability"):
            probability = float(frame.speech_probability[0])
            bar = self._render_bar(probability, bar_columns)
            lines.append(render_row(len(frame.classes), bar, f"{probability:.0%} "))
        footer = [self._render_level(frame, bar_columns), self._render_scene(frame)]
        if frame.schema.has_field("tag_probability"):
            footer.append(self._render_tags(frame))
        return lines + [_truncate_line(line, columns) for line in footer]

    def _render_title(self, frame: Estimates) -> str:
        lost_s = self._gaps.lost_frame_count * FRAME_S
        lost = f"  (lost audio: {lost_s:.2f} s)" if lost_s else ""
        return f"{format_time(frame.time_s[0])}  {self._title}{lost}"

    def _render_bar(self, fraction: float, columns: int) -> str:
        filled_count = min(columns, round(fraction * columns))
        return (self._glyphs.solid * filled_count).ljust(columns, self._glyphs.empty)

    def _render_class_bar(self, relative_db: float, sigma_db: float, columns: int) -> str:
        """Return a bar that is solid up to one sigma below the estimate, and shaded to one sigma above."""
        if not columns:
            return ""
        low, middle, high = (
            min(columns - 1, max(0, math.floor((1 + level_db / RANGE_DB) * columns)))
            for level_db in (relative_db - sigma_db, relative_db, relative_db + sigma_db)
        )
        solid, uncertain, estimate, empty = self._glyphs[:4]
        bar = solid * low + uncertain * (middle - low) + estimate + uncertain * (high - middle)
        return bar.ljust(columns, empty)

    def _render_scale(self, bar_columns: int, history_columns: int) -> str:
        scale = f"-{RANGE_DB:.0f}" + "0 dB".rjust(bar_columns - 3)
        if history_columns:
            span = f"last {history_columns * HISTORY_FRAMES * FRAME_S:.0f} s"
            scale += span.rjust(VALUE_COLUMNS + history_columns)
        return self._pad_label("") + scale

    def _render_level(self, frame: Estimates, bar_columns: int) -> str:
        level_dbfs = float(frame.level_dbfs[0])
        bar = self._render_bar(1 + level_dbfs / LEVEL_RANGE_DB, bar_columns)
        return f"{self._pad_label('level')}{bar} {format_level(level_dbfs, frame.schema.full_scale_db_spl)}"

    def _render_scene(self, frame: Estimates) -> str:
        name = frame.scene_names[frame.scene[0]]
        line = self._pad_label("scene") + self._escape_name(name)
        if name.lower().startswith("speech") and frame.schema.has_field("speech_to_background_db"):
            ratio_db, sigma_db = frame.speech_to_background_db[0], frame.speech_to_background_sigma_db[0]
            line += f"   speech to background {ratio_db:+z.0f}{self._glyphs.plus_minus}{sigma_db:.1f} dB"
        return line

    def _render_tags(self, frame: Estimates) -> str:
        """Tags that are on come first, so that a narrow terminal truncates the others."""
        tags = sorted(
            zip(frame.tags, frame.tag_probability[0].tolist(), strict=True), key=lambda tag: tag[1] < 0.5
        )
        fields = (f"{self._escape_name(name)} {probability:<3.0%}" for name, probability in tags)
        return self._pad_label("tags") + " ".join(fields)

    def _pad_label(self, name: str) -> str:
        name = _truncate_line(name, self._label_columns - 1)
        return name + " " * (self._label_columns - _count_columns(name))

    def _apply_color(self, text: str, class_index: int) -> str:
        color = COLORS[class_index % len(COLORS)]
        return f"\x1b[{color}m{text}\x1b[0m" if self._terminal.has_color else text

    def _escape_name(self, name: str) -> str:
        name = escape_unprintable(name)
        return name if self._terminal.has_unicode else name.encode("ascii", "replace").decode()


def _count_columns(text: str) -> int:
    """Return the display width: East Asian characters take two columns."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _truncate_line(text: str, columns: int) -> str:
    """A wrapped line would break the line count that redrawing relies on."""
    text = text[:columns]
    while _count_columns(text) > columns:
        text = text[:-1]
    return text
