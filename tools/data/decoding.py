"""Find and decode the files below a directory, and log the unusable ones."""

import logging
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from rtclf.chain.constants import RATE_HZ
from rtclf.sources.discovery import walk_files

from .signal_ops import Samples

logger = logging.getLogger("rtclf")

MIN_DURATION_S = 0.5
SILENT_DBFS = -80.0
LEVEL_BLOCK_SAMPLES = RATE_HZ // 10
MAX_LOGGED_PER_REASON = 10
MAX_BUFFERED_CHUNKS = 64  # of at most 1 MB each
SAMPLE_BYTES = np.dtype(np.float32).itemsize


class _StorageError(OSError):
    """The temporary file cannot be written, which unlike an unreadable recording ends the run."""


class SkippedFileLog:
    """Collects skipped files by reason, so that 1000 transcripts do not hide one corrupt recording."""

    def __init__(self) -> None:
        self._details: dict[str, list[str]] = defaultdict(list)

    def add(self, reason: str, detail: object) -> None:
        self._details[reason].append(str(detail))

    def log(self) -> None:
        for reason, details in sorted(self._details.items()):
            for detail in sorted(details)[:MAX_LOGGED_PER_REASON]:
                logger.warning("left out (%s): %s", reason, detail)
            if len(details) > MAX_LOGGED_PER_REASON:
                logger.warning("left out (%s): %d more", reason, len(details) - MAX_LOGGED_PER_REASON)


def find_files(directory: Path, skipped: SkippedFileLog) -> list[Path]:
    """Return the visible files at any depth below `directory`, sorted by path."""
    return sorted(map(Path, walk_files(directory, skipped.add)))


def find_audible_blocks(samples: Samples) -> NDArray[np.bool_]:
    """Return whether the variance of each 0.1 s block exceeds SILENT_DBFS, so a DC offset is silent."""
    size = min(LEVEL_BLOCK_SAMPLES, len(samples))
    blocks = samples[: len(samples) - len(samples) % size].reshape(-1, size)
    parts = np.array_split(blocks, 1 + len(blocks) // 1000)  # `var` copies its input
    return np.concatenate([part.var(axis=1) for part in parts]) > 10 ** (SILENT_DBFS / 10)


def _find_skip_reason(samples: Samples, min_duration_s: float) -> str | None:
    if len(samples) <= min_duration_s * RATE_HZ:
        return f"too short, {min_duration_s:g} s or less"
    if not find_audible_blocks(samples).any():
        return f"silent, below {SILENT_DBFS:g} dBFS throughout"
    return None


def _get_temporary_directory() -> str | None:
    # Many Linux systems keep /tmp in memory, and reserve /var/tmp for large files.
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else None


def decode_files(
    paths: Sequence[Path], skipped: SkippedFileLog, min_duration_s: float = MIN_DURATION_S
) -> dict[Path, Samples]:
    """Decode the usable files to 16 kHz, in the order given.

    The arrays are read-only views of one anonymous temporary file (230 MB an hour), which the system pages in
    as needed and removes with the last view. A corpus can therefore be far larger than memory.
    """
    from rtclf.sources.files import read_chunks  # training on decoded audio needs no PyAV or soxr

    lock = threading.Lock()
    spans: dict[Path, slice] = {}
    temporary_directory = _get_temporary_directory() or tempfile.gettempdir()

    def append_chunks(chunks: Iterable[Samples]) -> slice:
        start = store.tell()
        for chunk in chunks:
            try:
                store.write(np.ascontiguousarray(chunk).data)
                store.flush()
            except OSError as error:
                raise _StorageError(
                    f"cannot keep the decoded audio in {temporary_directory} ({error.strerror}): "
                    "set TMPDIR to a directory with 230 MB free for each hour of audio"
                ) from error
        return slice(start // SAMPLE_BYTES, store.tell() // SAMPLE_BYTES)

    def decode_file(path: Path) -> None:
        try:
            chunks = read_chunks(path)
            head = list(islice(chunks, MAX_BUFFERED_CHUNKS))
            with lock:  # only a long recording decodes its remainder while it holds the lock
                spans[path] = append_chunks(chain(head, chunks))
        except _StorageError:
            raise
        except (ValueError, OSError) as error:
            with lock:
                skipped.add("not readable as audio", error if path.name in str(error) else f"{path}: {error}")

    with tempfile.TemporaryFile(dir=temporary_directory) as store:
        pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        try:
            results = pool.map(decode_file, paths)
            for _ in tqdm(results, "decoding", len(paths), leave=False, unit="file", disable=None):
                pass
        finally:
            pool.shutdown(cancel_futures=True)
        if not spans:
            return {}
        try:
            audio = np.asarray(np.memmap(store, np.float32, "r"))
        except OSError as error:
            raise OSError(
                f"cannot map {store.tell() / 1e6:.0f} MB of decoded audio ({error.strerror})"
            ) from error
    recordings = {}
    for path in filter(spans.__contains__, paths):
        if reason := _find_skip_reason(audio[spans[path]], min_duration_s):
            skipped.add(reason, path)
        else:
            recordings[path] = audio[spans[path]]
    return recordings
