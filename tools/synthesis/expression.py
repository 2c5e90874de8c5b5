"""Pitch and level curves of a sung or played line: glides, scoops, vibrato and swells."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ..data.signal_ops import draw_bernoulli, draw_log_uniform
from .score import Note
from .signals import Curve, generate_smooth_noise

CONTROL_FRAME_S = 0.01


def seconds_to_frames(time_s: float) -> int:
    return round(time_s / CONTROL_FRAME_S)


def midi_to_hz(pitch: float | Curve) -> Curve:
    return 440 * np.exp2((pitch - 69) / 12)


def generate_expression(
    rng: Generator, notes: list[Note], duration_s: float, expression_depth: float
) -> tuple[Curve, Curve]:
    """Return MIDI pitch and dB level per frame. `expression_depth` is 0 for exact pitch, 1 for a singer."""
    frame_count = seconds_to_frames(duration_s) + 1
    pitch = np.full(frame_count, notes[0].pitch, dtype=float)
    vibrato_depth = np.zeros(frame_count)
    level_db = np.zeros(frame_count)
    full_depth = rng.uniform(0.15, 0.9) if draw_bernoulli(rng, 0.65) else 0.05
    vibrato_delay_s = rng.uniform(0.05, 0.5)
    scoop_probability = rng.uniform(0, 0.6)
    for note in notes:
        span = slice(seconds_to_frames(note.start_s), None)
        elapsed_s = np.arange(len(pitch[span])) * CONTROL_FRAME_S
        progress = np.minimum(elapsed_s / note.duration_s, 1)
        offset = np.full(len(elapsed_s), rng.normal(0, 0.15))
        if draw_bernoulli(rng, scoop_probability):
            offset -= rng.uniform(0.5, 2.5) * np.exp(-elapsed_s / rng.uniform(0.03, 0.12))
        if draw_bernoulli(rng, 0.15):
            offset -= rng.uniform(0.5, 3) * np.exp(np.minimum(elapsed_s - note.duration_s, 0) / 0.06)
        pitch[span] = note.pitch + expression_depth * offset
        vibrato_depth[span] = full_depth * np.minimum(elapsed_s / vibrato_delay_s, 1) ** 2
        level_db[span] = rng.uniform(0, 4) * (np.sin(np.pi * progress) - 1) + rng.uniform(-5, 2) * progress
    glide_frames = 0.1 + expression_depth * draw_log_uniform(rng, 1.2, 4)
    vibrato_hz = rng.uniform(4.6, 6.8) * (1 + 0.06 * generate_smooth_noise(rng, frame_count, 2 * duration_s))
    vibrato = np.sin(2 * np.pi * CONTROL_FRAME_S * np.cumsum(vibrato_hz)) * ndimage.gaussian_filter1d(
        vibrato_depth, 3
    )
    pitch_jitter = rng.uniform(0.04, 0.16) * (
        generate_smooth_noise(rng, frame_count, 3 * duration_s)
        + 0.5 * generate_smooth_noise(rng, frame_count, 14 * duration_s)
    )
    pitch = ndimage.gaussian_filter1d(pitch, glide_frames) + expression_depth * (vibrato + pitch_jitter)
    level_db = ndimage.gaussian_filter1d(level_db, 3) + 2 * generate_smooth_noise(
        rng, frame_count, duration_s / 1.5
    )
    return pitch, level_db + 0.6 * generate_smooth_noise(
        rng, frame_count, 10 * duration_s
    ) + expression_depth * rng.uniform(0, 2) * vibrato
