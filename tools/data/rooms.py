"""Room impulse responses (RIRs), simulated or measured, at 16 kHz."""

from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import signal

from rtclf.chain.constants import RATE_HZ

from .decoding import SkippedFileLog, decode_files, find_files
from .signal_ops import Samples, Signal, db_to_amplitude, draw_log_uniform, seconds_to_samples

REFLECTION_DELAYS_S = (0.00125, 0.04)


def simulate_rir(
    rng: Generator, rt60_s: float, drr_db: float, *, reflection_count: int = 8, is_ideal: bool = False
) -> Samples:
    """Return an RIR of `rt60_s` seconds whose direct sound is 1.0 at sample 0.

    Args:
        rt60_s: Time in which the low frequencies of the diffuse tail decay by 60 dB; at least 0.05.
        drr_db: Direct-to-reverberant energy ratio. Early reflections count as reverberant.
        reflection_count: Number of discrete reflections in the first 40 ms.
        is_ideal: Give only a white, exponentially decaying tail. Otherwise the tail builds up over
            5 to 40 ms, and decays up to 2.5 times faster above a random crossover frequency.
    """
    if not rt60_s >= 0.05:
        raise ValueError(f"rt60_s must be at least 0.05 s, got {rt60_s}")
    time_s = np.arange(seconds_to_samples(rt60_s)) / RATE_HZ
    decay_db = -60 * time_s / rt60_s
    white = rng.standard_normal(len(time_s))
    if is_ideal:
        rir = white * db_to_amplitude(decay_db)
    else:
        bass = signal.lfilter(*signal.butter(1, draw_log_uniform(rng, 700, 4000), fs=RATE_HZ), white)
        treble_decay_db = decay_db / rng.uniform(0.4, 1)
        rir = bass * db_to_amplitude(decay_db) + (white - bass) * db_to_amplitude(treble_decay_db)
        rir *= np.minimum(time_s / rng.uniform(0.005, 0.04), 1)
        rir /= np.linalg.norm(rir)
        min_delay, max_delay = map(seconds_to_samples, REFLECTION_DELAYS_S)
        delays = rng.integers(min_delay, max_delay, reflection_count)
        rir[delays] += rng.normal(0, rng.uniform(0.05, 0.3), reflection_count)
    rir[0] = 0
    rir *= db_to_amplitude(-drr_db) / np.linalg.norm(rir)
    rir[0] = 1
    return rir.astype(np.float32)


def load_rirs(directory: str | Path) -> list[Samples]:
    """Decode the RIRs below `directory`, in path order. They keep their level and any leading delay."""
    skipped = SkippedFileLog()
    rirs = decode_files(find_files(Path(directory), skipped), skipped, 0.0)
    skipped.log()
    if not rirs:
        raise ValueError(f"{directory} holds no room responses")
    return list(rirs.values())


def apply_rir(samples: Signal, rir: Samples) -> Signal:
    """Convolve `samples` (n,) with `rir` and return the first n samples, in the dtype of `samples`."""
    return signal.oaconvolve(samples, rir.astype(samples.dtype))[: len(samples)]
