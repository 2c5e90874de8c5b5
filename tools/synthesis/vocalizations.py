"""Laughter, sobbing, breathing and animal calls, which count as noise.

They are vocoded from the vowels of training speech, so that only timing, pitch and voicing set them apart.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ..data.signal_ops import choose_option, draw_bernoulli, draw_log_uniform
from .effects import add_room_tone, apply_room
from .expression import midi_to_hz, seconds_to_frames
from .signals import Waveform, generate_smooth_noise
from .singing import REST_DB, compute_median_pitch, draw_voiced_speech
from .sources import Sources
from .vocoder import VocoderFrames, synthesize_voice

VOWEL_SOURCE_S = 3.0


class Call(NamedTuple):
    """One burst of voice or breath, and the silence after it."""

    duration_s: float
    gap_s: float
    level_db: float
    pitch_hz: float = 0.0  # at its peak; 0 if unvoiced
    arch_semitones: float = 0.0  # how far the pitch is below its peak at the end


def _render_calls(
    rng: Generator, speaker: VocoderFrames, calls: list[Call], duration_s: float, jitter: float
) -> Waveform:
    """Voice `calls` in turn on one open vowel of `speaker`. `jitter` is the pitch's relative deviation."""
    frame_count = seconds_to_frames(duration_s) + 1
    nuclei = speaker.find_nuclei()
    # The power from 600 to 1500 Hz against that below is highest in open vowels such as /a/.
    openness = speaker.envelope_db[nuclei, 19:48].mean(axis=1) - speaker.envelope_db[nuclei, 4:14].mean(
        axis=1
    )
    nucleus = choose_option(rng, list(nuclei[np.argsort(-openness)[:3]]))
    voice = speaker.interpolate_frames(
        nucleus + 1.5 * generate_smooth_noise(rng, frame_count, 6 * duration_s)
    )
    pitch_hz, level_db = np.zeros(frame_count), np.full(frame_count, REST_DB)
    start, peak_position = int(rng.integers(30)), rng.uniform(0.15, 0.45)
    for call in calls:
        call_frames = max(seconds_to_frames(call.duration_s), 3)
        progress = np.linspace(0, 1, call_frames)[: max(0, frame_count - start)]
        distance = ((progress - peak_position) / (1 - peak_position)) ** 2
        pitch_hz[start : start + call_frames] = call.pitch_hz * 2 ** (-call.arch_semitones * distance / 12)
        level_db[start : start + call_frames] = call.level_db - rng.uniform(6, 14) * distance
        start += call_frames + seconds_to_frames(call.gap_s)
    voiced = pitch_hz > 0
    pitch_hz = np.where(voiced, pitch_hz, 200) * np.exp(jitter * rng.standard_normal(frame_count))
    pitch_hz *= np.exp(rng.uniform(0.01, 0.08) * generate_smooth_noise(rng, frame_count, 8 * duration_s))
    voice = replace(voice, pitch_hz=pitch_hz, voiced=np.ones(frame_count, bool))
    voice = replace(voice.add_effort(np.where(voiced, rng.uniform(0, 10), 10.0)), voiced=voiced)
    voice = voice.add_gain(ndimage.gaussian_filter1d(level_db, 0.8) - voice.compute_vowel_level_db() - 20)
    samples = synthesize_voice(rng, voice.add_breathiness(rng.uniform(-1, 0.3)), duration_s)
    return add_room_tone(rng, apply_room(rng, samples) if draw_bernoulli(rng, 0.5) else samples)


def _sum_durations_s(calls: list[Call]) -> float:
    return sum(call.duration_s + call.gap_s for call in calls)


def _draw_bout(rng: Generator, pitch_hz: float, period_s: float, voiced_probability: float) -> list[Call]:
    """Draw one exhalation: aspirated pulses that fall in pitch and level, then an inhalation."""
    calls = []
    pulse_count, duty_cycle = int(rng.integers(3, 11)), rng.uniform(0.35, 0.6)
    pitch_fall, level_fall_db, aspiration_db = rng.uniform(0, 0.6), rng.uniform(3, 16), rng.uniform(-24, -8)
    for progress in np.linspace(0, 1, pulse_count):
        pulse_s = period_s * (1 + 0.2 * progress) * rng.lognormal(0, 0.08)
        level_db = rng.normal(-level_fall_db * progress, 2)
        peak_hz = pitch_hz * 2 ** rng.normal(-pitch_fall * progress, 0.08)
        is_voiced = draw_bernoulli(rng, voiced_probability)
        calls += [
            Call(pulse_s * (0.9 - duty_cycle), 0, level_db + aspiration_db),
            Call(pulse_s * duty_cycle, 0.1 * pulse_s, level_db, peak_hz * is_voiced, rng.uniform(1, 6)),
        ]
    gasp_hz = pitch_hz * rng.uniform(1, 1.8) * draw_bernoulli(rng, 0.25)
    return [
        *calls,
        Call(rng.uniform(0.2, 0.5), draw_log_uniform(rng, 0.04, 0.7), rng.uniform(-24, -8), gasp_hz),
    ]


def generate_laughter(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Bouts of 4 to 7 pulses per second, up to 20 semitones above the speaking pitch."""
    speaker = draw_voiced_speech(rng, sources, VOWEL_SOURCE_S)
    pitch_hz = float(midi_to_hz(compute_median_pitch(speaker) + rng.uniform(4, 16)))
    period_s, voiced_probability = rng.uniform(0.14, 0.24), choose_option(rng, (1, 1, 0.9, 0.6, 0.2))
    calls: list[Call] = []
    while _sum_durations_s(calls) < duration_s:
        bout_hz = pitch_hz * 2 ** rng.uniform(-0.3, 0.3)
        if draw_bernoulli(rng, 0.3):  # a bout can open with a long call
            calls.append(Call(rng.uniform(0.25, 0.6), 0.03, 0, 1.15 * bout_hz, rng.uniform(1, 5)))
        calls += _draw_bout(rng, bout_hz, period_s, voiced_probability)
    return _render_calls(rng, speaker, calls, duration_s, rng.uniform(0.005, 0.04))


def generate_sobbing(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Long falling wails between short bouts."""
    speaker = draw_voiced_speech(rng, sources, VOWEL_SOURCE_S).scale_formants(rng.uniform(1, 1.3))
    pitch_hz = draw_log_uniform(rng, 220, 550)
    calls: list[Call] = []
    while _sum_durations_s(calls) < duration_s:
        wail_hz = pitch_hz * 2 ** rng.uniform(-0.2, 0.3)
        calls.append(Call(draw_log_uniform(rng, 0.4, 1.8), 0.04, 0, wail_hz, rng.uniform(2, 8)))
        calls += _draw_bout(rng, pitch_hz, rng.uniform(0.13, 0.28), 0.7)[-int(rng.integers(1, 10)) :]
    return _render_calls(rng, speaker, calls, duration_s, rng.uniform(0.015, 0.05))


def generate_breathing(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Panting, slow breathing, or snoring, in which the inhalation is a slow irregular pulse train."""
    speaker = draw_voiced_speech(rng, sources, VOWEL_SOURCE_S)
    is_snoring = draw_bernoulli(rng, 0.45)
    phase_s = rng.uniform(0.9, 1.6) if is_snoring else draw_log_uniform(rng, 0.18, 1.4)
    pitch_hz, exhalation_db = (
        draw_log_uniform(rng, 55, 130) * is_snoring,
        rng.uniform(-10, 6) - 12 * is_snoring,
    )
    calls: list[Call] = []
    while _sum_durations_s(calls) < duration_s:
        inhalation_s, exhalation_s = phase_s * rng.lognormal(0, 0.15, 2)
        calls += [
            Call(inhalation_s, 0.1 * phase_s, rng.normal(0, 2), pitch_hz, 2),
            Call(exhalation_s, phase_s * rng.uniform(0.1, 0.6), rng.normal(exhalation_db, 2)),
        ]
    return _render_calls(rng, speaker.scale_formants(rng.uniform(0.7, 1.3)), calls, duration_s, 0.2)


# Ranges of call duration in s, gap in s, pitch in Hz, pitch arch in semitones, formant ratio and jitter.
ANIMALS = {
    "dog": ((0.09, 0.25), (0.12, 0.5), (220, 750), (4, 10), (0.8, 1.4), (0.04, 0.15)),
    "cat": ((0.4, 1.4), (0.2, 1), (420, 850), (2, 7), (1.3, 1.9), (0.005, 0.02)),
    "crow": ((0.2, 0.45), (0.12, 0.5), (250, 500), (2, 5), (1.4, 1.9), (0.1, 0.25)),
}


def generate_animal_calls(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Series of barks, miaows or caws."""
    ranges = ANIMALS[choose_option(rng, ("dog", "dog", "cat", "crow"))]
    call_s, gap_s, pitch_hz, arch_semitones, formant_ratio, jitter = (
        draw_log_uniform(rng, *limits) for limits in ranges
    )
    calls: list[Call] = []
    while _sum_durations_s(calls) < duration_s:
        length_scale, gap_scale, pitch_scale = rng.lognormal(0, (0.15, 0.25, 0.06))
        pause_s = gap_s * gap_scale + rng.uniform(0.4, 1.2) * draw_bernoulli(rng, 0.25)
        calls.append(
            Call(call_s * length_scale, pause_s, rng.normal(0, 2), pitch_hz * pitch_scale, arch_semitones)
        )
    speaker = draw_voiced_speech(rng, sources, VOWEL_SOURCE_S).scale_formants(formant_ratio)
    return _render_calls(rng, speaker, calls, duration_s, jitter)
