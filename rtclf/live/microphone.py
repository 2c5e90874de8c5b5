"""Estimates and utterances from a live input."""

import contextlib
import logging
import math
import numbers
import sys
import threading
import time
from collections import deque
from dataclasses import replace
from typing import Any, NoReturn, Self

from ..chain.constants import FRAME_S, RATE_HZ
from ..classifier import Classifier
from ..estimates import Estimates
from ..model.serialization import ModelSource, load_model
from ..sources import devices
from ..sources.devices import MicrophoneError
from .capture import DEFAULT_BUFFER_S, Capture, Losses, Timestamp
from .frame_batch import FrameBatch
from .stream_iterator import ChunkReader, StreamIterator
from .utterances import SpeechEvent, SpeechGate, Utterance, select_utterances

POLL_INTERVAL_S = FRAME_S  # bounds the latency; to wake the reader, the callback would need a system call
STALL_TIMEOUT_S = 1.5
FIRST_AUDIO_TIMEOUT_S = 2.4  # Bluetooth is slow to start
RETRY_INTERVAL_S = 0.5
SILENCE_WARNING_S = 3.0
WARNING_INTERVAL_S = 5.0
MIN_BUFFER_S, MAX_BUFFER_S = 1.0, 3600.0

logger = logging.getLogger("rtclf")


def listen(
    device: int | str | None = None,
    model: ModelSource = "default",
    *,
    reconnect: bool = False,
    duration_s: float | None = None,
    channel: int | None = None,
    buffer_s: float = DEFAULT_BUFFER_S,
    **classifier_options: Any,
) -> "Microphone":
    """Start classifying a sound input. Use the result in a `with` statement, and iterate over it.

    Args:
        device: An index, or words from the device's name and host API. None is the default input.
        model: "default", "kates", a path or a loaded Model.
        reconnect: Wait for a device that is unplugged or stalls, instead of raising MicrophoneError.
        duration_s: End the iteration when `time_s` reaches this.
        channel: The only channel to use, from 1. None downmixes all.
        buffer_s: How far the reader may fall behind before the oldest audio is skipped.
        **classifier_options: The keyword arguments of `Classifier`.
    """
    if duration_s is not None and not 0 < duration_s < math.inf:
        raise ValueError(f"duration_s must be a positive, finite number of seconds, got {duration_s}")
    if not MIN_BUFFER_S <= buffer_s <= MAX_BUFFER_S:
        raise ValueError(
            f"buffer_s must be in the range [{MIN_BUFFER_S:g}, {MAX_BUFFER_S:g}] s, got {buffer_s}"
        )
    options = {"model": load_model(model), **classifier_options}
    return Microphone(device, reconnect, duration_s, channel, buffer_s, options)


class Microphone:
    """A running input. `for` and `async for` wait for frames, and yield them as non-empty `Estimates`.

    Missing audio is a jump in `time_s` from one `Estimates` to the next. It is summed in `losses`, and
    logged as a warning on the logger "rtclf". With several loops or threads, each frame goes to one of them.
    """

    def __init__(
        self,
        query: int | str | None,
        reconnect: bool,
        duration_s: float | None,
        channel: int | None,
        buffer_s: float,
        classifier_options: dict[str, Any],
    ) -> None:
        self._frame_limit = sys.maxsize if duration_s is None else math.floor(duration_s / FRAME_S + 1e-6)
        self._reconnect, self._channel, self._buffer_s = reconnect, channel, buffer_s
        self._classifier_options = classifier_options
        self.losses, self._logged_losses = Losses(), Losses()
        self._polled_at_s = self._logged_at_s = -math.inf
        self._has_logged_silence = self._is_closed = self._is_retrying = False
        self._batches: deque[FrameBatch] = deque()
        self._failure: str | None = None
        self._speech_iterator: tuple[object, StreamIterator[Any]] | None = None
        self._lock = threading.RLock()  # `close` does not take it

        self._open_device(query, previous_end=None)
        self.schema = self.capture.schema
        is_index = str(query).isdecimal()  # indices change when devices are added or removed
        self._query = f"{self.device.name}, {self.device.host_api}" if is_index else query
        while not (self.capture.received_count or self._failure):
            time.sleep(self._get_delay_s())
            self._poll_device()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Estimates:
        while not len(estimates := self._read_batch().estimates):
            pass
        return estimates

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Estimates:
        while not len(estimates := (await self._read_batch_async()).estimates):
            pass
        return estimates

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Microphone owns an open device, so it cannot be copied or pickled")

    def iter_utterances(self, **options: Any) -> StreamIterator[Utterance]:
        """Return an iterator, for `for` or `async for`, over each utterance once `min_silence_s` has passed.

        `options` are those of `UtteranceDetector`. A second call with the same options resumes the first.
        """
        return self._get_speech_iterator(select_utterances, options)

    def iter_speech_events(self, **options: Any) -> StreamIterator[SpeechEvent]:
        """Like `iter_utterances`, but yield an event at each start and at each end."""
        return self._get_speech_iterator(list, options)

    def close(self) -> None:
        """Release the device and end the iteration. Any thread may call this, and it never hangs."""
        self._is_closed = True
        self._stream.close()
        self._log_losses()

    def _get_speech_iterator(self, select: Any, options: dict[str, Any]) -> StreamIterator[Any]:
        if self._speech_iterator is None or self._speech_iterator[0] != (select, options):
            gate = SpeechGate(self.schema, **options)
            reader = ChunkReader(self._read_batch, self._read_batch_async)
            iterator = StreamIterator(
                reader, lambda batch: select(gate.push(batch)), lambda: select(gate.flush())
            )
            self._speech_iterator = (select, options), iterator
        return self._speech_iterator[1]

    def _read_batch(self) -> FrameBatch:
        while not self._is_closed:
            time.sleep(self._get_delay_s())
            if self._failure and not self._batches:
                self._handle_failure()
            elif batch := self._pop_batch():
                return batch
        raise StopIteration

    async def _read_batch_async(self) -> FrameBatch:
        import asyncio  # only asynchronous programs pay for this import

        while not self._is_closed:
            await asyncio.sleep(self._get_delay_s())
            if self._failure and not self._batches:
                await asyncio.to_thread(self._handle_failure)
            elif batch := self._pop_batch():
                return batch
        raise StopAsyncIteration

    def _get_delay_s(self) -> float:
        """Return the time until the next poll or connection attempt is due."""
        interval_s = RETRY_INTERVAL_S if self._is_retrying else POLL_INTERVAL_S
        return 0.0 if self._batches else max(0.0, self._polled_at_s + interval_s - time.monotonic())

    def _pop_batch(self) -> FrameBatch | None:
        with self._lock:
            if not (self._batches or self._failure or self._is_closed):
                self._poll_device()
            if not self._batches:
                return None
            batch = self._batches.popleft()
        if len(batch.samples) and batch.first_frame + len(batch.samples) >= self._frame_limit:
            self.close()
            count = max(0, self._frame_limit - batch.first_frame)
            return FrameBatch(batch.first_frame, batch.estimates[:count], batch.samples[:count], is_last=True)
        return batch

    def _open_device(self, query: int | str | None, previous_end: Timestamp | None) -> None:
        device = devices.find_input(query)
        rate_hz, channels = devices.choose_format(device)
        channel = self._channel
        if channel is not None and not (isinstance(channel, numbers.Integral) and 1 <= channel <= channels):
            error_type = MicrophoneError if previous_end else ValueError
            raise error_type(
                f"channel must be in the range [1, {channels}] for {device.name!r}, got {channel!r}"
            )
        classifier = Classifier(RATE_HZ, 1, **self._classifier_options)
        capture = Capture(
            classifier,
            rate_hz,
            channels,
            self.losses,
            channel=channel,
            buffer_s=self._buffer_s,
            previous_end=previous_end,
        )
        self._stream = devices.open_stream(device, capture)
        self.device, self.rate_hz, self.capture, self._idle_s = device, rate_hz, capture, 0.0

    def _poll_device(self) -> None:
        now_s, received_count = time.monotonic(), self.capture.received_count
        self._batches.extend(self.capture.read())
        # The cap keeps the time that this process was suspended from counting as a stall.
        elapsed_s, self._polled_at_s = min(now_s - self._polled_at_s, 0.2), now_s
        self._idle_s = self._idle_s + elapsed_s if self.capture.received_count == received_count else 0.0
        if self._idle_s > 0.1 and self._stream.has_ended:
            self._record_failure("was disconnected")
        elif self._idle_s > (STALL_TIMEOUT_S if received_count else FIRST_AUDIO_TIMEOUT_S):
            self._record_failure(f"has sent no audio for {self._idle_s:.1f} s")
        if now_s - self._logged_at_s > WARNING_INTERVAL_S and self.losses != self._logged_losses:
            self._log_losses()
        if not self._has_logged_silence and self.capture.silent_s > SILENCE_WARNING_S:
            self._has_logged_silence = True
            logger.warning(
                "the input %r sends exact silence: check that it is not muted, and that this program or its"
                " terminal has microphone permission in the system's privacy settings",
                self.device.name,
            )

    def _record_failure(self, problem: str) -> None:
        self._batches.extend(self.capture.read(is_final=True))
        self._failure = f"the input {self.device.name!r} {problem}"

    def _handle_failure(self) -> None:
        """Raise the failure, or take the next step of reconnecting."""
        with self._lock:
            if self._is_closed or not self._failure:
                return
            if self._is_retrying:
                self._retry_connection()
            # PortAudio cannot disconnect from a JACK server that has quit, and so cannot join the next one.
            elif not self._reconnect or (self._stream.has_ended and self.device.host_api.startswith("JACK")):
                self.close()
                raise MicrophoneError(self._failure)
            else:
                if self.capture.received_count or not self.losses.disconnections:  # else a failed attempt
                    self.losses.disconnections += 1
                    logger.warning("%s; waiting for it", self._failure)
                self._stream.close()
                self._is_retrying = True
            self._polled_at_s = time.monotonic()

    def _retry_connection(self) -> None:
        end, previous_name = self.capture.end, self.device.name
        remaining_s = self._frame_limit * FRAME_S - end.time_s
        if self.capture.clock.read_s() - end.clock_s >= remaining_s:
            self.losses.lost_s += max(0.0, remaining_s)
            self._is_closed = True
        else:
            with contextlib.suppress(MicrophoneError):
                devices.refresh_inputs()
                self._open_device(self._query, previous_end=end)
                self._failure, self._is_retrying = None, False
        if self.device.name != previous_name:
            logger.warning("the input is now %r instead of %r", self.device.name, previous_name)
        if self._is_closed:
            self.close()  # another thread's call may have come before the new stream

    def _log_losses(self) -> None:
        current, previous = self.losses, self._logged_losses
        self._logged_losses, self._logged_at_s = replace(current), time.monotonic()
        if current.overflows > previous.overflows or current.lost_s > previous.lost_s:
            logger.warning(
                "the input lost %.3f s of audio (overflows: %d)",
                current.lost_s - previous.lost_s,
                current.overflows - previous.overflows,
            )
        if current.skipped_s > previous.skipped_s:
            logger.warning(
                "%.3f s of audio was not read in time and was skipped", current.skipped_s - previous.skipped_s
            )
        if current.bad_samples > previous.bad_samples:
            logger.warning(
                "the input sent %d samples that are not finite or are far too large; they were replaced by 0",
                current.bad_samples - previous.bad_samples,
            )
