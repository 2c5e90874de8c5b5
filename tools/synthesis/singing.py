"""Singing and rap vocoded from speech, by aligning its syllables with notes."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ..data.signal_ops import choose_option, draw_bernoulli, draw_log_uniform
from .effects import add_reverberation, add_room_tone, apply_hall
from .expression import generate_expression, midi_to_hz, seconds_to_frames
from .score import TRADITIONAL_SCALES, Arrangement, Note, add_ornaments, compose_melody, draw_arrangement
from .signals import Curve, Waveform, generate_smooth_noise, mix_layers
from .sources import Sources
from .vocoder import FREQUENCIES_HZ, VocoderFrames, analyze_speech, synthesize_voice

LYRICS_S = 5.0
MIN_SYLLABLE_COUNT = 5
MAX_ATTEMPTS = 30
CONSONANT_FRAMES = 11
VOWEL_FRAMES = 2  # on each side of a syllable's peak
REST_DB = -70.0


def draw_voiced_speech(rng: Generator, sources: Sources, duration_s: float = LYRICS_S) -> VocoderFrames:
    for _ in range(MAX_ATTEMPTS):
        voice = analyze_speech(sources.draw_speech(rng, duration_s, 0.1))
        if len(voice.find_nuclei()) >= MIN_SYLLABLE_COUNT:
            return voice
    raise ValueError(
        f"the speech recordings have too few voiced syllables: no {duration_s:g} s excerpt of "
        f"{MAX_ATTEMPTS} had {MIN_SYLLABLE_COUNT}"
    )


def compute_median_pitch(voice: VocoderFrames) -> float:
    return float(69 + 12 * np.log2(np.median(voice.pitch_hz[voice.find_nuclei()]) / 440))


def align_syllables(
    rng: Generator, lyrics: VocoderFrames, notes: list[Note], duration_s: float
) -> VocoderFrames:
    """Give each note the next syllable: consonants keep their speed and the vowel fills the rest."""
    nuclei, level_db = lyrics.find_nuclei(), lyrics.compute_vowel_level_db()
    edges = [0, *nuclei, len(lyrics) - 1]
    dips = [left + np.argmin(level_db[left : right + 1]) for left, right in pairwise(edges)]
    frames = seconds_to_frames(duration_s) + 1
    source, gain_db = np.zeros(frames), np.full(frames, REST_DB)
    for index, note in enumerate(notes, int(rng.integers(len(nuclei)))):
        index %= len(nuclei)
        peak = nuclei[index]
        before = np.clip(peak - dips[index], VOWEL_FRAMES, CONSONANT_FRAMES)
        after = np.clip(dips[index + 1] - peak, VOWEL_FRAMES, CONSONANT_FRAMES)
        length = max(seconds_to_frames(note.duration_s), 4)
        time_scale = min(1, 0.7 * length / (before + after))
        landmarks = [
            0,
            time_scale * (before - VOWEL_FRAMES),
            length - time_scale * (after - VOWEL_FRAMES),
            length,
        ]
        path = np.interp(
            np.arange(length), landmarks, peak + np.array([-before, -VOWEL_FRAMES, VOWEL_FRAMES, after])
        )
        start = max(0, seconds_to_frames(note.start_s) - 4)  # the consonant comes before the beat
        span = slice(start, start + length + 2)
        source[span] = np.pad(path, (0, 2), "edge")[: len(source[span])]
        gain_db[span] = 0.8 * (level_db[nuclei].mean() - level_db[peak]) + 12 * (note.velocity - 0.7)
    aligned = lyrics.interpolate_frames(source + 0.4 * generate_smooth_noise(rng, frames, 5 * duration_s))
    aligned = replace(aligned, envelope_db=ndimage.gaussian_filter1d(aligned.envelope_db, 0.8, axis=0))
    return aligned.add_gain(ndimage.gaussian_filter1d(gain_db, 2))


def join_melismas(rng: Generator, notes: list[Note], probability: float) -> list[Note]:
    """Merge notes into syllables: always after a grace note, otherwise with `probability`."""
    syllables = notes[:1]
    for previous, note in pairwise(notes):
        joinable = note.start_s - previous.end_s < 0.06 and syllables[-1].duration_s < 0.9
        if joinable and (previous.duration_s < 0.12 or draw_bernoulli(rng, probability)):
            syllables[-1] = syllables[-1]._replace(duration_s=note.end_s - syllables[-1].start_s)
        else:
            syllables.append(note)
    return syllables


def synthesize_take(
    rng: Generator, words: VocoderFrames, notes: list[Note], duration_s: float, shift_semitones: float
) -> Waveform:
    """Synthesise aligned `words` on `notes`, which lie `shift_semitones` above the speaking pitch."""
    pitch, level_db = generate_expression(
        rng, notes, duration_s, choose_option(rng, (0.25, 0.7, 1, 1, 1, 1.3))
    )
    # Popular styles keep some of the inflection of speech.
    inflection = words.pitch_hz / ndimage.median_filter(words.pitch_hz, 25)
    pitch_hz: Curve = midi_to_hz(pitch) * np.clip(inflection, 0.85, 1.15) ** rng.uniform(0, 0.6)
    voice = words.scale_formants(2 ** (np.clip(shift_semitones, -12, 24) / 110 + rng.normal(0, 0.05)))
    voice = voice.add_effort(rng.uniform(-3, 9) + level_db + 0.4 * (pitch - pitch.mean()))
    voice = voice.add_breathiness(rng.uniform(0, 0.25) if draw_bernoulli(rng, 0.25) else rng.uniform(-1.5, 0))
    # Singers open the mouth on high notes, so that the first formant carries the fundamental.
    tuning_db = np.clip((pitch_hz - 300) / 25, 0, 12)[:, None] * voice.voiced[:, None]
    near_pitch = np.exp(-(((FREQUENCIES_HZ - pitch_hz[:, None]) / 200) ** 2))
    voice = replace(voice, pitch_hz=pitch_hz, envelope_db=voice.envelope_db + tuning_db * near_pitch)
    return synthesize_voice(rng, voice.add_gain(level_db), duration_s)


def synthesize_singing(
    rng: Generator, sources: Sources, arrangement: Arrangement, note_s: float, take_count: int = 1
) -> Waveform:
    """Sing a new melody. Takes after the first double it, or harmonise in thirds."""
    lyrics = draw_voiced_speech(rng, sources)
    centre = float(np.clip(compute_median_pitch(lyrics) + rng.uniform(1, 15), 45, 77))
    notes = add_ornaments(
        rng,
        arrangement,
        compose_melody(rng, arrangement, centre, note_s),
        choose_option(rng, (0, 0.1, 0.2, 0.6)),
    )
    words = align_syllables(
        rng,
        lyrics,
        join_melismas(rng, notes, choose_option(rng, (0, 0.1, 0.25, 0.6))),
        arrangement.duration_s,
    )
    layers = []
    for take in range(take_count):
        degrees = choose_option(rng, (0, 0, 2, -2)) if take else 0
        line = [
            note._replace(pitch=arrangement.get_pitch(arrangement.find_nearest_degree(note.pitch) + degrees))
            for note in notes
        ]
        samples = synthesize_take(
            rng,
            words,
            line if degrees else notes,
            arrangement.duration_s,
            centre - compute_median_pitch(lyrics),
        )
        layers.append((np.roll(samples, take * rng.integers(100, 400)), -8 * min(take, 1), 0))
    return mix_layers(rng, *layers)


def synthesize_rap(rng: Generator, sources: Sources, arrangement: Arrangement) -> Waveform:
    """Syllables on the sixteenths, on a flattened version of their spoken pitch."""
    lyrics = draw_voiced_speech(rng, sources, 8)
    notes, step = [], 0
    while step < arrangement.step_count:
        steps = choose_option(rng, (1, 1, 1, 1, 2))
        notes.append(arrangement.make_note(rng, step, steps, 0, 0.9 if step % 4 == 0 else 0.7))
        step += steps + (2 if (step + steps) % arrangement.bar_steps == arrangement.bar_steps - 2 else 0)
    words = align_syllables(rng, lyrics, notes, arrangement.duration_s).add_effort(rng.uniform(2, 9))
    usual_hz = midi_to_hz(compute_median_pitch(lyrics))
    pitch_hz = usual_hz * rng.uniform(0.95, 1.35) * (words.pitch_hz / usual_hz) ** rng.uniform(0.4, 1)
    lead, double = (
        synthesize_voice(rng, replace(words, pitch_hz=pitch_hz * ratio), arrangement.duration_s)
        for ratio in (1, 0.98)
    )
    return mix_layers(rng, (lead, 0, 0), (np.roll(double, rng.integers(150, 450)), -16, -3))


def generate_solo_singer(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    arrangement = draw_arrangement(rng, duration_s, (55, 140), has_rubato=True, scales=TRADITIONAL_SCALES)
    voice = synthesize_singing(
        rng, sources, arrangement, draw_log_uniform(rng, 0.24, 0.65), choose_option(rng, (1, 1, 1, 1, 2))
    )
    return add_room_tone(rng, apply_hall(rng, voice) if draw_bernoulli(rng, 0.6) else voice)


def generate_choir(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Four parts on one rhythm, or everyone on the tune in octaves."""
    arrangement = draw_arrangement(rng, duration_s, (55, 120), has_rubato=True)
    tune = compose_melody(rng, arrangement, rng.uniform(64, 72), draw_log_uniform(rng, 0.35, 1))
    in_harmony = draw_bernoulli(rng, 0.7)
    voices = []
    for part, lowest in enumerate((None, 57, 50, 42)):
        lyrics = draw_voiced_speech(rng, sources, 3)
        line = [note._replace(pitch=note.pitch - 12 * (part // 2)) for note in tune]
        if in_harmony and lowest:
            steps = np.searchsorted(arrangement.step_times_s, [note.start_s + 0.05 for note in tune])
            line = [
                note._replace(pitch=arrangement.get_chord(step, lowest)[part % 3])
                for note, step in zip(tune, steps, strict=True)
            ]
        words = align_syllables(rng, lyrics, line, duration_s)
        shift_semitones = np.mean([note.pitch for note in line]) - compute_median_pitch(lyrics)
        voices += [
            (synthesize_take(rng, words, line, duration_s, float(shift_semitones)), -5, 0)
            for _ in range(rng.integers(1, 3))
        ]
    return add_reverberation(
        rng, mix_layers(rng, *voices), draw_log_uniform(rng, 0.8, 3.5), rng.uniform(-6, 8)
    )
