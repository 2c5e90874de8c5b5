"""Steady noises: coloured noise, hum, machines and vehicles. Each is (rng, duration_s) -> samples."""

import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import RATE_HZ

from ..data.signal_ops import (
    choose_option,
    db_to_amplitude,
    draw_bernoulli,
    draw_log_uniform,
    normalize_rms,
    seconds_to_samples,
)
from .effects import apply_room
from .signals import (
    Curve,
    Waveform,
    add_at_time,
    apply_fades,
    apply_high_pass,
    apply_low_pass,
    apply_spectral_tilt,
    generate_harmonics,
    generate_modulation,
    generate_noise,
    make_time_axis,
    mix_layers,
)

SOUND_M_PER_S = 343.0


def generate_coloured_noise(rng: Generator, duration_s: float) -> Waveform:
    """White, pink or brown, or any other colour."""
    if draw_bernoulli(rng, 0.45):
        return generate_noise(rng, duration_s, choose_option(rng, (0, 0, -3, -6)))
    samples = generate_noise(
        rng, duration_s, rng.uniform(-9, 3), rng.uniform(0, 8), draw_log_uniform(rng, 30, 1500)
    )
    return samples * db_to_amplitude(
        choose_option(rng, (0, 0, 1, 3)) * generate_modulation(rng, duration_s, draw_log_uniform(rng, 0.2, 3))
    )


def _draw_partial_amplitudes(rng: Generator, partial_count: int, slope: float, std_db: float) -> Curve:
    return np.arange(1.0, partial_count + 1) ** -slope * db_to_amplitude(rng.normal(0, std_db, partial_count))


def mains_hum(rng: Generator, duration_s: float) -> Waveform:
    """Return 50 or 60 Hz hum, from a pure tone to a dimmer's buzz.

    The result has shape (round(16000 * `duration_s`),), and an RMS of about 1.
    """
    pitch_hz = choose_option(rng, (50, 60)) * (
        1 + choose_option(rng, (0, 0.0004)) * generate_modulation(rng, duration_s, 0.2)
    )
    amplitudes = _draw_partial_amplitudes(
        rng,
        choose_option(rng, (1, 3, 5, 8, 12, 20, 40, 150, 150)),
        rng.uniform(0, 2),
        choose_option(rng, (0, 3, 7)),
    )
    if len(amplitudes) > 1:  # a transformer favours the even partials, a clipped supply the odd ones
        amplitudes[rng.integers(2) :: 2] *= choose_option(rng, (1, 1, 0.2, 0.02))
    hum = generate_harmonics(rng, pitch_hz, amplitudes) * db_to_amplitude(
        choose_option(rng, (0, 0, 0.5)) * generate_modulation(rng, duration_s, 1)
    )
    return mix_layers(
        rng,
        (hum, 0, 0),
        (generate_noise(rng, duration_s, rng.uniform(-6, 0)), *choose_option(rng, ((-90, -50), (-45, -12)))),
    )


def generate_motor(rng: Generator, pitch_hz: Curve) -> Waveform:
    """Return modulated partials of `pitch_hz`, plus noise that is modulated at the rotation rate."""
    duration_s = len(pitch_hz) / RATE_HZ
    pitch_hz = pitch_hz * (
        1 + draw_log_uniform(rng, 0.0003, 0.008) * generate_modulation(rng, duration_s, 20)
    )
    tone = generate_harmonics(
        rng, pitch_hz, _draw_partial_amplitudes(rng, int(rng.integers(3, 70)), rng.uniform(0.3, 1.5), 7)
    )
    tone *= db_to_amplitude(
        rng.uniform(0, 2.5) * generate_modulation(rng, duration_s, draw_log_uniform(rng, 2, 40))
    )
    return mix_layers(
        rng, (tone, 0, 0), (generate_noise(rng, duration_s, rng.uniform(-4, 0), 5, 400) * tone**2, -22, 0)
    )


def generate_ventilation(rng: Generator, duration_s: float) -> Waveform:
    air = generate_noise(rng, duration_s, rng.uniform(-9, -3), 3, draw_log_uniform(rng, 40, 500))
    return mix_layers(
        rng, (air, 0, 0), (generate_motor(rng, np.full(len(air), draw_log_uniform(rng, 24, 250))), -35, -8)
    )


def generate_appliance(rng: Generator, duration_s: float) -> Waveform:
    """Fans, fridges, vacuum cleaners, drills and washing machines."""
    speed = np.exp(
        choose_option(rng, (0.0005, 0.003, 0.02, 0.08))
        * generate_modulation(rng, duration_s, draw_log_uniform(rng, 0.2, 1.5))
    )
    air = generate_noise(rng, duration_s, rng.uniform(-7, 0), 4, draw_log_uniform(rng, 100, 3000))
    layers = [(air, -6, 0), (generate_motor(rng, draw_log_uniform(rng, 25, 500) * speed), -14, 6)]
    for _ in range(rng.integers(3)):
        whine = generate_harmonics(
            rng, draw_log_uniform(rng, 400, 5000) * speed, _draw_partial_amplitudes(rng, 3, 2, 5)
        )
        layers.append((whine * db_to_amplitude(2 * generate_modulation(rng, duration_s, 6)), -25, -2))
    samples = mix_layers(rng, *layers)
    if draw_bernoulli(rng, 0.35):
        samples *= db_to_amplitude(
            rng.uniform(1, 6)
            * np.sin(2 * np.pi * draw_log_uniform(rng, 0.5, 14) * make_time_axis(duration_s))
        )
    return apply_room(rng, samples)


def generate_engine(rng: Generator, duration_s: float, doppler: float | Curve = 1.0) -> Waveform:
    """A piston engine that idles, cruises or changes gear."""
    octaves = choose_option(rng, (0.005, 0.05, 0.25)) * generate_modulation(
        rng, duration_s, rng.uniform(0.2, 0.8)
    )
    if draw_bernoulli(rng, 0.3):
        octaves += apply_low_pass(
            0.7 * ((make_time_axis(duration_s) / rng.uniform(2, 6) + rng.random()) % 1), 2, 1
        )
    samples = generate_motor(rng, draw_log_uniform(rng, 11, 70) * np.exp2(octaves) * doppler)
    return apply_spectral_tilt(
        rng, apply_high_pass(samples, 30), rng.uniform(-5, 0), 4, 300
    ) * db_to_amplitude(8 * octaves)


def generate_car_cabin(rng: Generator, duration_s: float) -> Waveform:
    road = generate_noise(rng, duration_s, rng.uniform(-12, -6), 3, draw_log_uniform(rng, 40, 200))
    road *= db_to_amplitude(
        rng.uniform(0.3, 2) * generate_modulation(rng, duration_s, draw_log_uniform(rng, 0.3, 8))
    )
    air = apply_low_pass(
        generate_noise(rng, duration_s, -3, 2, 600), rng.uniform(1000, 5000)
    ) * db_to_amplitude(generate_modulation(rng, duration_s, 0.5))
    return mix_layers(
        rng, (road, 0, 0), (air, -32, -10), (apply_low_pass(generate_engine(rng, duration_s), 400), -18, 0)
    )


def _generate_pass_by(rng: Generator, duration_s: float) -> Waveform:
    speed_m_per_s, nearest_m = rng.uniform(6, 28), draw_log_uniform(rng, 3, 30)
    along_m = speed_m_per_s * (make_time_axis(duration_s) - rng.uniform(0, duration_s))
    distance_m = np.hypot(along_m, nearest_m)
    doppler = 1 / (1 + speed_m_per_s / SOUND_M_PER_S * along_m / distance_m)
    tyres = apply_high_pass(
        generate_noise(rng, duration_s, rng.uniform(-12, -4), 2, rng.uniform(900, 1600)),
        rng.uniform(150, 700),
        1,
    )
    near = mix_layers(rng, (tyres, 0, 0), (generate_engine(rng, duration_s, doppler), -12, 8))
    far = apply_low_pass(near, 1200, 1)
    closeness = nearest_m / distance_m
    return (far + closeness * (near - far)) * closeness


def generate_traffic(rng: Generator, duration_s: float) -> Waveform:
    if draw_bernoulli(rng, 0.2):
        vehicles = generate_engine(rng, duration_s)
    else:
        vehicles = mix_layers(
            rng, *((_generate_pass_by(rng, duration_s), -10, 0) for _ in range(rng.integers(1, 5)))
        )
    city = generate_noise(rng, duration_s, rng.uniform(-7, -4), 2, 70) * db_to_amplitude(
        1.5 * generate_modulation(rng, duration_s, 0.4)
    )
    street = mix_layers(rng, (vehicles, 0, 0), (city, -20, 2))
    if draw_bernoulli(rng, 0.25):  # a horn or a squealing brake
        pitch_hz = choose_option(rng, (rng.uniform(330, 520), rng.uniform(2000, 4500)))
        call = generate_motor(rng, np.full(seconds_to_samples(rng.uniform(0.2, 1.2)), pitch_hz))
        add_at_time(
            street,
            rng.uniform(0, duration_s),
            apply_room(rng, apply_fades(normalize_rms(call, rng.uniform(-12, 2)), 0.02, 0.08)),
        )
    return street
