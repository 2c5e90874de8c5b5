"""The `lines` format: the meter's values twice a second, for a log or a console that cannot redraw."""

from ..chain.constants import FRAME_S
from ..estimates import Estimates
from ..messages import escape_unprintable
from .base import GapCounter, TextContext, Writer
from .text import format_level, format_time

LINE_FRAMES = 42


class LinesWriter(Writer):
    def __init__(self, context: TextContext) -> None:
        self._context = context

    def begin_recording(self, name: str) -> None:
        self._prefix = f"{name}  " if self._context.is_batch else ""
        self._gaps = GapCounter()

    def write_estimates(self, estimates: Estimates) -> None:
        first_frame, lines = int(estimates.frames[0]), []
        if lost_count := self._gaps.add_estimates(estimates):
            start_s = (first_frame - lost_count) * FRAME_S
            lines.append(f"{format_time(start_s)}  lost audio: {lost_count * FRAME_S:.3f} s")
        for row in range(-(first_frame + 1) % LINE_FRAMES, len(estimates), LINE_FRAMES):
            lines.append(_format_frame(estimates[row : row + 1]))
        if lines:
            self._context.write("".join(escape_unprintable(self._prefix + line) + "\n" for line in lines))


def _format_frame(frame: Estimates) -> str:
    parts = [format_time(frame.time_s[0])]
    values = frame.share[0].tolist(), frame.relative_db[0].tolist(), frame.sigma_db[0].tolist()
    for name, share, relative_db, sigma_db in zip(frame.classes, *values, strict=True):
        parts.append(f"{name} {share:4.0%} ({relative_db:z3.0f} +-{sigma_db:4.1f} dB)")
    if frame.schema.has_field("speech_probability"):
        parts.append(f"speaking {frame.speech_probability[0]:4.0%}")
    parts.append(format_level(frame.level_dbfs[0], frame.schema.full_scale_db_spl))
    if frame.schema.has_field("tag_probability"):
        tags = zip(frame.tags, frame.tag_probability[0].tolist(), strict=True)
        parts += [f"[{tag}]" for tag, probability in tags if probability >= 0.5]
    parts.append(frame.scene_names[frame.scene[0]])
    return "  ".join(parts)
