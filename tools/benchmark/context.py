"""What every measurement uses: the model, audio of any length, a temporary directory and the baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from rtclf.chain.constants import RATE_HZ

from ..data.signal_ops import Samples
from .timing import BASELINE_UNIT, Job, Row, convert_to_pcm, make_baseline_job, measure_min_seconds

LOOP_S = 60
LONG_S = 600
HOUR_S = 3600
FILE_RATES_HZ = {"wav": 16_000, "flac": 48_000, "mp3": 44_100}
MP3_COMPRESSION_LEVEL = (320 - 128) / (320 - 32)  # 128 kb/s: libsndfile maps 0 to 1 onto 320 to 32


@dataclass(frozen=True)
class BenchmarkContext:
    model: str
    samples: Samples
    directory: Path
    is_quick: bool
    baseline_factors: list[float] = field(default_factory=list)  # every measured real-time factor

    def select_size(self, full: int, quick: int) -> int:
        return quick if self.is_quick else full

    def make_audio(self, duration_s: float, rate_hz: int = RATE_HZ) -> Samples:
        """Return `samples`, looped or cut to `duration_s` and resampled to `rate_hz`."""
        samples = self.samples[: round(duration_s * RATE_HZ)]
        if rate_hz != RATE_HZ:
            samples = soxr.resample(samples, RATE_HZ, rate_hz)
        return np.resize(samples, round(duration_s * rate_hz))

    def measure_jobs(self, jobs: Mapping[str, tuple[Job, float]], round_count: int = 25) -> list[Row]:
        """Time named jobs, each given with its seconds of audio, relative to the interleaved baseline."""
        jobs = {**jobs, "baseline": make_baseline_job(self.make_audio(LOOP_S))}
        # The first round is the warm-up, which the minimum ignores.
        min_s = measure_min_seconds(
            {name: job for name, (job, _) in jobs.items()}, self.select_size(round_count, 2)
        )
        factors = {name: min_s[name] / duration_s for name, (_, duration_s) in jobs.items()}
        self.baseline_factors.append(baseline := factors.pop("baseline"))
        return [
            Row(name, factor / baseline, BASELINE_UNIT, real_time_factor=factor)
            for name, factor in factors.items()
        ]

    def get_baseline_factor(self) -> float:
        """Return the baseline's minimum real-time factor in this run."""
        if not self.baseline_factors:
            self.measure_jobs({})
        return min(self.baseline_factors)

    def make_file(self, suffix: str, duration_s: int) -> Path:
        """Return the path of a mono recording that loops at most LOOP_S of `samples`. It is written once."""
        path = self.directory / f"{duration_s}s.{suffix}"
        if path.exists():
            return path
        rate_hz, repeat_count = FILE_RATES_HZ[suffix], max(1, duration_s // LOOP_S)
        loop = self.make_audio(min(duration_s, LOOP_S), rate_hz)
        if suffix == "mp3":
            # Concatenated packets are a valid file, and repeating them saves half a minute of encoding.
            soundfile.write(
                path, loop, rate_hz, compression_level=MP3_COMPRESSION_LEVEL, bitrate_mode="CONSTANT"
            )
            with av.open(path) as container:
                packets = b"".join(map(bytes, container.demux()))
            path.write_bytes(packets * repeat_count)
        else:
            with soundfile.SoundFile(path, "w", rate_hz, 1, "PCM_16") as file:
                for pcm in [convert_to_pcm(loop)] * repeat_count:
                    file.write(pcm)
        return path
