"""Segments of speech or of a tag: a hysteresis threshold on a probability, with duration limits."""

import math
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from ..chain.constants import FRAME_S
from ..estimates import Estimates
from ..jit.compiler import compile_entry, kernel
from .base import Decoder, Segment, frames_to_seconds, seconds_to_frames

RELEASE_RATIO = 0.7  # activity ends below this fraction of the threshold
MAX_DURATION_S = 86_400.0
# How much later than the sound a causal probability rises and falls.
SPEECH_ONSET_DELAY_S, SPEECH_OFFSET_DELAY_S = 0.09, 0.11
TAG_ONSET_DELAY_S, TAG_OFFSET_DELAY_S = 1.2, 0.5

# Positions are frame indices, and an end is exclusive.
_STATE = np.dtype(
    [
        ("onset_threshold", "f8"),
        ("release_threshold", "f8"),
        ("min_active_frames", "i8"),
        ("timeout_frames", "i8"),
        ("max_frames", "i8"),
        ("head_frames", "i8"),  # added before the first active frame
        ("tail_frames", "i8"),  # added after the last one; negative if the delay exceeds the padding
        ("min_start", "i8"),  # the end of the previous segment, or the start of the run
        ("is_open", "i8"),
        ("is_active", "i8"),
        ("is_confirmed", "i8"),
        ("start", "i8"),
        ("active_end", "i8"),
        ("active_count", "i8"),
        ("probability_sum", "f8"),
        # Where to split a segment that reaches max_frames, and the two totals up to there.
        ("split_frame", "i8"),
        ("split_probability", "f8"),
        ("split_active_count", "i8"),
        ("split_probability_sum", "f8"),
    ]
)
_SIGNATURE = numba.int64(
    numba.from_dtype(_STATE)[::1],
    numba.types.Array(numba.float32, 1, "A", readonly=True),
    numba.int64,
    numba.boolean,
    numba.float64[:, ::1],
)


@kernel
def _close_segment(state: Any, end: int, rows: Any, row_count: int) -> int:
    """Append start, end and confidence to `rows`, unless the segment is too short. Return the row count."""
    state.is_open = state.is_active = 0
    if not state.is_confirmed:
        return row_count
    state.min_start = max(end, state.start + 1)
    rows[row_count, 0], rows[row_count, 1] = state.start, state.min_start
    rows[row_count, 2] = state.probability_sum / max(state.active_count, 1)
    return row_count + 1


@kernel
def _split_segment(state: Any, frame: int, rows: Any, row_count: int) -> int:
    """End a segment of maximum length at the least probable frame of its second half."""
    if state.split_frame >= state.active_end and not state.is_active:
        return _close_segment(state, min(state.active_end + state.tail_frames, frame), rows, row_count)
    remaining_count = state.active_count - state.split_active_count
    remaining_sum = state.probability_sum - state.split_probability_sum
    is_active = state.is_active
    state.active_count, state.probability_sum = state.split_active_count, state.split_probability_sum
    row_count = _close_segment(state, state.split_frame, rows, row_count)
    state.is_open, state.is_active, state.start = 1, is_active, state.split_frame
    state.active_count, state.probability_sum, state.split_probability = remaining_count, remaining_sum, 2.0
    return row_count


def _track_activity(states: Any, probabilities: Any, first_frame: int, is_last: bool, rows: Any) -> int:
    """Write the segments that `probabilities` complete to `rows`, and return their count."""
    state, row_count = states[0], 0
    for index in range(len(probabilities)):
        frame, probability = first_frame + index, probabilities[index]
        state.is_active = probability >= (
            state.release_threshold if state.is_active else state.onset_threshold
        )
        if not state.is_open:
            if not state.is_active:
                continue
            state.is_open, state.is_confirmed, state.active_count = 1, 0, 0
            state.start = max(frame - state.head_frames, state.min_start)
            state.probability_sum, state.split_probability = 0.0, 2.0
        elif 2 * (frame - state.start) >= state.max_frames:
            if probability <= state.split_probability:
                state.split_frame, state.split_probability = frame, probability
                state.split_active_count = state.active_count
                state.split_probability_sum = state.probability_sum
            if frame - state.start >= state.max_frames:
                row_count = _split_segment(state, frame, rows, row_count)
        if state.is_active:
            state.active_end = frame + 1
            state.active_count += 1
            state.probability_sum += probability
            state.is_confirmed |= state.active_count >= state.min_active_frames
        elif state.is_open and frame + 1 - state.active_end >= state.timeout_frames:
            row_count = _close_segment(state, state.active_end + state.tail_frames, rows, row_count)
    if is_last and state.is_open:
        end = first_frame + len(probabilities)
        if not state.is_active:
            end = min(end, state.active_end + state.tail_frames)
        row_count = _close_segment(state, end, rows, row_count)
    return row_count


def load_activity_entry() -> Any:
    return compile_entry(_track_activity, _SIGNATURE)


class ActivityDecoder(Decoder):
    """Decodes one probability. `SpeechDecoder` documents the parameters."""

    def __init__(
        self,
        label: str,
        delays_s: tuple[float, float],
        threshold: float,
        min_speech_s: float,
        min_silence_s: float,
        max_speech_s: float | None,
        padding_s: float,
    ) -> None:
        if not 0 < threshold < 1:
            raise ValueError(f"threshold must be in the range (0, 1), got {threshold}")
        durations_s = {"min_speech_s": min_speech_s, "min_silence_s": min_silence_s, "padding_s": padding_s}
        for name, duration_s in durations_s.items():
            if not 0 <= duration_s <= MAX_DURATION_S:
                raise ValueError(f"{name} must be in the range [0, {MAX_DURATION_S:g}] s, got {duration_s}")
        self.label = label
        self._states = np.zeros(1, _STATE)
        state = self._state = self._states[0]
        state["onset_threshold"], state["release_threshold"] = threshold, RELEASE_RATIO * threshold
        state["min_active_frames"] = seconds_to_frames(min_speech_s)
        state["head_frames"] = seconds_to_frames(padding_s + delays_s[0])
        state["tail_frames"] = seconds_to_frames(padding_s - delays_s[1])
        state["timeout_frames"] = max(seconds_to_frames(min_silence_s), state["tail_frames"])
        state["max_frames"] = 1 << 60
        if max_speech_s is not None and max_speech_s != math.inf:
            lower_bound_s = frames_to_seconds(state["head_frames"] + max(state["min_active_frames"], 1))
            if not lower_bound_s <= max_speech_s <= MAX_DURATION_S:
                raise ValueError(
                    f"max_speech_s must be in the range [{lower_bound_s:g}, {MAX_DURATION_S:g}] s with this"
                    f" min_speech_s and padding_s, got {max_speech_s}"
                )
            state["max_frames"] = math.floor(max_speech_s / FRAME_S + 1e-6)
        self._kernel = load_activity_entry()

    @property
    def open_label(self) -> str:
        return self.label

    @property
    def open_start_s(self) -> float | None:
        state = self._state
        return frames_to_seconds(int(state["start"])) if state["is_open"] and state["is_confirmed"] else None

    @property
    def earliest_start_s(self) -> float:
        """No segment that is still to be returned starts before this time, so older audio can be dropped."""
        state = self._state
        if state["is_open"]:
            return frames_to_seconds(int(state["start"]))
        return frames_to_seconds(max(0, (self._next_frame or 0) - int(state["head_frames"])))

    @property
    def decided_s(self) -> float:
        state = self._state
        if self.open_start_s is None:
            return self.earliest_start_s
        first_split_frame = state["start"] + state["max_frames"] // 2
        return frames_to_seconds(
            int(min(state["active_end"] + min(state["tail_frames"], 0), first_split_frame))
        )

    def count_frames_to_event(self) -> int:
        """Return the smallest number of further frames that could confirm or complete a segment."""
        state = self._state
        if not state["is_open"]:
            return int(state["min_active_frames"])
        if not state["is_confirmed"]:
            return int(state["min_active_frames"] - state["active_count"])
        end = min(state["active_end"] + state["timeout_frames"], state["start"] + state["max_frames"] + 1)
        return int(end) - (self._next_frame or 0)

    def _get_probabilities(self, estimates: Estimates) -> NDArray[np.float32]:
        raise NotImplementedError

    def _start_run(self, first_frame: int) -> None:
        self._state["min_start"] = first_frame

    def _decode_frames(self, estimates: Estimates, first_frame: int) -> list[Segment]:
        return self._run_kernel(self._get_probabilities(estimates), first_frame, is_last=False)

    def _end_run(self, end_frame: int) -> list[Segment]:
        return self._run_kernel(np.empty(0, np.float32), end_frame, is_last=True)

    def _run_kernel(
        self, probabilities: NDArray[np.float32], first_frame: int, is_last: bool
    ) -> list[Segment]:
        rows = np.empty((2 * len(probabilities) + 1, 3))
        row_count = self._kernel(self._states, probabilities, first_frame, is_last, rows)
        return [
            Segment(frames_to_seconds(start), frames_to_seconds(end), self.label, confidence)
            for start, end, confidence in rows[:row_count].tolist()
        ]


class SpeechDecoder(ActivityDecoder):
    """Decodes `speech_probability` into segments labelled "speech", which never overlap.

    Args:
        threshold: Speech starts at this probability, and ends below 0.7 times it.
        min_speech_s: A segment with less speech than this is dropped.
        min_silence_s: A pause of this length ends a segment, which is returned at once.
        max_speech_s: A segment that reaches this length is split at the least probable frame of its second
            half. None is no limit.
        padding_s: Added to both ends, within the recording and up to the previous segment.
    """

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        min_speech_s: float = 0.1,
        min_silence_s: float = 0.4,
        max_speech_s: float | None = None,
        padding_s: float = 0.15,
    ) -> None:
        delays_s = SPEECH_ONSET_DELAY_S, SPEECH_OFFSET_DELAY_S
        super().__init__("speech", delays_s, threshold, min_speech_s, min_silence_s, max_speech_s, padding_s)

    def _get_probabilities(self, estimates: Estimates) -> NDArray[np.float32]:
        return estimates.speech_probability


class TagDecoder(ActivityDecoder):
    """Decodes one tag's probability. The parameters are those of `SpeechDecoder`, with slower defaults."""

    def __init__(
        self,
        tag: str,
        *,
        threshold: float = 0.5,
        min_speech_s: float = 0.3,
        min_silence_s: float = 1.0,
        max_speech_s: float | None = None,
        padding_s: float = 0.0,
    ) -> None:
        delays_s = TAG_ONSET_DELAY_S, TAG_OFFSET_DELAY_S
        super().__init__(tag, delays_s, threshold, min_speech_s, min_silence_s, max_speech_s, padding_s)

    def _get_probabilities(self, estimates: Estimates) -> NDArray[np.float32]:
        return estimates.tag_probability[:, estimates.tags.index(self.label)]
