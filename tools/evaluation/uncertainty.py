"""Calibration of `sigma_db`: by elapsed time, on out-of-distribution sound, and as a reliability diagram."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.stats import norm

from rtclf.chain.constants import FRAME_S, RATE_HZ
from rtclf.model.spec import Model

from .. import metrics
from ..metrics import FloatArray
from .clips import CLIP_SAMPLES, Clip, at_level, select_single_class_clips
from .scoring import Metrics, Predictions, predict_levels

ELAPSED_EDGES_S = (0.0, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0)
NOMINAL_PERCENTAGES = (10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99)
OUT_OF_DISTRIBUTION_CLIP_COUNT = 60
TIME_S = np.arange(CLIP_SAMPLES) / RATE_HZ


def compute_calibration_metrics(error_db: FloatArray, sigma_db: FloatArray) -> Metrics:
    """Return the RMS sigma and error in dB, and the coverage of the 90 % and 99 % intervals."""
    return {
        "sigma_db": metrics.compute_rms(sigma_db),
        "error_db": metrics.compute_rms(error_db),
        "coverage": metrics.compute_coverage(error_db, sigma_db),
        "coverage_99": metrics.compute_coverage(error_db, sigma_db, metrics.INTERVAL_99_SIGMAS),
    }


def compute_calibration_by_elapsed_time(predictions: Predictions, target_db: FloatArray) -> list[Metrics]:
    """Return `compute_calibration_metrics` for each interval of ELAPSED_EDGES_S."""
    rows = []
    for from_s, to_s in pairwise(ELAPSED_EDGES_S):
        frames = slice(round(from_s / FRAME_S), round(to_s / FRAME_S))
        error_db = predictions.frame_db[:, frames] - target_db[:, None]
        calibration = compute_calibration_metrics(error_db, predictions.frame_sigma_db[:, frames])
        rows.append({"from_s": from_s, "to_s": to_s, **calibration})
    return rows


def _generate_chirps(_: FloatArray, rng: Generator) -> FloatArray:
    frequency_hz = 100 * 70 ** (TIME_S * rng.uniform(2, 30) % 1)
    return np.sin(2 * np.pi * np.cumsum(frequency_hz) / RATE_HZ)


def _generate_modem_signal(_: FloatArray, rng: Generator) -> FloatArray:
    symbols = (TIME_S * rng.uniform(50, 300)).astype(int)
    frequency_hz = rng.choice(rng.uniform(500, 6000, 4), symbols[-1] + 1)[symbols]
    return np.sin(2 * np.pi * np.cumsum(frequency_hz) / RATE_HZ)


_TRANSFORMS: dict[str, Callable[[FloatArray, Generator], FloatArray]] = {
    "the clips as they are": lambda x, _: x,
    "fast chirps": _generate_chirps,
    "modem signals": _generate_modem_signal,
    "clips with the spectrum upside down": lambda x, _: x * np.cos(np.pi * RATE_HZ * TIME_S),
    "ring-modulated clips": lambda x, rng: x * np.cos(2 * np.pi * rng.uniform(1000, 3000) * TIME_S),
    "clips shuffled in 20 ms pieces": lambda x, rng: rng.permutation(x.reshape(-1, RATE_HZ // 50)).ravel(),
}


def compute_out_of_distribution_sigma(model: Model, clips: Sequence[Clip], rng: Generator) -> list[Metrics]:
    """Return the RMS sigma on unnatural signals, and its ratio to that on the unchanged clips."""
    clips = select_single_class_clips(clips) or clips
    signals = [
        clips[index].render() for index in rng.permutation(len(clips))[:OUT_OF_DISTRIBUTION_CLIP_COUNT]
    ]
    rows: list[Metrics] = []
    for name, transform in _TRANSFORMS.items():
        predictions = predict_levels(model, (at_level(transform(samples, rng)) for samples in signals))
        rows.append({"sound": name, "sigma_db": metrics.compute_rms(predictions.steady_sigma_db)})
    return [row | {"ratio": row["sigma_db"] / (rows[0]["sigma_db"] or np.inf)} for row in rows]


def plot_reliability(predictions: Predictions, target_db: FloatArray, path: Path) -> None:
    """Plot actual against nominal coverage, and the RMS error against sigma by decile."""
    from matplotlib.figure import Figure

    error_db, sigma_db = predictions.steady_db - target_db[:, None], predictions.steady_sigma_db
    figure = Figure(figsize=(8, 3.7), layout="constrained")
    coverage_axes, error_axes = figure.subplots(1, 2)

    sigma_counts = norm.ppf(0.5 + np.array(NOMINAL_PERCENTAGES) / 200)
    coverages = [metrics.compute_coverage(error_db, sigma_db, count) for count in sigma_counts]
    coverage_axes.plot(NOMINAL_PERCENTAGES, coverages, "o-", label="measured")
    coverage_axes.set(
        xlabel="nominal (%)", ylabel="actual (%)", xlim=(0, 100), ylim=(0, 100), title="Coverage"
    )

    sigmas_db, errors_db = metrics.compute_rms_by_sigma(error_db, sigma_db, 10)
    error_axes.plot(sigmas_db, errors_db, "o-", label="measured")
    limits = (0, 1.1 * max(*sigmas_db, *errors_db))
    error_axes.set(xlabel="RMS sigma (dB)", ylabel="RMSE (dB)", xlim=limits, ylim=limits)
    error_axes.set_title("Error by decile of sigma")

    for axes in (coverage_axes, error_axes):
        axes.axline((0, 0), slope=1, color="grey", linestyle="--", linewidth=1, label="ideal")
        axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=100)
