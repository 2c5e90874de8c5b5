"""Dry speech with more varied pitch, tempo and effort than read speech."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ..data.signal_ops import (
    choose_option,
    draw_bernoulli,
    draw_excerpt,
    draw_log_uniform,
    normalize_rms,
    seconds_to_samples,
)
from .effects import add_room_tone, apply_overdrive, compress_dynamics
from .expression import CONTROL_FRAME_S, seconds_to_frames
from .signals import (
    Curve,
    Waveform,
    add_at_time,
    apply_fades,
    apply_high_pass,
    apply_spectral_tilt,
    generate_smooth_noise,
)
from .sources import Sources
from .vocoder import VocoderFrames, analyze_speech, synthesize_voice


def _draw_retimed_voice(
    rng: Generator, sources: Sources, duration_s: float, tempo: float, hesitation_probability: float = 0.0
) -> VocoderFrames:
    """Draw speech with a varying tempo, and lengthen each vowel with `hesitation_probability`."""
    voice = analyze_speech(sources.draw_speech(rng, duration_s * tempo, rng.uniform(0.2, 0.9)))
    frame_durations = np.exp(rng.uniform(0.05, 0.3) * generate_smooth_noise(rng, len(voice), duration_s))
    for peak in voice.find_nuclei():
        if draw_bernoulli(rng, hesitation_probability):
            frame_durations[max(0, peak - 2) : peak + 5] += rng.uniform(0.15, 0.5) / CONTROL_FRAME_S / 7
    elapsed = np.cumsum(frame_durations)
    frames = np.interp(
        np.linspace(0, elapsed[-1], seconds_to_frames(duration_s) + 1), elapsed, np.arange(len(voice))
    )
    return voice.interpolate_frames(frames)


def _modify_pitch(
    rng: Generator, voice: VocoderFrames, shift: float, range_scale: float, modulation: float
) -> VocoderFrames:
    """Shift the pitch, scale its range and add smooth noise. `shift` and `modulation` are in semitones."""
    pitch = 12 * np.log2(ndimage.median_filter(voice.pitch_hz, 3))
    median_pitch = np.median(pitch)
    # Only the smoothed contour is scaled, so that the pitch tracker's octave errors are not amplified.
    contour = ndimage.gaussian_filter1d(np.clip(pitch - median_pitch, -6, 7), 2)
    offset: Curve = modulation * generate_smooth_noise(
        rng, len(voice), len(voice) * CONTROL_FRAME_S * rng.uniform(1.5, 4)
    )
    pitch_hz = np.minimum(np.exp2((pitch + shift + (range_scale - 1) * contour + offset) / 12), 850)
    return replace(voice, pitch_hz=pitch_hz).add_effort(0.5 * offset).add_gain(0.7 * offset)


def _render_voice(rng: Generator, voice: VocoderFrames, duration_s: float) -> Waveform:
    """Synthesise dry speech. Vocoded singing is compressed, so vocoded speech must sometimes be too."""
    samples = synthesize_voice(rng, voice, duration_s)
    if draw_bernoulli(rng, 0.25):
        return compress_dynamics(
            samples, rng.uniform(-2, 8), rng.uniform(2, 5), draw_log_uniform(rng, 0.05, 0.3)
        )
    return samples


def generate_lively_speech(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    voice = _draw_retimed_voice(rng, sources, duration_s, draw_log_uniform(rng, 0.75, 1.35), 0.02)
    voice = _modify_pitch(rng, voice, rng.uniform(-2, 7), rng.uniform(1, 2), rng.uniform(0.5, 2.5))
    voice = voice.add_gain(rng.uniform(1, 5) * generate_smooth_noise(rng, len(voice), duration_s))
    voice = voice.scale_formants(draw_log_uniform(rng, 0.92, 1.12)).add_effort(rng.uniform(-2, 6))
    return _render_voice(rng, voice.add_breathiness(rng.uniform(-1.2, 0.1)), duration_s)


def generate_subdued_speech(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Slow, flat and hesitant, and at times breathy or trembling."""
    voice = _draw_retimed_voice(
        rng, sources, duration_s, draw_log_uniform(rng, 0.6, 1), rng.uniform(0.02, 0.12)
    )
    voice = _modify_pitch(rng, voice, rng.uniform(-4, 2), rng.uniform(0.45, 1.1), rng.uniform(0, 0.6))
    if draw_bernoulli(rng, 0.25):
        voice = replace(
            voice,
            pitch_hz=voice.pitch_hz * (1 + 0.03 * generate_smooth_noise(rng, len(voice), 13 * duration_s)),
        )
    voice = voice.scale_formants(draw_log_uniform(rng, 0.88, 1.05)).add_effort(rng.uniform(-7, 1))
    return _render_voice(rng, voice.add_breathiness(rng.uniform(-0.8, 0.5)), duration_s)


def generate_high_speech(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Children's and cartoon voices."""
    voice = _draw_retimed_voice(rng, sources, duration_s, draw_log_uniform(rng, 0.75, 1.3), 0.02)
    shift = 12 * np.log2(draw_log_uniform(rng, 250, 480) / np.median(voice.pitch_hz))
    voice = _modify_pitch(rng, voice, shift, rng.uniform(0.9, 1.6), rng.uniform(0.3, 2))
    voice = voice.scale_formants(2 ** (max(shift, 0) / 55 + rng.uniform(0, 0.15)))
    return _render_voice(rng, voice.add_breathiness(rng.uniform(-1.2, 0.1)), duration_s)


def generate_shouted_speech(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    voice = _draw_retimed_voice(rng, sources, duration_s, draw_log_uniform(rng, 0.7, 1.2), 0.05)
    shift = 12 * np.log2(draw_log_uniform(rng, 190, 400) / np.median(voice.pitch_hz))
    voice = _modify_pitch(rng, voice, shift, rng.uniform(0.8, 1.5), rng.uniform(0.8, 2))
    harshness = rng.uniform(0, 0.025) * rng.standard_normal(len(voice))
    voice = replace(voice, pitch_hz=voice.pitch_hz * (1 + harshness)).add_effort(rng.uniform(6, 15))
    samples = _render_voice(rng, voice.scale_formants(draw_log_uniform(rng, 1, 1.12)), duration_s)
    return apply_overdrive(samples, rng.uniform(-14, -2)) if draw_bernoulli(rng, 0.4) else samples


def generate_whispered_speech(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    voice = (
        _draw_retimed_voice(rng, sources, duration_s, draw_log_uniform(rng, 0.8, 1.1))
        .add_effort(8.0)
        .scale_formants(1.05)
    )
    level_db = voice.compute_vowel_level_db()
    # The vowels are attenuated, so the recording's noise floor must be too.
    voice = voice.add_gain(np.clip(level_db - np.quantile(level_db, 0.4), -10, 0))
    voice = replace(voice.add_gain(np.where(voice.voiced, -8.0, 0.0)), voiced=np.zeros(len(voice), bool))
    return apply_high_pass(_render_voice(rng, voice, duration_s), rng.uniform(300, 600))


def generate_conversation(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Two or three recorded voices take turns, with pauses, overlaps and short interjections."""
    voices = [
        normalize_rms(
            apply_spectral_tilt(rng, sources.draw_speech(rng, duration_s), rng.uniform(-1.5, 1), 2, 500),
            rng.uniform(-7, 0),
        )
        for _ in range(choose_option(rng, (2, 2, 3)))
    ]
    track = np.zeros(seconds_to_samples(duration_s))
    time_s, speaker = 0.0, 0
    while time_s < duration_s:
        turn_s = draw_log_uniform(rng, 0.6, 4.5)
        add_at_time(
            track,
            time_s,
            apply_fades(draw_excerpt(rng, voices[speaker], seconds_to_samples(turn_s)), 0.04, 0.1),
        )
        speaker = (speaker + int(rng.integers(1, len(voices)))) % len(voices)
        if draw_bernoulli(rng, 0.35):
            add_at_time(
                track,
                time_s + rng.uniform(0, turn_s),
                0.5 * apply_fades(draw_excerpt(rng, voices[speaker], seconds_to_samples(0.4)), 0.05, 0.1),
            )
        time_s += turn_s + rng.uniform(-0.4, 0.8)
    if draw_bernoulli(rng, 0.4):  # as in a broadcast
        track = compress_dynamics(
            track, rng.uniform(-2, 6), rng.uniform(2, 6), draw_log_uniform(rng, 0.08, 0.4)
        )
    return add_room_tone(rng, track)
