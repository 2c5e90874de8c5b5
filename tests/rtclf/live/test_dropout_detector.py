"""Arrival patterns of a loaded computer, which the simulated device does not produce."""

import numpy as np
import pytest

from rtclf.live.dropout_detector import DropoutDetector

ENTRY_S = 0.012


def find_dropouts(arrivals_s, flagged_index=None):
    """Return (index, lost_s) of each dropout."""
    lags_s = arrivals_s - ENTRY_S * np.arange(1, len(arrivals_s) + 1)
    stamps = [(lag_s, index == flagged_index) for index, lag_s in enumerate(lags_s)]
    runs = DropoutDetector(ENTRY_S).split_runs(stamps)
    assert runs[-1].stop == len(stamps)
    return [(run.start, pytest.approx(run.lost_s, abs=0.002)) for run in runs if run.lost_s]


def make_arrivals(entry_count=600):
    return ENTRY_S * np.arange(1, entry_count + 1)


@pytest.mark.parametrize("catch_up_speed", [1.1, 1.5, 3, 100])
def test_backlog_that_drains_slowly_is_not_a_loss(catch_up_speed):
    arrivals_s = make_arrivals()
    arrivals_s[100:] = np.maximum(arrivals_s[100:], 1.7 + np.arange(500) * ENTRY_S / catch_up_speed)
    assert find_dropouts(arrivals_s) == []


def test_second_stall_during_a_backlog_is_not_a_loss():
    arrivals_s = make_arrivals()
    arrivals_s[100:] = np.maximum(arrivals_s[100:], 2.2)
    arrivals_s[120:] = np.maximum(arrivals_s[120:], 3.2)
    assert find_dropouts(arrivals_s) == []


def test_loss_is_measured_through_scheduling_jitter():
    arrivals_s = make_arrivals()
    arrivals_s[300:] += 0.05
    arrivals_s = np.maximum.accumulate(arrivals_s + np.random.default_rng(0).exponential(0.004, 600))
    assert find_dropouts(arrivals_s) == [(300, 0.05)]


def test_audio_queued_before_an_overflow_stays_before_the_gap():
    arrivals_s = make_arrivals()
    arrivals_s[110:] += 1
    arrivals_s[100:110] = arrivals_s[110]
    assert find_dropouts(arrivals_s, flagged_index=110) == [(110, 1)]


def test_backlog_of_a_full_queue_stays_before_the_gap():
    arrivals_s = make_arrivals()
    arrivals_s[270:] += 2
    arrivals_s[100:270] = arrivals_s[269] + 2
    assert find_dropouts(arrivals_s) == [(pytest.approx(270, abs=2), 2)]
