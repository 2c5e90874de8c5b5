"""Analysis, modification and synthesis of speech with the WORLD vocoder.

Speech, music and noise all have vocoded categories, so vocoder artefacts do not indicate the class.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage, signal

from rtclf.chain.constants import RATE_HZ

from ..data.signal_ops import normalize_rms
from .expression import CONTROL_FRAME_S
from .signals import NYQUIST_HZ, Curve, Waveform, apply_high_pass, fix_length

with warnings.catch_warnings(action="ignore"):  # it reads its version with the deprecated pkg_resources
    import pyworld

BIN_COUNT = 257  # half the resolution of the analysis, which halves the cost of synthesis
FREQUENCIES_HZ = np.linspace(0, NYQUIST_HZ, BIN_COUNT)
VOWEL_BAND = (FREQUENCIES_HZ > 250) & (FREQUENCIES_HZ < 3000)
DB_TO_LOG_POWER = np.log(10) / 10


@dataclass(frozen=True)
class VocoderFrames:
    """WORLD parameters, one row per 10 ms."""

    pitch_hz: Curve  # interpolated across unvoiced frames
    voiced: NDArray[np.bool_]
    envelope_db: NDArray[np.float64]  # (frames, BIN_COUNT)
    aperiodicity: NDArray[np.float64]  # (frames, BIN_COUNT), from 0 for a pure pulse train to 1 for noise

    def __len__(self) -> int:
        return len(self.pitch_hz)

    def compute_vowel_level_db(self) -> Curve:
        return 10 * np.log10(np.exp(self.envelope_db[:, VOWEL_BAND] * DB_TO_LOG_POWER).mean(axis=1))

    def find_nuclei(self) -> NDArray[np.intp]:
        """Return the frame indices of the level peaks of prominent voiced syllables."""
        level_db = ndimage.gaussian_filter1d(self.compute_vowel_level_db(), 1.5)
        peaks, _ = signal.find_peaks(level_db, np.quantile(level_db, 0.95) - 14, distance=9, prominence=2)
        return peaks[ndimage.minimum_filter1d(self.voiced, 5)[peaks]]

    def interpolate_frames(self, frames: Curve) -> Self:
        """Resample at the fractional indices `frames`, in any order, to stretch or reorder time."""
        frames = np.clip(frames, 0, len(self) - 1)
        return replace(
            self,
            pitch_hz=np.interp(frames, np.arange(len(self)), self.pitch_hz),
            voiced=self.voiced[np.round(frames).astype(int)],
            envelope_db=_interpolate_rows(self.envelope_db, frames),
            aperiodicity=_interpolate_rows(self.aperiodicity, frames),
        )

    def scale_formants(self, ratio: float) -> Self:
        """Multiply the formant frequencies by `ratio`."""
        bins = np.minimum(np.arange(BIN_COUNT) / ratio, BIN_COUNT - 1)
        return replace(self, envelope_db=_interpolate_rows(self.envelope_db.T, bins).T)

    def add_effort(self, effort_db: float | Curve) -> Self:
        """Boost voiced frames by `effort_db` near 2.8 kHz and lower the fundamental, as in shouting."""
        shape = np.interp(FREQUENCIES_HZ, [0, 250, 700, 2800, 5000, 8000], [-0.8, -0.6, 0.2, 1, 0.4, 0])
        return replace(self, envelope_db=self.envelope_db + (effort_db * self.voiced)[:, None] * shape)

    def add_gain(self, level_db: Curve) -> Self:
        return replace(self, envelope_db=self.envelope_db + level_db[:, None])

    def add_breathiness(self, breathiness: float) -> Self:
        """Raise the aperiodicity, up to a whisper at `breathiness` 1, or lower it if negative."""
        aperiodicity = (
            self.aperiodicity + breathiness * (1 - self.aperiodicity)
            if breathiness > 0
            else self.aperiodicity ** (1 - breathiness)
        )
        return replace(self, aperiodicity=aperiodicity)


def _interpolate_rows(table: NDArray[np.float64], positions: Curve) -> NDArray[np.float64]:
    lower_indices = np.minimum(positions.astype(int), len(table) - 2)
    return table[lower_indices] + (positions - lower_indices)[:, None] * (
        table[lower_indices + 1] - table[lower_indices]
    )


def analyze_speech(speech: Waveform) -> VocoderFrames:
    speech = normalize_rms(apply_high_pass(speech, 50), -20)
    coarse_hz, times_s = pyworld.dio(
        speech, RATE_HZ, frame_period=1000 * CONTROL_FRAME_S, speed=4, allowed_range=0.2
    )
    pitch_hz = pyworld.stonemask(speech, coarse_hz, times_s, RATE_HZ)
    envelope = pyworld.cheaptrick(speech, pitch_hz, times_s, RATE_HZ)[:, ::2]
    aperiodicity = pyworld.d4c(speech, pitch_hz, times_s, RATE_HZ, threshold=0.5)[:, ::2]
    voiced = (pitch_hz > 0) & (aperiodicity[:, 0] < 0.5)
    interpolated_hz = (
        np.interp(times_s, times_s[voiced], pitch_hz[voiced]) if voiced.any() else times_s * 0 + 150
    )
    return VocoderFrames(interpolated_hz, voiced, np.log(envelope + 1e-16) / DB_TO_LOG_POWER, aperiodicity)


def synthesize_voice(rng: Generator, voice: VocoderFrames, duration_s: float) -> Waveform:
    """Synthesise, with the frame-to-frame jitter and shimmer that stretching smooths away."""
    roughness = rng.uniform(0.3, 1.5)
    pitch_hz = np.clip(voice.pitch_hz * (1 + 0.004 * roughness * rng.standard_normal(len(voice))), 55, 1400)
    envelope_db = voice.envelope_db + 0.5 * roughness * rng.standard_normal((len(voice), 1))
    samples = pyworld.synthesize(
        pitch_hz * voice.voiced,
        np.ascontiguousarray(np.exp(envelope_db * DB_TO_LOG_POWER)),
        np.ascontiguousarray(voice.aperiodicity),
        RATE_HZ,
        1000 * CONTROL_FRAME_S,
    )
    return normalize_rms(apply_high_pass(fix_length(samples, duration_s), 50))
