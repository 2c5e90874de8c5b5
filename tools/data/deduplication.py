"""Detect the same recording under another name, gain, rate or codec.

A duplicate on both sides of the validation split would inflate the metrics and narrow the error bars.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from rtclf.chain.constants import RATE_HZ

from .signal_ops import Samples

PADDING_SAMPLES = RATE_HZ // 8  # more than an encoder adds at either end
EXCERPT_SAMPLES = RATE_HZ
ENVELOPE_POINT_COUNT = 32
MIN_ENVELOPE_SIMILARITY = 0.9
MIN_WAVEFORM_CORRELATION = 0.95
MAX_CANDIDATE_COUNT = 4


def find_originals(recordings: Sequence[Samples]) -> list[int]:
    """Return for each recording the index of its first duplicate, or its own index if none precedes it.

    Length and RMS envelope select a few candidates cheaply, and waveform correlation decides.
    """
    lengths = np.array([len(samples) for samples in recordings])
    envelopes = np.array([_compute_rms_envelope(samples) for samples in recordings])
    originals = list(range(len(recordings)))
    for index, samples in enumerate(recordings):
        same_length = np.flatnonzero(np.abs(lengths[:index] - len(samples)) <= PADDING_SAMPLES)
        similarities = envelopes[same_length] @ envelopes[index]
        candidates = np.flatnonzero(similarities > MIN_ENVELOPE_SIMILARITY)
        if len(candidates) > MAX_CANDIDATE_COUNT:
            candidates = candidates[
                np.argpartition(-similarities[candidates], MAX_CANDIDATE_COUNT)[:MAX_CANDIDATE_COUNT]
            ]
        for other in same_length[candidates]:
            if _is_same_waveform(samples, recordings[other]):
                originals[index] = originals[other]
                break
    return originals


def _compute_rms_envelope(samples: Samples) -> NDArray[np.float32]:
    envelope = np.array([part.std() for part in np.array_split(samples, ENVELOPE_POINT_COUNT)])
    return envelope / np.linalg.norm(envelope)


def _is_same_waveform(samples: Samples, other: Samples) -> bool:
    """Compare the loudest second of each third: a shared jingle or a shared pause is no duplicate."""
    silence_rms = 1e-3 * samples.std()
    start = 0
    for third in np.array_split(samples, 3):
        parts = np.array_split(third, max(1, len(third) // EXCERPT_SAMPLES))
        loudest = int(np.argmax([part.std() for part in parts]))
        excerpt = parts[loudest]
        offset = start + sum(len(part) for part in parts[:loudest])
        window = other[max(0, offset - PADDING_SAMPLES) : offset + len(excerpt) + PADDING_SAMPLES]
        if (
            excerpt.std() > silence_rms
            and _compute_max_correlation(excerpt, window) < MIN_WAVEFORM_CORRELATION
        ):
            return False
        start += len(third)
    return True


def _compute_max_correlation(excerpt: Samples, window: Samples) -> float:
    """Return the maximum normalised cross-correlation of `excerpt` with `window` over all lags."""
    template = excerpt.astype(float) - excerpt.mean()
    padded = np.pad(window.astype(float) - window.mean(), PADDING_SAMPLES)
    products = signal.correlate(padded, template, "valid", "fft")
    cumulative_energy = np.concatenate([[0.0], np.cumsum(padded**2)])
    energies = (
        cumulative_energy[len(template) :]
        - cumulative_energy[: -len(template)]
        + 1e-6 * cumulative_energy[-1]
        + 1e-30
    )
    return float(np.max(np.abs(products) / np.sqrt(energies * (template @ template))))
