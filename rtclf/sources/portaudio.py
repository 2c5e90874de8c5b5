"""The adapter for PortAudio, and the only module that uses sounddevice's private names.

PortAudio is loaded, and streams are opened and closed, on one worker thread. WASAPI needs that, because its
COM objects belong to the thread that created them. It also lets a caller time out: PortAudio waits ten
minutes for a JACK server that has quit.
"""

import atexit
import contextlib
import ctypes
import gc
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Protocol, TypeVar

from ..chain.constants import BLOCK_SAMPLES

CALL_TIMEOUT_S = 20.0
CLOSE_TIMEOUT_S = 0.5
_WAIT_STEP_S = 0.1  # Windows delivers Ctrl-C only between waits

Result = TypeVar("Result")


class PortAudioFailure(Exception):
    """PortAudio is missing, reported an error or did not respond."""


class StreamCallback(Protocol):
    """A compiled PortAudio callback for blocks of float32, and the owner of its memory."""

    rate_hz: int
    channels: int
    callback_address: int
    userdata_address: int


class _Worker:
    """Runs calls in order on one daemon thread. A ThreadPoolExecutor would join a blocked thread at exit."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._start_lock = threading.RLock()
        self._thread = threading.Thread()
        self._abandoned: Future[Any] | None = None

    @property
    def is_blocked(self) -> bool:
        """Whether a call that its caller stopped waiting for has yet to return."""
        return self._abandoned is not None and not self._abandoned.done()

    def call(self, function: Callable[[], Result], timeout_s: float) -> Result:
        """Return the result of `function`, or raise TimeoutError. It still runs after a timeout."""
        with self._start_lock:
            if not self._thread.is_alive():  # also after a fork
                self._thread = threading.Thread(target=self._run, name="rtclf-portaudio", daemon=True)
                self._thread.start()
        future: Future[Result] = Future()
        self._calls.put((function, future))
        try:
            # Counting steps, not reading the clock, leaves out the time that this process was suspended.
            for _ in range(round(timeout_s / _WAIT_STEP_S)):
                if wait([future], _WAIT_STEP_S).done:
                    break
            return future.result(0)
        finally:
            if not future.done():
                self._abandoned = future

    def _run(self) -> None:
        _initialize_com()
        while True:
            function, future = self._calls.get()
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)
            del function, future


_worker = _Worker()
_sounddevice: Any = None


def call(function: Callable[[Any], Result]) -> Result:
    """Return `function(sounddevice)`, run on the worker thread. Raise PortAudioFailure for its errors."""
    if _sounddevice is None:
        _initialize_com()  # as importing sounddevice here would: the program may open streams of its own

    def run() -> Result:
        sounddevice = _load_sounddevice()
        try:
            return function(sounddevice)
        except sounddevice.PortAudioError as error:
            raise PortAudioFailure(str(error)) from error

    try:
        return _worker.call(run, CALL_TIMEOUT_S)
    except TimeoutError as error:
        raise PortAudioFailure(f"the sound system did not respond within {CALL_TIMEOUT_S:g} s") from error


def is_blocked() -> bool:
    """Return whether an earlier call is still inside PortAudio, so that a new one would have to wait."""
    return _worker.is_blocked


class Stream:
    """A running input stream that passes blocks of 24 samples to a compiled callback."""

    def __init__(self, device_index: int, latency_s: float, callback: StreamCallback) -> None:
        opened: list[Any] = []

        def start(sounddevice: Any) -> None:
            # The public stream classes wrap every callback in Python, which waits for the GIL.
            stream = sounddevice._StreamBase(
                "input",
                device=device_index,
                samplerate=callback.rate_hz,
                channels=callback.channels,
                dtype="float32",
                blocksize=BLOCK_SAMPLES,
                latency=latency_s,
                callback=sounddevice._ffi.cast("void *", callback.callback_address),
                userdata=sounddevice._ffi.cast("void *", callback.userdata_address),
            )
            stream.callback_owner = callback  # PortAudio holds raw addresses into it
            opened.append(stream)
            stream.start()

        self._opened = opened
        self._lock = threading.RLock()  # `has_ended` must not read a stream that another thread is freeing
        # A stream that is never closed must still stop before the callback's memory is freed.
        self._finalizer = weakref.finalize(self, _close_streams, opened)
        try:
            call(start)
        except BaseException:
            self.close()  # queued behind `start`, so it also closes a stream that opens after the timeout
            raise

    @property
    def has_ended(self) -> bool:
        """Whether PortAudio has stopped the stream. It does not for a device that only stalls."""
        with self._lock:
            return self._finalizer.alive and not self._opened[0].active

    def close(self) -> None:
        """Close the stream from any thread, waiting at most CLOSE_TIMEOUT_S."""
        with self._lock:
            self._finalizer()


def restart() -> None:
    """Make PortAudio enumerate devices again, unless that would close a stream that the program has open."""

    def reinitialize(sounddevice: Any) -> None:
        # Neither PortAudio nor sounddevice lists the open streams.
        streams = (item for item in gc.get_objects() if issubclass(type(item), sounddevice._StreamBase))
        if all(stream.closed for stream in streams):
            if sounddevice._initialized:
                sounddevice._terminate()
            sounddevice._initialize()

    call(reinitialize)


def _close_streams(streams: list[Any]) -> None:
    with contextlib.suppress(TimeoutError):
        _worker.call(lambda: [stream.close() for stream in streams], CLOSE_TIMEOUT_S)


def _load_sounddevice() -> Any:
    global _sounddevice
    if _sounddevice is None:
        try:
            import sounddevice
        except OSError as error:
            raise PortAudioFailure(
                "live input needs the PortAudio library: install the package libportaudio2 (Debian, Ubuntu,"
                " Raspberry Pi OS) or portaudio (Fedora, Arch, Homebrew, conda)"
            ) from error
        except Exception as error:  # its PortAudioError, which cannot be named when the import fails
            raise PortAudioFailure(f"PortAudio did not start: {error}") from error
        # Its own handler would run on the main thread, and hang on a blocked device.
        atexit.unregister(sounddevice._exit_handler)
        atexit.register(_terminate, sounddevice)
        _sounddevice = sounddevice
    return _sounddevice


def _terminate(sounddevice: Any) -> None:
    if not is_blocked():
        with contextlib.suppress(TimeoutError, RuntimeError):  # a forked child cannot start a thread at exit
            _worker.call(sounddevice._exit_handler, CALL_TIMEOUT_S)


def _initialize_com() -> None:
    """On Windows, set up COM for this thread. PortAudio does so only for the thread that loads it."""
    if windll := getattr(ctypes, "windll", None):
        windll.ole32.CoInitialize(None)
