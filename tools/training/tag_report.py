"""The report of `train --add-tags`: precision and recall, a confusion matrix and the worst clips."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..metrics import THRESHOLD, compute_percentage
from ..tables import format_markdown_table
from .report import render_table, write_page
from .tag_clips import Mask, TagClip

NO_TAG = "(none)"
WORST_CLIP_COUNT = 10

Table = tuple[list[str], list[list[str]]]


@dataclass(frozen=True, eq=False)
class TagValidation:
    """Probabilities from fits without the clip's group. NaN where such a fit had no example of the tag."""

    tags: tuple[str, ...]
    clips: Sequence[TagClip]
    scores: NDArray[np.float64]  # (clips, tags)
    background_scores: NDArray[np.float64]  # (background rows, tags)

    @property
    def has_tag(self) -> Mask:
        return np.array([clip.has_tag for clip in self.clips])


def _format_percentage(hits: Mask) -> str:
    percentage = compute_percentage(hits)
    return "-" if percentage is None else f"{percentage:.1f}"


def tabulate_metrics(validation: TagValidation) -> Table:
    rows = []
    columns = validation.tags, validation.has_tag.T, validation.scores.T, validation.background_scores.T
    for tag, has_tag, scores, background_scores in zip(*columns, strict=True):
        groups = {validation.clips[index].group for index in np.flatnonzero(has_tag).tolist()}
        is_detected = scores > THRESHOLD
        hits = (
            has_tag[is_detected],
            is_detected[has_tag & ~np.isnan(scores)],
            background_scores[~np.isnan(background_scores)] > THRESHOLD,
        )
        rows.append([tag, str(has_tag.sum()), str(len(groups)), *map(_format_percentage, hits)])
    return ["tag", "clips", "groups", "precision (%)", "recall (%)", "on for background (%)"], rows


def tabulate_confusions(validation: TagValidation) -> Table:
    """Count each true tag against the top tag. A clip's other true tags do not compete."""
    names = [*validation.tags, NO_TAG]
    counts = np.zeros((len(names), len(names)), int)
    for has_tag, scores in zip(validation.has_tag, validation.scores, strict=True):
        has_tag, scores = np.append(has_tag, not has_tag.any()), np.append(scores, THRESHOLD)
        for index in np.flatnonzero(has_tag & ~np.isnan(scores)):
            is_candidate = ~has_tag | (np.arange(len(names)) == index)
            counts[index, np.nanargmax(np.where(is_candidate, scores, 0))] += 1
    rows = [[name, *map(str, row)] for name, row in zip(names, counts, strict=True) if row.any()]
    return ["true tag", *names], rows


def tabulate_worst_clips(validation: TagValidation) -> Table:
    """List the clips with the largest error in any tag's probability."""
    has_tag = validation.has_tag
    errors = np.nan_to_num(np.abs(validation.scores - has_tag), nan=-1)
    rows = []
    for index in np.argsort(-errors.max(axis=1), kind="stable")[:WORST_CLIP_COUNT]:
        column = errors[index].argmax()
        if errors[index, column] >= 0:
            true_tags = ", ".join(np.array(validation.tags)[has_tag[index]]) or NO_TAG
            score = f"{validation.scores[index, column]:.2f}"
            rows.append([validation.clips[index].name, true_tags, validation.tags[column], score])
    return ["clip", "true tags", "tag with the largest error", "its probability"], rows


def _list_sections(validation: TagValidation) -> dict[str, Table]:
    return {
        f"Precision and recall on held-out groups, at a threshold of {THRESHOLD}": tabulate_metrics(
            validation
        ),
        "Confusion matrix: held-out clips by their top tag": tabulate_confusions(validation),
        "Worst clips": tabulate_worst_clips(validation),
    }


def format_tag_report(validation: TagValidation) -> str:
    """Return the report as Markdown tables."""
    sections = _list_sections(validation).items()
    return "\n\n".join(f"{title}\n\n{format_markdown_table(*table)}" for title, table in sections)


def write_tag_report(path: Path, validation: TagValidation) -> None:
    """Write the report as an HTML page."""
    sections = _list_sections(validation).items()
    write_page(path, [f"<h2>{html.escape(title)}</h2>{render_table(*table)}" for title, table in sections])
