"""Vocals mixed and mastered over accompaniments."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import signal

from rtclf.chain.constants import RATE_HZ

from ..data.signal_ops import choose_option, draw_bernoulli, draw_log_uniform
from . import backings
from .effects import add_echo, add_reverberation, apply_mastering, apply_overdrive, compress_dynamics
from .score import MAJOR, draw_arrangement
from .signals import Waveform, apply_high_pass, apply_spectral_tilt, mix_layers
from .singing import synthesize_rap, synthesize_singing
from .sources import Sources


def _mix_vocal(
    rng: Generator, vocal: Waveform, backing: Waveform, beat_s: float, max_vocal_db: float = 4
) -> Waveform:
    vocal = apply_spectral_tilt(
        rng, apply_high_pass(vocal, rng.uniform(80, 220)), rng.uniform(-1, 3), 1.5, 1500
    )
    vocal = compress_dynamics(vocal, rng.uniform(-4, 6), rng.uniform(2, 6), draw_log_uniform(rng, 0.05, 0.3))
    if draw_bernoulli(rng, 0.15):
        vocal = apply_overdrive(vocal, rng.uniform(-8, 4))
    if draw_bernoulli(rng, 0.35):
        vocal = add_echo(vocal, beat_s * choose_option(rng, (0.25, 0.5, 0.75, 1)), rng.uniform(-18, -9))
    vocal = add_reverberation(rng, vocal, draw_log_uniform(rng, 0.6, 2.5), rng.uniform(-22, -5))
    return apply_mastering(rng, mix_layers(rng, (backing, 0, 0), (vocal, -6, max_vocal_db)))


def _generate_song(
    rng: Generator, duration_s: float, sources: Sources, backing: backings.Backing, max_vocal_db: float
) -> Waveform:
    arrangement, accompaniment = backing(rng, duration_s)
    vocal = synthesize_singing(
        rng, sources, arrangement, draw_log_uniform(rng, 0.17, 0.45), choose_option(rng, (1, 1, 1, 2, 2, 3))
    )
    return _mix_vocal(rng, vocal, accompaniment, arrangement.beat_s, max_vocal_db)


def generate_pop_song(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    return _generate_song(
        rng,
        duration_s,
        sources,
        choose_option(rng, (backings.generate_pop_backing,) * 3 + (backings.generate_beat_backing,)),
        4,
    )


def generate_rock_song(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    return _generate_song(rng, duration_s, sources, backings.generate_rock_backing, 2)


def generate_acoustic_song(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    options = (backings.generate_ballad_backing, backings.generate_folk_backing) * 2 + (
        backings.generate_jazz_backing,
    )
    return _generate_song(rng, duration_s, sources, choose_option(rng, options), 9)


def estimate_major_key(music: Waveform) -> int:
    """Return the pitch class (0 for C) of the major scale whose notes have the most spectral magnitude."""
    frequencies_hz, power = signal.welch(music, RATE_HZ, nperseg=4096)
    in_band = (frequencies_hz > 120) & (frequencies_hz < 2000)
    classes = np.round(69 + 12 * np.log2(frequencies_hz[in_band] / 440)).astype(int) % 12
    strength = np.bincount(classes, np.sqrt(power[in_band]), 12)
    return int(np.argmax([strength[(tonic + np.array(MAJOR)) % 12].sum() for tonic in range(12)]))


def generate_overdub(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Singing in the key of a training recording, but not in its tempo."""
    music = sources.draw_excerpt(rng, "music", duration_s)
    arrangement = replace(draw_arrangement(rng, duration_s), tonic=estimate_major_key(music), scale=MAJOR)
    vocal = synthesize_singing(
        rng, sources, arrangement, draw_log_uniform(rng, 0.22, 0.5), choose_option(rng, (1, 1, 2))
    )
    return _mix_vocal(rng, vocal, music, arrangement.beat_s)


def generate_rap_song(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    arrangement, beat = backings.generate_beat_backing(rng, duration_s)
    return _mix_vocal(rng, synthesize_rap(rng, sources, arrangement), beat, arrangement.beat_s, 0)
