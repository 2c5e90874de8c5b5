"""Ctrl-C, SIGTERM and a closed terminal stop a run at once, but never in the middle of a record."""

import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

Item = TypeVar("Item")

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]
FORCE_QUIT_DELAY_S = 1.0  # a second signal sooner than this is a duplicate: `timeout` sends two


@dataclass
class SignalState:
    """The first stop signal received. There is one instance, as a process has one handler for a signal."""

    number: int = 0
    received_at_s: float = 0.0
    defer_depth: int = 0


_state = SignalState()


@contextmanager
def handle_signals() -> Iterator[SignalState]:
    """Turn each of STOP_SIGNALS into KeyboardInterrupt. The state's `number` tells which one came."""
    _state.number = _state.defer_depth = 0
    previous_handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, handler in previous_handlers.items():
        if handler != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _handle_signal)
    # Python prints and discards an interrupt raised in a callback from C, such as the compiler's.
    # `defer_signals` raises it again.
    previous_hook = sys.unraisablehook
    sys.unraisablehook = lambda details: None if _state.number else previous_hook(details)
    try:
        yield _state
    finally:
        _state.number = 0
        sys.unraisablehook = previous_hook
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


@contextmanager
def defer_signals(raise_after: bool = True) -> Iterator[None]:
    """Delay the KeyboardInterrupt until the block ends. A repeated signal still interrupts it."""
    _state.defer_depth += 1
    try:
        yield
    finally:
        _state.defer_depth -= 1
    if _state.number and raise_after and not _state.defer_depth:
        raise KeyboardInterrupt


def _handle_signal(number: int, frame: Any) -> None:
    if not _state.number:
        _state.number, _state.received_at_s = number, time.monotonic()
        if not _state.defer_depth:
            raise KeyboardInterrupt
    elif time.monotonic() > _state.received_at_s + FORCE_QUIT_DELAY_S:
        raise KeyboardInterrupt


def iter_in_thread(items: Iterator[Item]) -> Iterator[Item]:
    """Read `items` on a daemon thread. FFmpeg blocks on an idle pipe without checking for signals."""
    results: queue.Queue[Item | Exception] = queue.Queue(maxsize=4)

    def read_items() -> None:
        try:
            while True:
                results.put(next(items))
        except Exception as error:
            results.put(error)

    threading.Thread(target=read_items, daemon=True).start()
    while True:
        with suppress(queue.Empty):
            item = results.get(timeout=0.2)  # Windows ignores Ctrl-C in a wait with no timeout
            if isinstance(item, StopIteration):
                return
            if isinstance(item, Exception):
                raise item
            yield item
