"""Sustain a steady sound: an oscillator for what repeats, shaped noise for the rest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rtclf.chain.constants import RATE_HZ

from .basis import cover, grid
from .embedding import Embedding, lag_by_correlation, normalise_signal
from .model import FreeRunError, Oscillator, fit_oscillator
from .networks import BayesianNetwork
from .pitch import PitchTrack, track_pitch
from .segment import VoicedPart, find_voiced_part, validate_segment
from .spectra import apply_gain, compute_harmonic_envelope, compute_power_spectrum, generate_shaped_noise

MAX_OUTPUT_S = 600.0
_DIMENSION = 32
_CENTRES = 224
_NOISY_COPIES = 3
# Periods in the delay line, basis width over the orbit's radius, and input noise over the signal's standard
# deviation. No configuration suits every voice, so they are tried in order.
_CONFIGURATIONS = [
    (1, 0.7, 0.3),
    (1, 0.5, 0.5),
    (1, 1.0, 0.8),
    (0.7, 0.6, 0.6),
    (1.5, 0.5, 0.5),
    (1, 0.35, 0.25),
]
_MARGIN_SAMPLES = 1600  # for the run's transient and the filter's edge effects
_MAX_GAIN = 10.0
_TRIAL_SAMPLES = 4000
_PITCH_TOLERANCE = 0.02
_LEVEL_TOLERANCE_DB = 3.0


def measure_voicing(samples: ArrayLike) -> BayesianNetwork:
    """Fit a 4⁴ grid to mono 16 kHz `samples`. Its `snr_db_` and `regularisation_` are Rank's measure."""
    segment = validate_segment(samples)
    network = BayesianNetwork(grid(4, 4))
    # A slow drift would require a delay line longer than the segment.
    fit_oscillator(segment, Embedding(4, min(lag_by_correlation(segment), len(segment) // 8)), network)
    return network


@dataclass(frozen=True, eq=False)
class Resynthesis:
    """The two parts of a sustained sound, at 16 kHz. For a noise, `voiced` is zero and the rest are None."""

    voiced: np.ndarray
    noise: np.ndarray
    pitch_hz: float | None
    oscillator: Oscillator | None

    @property
    def samples(self) -> np.ndarray:
        return self.voiced + self.noise


def resynthesize(samples: ArrayLike, seconds: float, rng: np.random.Generator) -> Resynthesis:
    """Model a steady segment of mono 16 kHz `samples` (0.08 to 30 s), and sustain it for `seconds`.

    Raises FreeRunError if the sound has a pitch but no oscillator holds its pitch and level throughout.
    The pitch must stay within 2 %, and the level within 3 dB both before and after equalising.
    """
    sample_count = count_output_samples(seconds)
    segment = validate_segment(samples)
    part = find_voiced_part(segment)
    if part is None:
        return Resynthesis(
            np.zeros(sample_count),
            generate_shaped_noise(compute_power_spectrum(segment), sample_count, rng),
            None,
            None,
        )

    for configuration in _CONFIGURATIONS:
        oscillator = _fit_voiced_part(part, *configuration, rng)
        try:
            _generate_voiced(oscillator, part, _TRIAL_SAMPLES)  # most failures occur early
            voiced = _generate_voiced(oscillator, part, sample_count)
        except FreeRunError as error:
            last_error = error
            continue
        return Resynthesis(
            voiced, generate_shaped_noise(part.noise_spectrum, sample_count, rng), part.pitch_hz, oscillator
        )
    raise FreeRunError(
        f"no oscillator sustains this {part.pitch_hz:.0f} Hz sound: {last_error}; try a steadier part"
    )


def count_output_samples(seconds: float) -> int:
    if not 1 / RATE_HZ <= seconds <= MAX_OUTPUT_S:
        raise ValueError(f"seconds must be from one sample to {MAX_OUTPUT_S:g} s, got {seconds:g}")
    return round(seconds * RATE_HZ)


def _fit_voiced_part(
    part: VoicedPart, periods: float, width: float, input_noise: float, rng: np.random.Generator
) -> Oscillator:
    """Fit with a delay line of about one period, which determines the phase whatever the formants.

    Noisy inputs with clean targets make the orbit an attractor.
    """
    signal, _, peak = normalise_signal(part.waveform)
    embedding = Embedding(_DIMENSION, max(round(periods * RATE_HZ / part.pitch_hz / _DIMENSION), 1))
    states, targets = embedding.pairs(signal)
    network = BayesianNetwork(cover(states, _CENTRES, width * signal.std() * np.sqrt(_DIMENSION)))
    copies = np.tile(states, (_NOISY_COPIES, 1))
    deviations = rng.uniform(0, input_noise * signal.std(), (len(copies), 1))
    network.fit(rng.normal(copies, deviations), np.tile(targets, _NOISY_COPIES))
    return Oscillator(network, embedding, signal, peak=peak)


def _generate_voiced(oscillator: Oscillator, part: VoicedPart, samples: int) -> np.ndarray:
    """Return a steady-state free run, or raise unless it has the level and pitch in every 40 ms window."""
    run = oscillator.run(max(samples, _TRIAL_SAMPLES) + 2 * _MARGIN_SAMPLES)
    steady_state = slice(_MARGIN_SAMPLES, -_MARGIN_SAMPLES)
    _check_level(track_pitch(run[steady_state]), part)

    # Least squares neglects weak but audible harmonics. A fixed filter restores their balance.
    target_envelope, actual_envelope = (
        compute_harmonic_envelope(sound, part.pitch_hz) for sound in (part.waveform, run[steady_state])
    )
    voiced = apply_gain(run - run.mean(), np.minimum(np.sqrt(target_envelope / actual_envelope), _MAX_GAIN))[
        steady_state
    ]
    voiced *= part.waveform.std() / voiced.std()
    track = track_pitch(voiced)
    _check_level(track, part)  # the filter can amplify a glitch in the run
    if np.abs(track.pitch_hz / part.pitch_hz - 1).max() > _PITCH_TOLERANCE or track.periodicity.min() < 0.9:
        raise FreeRunError("the free run does not hold the pitch")
    return voiced[:samples]


def _check_level(track: PitchTrack, part: VoicedPart) -> None:
    if np.abs(track.level_db - 20 * np.log10(part.waveform.std())).max() > _LEVEL_TOLERANCE_DB:
        raise FreeRunError("the free run does not hold the level")
