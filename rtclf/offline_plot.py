"""The plot of a whole recording."""

import os
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .atomic import StrPath
from .chain.constants import FRAME_S, RATE_HZ
from .front_end import FrontEnd
from .offline import process_source
from .outputs.plot import check_plot_path, draw_timeline
from .outputs.timeline import Timeline
from .sources.files import Source
from .sources.names import get_display_name, is_file_source
from .sources.options import ReadOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_recording(
    source: Source, path: StrPath | None = None, *, title: str | None = None, **keywords: Any
) -> "Figure":
    """Return the figure of `rtclf classify --plot`: spectrogram, class levels, probabilities and scenes.

    Args:
        source: As for `classify`.
        path: Also save the figure here, as .png, .svg or .pdf. Only an earlier plot is replaced.
        title: By default, the file's name.
        **keywords: Those of `classify`, such as `sample_rate` and `model`.
    """
    image_path = None if path is None else Path(path)
    check_plot_path(image_path, [source] if isinstance(source, str | os.PathLike) else [])
    options = ReadOptions(**{field.name: keywords.pop(field.name, None) for field in fields(ReadOptions)})
    front_end = FrontEnd(RATE_HZ, **keywords)
    timeline = Timeline(front_end.schema)
    for analysis in process_source(front_end, source, options):
        timeline.add_analysis(analysis)
    if not timeline.flush_segments():
        raise ValueError(f"a plot needs at least {FRAME_S * 1000:g} ms of audio")
    if title is None:
        title = get_display_name(source) if is_file_source(source) else ""
    return draw_timeline(timeline, title, front_end.centres_hz, image_path)
