"""The 21 conventional features that Kates compares the histograms with.

Only their names are published, so the definitions are this project's. They stay out of the runtime.
"""

from functools import cache

import numpy as np
from scipy import fft

from rtclf.chain.constants import BANDS, FRAME_S, FRAME_SAMPLES, RATE_HZ
from rtclf.front_end import FrontEnd

from ..training.level_bins import ENCODER

FEATURE_NAMES = (
    "power",
    "envelope SD",
    *(f"cepstrum {order}" for order in range(1, 5)),
    *(f"delta cepstrum {order}" for order in range(1, 5)),
    "zero-crossing rate",
    "zero-crossing rate of the difference",
    "zero-crossing rate SD",
    "centroid",
    "delta centroid",
    "centroid SD",
    "entropy",
    "envelope correlation lag",
    "envelope correlation peak",
    "four-band correlation lag",
    "four-band correlation peak",
)
# What the combined set adds to the histograms: features 11 to 13 and 18 to 21.
COMBINED_INDICES = [10, 11, 12, 17, 18, 19, 20]

SHORT_TIME_CONSTANT_S = 0.2
CORRELATION_TIME_CONSTANT_S = 3.0
_LAGS = np.arange(round(0.1 / FRAME_S), round(2.0 / FRAME_S) + 1)
_FOUR_BANDS = [1, 5, 9, 13]
_EPSILON = 1e-12


@cache
def _get_front_end() -> FrontEnd:
    return FrontEnd(RATE_HZ, model="kates")


def compute_all_features(samples: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return the histograms, the conventional features at their time constant, and again at a short one."""
    front_end = _get_front_end()
    front_end.reset()
    analysis = front_end.process(samples)
    powers = 10 ** (analysis.band_dbfs / 10)
    conventional = compute_conventional_features(
        samples,
        powers,
        np.tile(frames, 2),
        np.repeat([ENCODER.time_constant_s, SHORT_TIME_CONSTANT_S], len(frames)),
    )
    return np.hstack([analysis.histograms[frames], *np.split(conventional, 2)])


def compute_conventional_features(
    samples: np.ndarray, band_powers: np.ndarray, frames: np.ndarray, time_constants_s: np.ndarray
) -> np.ndarray:
    """Return one row of FEATURE_NAMES for each frame index and time constant, computed causally."""
    blocks = samples[: len(band_powers) * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    ema_weights = _compute_ema_weights(frames, len(blocks), time_constants_s[:, None])

    def compute_std(values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(ema_weights @ values**2 - (ema_weights @ values) ** 2, 0))

    def compute_mean_delta(values: np.ndarray) -> np.ndarray:
        return ema_weights @ np.abs(np.diff(values, axis=0, prepend=values[:1]))

    power = np.vecdot(blocks, blocks).astype(np.float64) / FRAME_SAMPLES + _EPSILON
    envelope = np.sqrt(power)
    spectrum = band_powers.astype(np.float64) + _EPSILON
    band_fractions = spectrum / spectrum.sum(axis=1, keepdims=True)
    # The warped bands stand in for mel bands.
    cepstrum = fft.dct(np.log(spectrum), type=1)[:, 1:5] / 2
    crossings = _compute_crossing_rate(blocks)
    centroid = band_fractions @ np.arange(BANDS)
    envelopes = np.vstack([envelope, np.sqrt(np.add.reduceat(spectrum, _FOUR_BANDS, axis=1)).T])
    correlations = _compute_autocorrelations(envelopes, frames)
    recent_power, reference_power = (
        _compute_ema_weights(frames, len(blocks), time_constant_s) @ power
        for time_constant_s in (SHORT_TIME_CONSTANT_S, ENCODER.reference_s)
    )
    return np.column_stack(
        [
            10 * np.log10(recent_power / reference_power),
            compute_std(envelope) / (ema_weights @ envelope),
            ema_weights @ cepstrum,
            compute_mean_delta(cepstrum),
            ema_weights @ crossings,
            ema_weights @ _compute_crossing_rate(np.diff(blocks)),
            compute_std(crossings),
            ema_weights @ centroid,
            compute_mean_delta(centroid),
            compute_std(centroid),
            ema_weights @ -(band_fractions * np.log2(band_fractions)).sum(axis=1),
            *_find_lag_and_peak(correlations[:, 0]),
            *_find_lag_and_peak(correlations[:, 1:].mean(axis=1)),
        ]
    ).astype(np.float32)


def _compute_ema_weights(
    frames: np.ndarray, frame_count: int, time_constant_s: float | np.ndarray
) -> np.ndarray:
    """Return, for each of `frames`, the weights of a bias-corrected EMA over all frames."""
    frame_lags = frames[:, None] - np.arange(frame_count)
    weights = np.exp(-np.abs(frame_lags) * FRAME_S / time_constant_s) * (frame_lags >= 0)
    return weights / weights.sum(axis=1, keepdims=True)


def _compute_crossing_rate(blocks: np.ndarray) -> np.ndarray:
    return np.diff(blocks < 0).sum(axis=1, dtype=np.int16) / (blocks.shape[1] - 1)


def _compute_autocorrelations(envelopes: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return the running normalised autocorrelation of each envelope, shaped (frames, envelopes, lags)."""
    weights = _compute_ema_weights(frames, envelopes.shape[1], CORRELATION_TIME_CONSTANT_S)[:, None]
    centred = envelopes - np.vecdot(weights, envelopes)[..., None]
    size = fft.next_fast_len(envelopes.shape[1] + _LAGS[-1], real=True)
    products = fft.irfft(fft.rfft(weights * centred, size) * fft.rfft(centred, size).conj(), size)
    return products[..., _LAGS] / (products[..., :1] + _EPSILON)


def _find_lag_and_peak(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _LAGS[correlation.argmax(axis=1)] * FRAME_S, correlation.max(axis=1)
