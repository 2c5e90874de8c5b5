"""Impact noises: steps, knocks, dishes, typing and doors. Each generator is (rng, duration_s) -> samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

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
from .steady import generate_motor, generate_ventilation


@dataclass(frozen=True)
class ModalBody:
    """A resonator with fixed modes, which each impact excites with random weights."""

    modes_hz: Curve
    decays_s: Curve
    contact: Waveform  # the noise of the impact itself
    contact_s: float

    def render_impact(self, rng: Generator) -> Waveform:
        elapsed_s = make_time_axis(6 * max(self.decays_s.max(), self.contact_s)).astype(np.float32)
        phases = (2 * np.pi * self.modes_hz[:, None]).astype(np.float32) * elapsed_s
        modes = np.sin(phases) * np.exp(-elapsed_s / self.decays_s[:, None].astype(np.float32))
        ring = (rng.standard_normal((len(modes), 1)) * modes).sum(axis=0) / np.sqrt(len(modes))
        contact = np.resize(np.roll(self.contact, rng.integers(len(self.contact))), len(elapsed_s))
        return ring + contact * np.exp(-elapsed_s / self.contact_s)


def _draw_body(rng: Generator, low_hz: float, high_hz: float, decay_s: float, contact_s: float) -> ModalBody:
    modes_hz = low_hz * (high_hz / low_hz) ** rng.random(rng.integers(4, 12))
    decays_s = decay_s * rng.uniform(0.4, 1.2, len(modes_hz)) * (modes_hz.min() / modes_hz) ** 0.4
    contact = apply_high_pass(generate_noise(rng, 0.3, rng.uniform(-10, -4), 4, high_hz / 2), low_hz / 2, 1)
    return ModalBody(modes_hz, decays_s, normalize_rms(contact, rng.uniform(-6, 4)), contact_s)


def _draw_wood(rng: Generator) -> ModalBody:
    low_hz = draw_log_uniform(rng, 60, 300)
    return _draw_body(
        rng,
        low_hz,
        low_hz * rng.uniform(4, 14),
        draw_log_uniform(rng, 0.01, 0.05),
        draw_log_uniform(rng, 0.004, 0.03),
    )


def _draw_plastic(rng: Generator) -> ModalBody:
    return _draw_body(
        rng,
        draw_log_uniform(rng, 250, 1800),
        7500,
        draw_log_uniform(rng, 0.002, 0.01),
        draw_log_uniform(rng, 0.002, 0.012),
    )


def _draw_crockery(rng: Generator) -> ModalBody:
    return _draw_body(
        rng,
        draw_log_uniform(rng, 700, 3000),
        7800,
        draw_log_uniform(rng, 0.012, 0.16),
        draw_log_uniform(rng, 0.001, 0.006),
    )


def _generate_scrape(rng: Generator, duration_s: float) -> Waveform:
    """Paper, cloth, gravel or a dragged sole: noise with fast amplitude modulation."""
    grains = db_to_amplitude(
        rng.uniform(2, 9) * generate_modulation(rng, duration_s, draw_log_uniform(rng, 30, 600))
    )
    hiss = apply_high_pass(
        generate_noise(rng, duration_s, rng.uniform(-6, 0), 4, 1500), draw_log_uniform(rng, 100, 1500), 1
    )
    return apply_fades(
        normalize_rms(hiss * grains), duration_s * rng.uniform(0.05, 0.4), duration_s * rng.uniform(0.4, 0.9)
    )


def _generate_impact_series(
    rng: Generator, body: ModalBody, impact_count: int, gap_s: float, gap_jitter: float, fall_db: float = 0
) -> Waveform:
    starts_s = np.cumsum([0, *gap_s * np.exp(rng.normal(0, gap_jitter, impact_count - 1))])
    track = np.zeros(seconds_to_samples(starts_s[-1] + 1))
    for index, start_s in enumerate(starts_s):
        add_at_time(
            track, start_s, body.render_impact(rng) * db_to_amplitude(rng.normal(-fall_db * index, 2.5))
        )
    return track


def _scatter_events(
    rng: Generator, duration_s: float, gap_s: float, generate_event: Callable[[], Waveform]
) -> Waveform:
    track = np.zeros(seconds_to_samples(duration_s))
    time_s = rng.uniform(0, min(gap_s, duration_s / 2))
    while time_s < duration_s:
        add_at_time(track, time_s, generate_event() * db_to_amplitude(rng.normal(0, 4)))
        time_s += gap_s * rng.gamma(2, 0.5)
    return track


def _apply_indoor_channel(
    rng: Generator, samples: Waveform, duration_s: float, air_db: tuple[float, float] = (-42, -10)
) -> Waveform:
    """Apply a room and a high-frequency roll-off, and add ventilation noise at a level in `air_db`."""
    reverberant = apply_spectral_tilt(
        rng, apply_room(rng, samples), rng.uniform(-6, 0), 2, draw_log_uniform(rng, 300, 2000)
    )
    return mix_layers(rng, (reverberant, 0, 0), (generate_ventilation(rng, duration_s), *air_db))


def generate_walking(rng: Generator, duration_s: float) -> Waveform:
    """Heel, toe and scuff, on anything from boards to gravel."""
    heel = choose_option(rng, (_draw_wood, _draw_wood, _draw_plastic))(rng)
    toe = choose_option(rng, (_draw_wood, _draw_plastic))(rng)
    pace_s, toe_s, scuff_db = draw_log_uniform(rng, 0.3, 0.85), rng.uniform(0.04, 0.14), rng.uniform(-35, 3)
    track = np.zeros(seconds_to_samples(duration_s))
    for start_s in np.arange(rng.uniform(0, 0.2), duration_s, pace_s):
        step = np.zeros(seconds_to_samples(0.6))
        add_at_time(step, 0, heel.render_impact(rng))
        add_at_time(
            step,
            toe_s * rng.uniform(0.7, 1.3),
            toe.render_impact(rng) * db_to_amplitude(rng.uniform(-16, -2)),
        )
        add_at_time(
            step,
            rng.uniform(0, 0.04),
            _generate_scrape(rng, rng.uniform(0.12, 0.35)) * db_to_amplitude(scuff_db),
        )
        add_at_time(track, start_s + rng.normal(0, 0.04 * pace_s), step * db_to_amplitude(rng.normal(0, 2.5)))
    return track * db_to_amplitude(3 * generate_modulation(rng, duration_s, 0.3))


def generate_footsteps(rng: Generator, duration_s: float) -> Waveform:
    walkers = [(generate_walking(rng, duration_s), -8, 0) for _ in range(choose_option(rng, (1, 1, 1, 2, 3)))]
    return _apply_indoor_channel(rng, mix_layers(rng, *walkers), duration_s)


def _generate_door(rng: Generator) -> Waveform:
    track = np.zeros(seconds_to_samples(2))
    add_at_time(track, 0, 0.4 * _generate_impact_series(rng, _draw_plastic(rng), 2, 0.1, 0.4))
    swing_s = rng.uniform(0.4, 1.2)
    if draw_bernoulli(rng, 0.5):  # the hinge sticks and slips
        pitch_hz = draw_log_uniform(rng, 40, 700) * np.exp(
            0.25 * generate_modulation(rng, swing_s, 5) + 0.03 * generate_modulation(rng, swing_s, 80)
        )
        creak = apply_spectral_tilt(
            rng, generate_harmonics(rng, pitch_hz, np.ones(100)), -3, 9, 1500
        ) * db_to_amplitude(4 * generate_modulation(rng, swing_s, 15))
        add_at_time(track, 0.1, apply_fades(creak, 0.1, 0.1) * db_to_amplitude(rng.uniform(-26, -10)))
    add_at_time(track, swing_s + 0.15, _draw_body(rng, 45, 900, 0.06, 0.05).render_impact(rng))
    add_at_time(track, swing_s + 0.17, 0.5 * _draw_plastic(rng).render_impact(rng))
    return track


def generate_knocks(rng: Generator, duration_s: float) -> Waveform:
    """Knocking, hammering, ticking and doors."""
    body, gap_s = (
        choose_option(rng, (_draw_wood, _draw_wood, _draw_wood, _draw_plastic, _draw_crockery))(rng),
        draw_log_uniform(rng, 0.13, 0.35),
    )
    style = rng.random()
    if style < 0.5:
        track = _scatter_events(
            rng,
            duration_s,
            1.8,
            lambda: _generate_impact_series(rng, body, int(rng.integers(2, 7)), gap_s, 0.08),
        )
    elif style < 0.75:
        track = _scatter_events(rng, duration_s, 2, lambda: _generate_door(rng))
    else:
        track = _generate_impact_series(
            rng, body, int(duration_s / gap_s), 3 * gap_s, choose_option(rng, (0.005, 0.1))
        )[: seconds_to_samples(duration_s)]
    return _apply_indoor_channel(rng, track, duration_s)


def generate_clatter(rng: Generator, duration_s: float) -> Waveform:
    """Dishes and cutlery that are set down, bounce and scrape."""
    bodies = [_draw_crockery(rng) for _ in range(6)] + [_draw_wood(rng), _draw_plastic(rng)]

    def generate_event() -> Waveform:
        if draw_bernoulli(rng, 0.12):
            return 0.15 * _generate_scrape(rng, rng.uniform(0.15, 0.7))
        return _generate_impact_series(
            rng,
            choose_option(rng, bodies),
            int(rng.integers(1, 5)),
            draw_log_uniform(rng, 0.03, 0.2),
            0.4,
            rng.uniform(0, 5),
        )

    return _scatter_events(rng, duration_s, draw_log_uniform(rng, 0.15, 1.2), generate_event)


def generate_kitchen(rng: Generator, duration_s: float) -> Waveform:
    return _apply_indoor_channel(rng, generate_clatter(rng, duration_s), duration_s)


def generate_typing(rng: Generator, duration_s: float) -> Waveform:
    keys = [_draw_plastic(rng) for _ in range(4)]
    desk, thump = _draw_wood(rng), rng.uniform(0, 0.6)
    track = np.zeros(seconds_to_samples(duration_s))
    time_s, pace_s = 0.0, draw_log_uniform(rng, 0.09, 0.25)
    while time_s < duration_s:
        force = db_to_amplitude(rng.normal(0, 3.5))
        add_at_time(track, time_s, force * choose_option(rng, keys).render_impact(rng))
        add_at_time(track, time_s, force * thump * desk.render_impact(rng))
        add_at_time(
            track,
            time_s + rng.uniform(0.05, 0.11),
            0.45 * force * choose_option(rng, keys).render_impact(rng),
        )
        time_s += pace_s * rng.lognormal(0, 0.4) + (rng.uniform(0.3, 1.5) if draw_bernoulli(rng, 0.07) else 0)
    return track


def generate_printer(rng: Generator, duration_s: float) -> Waveform:
    """A cycle of motor runs, each ended by a clack."""
    latch = _draw_plastic(rng)
    runs = []
    for _ in range(rng.integers(2, 5)):
        run_s = draw_log_uniform(rng, 0.12, 1.2)
        whirr = generate_motor(
            rng, draw_log_uniform(rng, 70, 700) * (1 - 0.4 * np.exp(-make_time_axis(run_s) / 0.04))
        )
        run = apply_fades(mix_layers(rng, (whirr, -10, 0), (_generate_scrape(rng, run_s), -6, 3)), 0.02, 0.03)
        runs += [run, 4 * latch.render_impact(rng)]
    return np.resize(np.concatenate(runs), seconds_to_samples(duration_s))


def generate_office(rng: Generator, duration_s: float) -> Waveform:
    mouse = _draw_plastic(rng)
    activities: list[Callable[[], Waveform]] = [
        lambda: generate_typing(rng, duration_s),
        lambda: generate_typing(rng, duration_s),
        lambda: _scatter_events(
            rng, duration_s, 1.2, lambda: _generate_impact_series(rng, mouse, 2, 0.09, 0.2, 4)
        ),
        lambda: _scatter_events(
            rng, duration_s, 1.5, lambda: _generate_scrape(rng, draw_log_uniform(rng, 0.2, 1.5))
        ),
        lambda: _scatter_events(rng, duration_s, 2, lambda: _draw_wood(rng).render_impact(rng)),
        lambda: _scatter_events(rng, duration_s, 6, lambda: _generate_door(rng)),
        lambda: generate_printer(rng, duration_s),
        lambda: apply_low_pass(generate_walking(rng, duration_s), 3000),
    ]
    mixture = mix_layers(
        rng, *((choose_option(rng, activities)(), -12, 0) for _ in range(rng.integers(1, 4)))
    )
    return _apply_indoor_channel(rng, mixture, duration_s, (-25, 8))
