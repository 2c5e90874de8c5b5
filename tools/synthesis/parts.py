"""Accompaniments and drum patterns. Each repeats a figure of one bar, with small changes."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from ..data.signal_ops import choose_option, draw_bernoulli
from .score import Arrangement, Note

# General MIDI percussion keys.
KICK, RIM, SNARE, CLAP, HAT, PEDAL_HAT, OPEN_HAT, CRASH, RIDE = 36, 37, 38, 39, 42, 44, 46, 49, 51
TOMS = (50, 48, 47, 45, 43, 41)
SHAKERS = (54, 69, 70, 82)
HAND_DRUMS = ((60, 61), (62, 63, 64), (62, 63, 64, 60), (65, 66), (86, 87, 63), (41, 45, 61), (54, 64, 62))
STICKS_AND_BELLS = (56, 67, 68, 75, 76, 77, 80, 81, 85)


def draw_rhythm(
    rng: Generator, arrangement: Arrangement, grid: int, density: float
) -> Iterator[tuple[int, int]]:
    """Yield the (step, steps until the next) of a rhythm on every `grid` steps."""
    positions = [
        index for index in range(0, arrangement.bar_steps, grid) if index == 0 or draw_bernoulli(rng, density)
    ]
    for bar in range(0, arrangement.step_count, arrangement.bar_steps):
        played = [index for index in positions if index == 0 or draw_bernoulli(rng, 0.92)]
        for index, next_index in zip(played, [*played[1:], arrangement.bar_steps], strict=True):
            yield bar + index, next_index - index


def compose_chords(rng: Generator, arrangement: Arrangement, size: int = 3) -> list[Note]:
    lowest, duration_scale, velocity = (
        rng.uniform(48, 64),
        choose_option(rng, (0.4, 0.8, 1, 1)),
        rng.uniform(0.45, 0.8),
    )
    return [
        arrangement.make_note(rng, step, steps * duration_scale, pitch, velocity)
        for step, steps in draw_rhythm(rng, arrangement, choose_option(rng, (2, 2, 4)), rng.uniform(0.2, 0.9))
        for pitch in arrangement.get_chord(step, lowest, size)
    ]


def compose_pad(rng: Generator, arrangement: Arrangement) -> list[Note]:
    lowest, size = rng.uniform(48, 66), choose_option(rng, (3, 3, 4))
    return [
        arrangement.make_note(rng, step, arrangement.bar_steps, pitch, 0.65)
        for step in range(0, arrangement.step_count, arrangement.bar_steps)
        for pitch in arrangement.get_chord(step, lowest, size)
    ]


def compose_drone(rng: Generator, arrangement: Arrangement) -> list[Note]:
    tonic = arrangement.tonic + choose_option(rng, (36, 48))
    return [
        arrangement.make_note(rng, step + 4 * index, 2 * arrangement.bar_steps - 1, tonic + interval, 0.6)
        for step in range(0, arrangement.step_count, 2 * arrangement.bar_steps)
        for index, interval in enumerate((0, 7, 12))
    ]


def compose_arpeggio(rng: Generator, arrangement: Arrangement) -> list[Note]:
    lowest, velocity, ringing = rng.uniform(40, 60), rng.uniform(0.4, 0.8), choose_option(rng, (1, 2, 4, 6))
    order = [0, *rng.integers(1, 6, choose_option(rng, (2, 3, 3, 5, 7)))]
    notes = []
    for index, (step, steps) in enumerate(
        draw_rhythm(rng, arrangement, choose_option(rng, (1, 2, 2, 2, 4)), rng.uniform(0.8, 1))
    ):
        octave, index = divmod(order[index % len(order)], 3)
        pitch = arrangement.get_chord(step, lowest)[index] + 12 * octave
        notes.append(arrangement.make_note(rng, step, steps * ringing, pitch, velocity))
    return notes


def compose_strum(rng: Generator, arrangement: Arrangement) -> list[Note]:
    grid, spread_s = choose_option(rng, (1, 2, 2)), rng.uniform(0.004, 0.018)
    notes = []
    for step, steps in draw_rhythm(rng, arrangement, grid, rng.uniform(0.45, 0.95)):
        strings = sorted(arrangement.get_chord(step, 41) + arrangement.get_chord(step, 55))
        upward = step // grid % 2 == 1
        stroke = arrangement.make_note(
            rng, step, steps if draw_bernoulli(rng, 0.85) else 0.3, 0, 0.55 if upward else 0.75
        )
        for index, pitch in enumerate(strings[:1:-1] if upward else strings):
            notes.append(stroke._replace(start_s=stroke.start_s + index * spread_s, pitch=pitch))
    return notes


def compose_power_chords(rng: Generator, arrangement: Arrangement) -> list[Note]:
    mute_probability = choose_option(rng, (0, 0.3, 0.8))
    notes = []
    for step, steps in draw_rhythm(rng, arrangement, choose_option(rng, (1, 2, 2, 4)), rng.uniform(0.3, 1)):
        root = arrangement.get_chord(step, 38)[0] + choose_option(rng, (0, 0, 0, 0, 0, 0, 3, 5))
        duration_scale = 0.5 * min(steps, 2) if draw_bernoulli(rng, mute_probability) else steps
        notes += [
            arrangement.make_note(rng, step, duration_scale, root + interval, 0.85) for interval in (0, 7, 12)
        ]
    return notes


def compose_bass(
    rng: Generator, arrangement: Arrangement, lowest: float = 29, walking: bool = False
) -> list[Note]:
    grid, density = (4, 1.0) if walking else (choose_option(rng, (1, 2, 2, 2, 4)), rng.uniform(0.2, 1))
    duration_scale, passing_note_probability = rng.uniform(0.65, 1), 0.8 if walking else rng.uniform(0, 0.5)
    notes = []
    for step, steps in draw_rhythm(rng, arrangement, grid, density):
        chord = arrangement.get_chord(step, lowest, 4)
        pitch = (
            choose_option(rng, [*chord, chord[0] + 12])
            if step % arrangement.bar_steps and draw_bernoulli(rng, passing_note_probability)
            else chord[0]
        )
        notes.append(arrangement.make_note(rng, step, steps * duration_scale, pitch, 0.8))
    return notes


def _sequence_pattern(
    rng: Generator, arrangement: Arrangement, pattern: dict[int, list[float]]
) -> list[Note]:
    """Play each key's velocities, one per step and 0 for a rest, restarting at every bar line."""
    return [
        arrangement.make_note(rng, step, 2, key, velocity)
        for key, velocities in pattern.items()
        for step in range(arrangement.step_count)
        if (velocity := velocities[step % arrangement.bar_steps % len(velocities)])
        and draw_bernoulli(rng, 0.96)
    ]


def _draw_velocities(rng: Generator, density: float, velocity: float) -> list[float]:
    """Draw the velocities of 16 steps, 0 for a rest. Hits are more probable on the eighth notes."""
    hits = rng.random(16) < density * np.resize([1, 0.35], 16)
    return list(hits * velocity * rng.uniform(0.7, 1, 16))


def compose_drum_kit(rng: Generator, arrangement: Arrangement, four_on_the_floor: bool = False) -> list[Note]:
    backbeat = choose_option(
        rng, ([0, 0, 0, 0, 0.9, 0, 0, 0],) * 4 + ([0] * 8 + [0.9] + [0] * 7, [0, 0, 0.85, 0])
    )
    ticks = choose_option(rng, ([0.75, 0, 0.55, 0], [0.75, 0.4, 0.6, 0.4], [0.8, 0, 0, 0], [0, 0, 0.8, 0]))
    pattern = {
        KICK: [0.95, 0, 0, 0] if four_on_the_floor else [0.95, *_draw_velocities(rng, 0.35, 0.9)[1:]],
        choose_option(rng, (SNARE, SNARE, 40, 40, CLAP, RIM)): backbeat,
        choose_option(rng, (HAT, HAT, HAT, OPEN_HAT, RIDE)): ticks,
    }
    if draw_bernoulli(rng, 0.4):
        pattern[choose_option(rng, SHAKERS)] = [0.6, 0.4]
    notes = _sequence_pattern(rng, arrangement, pattern)
    for bar_end in range(arrangement.bar_steps, arrangement.step_count, arrangement.bar_steps):
        if draw_bernoulli(rng, 0.25):
            fill = range(choose_option(rng, (2, 4, 6)), 0, -1)
            notes += [
                arrangement.make_note(rng, bar_end - early, 1, choose_option(rng, (SNARE, TOMS[-early])), 0.8)
                for early in fill
            ]
            notes.append(arrangement.make_note(rng, bar_end, 8, CRASH, 0.8))
    return notes


def compose_jazz_drums(rng: Generator, arrangement: Arrangement) -> list[Note]:
    pattern: dict[int, list[float]] = {
        RIDE: [0.65, 0, 0, 0, 0.75, 0, 0.5, 0],
        PEDAL_HAT: [0, 0, 0, 0, 0.6, 0, 0, 0],
    }
    comments = [step for step in range(0, arrangement.step_count, 2) if draw_bernoulli(rng, 0.25)]
    accents = [
        arrangement.make_note(rng, step, 2, choose_option(rng, (SNARE, SNARE, KICK)), 0.45)
        for step in comments
    ]
    return _sequence_pattern(rng, arrangement, pattern) + accents


def compose_hand_percussion(rng: Generator, arrangement: Arrangement) -> list[Note]:
    pattern = {
        key: _draw_velocities(rng, rng.uniform(0.35, 0.8), 0.9) for key in choose_option(rng, HAND_DRUMS)
    }
    if draw_bernoulli(rng, 0.5):
        pattern[choose_option(rng, SHAKERS)] = [0.65, 0.35, 0.5, 0.35]
    if draw_bernoulli(rng, 0.5):
        pattern[choose_option(rng, STICKS_AND_BELLS)] = _draw_velocities(rng, 0.5, 0.6)
    return _sequence_pattern(rng, arrangement, pattern)
