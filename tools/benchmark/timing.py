"""Timing: jobs are interleaved with the baseline, and each keeps its minimum over several rounds."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import webrtcvad

from rtclf.chain.constants import RATE_HZ

from ..data.signal_ops import Samples

Key = TypeVar("Key")
Job = Callable[[], object]

BASELINE_FRAME_SAMPLES = 480
BASELINE_UNIT = "× baseline"
# Windows counts CPU time in steps of 16 ms, which is longer than most of these jobs.
cpu_clock = time.perf_counter if sys.platform == "win32" else time.process_time


@dataclass(frozen=True)
class Row:
    """One measurement. Without a `value`, `note` says why it failed.

    `target` is a budget for regression checks, and appears only in the JSON report. `real_time_factor` is
    CPU time over audio duration.
    """

    name: str
    value: float | None
    unit: str = ""
    target: float | None = None
    note: str = ""
    at_least: bool = False
    real_time_factor: float | None = None

    @property
    def is_met(self) -> bool | None:
        if self.value is None or self.target is None:
            return None
        return self.value >= self.target if self.at_least else self.value <= self.target


def convert_to_pcm(samples: Samples) -> np.ndarray:
    """Return little-endian 16-bit samples."""
    return np.clip(np.round(samples * 32768), -32768, 32767).astype("<i2")


def make_baseline_job(samples: Samples) -> tuple[Job, float]:
    """Return a job that calls WebRTC's voice detector on each 30 ms frame, and its seconds of audio."""
    frame_count = len(samples) // BASELINE_FRAME_SAMPLES
    pcm = convert_to_pcm(samples[: frame_count * BASELINE_FRAME_SAMPLES])
    frames = [frame.tobytes() for frame in pcm.reshape(frame_count, -1)]
    is_speech = webrtcvad.Vad().is_speech

    def detect_speech() -> None:
        for frame in frames:
            is_speech(frame, RATE_HZ)

    return detect_speech, len(pcm) / RATE_HZ


def measure_min_seconds(
    jobs: Mapping[Key, Job], round_count: int, clock: Callable[[], float] = cpu_clock
) -> dict[Key, float]:
    """Return each job's minimum time. Jobs are interleaved, so that a load spike affects them all."""
    min_s = dict.fromkeys(jobs, np.inf)
    for _ in range(round_count):
        for key, job in jobs.items():
            start_s = clock()
            job()
            min_s[key] = min(min_s[key], clock() - start_s)
    return min_s


def run_python(*arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    """Run this interpreter as a child process, and raise OSError if it fails."""
    command = [sys.executable, "-P", *map(str, arguments)]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2]
        raise OSError(f"{' '.join(command[2:])} ended with status {result.returncode}: {reason}")
    return result
