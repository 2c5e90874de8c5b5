"""A recording's plot: warped spectrogram, class levels with error bands, probabilities and scenes."""

import importlib.util
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..atomic import StrPath, check_overwrite, replacing
from ..chain.constants import RANGE_DB
from ..messages import escape_unprintable
from ..model.schema import OutputSchema
from .destination import PROBE_BYTES, is_svg_header
from .timeline import Columns, Timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
SPECTRUM_RANGE_DB = 60
LOST_AUDIO = "lost audio"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = {
    "speech": "#009E73",
    "music": "#CC79A7",
    "noise": "#E69F00",
    "speech_in_noise": "#56B4E9",
    "speech_in_music": "#0072B2",
    "quiet": "#BBBBBB",
    LOST_AUDIO: "#000000",
}


def check_plot_path(path: Path | None, inputs: Iterable[StrPath | int]) -> None:
    """Raise unless a plot can be drawn and, if `path` is given, saved there. Call it before classifying."""
    if not importlib.util.find_spec("matplotlib"):
        raise OSError("a plot needs matplotlib: pip install matplotlib")
    if path:
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            raise ValueError(f"{path}: a plot's name must end in one of {', '.join(IMAGE_SUFFIXES)}")
        check_overwrite(path, "a plot", is_plot_file, inputs=inputs)


def is_plot_file(path: Path) -> bool:
    """Return whether the file's content is a PNG or SVG image, or a PDF figure rather than a document."""
    with path.open("rb") as file:
        head = file.read(PROBE_BYTES)
        file.seek(max(0, path.stat().st_size - PROBE_BYTES))
        is_pdf_figure = head.startswith(b"%PDF-") and b"(Matplotlib pdf backend" in file.read()
    return is_pdf_figure or head.startswith(b"\x89PNG\r\n\x1a\n") or is_svg_header(head)


def draw_timeline(timeline: Timeline, title: str, centres_hz: NDArray[Any], path: Path | None) -> "Figure":
    """Return the plot of a finished recording, after saving it atomically to `path` if that is given."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    schema, columns = timeline.schema, timeline.compute_columns()
    duration_s = columns.edges_s[-1]
    unit, unit_s = ("h", 3600) if duration_s > 3 * 3600 else ("min", 60) if duration_s > 300 else ("s", 1)
    edges = columns.edges_s / unit_s
    has_probabilities = schema.has_field("speech_probability") or schema.has_field("tag_probability")
    heights = (3, 3, 2, 2) if has_probabilities else (3, 3, 2)
    # Names stay text: a dollar sign starts no formula, and a missing glyph is no error.
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(10, 0.75 * sum(heights)), layout="constrained")
        panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
        panels[0].set_title(escape_unprintable(title), loc="left")
        _draw_spectrum(panels[0], edges, columns, centres_hz)
        _draw_levels(panels[1], edges, columns, schema.classes)
        if has_probabilities:
            _draw_probabilities(panels[2], edges, columns, schema)
        _draw_scenes(panels[-1], timeline, unit_s)
        panels[-1].set(xlabel=f"time ({unit})", xlim=(0, edges[-1]))
        if path:
            with replacing(path) as temporary_path:
                figure.savefig(temporary_path, dpi=100)
    return figure


def _draw_spectrum(axes: Any, edges: NDArray[Any], columns: Columns, centres_hz: NDArray[Any]) -> None:
    band_dbfs = 10 * np.log10(columns.means["band_power"])
    max_dbfs, band_count = np.nanmax(band_dbfs), len(centres_hz)
    image = axes.pcolorfast(
        edges,
        np.arange(band_count + 1) - 0.5,
        band_dbfs.T,
        cmap="magma",
        vmin=max_dbfs - SPECTRUM_RANGE_DB,
        vmax=max_dbfs,
    )
    axes.set_yticks(range(0, band_count, 3), [f"{centre_hz:.0f}" for centre_hz in centres_hz[::3]])
    axes.set_ylabel("warped band (Hz)")
    axes.figure.colorbar(image, cax=axes.inset_axes((1.015, 0, 0.015, 1)), label="dBFS")


def _draw_levels(axes: Any, edges: NDArray[Any], columns: Columns, classes: tuple[str, ...]) -> None:
    centres, lines = (edges[:-1] + edges[1:]) / 2, []
    levels = columns.means["relative_db"].T, columns.means["sigma_db"].T
    for name, level_db, sigma_db in zip(classes, *levels, strict=True):
        color = _get_color(name, classes)
        axes.fill_between(centres, level_db - sigma_db, level_db + sigma_db, color=color, alpha=0.25, lw=0)
        lines += axes.plot(centres, level_db, color=color, lw=1.2)
    axes.set(ylabel="level ± σ (dB)", ylim=(-RANGE_DB - 1, 2))
    _draw_legend(axes, lines, classes)


def _draw_probabilities(axes: Any, edges: NDArray[Any], columns: Columns, schema: OutputSchema) -> None:
    """Speech probability is an area. A tag is a line, if its probability reaches 0.5."""
    centres, artists, labels = (edges[:-1] + edges[1:]) / 2, [], []
    if (speech := columns.means.get("speech_probability")) is not None:
        artists.append(axes.fill_between(centres, speech[:, 0], color=COLORS["speech"], alpha=0.4, lw=0))
        labels.append("speaking")
    for index, tag in enumerate(schema.tags):
        if np.nanmax(probability := columns.means["tag_probability"][:, index]) >= 0.5:
            artists += axes.plot(centres, probability, color=f"C{index + 3}", lw=1.2)
            labels.append(tag)
    axes.set(ylabel="probability", ylim=(0, 1.03))
    _draw_legend(axes, artists, labels)


def _draw_scenes(axes: Any, timeline: Timeline, unit_s: float) -> None:
    spans_s: dict[str, list[tuple[float, float]]] = {name: [] for name in timeline.schema.scene_names}
    for segment in timeline.flush_segments():
        spans_s[segment.label].append((segment.start_s, segment.end_s - segment.start_s))
    if timeline.lost_spans_s:
        spans_s[LOST_AUDIO] = timeline.lost_spans_s
    for row, (name, spans) in enumerate(spans_s.items()):
        color = _get_color(name, timeline.schema.classes)
        axes.broken_barh(np.divide(spans, unit_s).tolist(), (row - 0.4, 0.8), color=color, lw=0)
    labels = [escape_unprintable(name) for name in spans_s]
    axes.set_yticks(range(len(labels)), labels, fontsize=min(10, 90 / len(labels)))
    axes.set_ylim(len(labels) - 0.5, -0.5)


def _draw_legend(axes: Any, artists: list[Any], names: Iterable[str]) -> None:
    labels = [escape_unprintable(name) for name in names]
    options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "labelspacing": 0.2}
    axes.legend(artists, labels, ncols=1 + len(labels) // 9, **options)


def _get_color(name: str, classes: tuple[str, ...]) -> str:
    return COLORS.get(name.lower()) or f"C{classes.index(name)}"
