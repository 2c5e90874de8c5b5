"""Iterators that slow a stream of estimates down."""

import time
from collections.abc import Iterable, Iterator

from ..estimates import Estimates


def iter_in_real_time(chunks: Iterable[Estimates]) -> Iterator[Estimates]:
    """Yield a recording's frames one by one, each at the time at which a microphone would have."""
    start_s = None
    for estimates in chunks:
        start_s = start_s or time.monotonic()
        for row, time_s in enumerate(estimates.time_s.tolist()):
            time.sleep(max(0.0, start_s + time_s - time.monotonic()))
            yield estimates[row : row + 1]


def throttle_chunks(chunks: Iterable[Estimates], interval_s: float) -> Iterator[Estimates]:
    """Sleep for `interval_s` after each chunk: waking up costs more than classifying."""
    for estimates in chunks:
        yield estimates
        time.sleep(interval_s)
