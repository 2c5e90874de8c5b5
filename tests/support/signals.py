"""Seeded test signals."""

import numpy as np


def make_test_signal(duration_s, seed=0, rate_hz=16_000):
    """Notes, a gliding voice and bursts of noise, so that every feature varies."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    notes_hz = 220 * 2 ** (rng.integers(0, 24, int(duration_s * 3) + 1) / 12)
    phase = 2 * np.pi * np.cumsum(notes_hz[(time_s * 3).astype(int)]) / rate_hz
    glide = 2 * np.pi * np.cumsum(140 + 40 * np.sin(5 * time_s)) / rate_hz
    voice = sum(np.sin(k * glide) / k for k in range(1, 20)) * np.maximum(np.sin(20 * time_s), 0)
    noise = rng.standard_normal(len(time_s)) * (0.02 + 0.5 * (np.sin(3 * time_s + seed) > 0.5))
    return (0.05 * (np.sin(phase) + 0.5 * np.sin(3 * phase) + voice + noise)).astype(np.float32)
