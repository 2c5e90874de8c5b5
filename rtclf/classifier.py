"""The streaming classifier."""

import copy
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from numpy import dtype, empty, ndarray  # Python does not cache lookups in the numpy module
from numpy.typing import ArrayLike

from .audio.conversion import MonoConverter
from .audio.validation import Floats, validate_samples
from .chain.api import ERROR_INVALID_SAMPLE
from .chain.constants import FRAME_SAMPLES, RANGE_DB, RATE_HZ
from .estimates import Estimates
from .model.layers import check_range
from .model.packing import pack_model
from .model.schema import DEFAULT_QUIET_DBFS, DEFAULT_WITHIN_DB, OutputSchema
from .model.serialization import ModelSource, load_model
from .model.spec import Model
from .stream import SHORT_CALL_SAMPLES, Stream, load_process_entry

DEFAULT_QUIET_DB_SPL = 40.0  # above a quiet room, and below soft speech at a metre

_FLOAT32 = dtype("float32")

Result = TypeVar("Result")


def _resolve_quiet_dbfs(quiet_dbfs: float | None, full_scale_db_spl: float | None) -> float:
    if full_scale_db_spl is not None:
        check_range("full_scale_db_spl", full_scale_db_spl, 0, 250, " dB")
    if quiet_dbfs is None:
        return DEFAULT_QUIET_DBFS if full_scale_db_spl is None else DEFAULT_QUIET_DB_SPL - full_scale_db_spl
    check_range("quiet_dbfs", quiet_dbfs, -200, 200, " dB")
    return quiet_dbfs


class StreamProcessor(Generic[Result]):
    """What Classifier and FrontEnd share: conversion, the kernel call, locking and copying."""

    _extras: ClassVar[int] = 0  # the kernel's optional columns

    def __init__(
        self,
        sample_rate: float,
        channels: int = 1,
        model: ModelSource = "default",
        *,
        quiet_dbfs: float | None = None,
        within_db: float = DEFAULT_WITHIN_DB,
        full_scale_db_spl: float | None = None,
        low_latency: bool = False,
    ) -> None:
        converter = MonoConverter(sample_rate, channels, low_latency)
        quiet_dbfs = _resolve_quiet_dbfs(quiet_dbfs, full_scale_db_spl)
        if not 0 < within_db < RANGE_DB:
            raise ValueError(f"within_db must be in the range (0, {RANGE_DB:g}) dB, got {within_db}")
        model = load_model(model)
        schema = OutputSchema.from_model(
            model, full_scale_db_spl=full_scale_db_spl, quiet_dbfs=quiet_dbfs, within_db=within_db
        )
        self._open_stream(model, schema, converter)

    def _open_stream(self, model: Model, schema: OutputSchema, converter: MonoConverter) -> None:
        self.model, self.schema, self._converter = model, schema, converter
        self.sample_rate, self.channels = converter.sample_rate, converter.channels
        self._stream = stream = Stream(pack_model(model), schema.quiet_dbfs, schema.within_db, self._extras)
        self._kernel, self._address, self._pending_count = (
            load_process_entry(),
            stream.address,
            stream.pending_count,
        )
        # Held by long calls and around the converter. Reentrant, so that a signal handler cannot deadlock.
        self._lock = threading.RLock()
        self._row_floats, self._make_result = self._describe_rows()
        self._empty_table = empty((0, self._row_floats), _FLOAT32)
        self._empty_result = self._make_result(schema, self._empty_table.view(), 0)
        # float32 arrays with these strides are already what the kernel reads.
        is_native = self.sample_rate == RATE_HZ and self.channels == 1
        self._vector_strides = (4,) if is_native else None
        self._column_strides = (4, 4) if is_native else None

    def _describe_rows(self) -> tuple[int, Callable[[OutputSchema, Floats, int], Result]]:
        """Return the floats in a row, and a function of (schema, rows, first frame) that makes the result."""
        raise NotImplementedError

    @property
    def stream(self) -> Stream:
        """The kernel's memory, for compiled callers."""
        return self._stream

    def process(self, samples: ArrayLike) -> Result:
        """Take any number of samples, and return the frames that they complete.

        samples: (n,) or (n, channels); floats, or 8, 16 or 32-bit integer PCM. Invalid samples raise
        ValueError and leave the stream unchanged.
        """
        if type(samples) is ndarray and samples.dtype is _FLOAT32:
            if (strides := samples.strides) == self._column_strides and samples.shape[1] == 1:
                samples, strides = samples.ravel(), (4,)
            if strides == self._vector_strides:
                # Taking the lock would cost a quarter of a short call, so the kernel detects contention.
                if len(samples) <= SHORT_CALL_SAMPLES and (result := self._call_kernel(samples)) is not None:
                    return result
                with self._lock:
                    return self._retry_kernel(samples)
        with self._lock:
            return self._retry_kernel(self._converter.process(samples))

    def flush(self) -> Result:
        """At the end of a recording, return the last few frames, which the resampler has delayed."""
        with self._lock:
            return self._retry_kernel(self._converter.flush())

    def reset(self) -> None:
        """Discard all state, and count time from zero again."""
        with self._lock:
            self._stream.reset()
            self._converter.reset()

    def _call_kernel(self, mono: Floats) -> Result | None:
        """Return None, with the stream unchanged, if another thread's call came between or is running."""
        if frame_count := (self._pending_count[0] + len(mono)) // FRAME_SAMPLES:
            table = empty((frame_count, self._row_floats), _FLOAT32)
            if (status := self._kernel(self._address, mono, table)) >= 0:
                return self._make_result(self.schema, table, status)
        elif (status := self._kernel(self._address, mono, self._empty_table)) >= 0:
            return self._empty_result
        if status == ERROR_INVALID_SAMPLE:
            validate_samples(mono)
        return None

    def _retry_kernel(self, mono: Floats) -> Result:
        while (result := self._call_kernel(mono)) is None:
            pass
        return result

    def __getstate__(self) -> tuple[Any, ...]:
        with self._lock:
            return self.model, self.schema, copy.deepcopy(self._converter), self._stream.save_snapshot()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *arguments, snapshot = state
        self._open_stream(*arguments)
        if snapshot:
            self._stream.restore_snapshot(snapshot)


class Classifier(StreamProcessor[Estimates]):
    """Estimates, for every 12 ms of one stream, each class's level, speech activity, tags and the scene.

    sample_rate: in Hz, from 8000 to 192 000.
    channels: from 1 to 64.
    model: "default", "kates", a path or a loaded Model.
    quiet_dbfs: the scene is quiet below this level. None means −60 dBFS or, with a calibration, 40 dB SPL.
    within_db: speech is "in" a background when each is within this many dB of the other.
    full_scale_db_spl: the calibration: the sound pressure level of a signal with an RMS of 1.
    low_latency: halves the resampler's delay at 44.1 kHz and above, at a higher CPU cost.

    How the input is cut into calls never changes the result. Calls from several threads are serialised.
    A copy or a pickle continues independently from the same state.
    """

    def _describe_rows(self) -> tuple[int, Callable[[OutputSchema, Floats, int], Estimates]]:
        return self.schema.row_floats, Estimates
