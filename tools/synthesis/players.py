"""Render single parts of an arrangement. Programs are General MIDI numbers, counted from 0."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ..data.signal_ops import choose_option, draw_bernoulli, draw_log_uniform, seconds_to_samples
from . import parts
from .effects import (
    apply_chorus,
    apply_guitar_amplifier,
    apply_hall,
    apply_overdrive,
    compress_dynamics,
)
from .expression import midi_to_hz
from .sampler import DRUM_BANK, get_sampler
from .score import Arrangement, Note, add_ornaments, compose_melody, draw_arrangement
from .signals import (
    Waveform,
    add_at_time,
    apply_fades,
    apply_spectral_tilt,
    generate_noise,
    make_time_axis,
    mix_layers,
)

PIANOS = (0, 0, 0, 0, 1, 3)
KEYBOARDS = (0, 0, 1, 2, 4, 4, 5, 7, 16, 17, 18)
GUITARS = (24, 24, 25, 25, 25, 26, 27)
PLUCKED = (15, 24, 25, 45, 46, 104, 105, 106, 107, 108)
STRUCK = (6, 8, 10, 11, 12, 13, 108, 114)
PADS = (16, 19, 48, 48, 49, 50, 51, 52, 53, 61, 62, 88, 89, 90, 91, 94, 95)
SYNTHESISERS = (38, 62, 63, 80, 81, 81, 84, 87, 90)
BASSES = (32, 33, 33, 34, 34, 35, 36, 38, 39)
# Instruments that sustain, as (program, middle of the range).
BOWED = ((40, 74), (40, 69), (41, 64), (42, 52), (42, 58), (43, 42), (110, 72))
HORNS = ((56, 69), (57, 54), (59, 69), (64, 72), (65, 65), (66, 58), (67, 49), (71, 66))
FOLK_WINDS = (
    (21, 67),
    (22, 71),
    (23, 65),
    (73, 78),
    (74, 77),
    (75, 74),
    (77, 71),
    (79, 76),
    (109, 69),
    (111, 70),
)
WINDS = (*HORNS, *FOLK_WINDS, (58, 41), (60, 59), (68, 72), (69, 65), (70, 50), (72, 86), (73, 74))
ACOUSTIC_KITS, MACHINE_KITS, JAZZ_KITS = (0, 0, 8, 16, 32), (24, 25, 25, 0, 16), (32, 40)


def play_part(
    rng: Generator, arrangement: Arrangement, programs: tuple[int, ...], notes: list[Note]
) -> Waveform:
    return get_sampler().play_notes(rng, choose_option(rng, programs), notes, arrangement.duration_s)


def play_drums(
    rng: Generator, arrangement: Arrangement, kits: tuple[int, ...], notes: list[Note]
) -> Waveform:
    kit = get_sampler().play_notes(rng, choose_option(rng, kits), notes, arrangement.duration_s, DRUM_BANK)
    return apply_spectral_tilt(rng, kit, rng.uniform(0, 2), 3, 1000)


def compose_tune(rng: Generator, arrangement: Arrangement, centre: float, breath_s: float) -> list[Note]:
    notes = compose_melody(
        rng, arrangement, centre + rng.uniform(-5, 5), draw_log_uniform(rng, 0.12, 0.8), breath_s
    )
    return add_ornaments(rng, arrangement, notes, choose_option(rng, (0, 0.1, 0.5)))


def play_lead(rng: Generator, arrangement: Arrangement, choices: tuple[tuple[int, int], ...]) -> Waveform:
    program, centre = choose_option(rng, choices)
    line = get_sampler().play_line(
        rng,
        program,
        compose_tune(rng, arrangement, centre, 0.25),
        arrangement.duration_s,
        rng.uniform(0.1, 0.8),
    )
    # Looped samples lack the breath and bow noise that follows a real note's level.
    rustle = generate_noise(rng, arrangement.duration_s, -1.5, 4, 1000) * np.abs(line)
    return mix_layers(rng, (apply_spectral_tilt(rng, line, 0, 3), 0, 0), (rustle, -42, -20))


def play_plucked_lead(rng: Generator, arrangement: Arrangement) -> Waveform:
    notes = compose_tune(rng, arrangement, rng.uniform(54, 70), 0.1)
    if draw_bernoulli(rng, 0.5):
        ringing = [note._replace(duration_s=1.5 * note.duration_s) for note in notes]
        return get_sampler().play_line(
            rng, choose_option(rng, PLUCKED), ringing, arrangement.duration_s, rng.uniform(0.2, 0.9)
        )
    if draw_bernoulli(rng, 0.5):  # tremolo, as on a mandolin or an oud
        stroke_s = rng.uniform(0.07, 0.12)
        notes = [
            Note(start_s, 2 * stroke_s, note.pitch, note.velocity * rng.uniform(0.7, 1))
            for note in notes
            for start_s in np.arange(
                note.start_s, note.end_s - 0.02, stroke_s if note.duration_s > 0.3 else 1
            )
        ]
    return play_part(rng, arrangement, PLUCKED + STRUCK, notes)


def play_accompanied_tune(
    rng: Generator,
    duration_s: float,
    programs: tuple[int, ...],
    compose_accompaniment: Callable[..., list[Note]],
) -> Waveform:
    arrangement = draw_arrangement(rng, duration_s, (50, 160), has_rubato=True)
    ringing, touch = choose_option(rng, (0.6, 1, 1.5, 3)), rng.uniform(0.55, 1.15)
    notes = [
        note._replace(duration_s=note.duration_s * ringing)
        for note in compose_tune(rng, arrangement, rng.uniform(62, 77), 0.1)
    ]
    if draw_bernoulli(rng, 0.85):
        notes += compose_accompaniment(rng, arrangement)
        if draw_bernoulli(rng, 0.5):
            notes += parts.compose_bass(rng, arrangement, 38)
    notes = [note._replace(velocity=min(1, note.velocity * touch)) for note in notes]
    return apply_hall(rng, play_part(rng, arrangement, programs, notes))


def play_electric_guitar(rng: Generator, arrangement: Arrangement) -> Waveform:
    notes = choose_option(rng, (parts.compose_power_chords, parts.compose_power_chords, parts.compose_strum))(
        rng, arrangement
    )
    amplified = apply_guitar_amplifier(rng, play_part(rng, arrangement, (25, 26, 27, 27, 29, 30), notes))
    return apply_chorus(rng, amplified) if draw_bernoulli(rng, 0.6) else amplified


def play_guitar_solo(rng: Generator, arrangement: Arrangement) -> Waveform:
    return apply_guitar_amplifier(rng, play_lead(rng, arrangement, ((27, 67), (29, 69), (30, 69))))


def _play_sub_bass(rng: Generator, arrangement: Arrangement) -> Waveform:
    """The long, saturated sine of a drum machine's bass drum, tuned to the bass line."""
    track = np.zeros(seconds_to_samples(arrangement.duration_s))
    decay_s = rng.uniform(0.2, 1)
    for note in parts.compose_bass(rng, arrangement):
        elapsed_s = make_time_axis(note.duration_s)
        cycles = midi_to_hz(note.pitch) * (elapsed_s + 0.03 * (1 - np.exp(-elapsed_s / 0.02)))
        add_at_time(
            track,
            note.start_s,
            apply_fades(np.sin(2 * np.pi * cycles) * np.exp(-elapsed_s / decay_s), 0.002, 0.02),
        )
    return apply_overdrive(track, rng.uniform(-12, 3))


def play_rhythm_section(
    rng: Generator, arrangement: Arrangement, is_drum_machine: bool, four_on_the_floor: bool = False
) -> Waveform:
    pattern = parts.compose_drum_kit(rng, arrangement, four_on_the_floor)
    drums = play_drums(rng, arrangement, MACHINE_KITS if is_drum_machine else ACOUSTIC_KITS, pattern)
    drums = compress_dynamics(drums, rng.uniform(2, 14), 4, draw_log_uniform(rng, 0.03, 0.2))
    low = (
        _play_sub_bass(rng, arrangement)
        if is_drum_machine and draw_bernoulli(rng, 0.6)
        else play_part(rng, arrangement, BASSES, parts.compose_bass(rng, arrangement))
    )
    return mix_layers(rng, (drums if is_drum_machine else apply_hall(rng, drums), 0, 0), (low, -6, 2))


def play_harmony(rng: Generator, arrangement: Arrangement) -> Waveform:
    programs, part = choose_option(
        rng,
        (
            (KEYBOARDS, parts.compose_chords),
            (PIANOS, parts.compose_arpeggio),
            (GUITARS, parts.compose_strum),
            (GUITARS, parts.compose_arpeggio),
            (PADS, parts.compose_pad),
            (SYNTHESISERS, parts.compose_chords),
            (SYNTHESISERS + STRUCK, parts.compose_arpeggio),
        ),
    )
    samples = play_part(rng, arrangement, programs, part(rng, arrangement))
    return apply_chorus(rng, samples) if draw_bernoulli(rng, 0.3) else samples
