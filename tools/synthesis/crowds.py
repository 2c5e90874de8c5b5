"""Multi-talker babble, which counts as noise."""

import numpy as np
from numpy.random import Generator

from ..data.signal_ops import db_to_amplitude, draw_bernoulli, draw_log_uniform, seconds_to_samples
from .effects import add_reverberation
from .impacts import generate_clatter, generate_walking
from .signals import Waveform, apply_spectral_tilt, generate_modulation, mix_layers
from .sources import Sources
from .steady import generate_traffic, generate_ventilation


def _generate_talkers(rng: Generator, duration_s: float, sources: Sources, talker_count: int) -> Waveform:
    # With few talkers the levels are nearly equal, because a dominant one would be speech in noise.
    level_range_db = min(4.0, talker_count / 5)
    crowd = np.zeros(seconds_to_samples(duration_s))
    for _ in range(talker_count):
        crowd += sources.draw_speech(rng, duration_s) * db_to_amplitude(
            level_range_db * (rng.uniform(-1, 1) + generate_modulation(rng, duration_s, 0.5) / 2)
        )
    # Lombard speech has less low-frequency energy.
    return apply_spectral_tilt(
        rng, apply_spectral_tilt(rng, crowd, rng.uniform(0, 4), 2, 100), rng.uniform(-7, 0), 0, 1000
    )


def generate_babble(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    crowd = _generate_talkers(rng, duration_s, sources, round(draw_log_uniform(rng, 5, 30)))
    return add_reverberation(rng, crowd, draw_log_uniform(rng, 0.3, 2), rng.uniform(-12, 10))


def generate_cafe(rng: Generator, duration_s: float, sources: Sources) -> Waveform:
    """Cafés and canteens, and occasionally a station hall or a square."""
    crowd = _generate_talkers(rng, duration_s, sources, round(draw_log_uniform(rng, 6, 24)))
    activity = (
        generate_clatter(rng, duration_s) if draw_bernoulli(rng, 0.8) else generate_walking(rng, duration_s)
    )
    rt60_s = draw_log_uniform(rng, 0.4, 1.8)
    return mix_layers(
        rng,
        (add_reverberation(rng, crowd, rt60_s, rng.uniform(0, 12)), 0, 0),
        (add_reverberation(rng, activity, rt60_s, rng.uniform(-8, 6)), -16, 2),
        (
            generate_ventilation(rng, duration_s)
            if draw_bernoulli(rng, 0.8)
            else generate_traffic(rng, duration_s),
            -18,
            2,
        ),
    )
