"""The arrangement of a piece (key, metre, chords) and melodies that fit it. Pitches are MIDI note numbers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..data.signal_ops import choose_option, draw_bernoulli, draw_log_uniform
from .signals import Curve, generate_smooth_noise

MAJOR = (0, 2, 4, 5, 7, 9, 11)
MINOR = (0, 2, 3, 5, 7, 8, 10)
WESTERN_SCALES = (MAJOR, MAJOR, MINOR, MINOR, (0, 2, 3, 5, 7, 9, 10), (0, 2, 4, 5, 7, 9, 10))
TRADITIONAL_SCALES = (
    *WESTERN_SCALES[1:],
    (0, 2, 4, 7, 9),
    (0, 3, 5, 7, 10),
    (0, 1, 5, 7, 8),
    (0, 1, 4, 5, 7, 8, 10),
    (0, 2, 3, 5, 7, 8, 11),
    (0, 2, 3.5, 5, 7, 9, 10.5),
    (0, 1.5, 3, 5, 7, 8, 10),
)
STEPS_PER_BEAT = 4


class Note(NamedTuple):
    start_s: float
    duration_s: float
    pitch: float
    velocity: float  # 0 to 1

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s


@dataclass(frozen=True)
class Arrangement:
    """The key, metre and chords that all parts share. Musical time is in steps of a sixteenth note."""

    duration_s: float
    tonic: float
    scale: tuple[float, ...]
    bar_steps: int
    step_times_s: Curve
    roots: tuple[int, ...]  # each bar's chord, as a degree of the scale
    timing_jitter_s: float

    @property
    def beat_s(self) -> float:
        return float(self.step_times_s[STEPS_PER_BEAT] - self.step_times_s[0])

    @property
    def step_count(self) -> int:
        return int(np.searchsorted(self.step_times_s, self.duration_s))

    def get_pitch(self, degree: int) -> float:
        octave, index = divmod(degree, len(self.scale))
        return self.tonic + 12 * octave + self.scale[index]

    def find_nearest_degree(self, pitch: float) -> int:
        return round((pitch - self.tonic) / 12 * len(self.scale))

    def get_root(self, step: int) -> int:
        return self.roots[step // self.bar_steps % len(self.roots)]

    def get_chord(self, step: int, lowest: float, size: int = 3) -> list[float]:
        """Return the chord at `step`, root first, with every note in the octave above `lowest`."""
        return [
            lowest + (self.get_pitch(self.get_root(step) + 2 * third) - lowest) % 12 for third in range(size)
        ]

    def make_note(self, rng: Generator, step: float, steps: float, pitch: float, velocity: float) -> Note:
        """Return a note of `steps` steps, with random timing and velocity errors."""
        start_s, end_s = np.interp([step, step + steps], np.arange(len(self.step_times_s)), self.step_times_s)
        played_s = max(0.0, start_s + rng.normal(0, self.timing_jitter_s))
        return Note(played_s, end_s - start_s, pitch, min(1.0, max(0.1, velocity + rng.normal(0, 0.06))))


def draw_arrangement(
    rng: Generator,
    duration_s: float,
    tempo_bpm: tuple[float, float] = (65, 165),
    *,
    has_rubato: bool = False,
    swing: float = 0.0,
    scales: tuple[tuple[float, ...], ...] = WESTERN_SCALES,
) -> Arrangement:
    """Draw an arrangement. `has_rubato` also allows more metres; `swing` lengthens each first half beat."""
    step_s = 60 / draw_log_uniform(rng, *tempo_bpm) / STEPS_PER_BEAT
    steps = int(2 * duration_s / step_s) + 128
    rubato = rng.uniform(0.02, 0.18) if has_rubato else rng.uniform(0, 0.008)
    lengths_s = step_s * np.exp(rubato * generate_smooth_noise(rng, steps, steps / 8))
    lengths_s *= 1 + swing * np.resize([1, 1, -1, -1], steps)
    return Arrangement(
        duration_s=duration_s,
        tonic=rng.integers(12) + rng.normal(0, 0.15),
        scale=choose_option(rng, scales),
        bar_steps=choose_option(rng, (16, 16, 12, 12, 8, 14) if has_rubato else (16, 16, 16, 16, 16, 12)),
        step_times_s=np.cumsum(lengths_s) - lengths_s[0],
        roots=tuple(
            choose_option(rng, (0, 0, 0, 1, 2, 3, 3, 4, 4, 5, 5, 6))
            for _ in range(choose_option(rng, (2, 4, 4, 8)))
        ),
        timing_jitter_s=rng.uniform(0.004, 0.016) if has_rubato else rng.uniform(0, 0.008),
    )


def compose_melody(
    rng: Generator, arrangement: Arrangement, centre: float, note_s: float, breath_s: float = 0.4
) -> list[Note]:
    """Return phrases of mostly stepwise motion around the pitch `centre`, in notes of about `note_s`."""
    unit = 2 ** int(np.clip(np.round(np.log2(note_s / arrangement.beat_s * STEPS_PER_BEAT)), 0, 3))
    lengths = choose_option(rng, ((1, 1, 1, 1, 2), (1, 1, 1, 2, 2, 3), (1, 1, 2, 4), (0.5, 1, 1, 1, 1.5, 2)))
    moves = (-4, -2, -2, -1, -1, -1, -1, 0, 0, 1, 1, 1, 1, 2, 2, 4)
    centre_degree = degree = arrangement.find_nearest_degree(centre)
    notes = []
    step = 0.0
    while step < arrangement.step_count:
        phrase_end = step + rng.uniform(1.5, 5) / arrangement.beat_s * STEPS_PER_BEAT
        loudness = rng.uniform(0.55, 0.85)
        while step < min(phrase_end, arrangement.step_count):
            steps = unit * choose_option(rng, lengths)
            move = choose_option(rng, moves)
            degree += move if abs(degree + move - centre_degree) <= 5 else -move
            in_chord = (degree - arrangement.get_root(int(step))) % len(arrangement.scale) in (0, 2, 4)
            if step % STEPS_PER_BEAT == 0 and not in_chord and draw_bernoulli(rng, 0.7):
                degree += 1 if degree < centre_degree else -1
            if step + steps >= phrase_end:
                steps += choose_option(rng, (0, 0, 2, 4, 6))
            notes.append(arrangement.make_note(rng, step, steps, arrangement.get_pitch(degree), loudness))
            step += steps
        step = 2 * np.ceil(
            (step + rng.uniform(0.2, 1.8) * breath_s / arrangement.beat_s * STEPS_PER_BEAT) / 2
        )
    return sorted(notes)


def add_ornaments(
    rng: Generator, arrangement: Arrangement, notes: list[Note], probability: float
) -> list[Note]:
    """With `probability`, begin each long note with a grace note, a turn or a trill."""
    ornamented = []
    for note in notes:
        quick_s = rng.uniform(0.06, 0.12)
        figure = choose_option(rng, ((1,), (-1,), (0, 1), (1, 0, -1), (0, 1, 0, 1), (2, 1)))
        if note.duration_s > quick_s * (len(figure) + 1.5) and draw_bernoulli(rng, probability):
            for offset in figure:
                pitch = arrangement.get_pitch(arrangement.find_nearest_degree(note.pitch) + offset)
                ornamented.append(note._replace(duration_s=quick_s, pitch=pitch))
                note = note._replace(start_s=note.start_s + quick_s, duration_s=note.duration_s - quick_s)
        ornamented.append(note)
    return ornamented
