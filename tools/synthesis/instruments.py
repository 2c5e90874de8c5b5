"""Instrumental music: soloists, small groups and bands. Each generator is (rng, duration_s) -> samples."""

from numpy.random import Generator

from ..data.signal_ops import choose_option, draw_bernoulli
from . import parts
from .backings import (
    generate_ballad_backing,
    generate_beat_backing,
    generate_folk_backing,
    generate_jazz_backing,
    generate_pop_backing,
    generate_rock_backing,
)
from .effects import (
    apply_hall,
    apply_mastering,
)
from .players import (
    ACOUSTIC_KITS,
    BOWED,
    FOLK_WINDS,
    GUITARS,
    HORNS,
    PIANOS,
    WINDS,
    play_accompanied_tune,
    play_drums,
    play_electric_guitar,
    play_guitar_solo,
    play_lead,
    play_part,
    play_plucked_lead,
)
from .score import TRADITIONAL_SCALES, draw_arrangement
from .signals import (
    Waveform,
    mix_layers,
)


def generate_piano(rng: Generator, duration_s: float) -> Waveform:
    return play_accompanied_tune(
        rng,
        duration_s,
        (*PIANOS, *PIANOS, 4, 6, 19, 21),
        choose_option(rng, (parts.compose_arpeggio, parts.compose_chords)),
    )


def generate_guitar(rng: Generator, duration_s: float) -> Waveform:
    if draw_bernoulli(rng, 0.5):
        return play_accompanied_tune(rng, duration_s, GUITARS, parts.compose_arpeggio)
    arrangement = draw_arrangement(rng, duration_s, has_rubato=draw_bernoulli(rng, 0.5))
    if draw_bernoulli(rng, 0.3):
        return apply_hall(
            rng,
            play_electric_guitar(rng, arrangement)
            if draw_bernoulli(rng, 0.5)
            else play_guitar_solo(rng, arrangement),
        )
    return apply_hall(
        rng,
        play_part(
            rng,
            arrangement,
            GUITARS,
            choose_option(rng, (parts.compose_strum, parts.compose_strum, parts.compose_arpeggio))(
                rng, arrangement
            ),
        ),
    )


def generate_soloist(rng: Generator, duration_s: float) -> Waveform:
    arrangement = draw_arrangement(rng, duration_s, has_rubato=True, scales=TRADITIONAL_SCALES)
    return apply_hall(
        rng,
        play_plucked_lead(rng, arrangement)
        if draw_bernoulli(rng, 0.3)
        else play_lead(rng, arrangement, WINDS + 2 * BOWED),
    )


def generate_percussion(rng: Generator, duration_s: float) -> Waveform:
    arrangement = draw_arrangement(rng, duration_s, (85, 150), swing=choose_option(rng, (0, 0, 0.2)))
    pattern = choose_option(
        rng, (parts.compose_hand_percussion, parts.compose_hand_percussion, parts.compose_drum_kit)
    )
    return apply_hall(rng, play_drums(rng, arrangement, ACOUSTIC_KITS, pattern(rng, arrangement)))


def generate_folk(rng: Generator, duration_s: float) -> Waveform:
    arrangement, backing = generate_folk_backing(rng, duration_s)
    lead = (
        play_plucked_lead(rng, arrangement)
        if draw_bernoulli(rng, 0.4)
        else play_lead(rng, arrangement, FOLK_WINDS + BOWED)
    )
    return mix_layers(rng, (backing, 0, 0), (apply_hall(rng, lead), -2, 9))


def generate_chamber(rng: Generator, duration_s: float) -> Waveform:
    arrangement, backing = generate_ballad_backing(rng, duration_s)
    family = choose_option(rng, (BOWED, BOWED, WINDS))
    players = mix_layers(
        rng, *((play_lead(rng, arrangement, family), -5, 0) for _ in range(rng.integers(1, 4)))
    )
    return mix_layers(rng, (apply_hall(rng, players), 0, 0), (backing, -18, 2))


def generate_jazz(rng: Generator, duration_s: float) -> Waveform:
    arrangement, backing = generate_jazz_backing(rng, duration_s)
    return mix_layers(
        rng,
        (backing, 0, 0),
        (apply_hall(rng, play_lead(rng, arrangement, (*HORNS, (0, 72), (26, 64)))), -3, 6),
    )


def generate_band(rng: Generator, duration_s: float) -> Waveform:
    arrangement, mix = choose_option(
        rng, (generate_rock_backing, generate_rock_backing, generate_pop_backing)
    )(rng, duration_s)
    if draw_bernoulli(rng, 0.5):
        lead = (
            play_guitar_solo(rng, arrangement)
            if draw_bernoulli(rng, 0.6)
            else play_lead(rng, arrangement, (*HORNS, (80, 72), (81, 69)))
        )
        mix = mix_layers(rng, (mix, 0, 0), (apply_hall(rng, lead), -8, 0))
    return apply_mastering(rng, mix)


def generate_beat(rng: Generator, duration_s: float) -> Waveform:
    return apply_mastering(rng, generate_beat_backing(rng, duration_s)[1])
