"""Wind, on a microphone and at a distance. Each generator is (rng, duration_s) -> samples."""

import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import RATE_HZ

from ..data.degradations import clip_peaks
from ..data.signal_ops import (
    choose_option,
    db_to_amplitude,
    draw_bernoulli,
    draw_log_uniform,
    normalize_rms,
)
from .effects import apply_overdrive, compress_dynamics
from .signals import (
    NYQUIST_HZ,
    Curve,
    Waveform,
    add_at_time,
    apply_fades,
    apply_high_pass,
    apply_low_pass,
    apply_resonator,
    generate_modulation,
    generate_noise,
    mix_layers,
)


def _generate_turbulence(rng: Generator, duration_s: float) -> Waveform:
    """Return low-frequency noise with fast random amplitude modulation."""
    rumble = generate_noise(rng, duration_s, rng.uniform(-13, -6), 2, draw_log_uniform(rng, 40, 350))
    return rumble * db_to_amplitude(
        rng.uniform(1.5, 5) * generate_modulation(rng, duration_s, draw_log_uniform(rng, 8, 40))
    )


def generate_microphone_wind(rng: Generator, duration_s: float) -> Waveform:
    """Turbulence at the capsule. Its level and its bandwidth both rise with the instantaneous air speed."""
    gust_db = rng.uniform(1, 8) * generate_modulation(rng, duration_s, draw_log_uniform(rng, 0.25, 2.5))
    eddy_db = rng.uniform(1.5, 6) * generate_modulation(rng, duration_s, draw_log_uniform(rng, 5, 35))
    envelope = db_to_amplitude(gust_db + eddy_db)
    slope_db, corner_hz = rng.uniform(-20, -7), draw_log_uniform(rng, 30, 300)
    samples = mix_layers(
        rng,
        (generate_noise(rng, duration_s, slope_db, 1.5, corner_hz) * envelope, 0, 0),
        (generate_noise(rng, duration_s, slope_db, 1.5, 3 * corner_hz) * envelope**1.4, -16, -3),
        (
            generate_noise(rng, duration_s, rng.uniform(-7, -2), 3, 500) * db_to_amplitude(gust_db / 2),
            -55,
            -22,
        ),
    )
    samples = normalize_rms(
        apply_high_pass(samples, draw_log_uniform(rng, 20, 180), choose_option(rng, (1, 2)))
    )
    if draw_bernoulli(rng, 0.2):  # the converter clips
        return clip_peaks(samples.astype(np.float32), draw_log_uniform(rng, 1, 4)).astype(float)
    if draw_bernoulli(rng, 0.3):  # the recorder's limiter acts
        return compress_dynamics(samples, rng.uniform(0, 8), 8, draw_log_uniform(rng, 0.1, 0.6))
    return apply_overdrive(samples, rng.uniform(-10, 2)) if draw_bernoulli(rng, 0.2) else samples


def _generate_howl(rng: Generator, duration_s: float, gusts: Curve) -> Waveform:
    """Return one to four aeolian tones: narrow bands of noise whose frequencies rise with the air speed."""
    base_hz, glide, quality = (
        draw_log_uniform(rng, 180, 900),
        rng.uniform(0.03, 0.25),
        draw_log_uniform(rng, 3, 30),
    )
    howl = np.zeros_like(gusts)
    for index in range(rng.integers(1, 5)):
        centre_hz = base_hz * (1 + index * rng.uniform(0.4, 1.1))
        cycles = np.cumsum(np.minimum(centre_hz * np.exp(glide * gusts), NYQUIST_HZ)) / RATE_HZ
        amplitude = apply_low_pass(rng.standard_normal(len(gusts)), centre_hz / quality / 2)
        gain_db = 3 * generate_modulation(rng, duration_s, 1) - index * rng.uniform(2, 8)
        howl += np.sin(2 * np.pi * cycles) * normalize_rms(amplitude) * db_to_amplitude(gain_db)
    return howl


def generate_ambient_wind(rng: Generator, duration_s: float) -> Waveform:
    """Gusts around a sheltered microphone. Higher-frequency layers follow the air speed more strongly."""
    gusts = generate_modulation(rng, duration_s, draw_log_uniform(rng, 0.3, 2))
    gusts += 0.25 * generate_modulation(rng, duration_s, rng.uniform(2, 6))
    gain = db_to_amplitude(rng.uniform(1, 5) * gusts)
    corner_hz = draw_log_uniform(rng, 200, 900)
    roar = generate_noise(rng, duration_s, rng.uniform(-14, -5), 3, corner_hz)
    foliage = apply_high_pass(
        generate_noise(rng, duration_s, rng.uniform(-9, -2), 3, 3 * corner_hz), corner_hz
    )
    layers = [
        (_generate_turbulence(rng, duration_s) * gain, -30, -3),
        (apply_high_pass(roar, draw_log_uniform(rng, 30, 300)) * gain, 0, 0),
        (foliage * gain**1.6, -30, 0),
    ]
    if draw_bernoulli(rng, 0.6):
        layers.append((_generate_howl(rng, duration_s, gusts) * gain**1.3, -8, 10))
    return mix_layers(rng, *layers)


def generate_blowing(rng: Generator, duration_s: float) -> Waveform:
    """Puffs and breaths close to a microphone, which they may overload."""
    track = generate_noise(rng, duration_s, -3) * db_to_amplitude(rng.uniform(-65, -35))
    rumble_db = choose_option(rng, (0, 10, 15))
    time_s = rng.uniform(0, 0.3)
    while time_s < duration_s:
        puff_s = draw_log_uniform(rng, 0.25, 2.5)
        hiss = generate_noise(rng, puff_s, rng.uniform(-5, 0), 3, 1000)
        mouth = sum(
            apply_resonator(hiss, rng.uniform(0.75, 1.3) * hz, rng.uniform(2, 7)) for hz in (650, 1500, 2700)
        )
        puff = mix_layers(
            rng,
            (0.3 * hiss + mouth, -6, 0),
            (_generate_turbulence(rng, puff_s), rumble_db - 5, rumble_db + 5),
        )
        swell = apply_fades(
            normalize_rms(puff, rng.uniform(-8, 0)),
            puff_s * rng.uniform(0.03, 0.4),
            puff_s * rng.uniform(0.2, 0.7),
        )
        add_at_time(track, time_s, swell)
        time_s += puff_s + draw_log_uniform(rng, 0.08, 1)
    return apply_overdrive(track, rng.uniform(-8, 8)) if draw_bernoulli(rng, 0.4) else track
