"""Scene segments, with their boundaries where the sound changes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..chain.constants import SCENES, STEP_FRAMES, STEP_S
from ..estimates import Estimates
from ..model.names import find_class, find_standard_classes
from ..model.schema import OutputSchema
from ..scene_tracking import compute_scene_scores
from . import viterbi
from .base import Decoder, Segment, frames_to_seconds

MIN_QUIET_S = 2.0  # between two sounds; a quarter of it at either end of a stream
SHORT_S = 1.2
_NO_VALUES = np.empty(0, np.float32)


class DecoderWeights(NamedTuple):
    """A path's score is its evidence, in standard deviations for each step, less its switch costs."""

    lag_steps: int  # the later score is read this far ahead
    rise_gain: float  # weights the score's rise over that time
    max_score: float  # scores are clipped to this magnitude
    class_cost: float  # a switch between two single classes
    background_cost: float  # a switch between noise and music, alone or under speech
    mixture_cost: float  # any other switch to or from a mixed scene
    quiet_cost: float  # a switch to or from quiet
    loud_cost: float  # evidence against quiet in a step well above its threshold
    mixture_bias: float  # evidence for mixed scenes, whose scores fall between the words
    pause_db: float  # a step this far below its surroundings is a pause, whose scores are ignored
    pause_bias: float  # evidence for speech in a pause
    short_cost: float  # the extra cost of a segment of no length; it falls to 0 at SHORT_S
    mixture_short_cost: float  # the same for a mixed scene, falling at the same rate
    speech_gain: float = 0.0  # evidence for the scenes with speech, at a speech probability of 1
    no_speech_cost: float = 0.0  # evidence against the scene speech, at a speech probability of 0
    mixture_no_speech_cost: float = 0.0  # the same for the mixed scenes


# Fitted on programmes spliced from validation recordings; docs/segments.md has the method.
LEVEL_HISTOGRAM_WEIGHTS = DecoderWeights(4, 6.0, 5.5, 45, 100, 120, 100, 55, -0.9, 20, 0.8, 70, 250)
LEARNED_WEIGHTS = DecoderWeights(6, 4.8, 2.4, 55, 100, 150, 80, 28, 0.5, 23, 2.0, 36, 180)
ACTIVITY_WEIGHTS = DecoderWeights(6, 4.8, 2.3, 58, 105, 135, 90, 45, 0.1, 30, 2.1, 55, 220, 0.5, 0.5, 0.7)


def select_weights(schema: OutputSchema) -> DecoderWeights:
    if schema.has_field("speech_probability"):
        return ACTIVITY_WEIGHTS
    return LEVEL_HISTOGRAM_WEIGHTS if schema.design == "level_bins" else LEARNED_WEIGHTS


def create_state(
    classes: tuple[str, ...], scene_count: int, quiet_dbfs: float, weights: DecoderWeights
) -> NDArray[np.void]:
    """Return the kernel's initial state, as an array of one record."""
    states = np.zeros(1, viterbi.STATE)
    state, costs = states[0], states[0]["switch_costs"]
    for name in set(weights._fields).intersection(viterbi.STATE.names or ()) - {
        "pause_bias",
        "no_speech_cost",
    }:
        state[name] = getattr(weights, name)
    state["scene_count"], state["quiet_dbfs"] = scene_count, quiet_dbfs
    state["quiet_gain"] = 2 * weights.quiet_cost * STEP_S / MIN_QUIET_S
    state["edge_bonus"] = weights.quiet_cost / 2
    state["exit_cost_decay"] = weights.short_cost * STEP_S / SHORT_S
    state["entry_exit_costs"][1:] = weights.short_cost
    costs[:] = weights.class_cost
    if find_standard_classes(classes):
        _, speech, in_noise, noise, music, in_music = range(len(SCENES))
        mixed = [in_noise, in_music]
        costs[mixed, :] = costs[:, mixed] = weights.mixture_cost
        costs[[noise, music, in_noise, in_music], [music, noise, in_music, in_noise]] = (
            weights.background_cost
        )
        state["is_speech"][mixed], state["bias"][mixed] = 1, weights.mixture_bias
        state["entry_exit_costs"][mixed] = weights.mixture_short_cost
        state["no_speech_cost"][mixed] = weights.mixture_no_speech_cost
    else:
        speech = 1 + index if (index := find_class(classes, "speech")) is not None else viterbi.QUIET
    if speech != viterbi.QUIET:
        state["is_speech"][speech], state["pause_bias"][speech] = 1, weights.pause_bias
        state["no_speech_cost"][speech] = weights.no_speech_cost
    costs[viterbi.QUIET, :] = costs[:, viterbi.QUIET] = weights.quiet_cost
    np.fill_diagonal(costs, 0)
    return states


class SceneDecoder(Decoder):
    """Decodes estimates of this `schema` into segments without gaps, labelled with its scene names.

    A segment is returned at most 5.8 s after its end.
    """

    def __init__(self, schema: OutputSchema) -> None:
        self._schema, self._has_activity = schema, schema.has_field("speech_probability")
        self._initial_states = create_state(
            schema.classes, len(schema.scene_names), schema.quiet_dbfs, select_weights(schema)
        )
        flags = zip(schema.scene_names, self._initial_states[0]["is_speech"], strict=False)
        self.speech_scene_names = {name for name, is_speech in flags if is_speech}
        self._states = self._initial_states.copy()
        self._state, self._first_frame = self._states[0], 0
        self._kernel = viterbi.load_viterbi_entry()

    @property
    def open_label(self) -> str:
        return self._schema.scene_names[self._state["open_scene"]]

    @property
    def open_start_s(self) -> float | None:
        if self._next_frame is None or not self._state["decided_count"]:
            return None
        return frames_to_seconds(self._first_frame + int(self._state["open_start"]))

    @property
    def decided_s(self) -> float:
        return frames_to_seconds(self._first_frame + int(self._state["decided_count"]) * STEP_FRAMES)

    def _start_run(self, first_frame: int) -> None:
        self._states.view(np.uint8)[:] = self._initial_states.view(np.uint8)
        self._first_frame = first_frame

    def _decode_frames(self, estimates: Estimates, first_frame: int) -> list[Segment]:
        rows = slice((self._first_frame - first_frame) % STEP_FRAMES, None, STEP_FRAMES)
        scores = compute_scene_scores(Estimates(self._schema, estimates.table[rows], 0))
        probabilities = estimates.speech_probability if self._has_activity else _NO_VALUES
        return self._run_kernel(scores, estimates.level_dbfs, probabilities, is_last=False)

    def _end_run(self, end_frame: int) -> list[Segment]:
        return self._run_kernel(_NO_VALUES.reshape(0, 0), _NO_VALUES, _NO_VALUES, is_last=True)

    def _run_kernel(
        self, scores: np.ndarray, levels_dbfs: np.ndarray, probabilities: np.ndarray, is_last: bool
    ) -> list[Segment]:
        capacity = len(scores) + viterbi.MAX_LOOKAHEAD_STEPS + 1
        rows, confidences = np.empty((capacity, 3), np.int64), np.empty(capacity)
        row_count = self._kernel(self._states, scores, levels_dbfs, probabilities, is_last, rows, confidences)
        names, offset = self._schema.scene_names, self._first_frame
        return [
            Segment(
                frames_to_seconds(offset + start), frames_to_seconds(offset + end), names[scene], confidence
            )
            for (start, end, scene), confidence in zip(
                rows[:row_count].tolist(), confidences[:row_count].tolist(), strict=True
            )
        ]
