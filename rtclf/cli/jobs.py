"""Several files at a time. Workers only classify; their results are spooled to disk and read back in order.

The writers therefore see exactly what they would from a single job, and memory stays flat.
"""

import logging
import multiprocessing
import os
import pickle
import shutil
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from .signals import STOP_SIGNALS

logger = logging.getLogger("rtclf")

Item = TypeVar("Item")

FILES_AHEAD_PER_JOB = 16  # keeps workers busy behind one long file, and bounds the spool
MAX_JOBS = 61  # Windows can wait on no more processes

_read_file: Callable[[str], Iterator[Any]]  # set once in each worker, so that the model is sent once


@contextmanager
def read_ahead(
    read_file: Callable[[str], Iterator[Item]], paths: Sequence[str], job_count: int
) -> Iterator[Iterator[Iterator[Item]]]:
    """Yield the equivalent of `map(read_file, paths)`, computed by `job_count` processes.

    `read_file` and its items must be picklable. Its log records and its ValueError are replayed in order.
    """
    job_count = min(job_count, len(paths), MAX_JOBS)
    stop_receiver, stop_sender = multiprocessing.Pipe(duplex=False)
    with (
        stop_receiver,
        stop_sender,
        tempfile.TemporaryDirectory(prefix="rtclf-") as spool_directory,
        ProcessPoolExecutor(
            job_count,
            initializer=_initialize_worker,
            initargs=(read_file, logger.getEffectiveLevel(), stop_receiver, spool_directory),
        ) as pool,
    ):

        def iter_results() -> Iterator[Iterator[Item]]:
            pending: deque[Future[Path]] = deque()
            for index, path in enumerate(paths):
                pending.append(pool.submit(_write_spool, path, Path(spool_directory, str(index))))
                if len(pending) > FILES_AHEAD_PER_JOB * job_count:
                    yield _replay_spool(pending.popleft().result())
            while pending:
                yield _replay_spool(pending.popleft().result())

        try:
            yield iter_results()
        except BaseException as error:
            stop_sender.send_bytes(b"stop")  # otherwise the pool's shutdown would wait for every pending file
            if isinstance(error, BrokenProcessPool):
                raise OSError("a worker process was killed; try fewer --jobs") from error
            raise


def _initialize_worker(
    read_file: Callable[[str], Iterator[Any]], log_level: int, stop_receiver: Connection, spool_directory: str
) -> None:
    global _read_file
    _read_file = read_file
    for number in STOP_SIGNALS:  # only the parent handles Ctrl-C
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    logger.setLevel(log_level)
    logger.propagate = False
    threading.Thread(target=_exit_with_parent, args=(stop_receiver, spool_directory), daemon=True).start()


def _exit_with_parent(stop_receiver: Connection, spool_directory: str) -> None:
    """End this worker when the parent says so or dies. A parent that was killed cannot remove the spool."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    if parent.sentinel in wait([stop_receiver, parent.sentinel]):
        for _ in range(FILES_AHEAD_PER_JOB):  # a queued task may add a file during the removal
            shutil.rmtree(spool_directory, ignore_errors=True)
    os._exit(1)


class _Spool:
    """A file of pickled items, with the interface that QueueHandler needs."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def put_nowait(self, item: object) -> None:
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)


def _write_spool(path: str, spool_path: Path) -> Path:
    """Save a file's items, log records and error, in the order in which they arise."""
    with spool_path.open("wb") as file:
        spool: Any = _Spool(file)
        logger.handlers = [QueueHandler(spool)]
        try:
            for item in _read_file(path):
                spool.put_nowait(item)
        except ValueError as error:
            spool.put_nowait(error)
        finally:
            logger.handlers = []
    return spool_path


def _replay_spool(spool_path: Path) -> Iterator[Any]:
    try:
        with spool_path.open("rb") as file:
            while file.peek(1):
                item = pickle.load(file)  # written by our own worker, in a directory private to this user
                if isinstance(item, ValueError):
                    raise item
                if isinstance(item, logging.LogRecord):
                    logger.handle(item)
                else:
                    yield item
    finally:
        spool_path.unlink(missing_ok=True)
