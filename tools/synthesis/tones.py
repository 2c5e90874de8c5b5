"""Signal tones, which count as noise. Each is (rng, duration_s) -> samples."""

import numpy as np
from numpy.random import Generator

from ..data.signal_ops import (
    choose_option,
    db_to_amplitude,
    draw_bernoulli,
    draw_log_uniform,
    seconds_to_samples,
)
from .effects import add_reverberation, apply_room
from .signals import (
    NYQUIST_HZ,
    Curve,
    Waveform,
    add_at_time,
    apply_fades,
    generate_harmonics,
    generate_noise,
    make_time_axis,
    mix_layers,
)

# The frequencies in Hz, and the seconds on and off in turn, of dial, ringback and busy tones.
LINE_TONES = (
    ((350, 440), (30, 0)),
    ((425,), (30, 0)),
    ((440, 480), (2, 4)),
    ((440, 480), (2, 2)),
    ((425,), (1, 4)),
    ((425,), (1.5, 3)),
    ((400, 450), (0.4, 0.2, 0.4, 2)),
    ((400, 425, 450), (0.4, 0.2, 0.4, 2)),
    ((384, 400, 416), (1, 2)),
    ((480, 620), (0.5, 0.5)),
    ((480, 620), (0.25, 0.25)),
    ((425,), (0.48, 0.48)),
    ((400,), (0.375, 0.375)),
)
KEYPAD_ROWS_HZ, KEYPAD_COLUMNS_HZ = (697, 770, 852, 941), (1209, 1336, 1477)
# Partial ratios, then the ranges of pitch in Hz, decay in s, gap between strikes in s, and strikes per burst.
BELLS = {
    "church": ((0.5, 1, 1.2, 1.5, 2, 2.5, 2.67, 3, 4, 5.33, 6.67), (160, 700), (0.8, 3), (0.5, 2), (4, 12)),
    "chime": ((1, 2.76, 5.4, 8.93), (450, 1200), (0.3, 1), (0.3, 0.8), (2, 3)),
    "clapper": ((1, 1.02, 2.3, 2.7, 4.1, 5.2), (800, 3000), (0.1, 0.6), (0.025, 0.07), (8, 45)),
}


def _generate_sines(frequencies_hz: tuple[float, ...], duration_s: float) -> Waveform:
    return np.sin(2 * np.pi * np.outer(frequencies_hz, make_time_axis(duration_s))).sum(axis=0)


def _draw_timbre(rng: Generator) -> Curve:
    """Draw the partial amplitudes of a sine, a triangle, a square, a sawtooth or a piezo buzzer."""
    orders = np.arange(1.0, 30)
    odd = orders % 2
    return choose_option(
        rng, (np.ones(1), np.ones(1), odd / orders**2, odd / orders, 1 / orders, rng.random(29) / orders**2)
    )


def _apply_cadence(tone: Waveform, cadence_s: tuple[float, ...], duration_s: float) -> Waveform:
    track = np.zeros(len(tone))
    time_s = 0.0
    while time_s < duration_s:
        for on_s, off_s in zip(cadence_s[::2], cadence_s[1::2], strict=True):
            add_at_time(track, time_s, apply_fades(tone[: seconds_to_samples(on_s)], 0.003, 0.003))
            time_s += on_s + off_s
    return track


def _apply_channel(rng: Generator, tone: Waveform, duration_s: float) -> Waveform:
    """Return `tone` unchanged, or with a noise floor and possibly a room."""
    if draw_bernoulli(rng, 0.4):
        return tone
    tone = apply_room(rng, tone) if draw_bernoulli(rng, 0.6) else tone
    return mix_layers(rng, (tone, 0, 0), (generate_noise(rng, duration_s, rng.uniform(-6, 0), 2), -55, -15))


def generate_line_tone(rng: Generator, duration_s: float) -> Waveform:
    frequencies_hz, cadence_s = choose_option(rng, LINE_TONES)
    return _apply_channel(
        rng, _apply_cadence(_generate_sines(frequencies_hz, duration_s), cadence_s, duration_s), duration_s
    )


def generate_keypad(rng: Generator, duration_s: float) -> Waveform:
    track = np.zeros(seconds_to_samples(duration_s))
    time_s, pace_s = 0.0, draw_log_uniform(rng, 0.07, 0.3)
    while time_s < duration_s:
        key = _generate_sines(
            (choose_option(rng, KEYPAD_ROWS_HZ), choose_option(rng, KEYPAD_COLUMNS_HZ)),
            pace_s * rng.uniform(0.8, 1.2),
        )
        add_at_time(track, time_s, apply_fades(key, 0.003, 0.003))
        time_s += pace_s * rng.uniform(1.6, 3.5)
    return _apply_channel(rng, track, duration_s)


def generate_beeps(rng: Generator, duration_s: float) -> Waveform:
    """Beeps of one pitch or a warble of two, evenly or in bursts."""
    pitch_hz = np.full(seconds_to_samples(duration_s), draw_log_uniform(rng, 400, 4000))
    on_s = draw_log_uniform(rng, 0.05, 0.7)
    if draw_bernoulli(rng, 0.25):
        pitch_hz *= np.where(
            make_time_axis(duration_s) * rng.uniform(6, 22) % 1 < 0.5, 1, rng.uniform(1.1, 1.35)
        )
        on_s = rng.uniform(0.4, 1.5)
    burst = (on_s, on_s * rng.uniform(0.4, 1.3)) * choose_option(rng, (0, 0, 1, 2, 3))
    cadence_s = (*burst, on_s, draw_log_uniform(rng, 0.15, 1.3))
    return _apply_channel(
        rng,
        _apply_cadence(generate_harmonics(rng, pitch_hz, _draw_timbre(rng)), cadence_s, duration_s),
        duration_s,
    )


def generate_siren(rng: Generator, duration_s: float) -> Waveform:
    """Wail, yelp, whoop or two-tone."""
    phase = (make_time_axis(duration_s) / draw_log_uniform(rng, 0.2, 6) + rng.random()) % 1
    two_tone = 0.45 * (make_time_axis(duration_s) / rng.uniform(0.8, 1.6) % 1 < 0.5)
    shape = choose_option(rng, (np.sin(np.pi * phase), np.abs(2 * phase - 1), phase, two_tone))
    tone = generate_harmonics(
        rng, rng.uniform(400, 850) * np.exp2(rng.uniform(0.6, 1.3) * shape), _draw_timbre(rng)
    )
    if draw_bernoulli(rng, 0.6):
        tone = add_reverberation(rng, tone, rng.uniform(0.5, 2), rng.uniform(-12, 3))
    return _apply_channel(rng, tone, duration_s)


def generate_calibration_tone(rng: Generator, duration_s: float) -> Waveform:
    """A steady tone, or a sweep."""
    if draw_bernoulli(rng, 0.6):
        pitch_hz = np.full(
            seconds_to_samples(duration_s),
            choose_option(rng, (440.0, 1000.0, *(draw_log_uniform(rng, 80, 6000),) * 3)),
        )
        return _apply_channel(rng, generate_harmonics(rng, pitch_hz, _draw_timbre(rng)), duration_s)
    sweep_hz = np.geomspace(
        draw_log_uniform(rng, 30, 400),
        draw_log_uniform(rng, 2000, 7500),
        seconds_to_samples(rng.uniform(1, 10)),
    )
    pitch_hz = np.resize(sweep_hz[:: choose_option(rng, (1, 1, -1))], seconds_to_samples(duration_s))
    return _apply_channel(rng, generate_harmonics(rng, pitch_hz, np.ones(1)), duration_s)


def _strike_bell(pitch_hz: float, ratios: Curve, amplitudes: Curve, decay_s: float) -> Waveform:
    """Sum damped partials. `decay_s` is the time constant at `pitch_hz`; higher partials decay faster."""
    elapsed_s = make_time_axis(min(5 * decay_s, 6))
    samples = np.zeros(len(elapsed_s))
    for ratio, amplitude in zip(ratios, amplitudes, strict=True):
        if pitch_hz * ratio < NYQUIST_HZ:
            envelope = amplitude * np.exp(-elapsed_s * ratio**0.7 / decay_s)
            samples += envelope * np.sin(2 * np.pi * pitch_hz * ratio * elapsed_s)
    return apply_fades(samples, 0.001, 0.1)


def generate_bell(rng: Generator, duration_s: float) -> Waveform:
    """A church bell, a two-note door chime, or a bell with a fast clapper as in a telephone."""
    style = choose_option(rng, ("church", "chime", "clapper", "clapper"))
    ratios, pitch_range_hz, decay_range_s, gap_range_s, strike_counts = BELLS[style]
    detuned = np.array(ratios) * np.exp(rng.normal(0, 0.015, len(ratios)))
    amplitudes = db_to_amplitude(rng.normal(0, 5, len(ratios))) / np.sqrt(np.arange(1, len(ratios) + 1))
    pitch_hz, decay_s, gap_s = (
        draw_log_uniform(rng, *limits) for limits in (pitch_range_hz, decay_range_s, gap_range_s)
    )
    second_ratio = choose_option(rng, (0.79, 0.84) if style == "chime" else (1, 0.84, 0.75))
    strikes = [_strike_bell(pitch_hz * ratio, detuned, amplitudes, decay_s) for ratio in (1, second_ratio)]
    strike_count, pause_s = int(rng.integers(*strike_counts)), rng.uniform(0.4, 2)
    track = np.zeros(seconds_to_samples(duration_s))
    for start_s in np.arange(0, duration_s, strike_count * gap_s + pause_s):
        for index in range(strike_count):
            time_s = start_s + gap_s * (index + abs(rng.normal(0, 0.04)))
            add_at_time(track, time_s, strikes[index % 2] * db_to_amplitude(rng.normal(0, 2)))
    return _apply_channel(rng, apply_room(rng, track), duration_s)


def generate_telephone_tone(rng: Generator, duration_s: float) -> Waveform:
    """A call-progress tone or key presses."""
    return (generate_keypad if draw_bernoulli(rng, 0.25) else generate_line_tone)(rng, duration_s)
