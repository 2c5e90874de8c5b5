"""The scene decoder's kernel: a fixed-lag Viterbi search over 48 ms steps.

Scene scores respond to a change like a low-pass filter, and so lag it. A step's evidence for a scene is
therefore a later score plus a multiple of the score's rise until then, which undoes that filter.
"""

import math
from typing import Any

import numba
import numpy as np

from ..chain.constants import STEP_FRAMES
from ..chain.scenes import MAX_SCORES
from ..jit.compiler import compile_entry, kernel

RING_STEPS = 256  # a power of 2 above PEAK_STEPS + DECISION_LAG_STEPS + TRACEBACK_STEPS
GROUP_STEPS = 8
PEAK_GROUPS = 4  # a pause is far below the peak level of this many groups on both sides
PEAK_STEPS = GROUP_STEPS * PEAK_GROUPS
DECISION_LAG_STEPS = 72
TRACEBACK_STEPS = 16  # steps are decided this many at a time
MAX_LOOKAHEAD_STEPS = PEAK_STEPS + DECISION_LAG_STEPS + TRACEBACK_STEPS
QUIET = 0
_MAX_SCENES = MAX_SCORES + 1
_MASK = RING_STEPS - 1

# `DecoderWeights` documents the weights. Scene i has score i - 1.
STATE = np.dtype(
    [(name, "i8") for name in ("scene_count", "lag_steps", "frame_count", "forward_count", "decided_count")]
    + [(name, "i8") for name in ("open_scene", "open_start")]
    + [(name, "f8") for name in ("confidence_sum", "confidence_count")]
    + [(name, "f4") for name in ("quiet_dbfs", "max_score", "rise_gain", "pause_db", "quiet_gain")]
    + [(name, "f4") for name in ("loud_cost", "edge_bonus", "speech_gain", "exit_cost_decay")]
    + [(name, "f4", (_MAX_SCENES,)) for name in ("bias", "pause_bias", "is_speech", "no_speech_cost")]
    + [
        (name, "f4", (_MAX_SCENES,))
        for name in ("path_scores", "exit_scores", "exit_costs", "entry_exit_costs")
    ]
    + [("switch_costs", "f4", (_MAX_SCENES, _MAX_SCENES))]
    + [(name, "f4", (RING_STEPS,)) for name in ("levels_dbfs", "speech_probabilities", "group_peaks_dbfs")]
    + [("scores", "f4", (RING_STEPS, _MAX_SCENES))]
    + [("predecessors", "i1", (RING_STEPS, _MAX_SCENES)), ("path", "i1", (RING_STEPS,))],
    align=True,
)
_VECTOR = numba.types.Array(numba.float32, 1, "A", readonly=True)
_SIGNATURE = numba.int64(
    numba.from_dtype(STATE)[::1],
    numba.types.Array(numba.float32, 2, "A", readonly=True),
    _VECTOR,
    _VECTOR,
    numba.boolean,
    numba.int64[:, ::1],
    numba.float64[::1],
)


@kernel
def _clip_unit(value: Any) -> Any:
    return min(max(value, np.float32(0)), np.float32(1))


@kernel
def _compute_pause_weight(state: Any, step: int, last_step: int) -> float:
    """Return 1 for a step far below the sound on both sides, falling to 0 at half of `pause_db`."""
    group, last_group = step // GROUP_STEPS, last_step // GROUP_STEPS
    past_dbfs = future_dbfs = state.group_peaks_dbfs[group & _MASK]
    for distance in range(1, PEAK_GROUPS):
        past_dbfs = max(past_dbfs, state.group_peaks_dbfs[max(group - distance, 0) & _MASK])
        future_dbfs = max(future_dbfs, state.group_peaks_dbfs[min(group + distance, last_group) & _MASK])
    depth_db = min(past_dbfs, future_dbfs) - state.levels_dbfs[step & _MASK]
    return _clip_unit((depth_db + depth_db) / state.pause_db - np.float32(1))


@kernel
def _extend_paths(state: Any, last_step: int) -> None:
    """Extend the best path into each scene by one step. Steps up to `last_step` are in the rings."""
    step, scene_count, one = state.forward_count, state.scene_count, np.float32(1)
    slot, late_slot = step & _MASK, min(step + state.lag_steps, last_step) & _MASK
    early_slot = slot if step >= state.lag_steps else late_slot  # a stream's first scores are arbitrary
    margin_db = state.levels_dbfs[slot] - state.quiet_dbfs
    if step == 0 and margin_db < 0:
        state.path_scores[QUIET] = state.edge_bonus
    pause_weight = _compute_pause_weight(state, step, last_step)
    sound_weight = one - pause_weight if margin_db >= 0 else np.float32(0)

    # Speech activity counts as far as the class levels agree, so that a sung syllable is no segment.
    speech_score = -one
    for scene in range(1, scene_count):
        if state.is_speech[scene]:
            speech_score = max(speech_score, state.scores[late_slot, scene])
    probability = state.speech_probabilities[min(step + 1, last_step) & _MASK]
    speech_evidence = state.speech_gain * probability * _clip_unit(speech_score + one)

    offset = state.path_scores[QUIET]  # keeps float32 precise over any duration
    for scene in range(scene_count):
        state.exit_scores[scene] = state.path_scores[scene] - state.exit_costs[scene]
    for scene in range(scene_count):
        if scene == QUIET:
            loudness = _clip_unit(np.float32(0.3) + margin_db * np.float32(1 / 12))
            evidence = state.quiet_gain if margin_db < 0 else -state.loud_cost * loudness
        else:
            late_score = state.scores[late_slot, scene]
            evidence = late_score + state.rise_gain * (late_score - state.scores[early_slot, scene])
            evidence += state.bias[scene] - state.no_speech_cost[scene] * (one - probability)
            evidence += state.is_speech[scene] * speech_evidence
            evidence = sound_weight * evidence + pause_weight * state.pause_bias[scene]
        best_scene, best_score = scene, state.path_scores[scene]
        for previous in range(scene_count):
            score = state.exit_scores[previous] - state.switch_costs[scene, previous]
            if score > best_score:
                best_scene, best_score = previous, score
        state.predecessors[slot, scene] = best_scene
        state.path_scores[scene] = best_score + evidence - offset
        # Leaving a scene soon after entering it costs extra, so that a scene passed on the way is no segment.
        decayed_cost = max(state.exit_costs[scene] - state.exit_cost_decay, np.float32(0))
        state.exit_costs[scene] = decayed_cost if best_scene == scene else state.entry_exit_costs[scene]
    state.forward_count += 1


@kernel
def _close_segment(state: Any, end_frame: int, rows: Any, confidences: Any, row_count: int) -> int:
    rows[row_count, 0], rows[row_count, 1], rows[row_count, 2] = state.open_start, end_frame, state.open_scene
    confidences[row_count] = state.confidence_sum / max(state.confidence_count, 1)
    state.open_start, state.confidence_sum, state.confidence_count = end_frame, 0, 0
    return row_count + 1


@kernel
def _decide_steps(
    state: Any, end_step: int, last_step: int, rows: Any, confidences: Any, row_count: int
) -> int:
    """Label the steps before `end_step` by the best path, and append the segments that this completes."""
    scene = QUIET
    for candidate in range(state.scene_count):
        if state.path_scores[candidate] > state.path_scores[scene]:
            scene = candidate
    for step in range(state.forward_count - 1, state.decided_count - 1, -1):
        state.path[step & _MASK] = scene
        scene = state.predecessors[step & _MASK, scene]
    for step in range(state.decided_count, end_step):
        scene = state.path[step & _MASK]
        if step and scene != state.open_scene:
            row_count = _close_segment(state, step * STEP_FRAMES, rows, confidences, row_count)
        state.open_scene = scene
        is_below = state.levels_dbfs[step & _MASK] < state.quiet_dbfs
        if scene == QUIET:
            state.confidence_sum += is_below
            state.confidence_count += 1
        elif not is_below:  # the logistic approximation of the normal distribution function
            score = state.scores[min(step + state.lag_steps, last_step) & _MASK, scene]
            state.confidence_sum += 1 / (1 + math.exp(np.float32(-1.7) * score))
            state.confidence_count += 1
    state.decided_count = end_step
    return row_count


def _decode_steps(
    states: Any,
    step_scores: Any,
    levels_dbfs: Any,
    probabilities: Any,
    is_last: bool,
    rows: Any,
    confidences: Any,
) -> int:
    """Consume frames, write the segments that they complete, and return the number of those.

    Args:
        states: One STATE.
        step_scores: (steps, scene_count - 1): the scene scores of each frame that starts a step.
        levels_dbfs: (frames,).
        probabilities: (frames,) of speech, or empty for a model without them.
        is_last: Whether the stream ends after these frames.
        rows: Receives start frame, end frame and scene. Needs room for steps + MAX_LOOKAHEAD_STEPS + 1.
        confidences: Receives one value for each row.
    """
    state, row_count, score_index = states[0], 0, 0
    for index in range(len(levels_dbfs)):
        step, phase = state.frame_count // STEP_FRAMES, state.frame_count % STEP_FRAMES
        slot, group_slot = step & _MASK, step // GROUP_STEPS & _MASK
        state.frame_count += 1
        if phase == 0:
            is_held = step > 0 and levels_dbfs[index] < state.quiet_dbfs  # a room's noise is no evidence
            for scene in range(1, state.scene_count):
                score = (
                    state.scores[step - 1 & _MASK, scene] if is_held else step_scores[score_index, scene - 1]
                )
                state.scores[slot, scene] = min(max(score, -state.max_score), state.max_score)
            score_index += 1
            state.levels_dbfs[slot], state.speech_probabilities[slot] = levels_dbfs[index], 0
            if step % GROUP_STEPS == 0:
                state.group_peaks_dbfs[group_slot] = levels_dbfs[index]
        state.levels_dbfs[slot] = max(state.levels_dbfs[slot], levels_dbfs[index])
        state.group_peaks_dbfs[group_slot] = max(state.group_peaks_dbfs[group_slot], levels_dbfs[index])
        if len(probabilities):
            state.speech_probabilities[slot] += probabilities[index] * np.float32(1 / STEP_FRAMES)
        if phase == STEP_FRAMES - 1 and step >= PEAK_STEPS - 1:
            _extend_paths(state, step)
            if state.forward_count - state.decided_count >= DECISION_LAG_STEPS + TRACEBACK_STEPS:
                end_step = state.decided_count + TRACEBACK_STEPS
                row_count = _decide_steps(state, end_step, step, rows, confidences, row_count)
    if is_last and state.frame_count:
        last_step = (state.frame_count - 1) // STEP_FRAMES
        while state.forward_count <= last_step:
            _extend_paths(state, last_step)
        for scene in range(state.scene_count):
            state.path_scores[scene] -= state.exit_costs[scene]
        if state.levels_dbfs[last_step & _MASK] < state.quiet_dbfs:
            state.path_scores[QUIET] += state.edge_bonus
        row_count = _decide_steps(state, last_step + 1, last_step, rows, confidences, row_count)
        row_count = _close_segment(state, state.frame_count, rows, confidences, row_count)
    return row_count


def load_viterbi_entry() -> Any:
    return compile_entry(_decode_steps, _SIGNATURE)
