"""Finding lost audio from the times at which the callback received it.

PortAudio never says how much an overflow cost, WASAPI reports no overflows at all, and neither does a
sound server that pauses. What shows a loss everywhere is the lag: the clock minus the duration received.
It rises between a device's bursts and falls back to the same floor, unless audio has been lost.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

MAX_DRIFT = 1e-3  # how much slower than the computer's clock a device's may run
MIN_REPORTED_LOSS_S, MIN_UNREPORTED_LOSS_S = 0.006, 0.02  # with and without the driver's overflow flag
CONFIRMATION_S = 0.3  # a lag that does not fall during this much audio is a loss
MAX_BURST_S = 0.5  # more audio than this at once is a queue's backlog, not a device's buffer


class Run(NamedTuple):
    """Entries `start` to `stop` (exclusive), which follow a loss of `lost_s` and contain none."""

    start: int
    stop: int
    lost_s: float


class DropoutDetector:
    """Tells lost audio from late audio. The result does not depend on when the entries are read.

    Args:
        entry_s: The duration of one ring buffer entry.
        floor_s: The clock's time at the first sample, if known.
    """

    def __init__(self, entry_s: float, floor_s: float = math.inf) -> None:
        self.floor_s, self._entry_s = floor_s, entry_s

    def skip(self, entry_count: int) -> None:
        """Allow for the drift during entries that will not be seen."""
        self.floor_s += MAX_DRIFT * self._entry_s * entry_count

    def split_runs(self, stamps: Sequence[Sequence[float]], is_final: bool = False) -> list[Run]:
        """Split consecutive entries at their dropouts. Each stamp is (lag in s, overflow flag).

        Entries after the last run are undecided, and must be passed again. With `is_final` there are none.
        """
        runs: list[Run] = []
        start = index = 0
        lost_s = 0.0
        while index < len(stamps):
            lag_s, has_overflow = stamps[index]
            threshold_s = MIN_REPORTED_LOSS_S if has_overflow else MIN_UNREPORTED_LOSS_S
            if lag_s - self.floor_s < threshold_s:
                self.floor_s = min(lag_s, self.floor_s + MAX_DRIFT * self._entry_s)
                index += 1
                continue
            min_index, is_decided = self._find_min_lag(stamps, index, threshold_s)
            new_floor_s = stamps[min_index][0]
            if new_floor_s - self.floor_s >= threshold_s:
                if not (is_decided or is_final):
                    break
                gap_index = _locate_gap(stamps, index, min_index)
                runs.append(Run(start, gap_index, lost_s))
                start, lost_s, self.floor_s = gap_index, new_floor_s - self.floor_s, new_floor_s
            self.floor_s, index = min(self.floor_s, new_floor_s), min_index + 1
        return [*runs, Run(start, index, lost_s)]

    def _find_min_lag(
        self, stamps: Sequence[Sequence[float]], start: int, threshold_s: float
    ) -> tuple[int, bool]:
        """Return the index of the lowest lag from `start` on, and whether the lag has stopped falling."""
        min_index = fall_index = start
        for index in range(start + 1, len(stamps)):
            lag_s = stamps[index][0]
            if lag_s - self.floor_s < threshold_s:
                return index, True
            if lag_s < stamps[min_index][0]:
                min_index = index
                if lag_s < stamps[fall_index][0] - MIN_REPORTED_LOSS_S:
                    fall_index = index
            is_catching_up = lag_s < stamps[index - 1][0] - self._entry_s / 2
            if (index - fall_index) * self._entry_s >= CONFIRMATION_S and not is_catching_up:
                return min_index, True
        return min_index, False


def _locate_gap(stamps: Sequence[Sequence[float]], first_late_index: int, min_index: int) -> int:
    """Return the index of the first entry after a loss, given the first late entry and the least late one."""
    indices, floor_s = range(first_late_index, min_index + 1), stamps[min_index][0]
    if flagged_indices := [index for index in indices if stamps[index][1]]:
        return flagged_indices[0]
    if stamps[first_late_index][0] - floor_s > MAX_BURST_S:  # a full queue drops the newest audio
        return next(index for index in indices if stamps[index][0] - floor_s < MIN_UNREPORTED_LOSS_S)
    return first_late_index
