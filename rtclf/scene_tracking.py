"""The chain's scene scores and causal scene tracker, over arrays."""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .audio.validation import Floats
from .chain import scenes
from .chain.layout import as_row_layout
from .estimates import LAYOUT_TYPE, TABLE_TYPE, Estimates
from .jit.compiler import compile_entry
from .jit.memory import make_record_view, offset_pointer
from .model.names import list_scene_names
from .model.schema import OutputSchema

_as_tracker = make_record_view(scenes.SCENE_TRACKER)
_FLAGS = types.Array(types.boolean, 1, "C", readonly=True)
_SCORE_SIGNATURE = types.none(LAYOUT_TYPE, TABLE_TYPE, types.float32, types.float32[:, ::1])
_TRACK_SIGNATURE = types.none(types.float32[::1], LAYOUT_TYPE, TABLE_TYPE, _FLAGS, _FLAGS, types.intp[::1])


def _score_rows(layout_floats: Floats, table: Floats, within_db: float, scores: Floats) -> None:
    layout = as_row_layout(offset_pointer(layout_floats, 0))
    for frame in range(len(table)):
        row = offset_pointer(table, frame * layout.size)
        if row[layout.share] > 0:
            scenes.compute_scene_scores(
                layout, row, within_db, offset_pointer(scores, frame * layout.score_count)
            )


def _track_rows(
    state: Floats,
    layout_floats: Floats,
    scores: Floats,
    is_silent: np.ndarray,
    is_above: np.ndarray,
    out: np.ndarray,
) -> None:
    tracker, layout = _as_tracker(offset_pointer(state, 0)), as_row_layout(offset_pointer(layout_floats, 0))
    for frame in range(len(out)):
        row = offset_pointer(scores, frame * layout.score_count)
        out[frame] = scenes.update_scene_tracker(tracker, layout, row, is_silent[frame], is_above[frame])


@cache  # hashing the signatures takes longer than a short call
def load_scene_entries() -> tuple[Any, Any]:
    return compile_entry(_score_rows, _SCORE_SIGNATURE), compile_entry(_track_rows, _TRACK_SIGNATURE)


def _count_scores(schema: OutputSchema) -> int:
    return len(list_scene_names(schema.classes)) - 1


def compute_scene_scores(estimates: Estimates, within_db: float | None = None) -> Floats:
    """Return (n, scenes − 1): by how many standard deviations each frame lies inside each scene but quiet.

    within_db: as for Classifier; None means the stream's own. A silent frame scores 0 for every scene.
    """
    schema = estimates.schema
    scores = np.zeros((len(estimates), _count_scores(schema)), np.float32)
    within_db = schema.within_db if within_db is None else within_db
    load_scene_entries()[0](schema.row_layout, estimates.get_contiguous_table(), within_db, scores)
    return scores


class SceneTracker:
    """One causal scene from several classifiers, such as those of a left and a right hearing aid.

    Each frame's scene scores are averaged over the classifiers, weighted by their input power, and then
    tracked as for `Estimates.scene`. The scene is quiet when every input is. For a single classifier, the
    result is its `Estimates.scene`. Use each tracker from one thread at a time.
    """

    def __init__(self) -> None:
        self._state = np.zeros(scenes.SCENE_TRACKER.itemsize // 4, np.float32)
        self._classes: tuple[str, ...] | None = None
        self._kernel = load_scene_entries()[1]

    def process(self, first: Estimates, *others: Estimates) -> NDArray[np.intp]:
        """Take the same n frames from each classifier. Return (n,): indices into their `scene_names`."""
        inputs, classes = (first, *others), self._classes or first.classes
        for estimates in inputs:
            if estimates.classes != classes:
                raise ValueError(f"every Estimates must have the classes {classes}, got {estimates.classes}")
            if len(estimates) != len(first):
                raise ValueError(f"every Estimates must have {len(first)} frames, got {len(estimates)}")
        self._classes = classes
        levels_dbfs = np.array([estimates.level_dbfs for estimates in inputs])
        weights = 10 ** ((levels_dbfs - levels_dbfs.max(axis=0)) / 10)
        scores = np.array([compute_scene_scores(estimates) for estimates in inputs])
        mean_scores = np.einsum("in,ins->ns", weights / weights.sum(axis=0), scores, order="C")
        quiet_dbfs = np.array([[estimates.schema.quiet_dbfs] for estimates in inputs], np.float32)
        is_above = (levels_dbfs >= quiet_dbfs).any(axis=0)
        is_silent = ~np.any([estimates.share[:, 0] > 0 for estimates in inputs], axis=0)
        indices = np.empty(len(first), np.intp)
        self._kernel(self._state, first.schema.row_layout, mean_scores, is_silent, is_above, indices)
        return indices

    def reset(self) -> None:
        """Return to the initial state, as the classifiers' `reset` does."""
        self._state[:], self._classes = 0, None
