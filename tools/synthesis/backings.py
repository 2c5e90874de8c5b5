"""Accompaniments by genre. Each generator returns its arrangement too, so that a lead part can follow it."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ..data.signal_ops import choose_option, draw_bernoulli
from . import parts
from .effects import (
    apply_hall,
)
from .players import (
    GUITARS,
    JAZZ_KITS,
    PIANOS,
    PLUCKED,
    play_drums,
    play_electric_guitar,
    play_harmony,
    play_part,
    play_rhythm_section,
)
from .score import TRADITIONAL_SCALES, Arrangement, draw_arrangement
from .signals import (
    Waveform,
    make_time_axis,
    mix_layers,
)

Backing = Callable[[Generator, float], tuple[Arrangement, Waveform]]


def generate_rock_backing(rng: Generator, duration_s: float) -> tuple[Arrangement, Waveform]:
    arrangement = draw_arrangement(rng, duration_s, (80, 185), swing=choose_option(rng, (0, 0, 0, 0, 0.3)))
    second = choose_option(rng, (play_electric_guitar, play_harmony))(rng, arrangement)
    guitars = apply_hall(
        rng, mix_layers(rng, (play_electric_guitar(rng, arrangement), 0, 0), (second, -9, 0))
    )
    return arrangement, mix_layers(
        rng, (play_rhythm_section(rng, arrangement, False), 0, 0), (guitars, -6, 3)
    )


def generate_pop_backing(rng: Generator, duration_s: float) -> tuple[Arrangement, Waveform]:
    arrangement = draw_arrangement(rng, duration_s, (70, 135))
    dance = draw_bernoulli(rng, 0.35)
    harmony = apply_hall(
        rng,
        mix_layers(rng, (play_harmony(rng, arrangement), 0, 0), (play_harmony(rng, arrangement), -9, 0)),
    )
    if dance:  # the bass drum ducks the rest
        beats = np.interp(
            make_time_axis(duration_s),
            arrangement.step_times_s[::4],
            np.arange(len(arrangement.step_times_s[::4])),
        )
        harmony *= 1 - rng.uniform(0, 0.8) * np.cos(np.pi * (beats - 0.1)) ** 8
    return arrangement, mix_layers(
        rng,
        (play_rhythm_section(rng, arrangement, dance or draw_bernoulli(rng, 0.3), dance), 0, 0),
        (harmony, -8, 2),
    )


def generate_beat_backing(rng: Generator, duration_s: float) -> tuple[Arrangement, Waveform]:
    arrangement = draw_arrangement(rng, duration_s, (70, 108), swing=choose_option(rng, (0, 0, 0.1)))
    return arrangement, mix_layers(
        rng,
        (play_rhythm_section(rng, arrangement, True), 0, 0),
        (apply_hall(rng, play_harmony(rng, arrangement)), -14, -3),
    )


def generate_ballad_backing(rng: Generator, duration_s: float) -> tuple[Arrangement, Waveform]:
    arrangement = draw_arrangement(rng, duration_s, (60, 140), has_rubato=True)
    programs, part = choose_option(
        rng,
        (
            (GUITARS, parts.compose_strum),
            (GUITARS + PIANOS, parts.compose_arpeggio),
            (PIANOS, parts.compose_chords),
        ),
    )
    layers = [(play_part(rng, arrangement, programs, part(rng, arrangement)), 0, 0)]
    if draw_bernoulli(rng, 0.4):
        layers.append((play_part(rng, arrangement, (48, 49), parts.compose_pad(rng, arrangement)), -10, 2))
    if draw_bernoulli(rng, 0.4):
        layers.append(
            (play_part(rng, arrangement, (32, 33, 42), parts.compose_bass(rng, arrangement, 34)), -8, 0)
        )
    return arrangement, apply_hall(rng, mix_layers(rng, *layers))


def generate_folk_backing(rng: Generator, duration_s: float) -> tuple[Arrangement, Waveform]:
    arrangement = draw_arrangement(rng, duration_s, (70, 170), has_rubato=True, scales=TRADITIONAL_SCALES)
    programs, part = choose_option(
        rng,
        (
            ((20, 21, 42, 104, 109), parts.compose_drone),
            (PLUCKED, parts.compose_arpeggio),
            (PLUCKED, parts.compose_strum),
            ((21, 23), parts.compose_chords),
        ),
    )
    layers = [(play_part(rng, arrangement, programs, part(rng, arrangement)), 0, 0)]
    if draw_bernoulli(rng, 0.6):
        layers.append(
            (play_drums(rng, arrangement, (0,), parts.compose_hand_percussion(rng, arrangement)), -7, 4)
        )
    return arrangement, apply_hall(rng, mix_layers(rng, *layers))


def generate_jazz_backing(rng: Generator, duration_s: float) -> tuple[Arrangement, Waveform]:
    arrangement = draw_arrangement(rng, duration_s, (70, 210), swing=rng.uniform(0.1, 0.35))
    trio = mix_layers(
        rng,
        (
            play_part(
                rng,
                arrangement,
                (0, 0, 4, 11, 16, 26),
                parts.compose_chords(rng, arrangement, choose_option(rng, (4, 5))),
            ),
            0,
            0,
        ),
        (play_part(rng, arrangement, (32,), parts.compose_bass(rng, arrangement, walking=True)), -4, 3),
        (play_drums(rng, arrangement, JAZZ_KITS, parts.compose_jazz_drums(rng, arrangement)), -12, -2),
    )
    return arrangement, apply_hall(rng, trio)
