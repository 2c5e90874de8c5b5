"""Metrics, as functions of plain arrays. A metric that has no case to count is None.

Level estimates and targets are in dB relative to the strongest class, with shape (clips, classes). The target
of an absent class is ABSENT_DB.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtclf.chain.constants import FRAME_S, RANGE_DB

ABSENT_DB = -RANGE_DB
DETECTABLE_DB = -15.0
INTERVAL_90_SIGMAS = 1.645
INTERVAL_99_SIGMAS = 2.576
MIN_HOLD_S = 1.0
THRESHOLD = 0.5
CALIBRATION_BIN_COUNT = 10

FloatArray = NDArray[np.floating]
Mask = NDArray[np.bool_]


def compute_percentage(hits: ArrayLike) -> float | None:
    """Return the percentage of `hits` that are true."""
    return 100 * float(np.asarray(hits).mean()) if np.size(hits) else None


def compute_rms(values: ArrayLike) -> float | None:
    """Return the root mean square of `values`, of any shape."""
    return float(np.sqrt(np.mean(np.square(values)))) if np.size(values) else None


def is_mixture(target_db: FloatArray) -> Mask:
    """Return whether each clip has more than one class."""
    return (target_db > ABSENT_DB).sum(axis=1) > 1


def has_rank(estimate_db: FloatArray, class_index: NDArray[np.integer], rank: int) -> Mask:
    """Return whether each row gives its `class_index` that `rank`, counted from 0. A tie is a miss."""
    class_db = np.take_along_axis(estimate_db, class_index[:, None], axis=1)
    return ((estimate_db > class_db).sum(axis=1) == rank) & ((estimate_db == class_db).sum(axis=1) == 1)


def compute_ranking_metrics(estimate_db: FloatArray, target_db: FloatArray) -> dict[str, float | None]:
    """Return `single`, `strongest`, `weaker` and `absent` in percent, and `rms_db`.

    `single` counts the clips of one class, and the others the mixtures of two. `absent` requires that every
    absent class is ranked below both present ones, which for three classes means third.
    """
    mixed = is_mixture(target_db)
    roles = np.argsort(-target_db, axis=1, kind="stable")
    # Where both sources are equally strong, either order is correct.
    equal = np.take_along_axis(target_db, roles[:, 1:2], axis=1)[:, 0] == target_db.max(axis=1)
    swap = equal & has_rank(estimate_db, roles[:, 1], 0)
    roles[swap, :2] = roles[swap, 1::-1]
    first = has_rank(estimate_db, roles[:, 0], 0)
    by_role = np.take_along_axis(estimate_db, roles, axis=1)[mixed]
    absent = by_role[:, 2:].max(axis=1) < by_role[:, :2].min(axis=1) if target_db.shape[1] > 2 else []
    return {
        "single": compute_percentage(first[~mixed]),
        "strongest": compute_percentage(first[mixed]),
        "weaker": compute_percentage(has_rank(estimate_db, roles[:, 1], 1)[mixed]),
        "absent": compute_percentage(absent),
        "rms_db": compute_rms((estimate_db - target_db)[mixed]),
    }


def compute_auc(scores: FloatArray, is_positive: Mask) -> float | None:
    """Return the area under the ROC curve of `scores` (n,)."""
    from sklearn.metrics import roc_auc_score  # takes a second to import, which training need not pay

    return float(roc_auc_score(is_positive, scores)) if 0 < is_positive.sum() < len(scores) else None


def compute_level_auc(estimate_db: FloatArray, target_db: FloatArray) -> float | None:
    """Return the AUC of one class's estimates (n,): at DETECTABLE_DB or more, against absent."""
    is_scored = (target_db >= DETECTABLE_DB) | (target_db <= ABSENT_DB)
    return compute_auc(estimate_db[is_scored], target_db[is_scored] > ABSENT_DB)


def compute_detection_metrics(probability: FloatArray, is_positive: Mask) -> dict[str, float | None]:
    """Score a detector's `probability` (n,).

    Returns:
        `auc`; `precision`, `recall` and `false_alarm` in percent, at THRESHOLD; `best_threshold`, which
        makes the fewest errors, in steps of 0.05; and `calibration_error`, the expected calibration error.
    """
    is_detected = probability > THRESHOLD
    bins = np.minimum(probability * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    bin_errors = np.abs(np.bincount(bins, probability - is_positive))
    auc = compute_auc(probability, is_positive)
    thresholds = np.arange(1, 20) / 20
    error_counts = [np.count_nonzero((probability > threshold) != is_positive) for threshold in thresholds]
    return {
        "auc": auc,
        "precision": compute_percentage(is_positive[is_detected]),
        "recall": compute_percentage(is_detected[is_positive]),
        "false_alarm": compute_percentage(is_detected[~is_positive]),
        "best_threshold": None if auc is None else float(thresholds[np.argmin(error_counts)]),
        "calibration_error": float(bin_errors.sum() / len(bins)) if len(bins) else None,
    }


def compute_f1(hit_count: int, actual_count: int, expected_count: int) -> float | None:
    """Return the harmonic mean of `hit_count / actual_count` and `hit_count / expected_count`."""
    return 2 * hit_count / (actual_count + expected_count) if actual_count + expected_count else None


def compute_si_sdr_db(signal: FloatArray, reference: FloatArray) -> float:
    """Return the scale-invariant signal-to-distortion ratio of `signal` (n,)."""
    target = reference * (np.dot(signal, reference) / np.dot(reference, reference))
    return float(10 * np.log10(np.sum(target**2) / np.sum((signal - target) ** 2)))


def find_runs(mask: Mask) -> NDArray[np.intp]:
    """Return the start and exclusive end index of each run of true values, with shape (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def is_inside(times: FloatArray, intervals: ArrayLike) -> Mask:
    """Return whether each of `times` lies in any [start, end) of `intervals` (n, 2), which may overlap."""
    starts, ends = np.sort(np.reshape(intervals, (-1, 2)), axis=0).T
    return np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "right")


def compute_coverage(
    error_db: FloatArray, sigma_db: FloatArray, sigma_count: float = INTERVAL_90_SIGMAS
) -> float | None:
    """Return the percentage of errors within `sigma_count` predictive standard deviations."""
    return compute_percentage(np.abs(error_db) <= sigma_count * sigma_db)


def compute_rms_by_sigma(
    error_db: FloatArray, sigma_db: FloatArray, bin_count: int
) -> tuple[list[float], list[float]]:
    """Sort estimates into equally full bins by `sigma_db`; return each bin's RMS sigma and RMS error."""
    bins = np.array_split(np.argsort(sigma_db, axis=None, kind="stable"), bin_count)
    sigmas, errors = ([compute_rms(x.ravel()[each]) or 0.0 for each in bins] for x in (sigma_db, error_db))
    return sigmas, errors


def compute_width_ratio(error_db: FloatArray, sigma_db: FloatArray) -> float | None:
    """Return the RMS error of the top quartile of `sigma_db` over that of the bottom quartile."""
    bottom, _, _, top = compute_rms_by_sigma(error_db, sigma_db, 4)[1]
    return top / bottom if bottom else None


def compute_latency_s(is_correct: Mask) -> float:
    """Return the time until the frames turn correct and stay so for MIN_HOLD_S, or infinity."""
    starts = [start for start, end in find_runs(is_correct) if end - start >= round(MIN_HOLD_S / FRAME_S)]
    return float(starts[0] + 1) * FRAME_S if starts else np.inf


def summarize_latencies(latencies_s: Sequence[float]) -> dict[str, float | None]:
    """Return `median_s`, `p90_s` and the percentage `followed`. An infinite percentile is None."""
    percentiles = np.percentile(latencies_s, [50, 90], method="higher") if latencies_s else [np.inf, np.inf]
    median_s, p90_s = (float(latency) if np.isfinite(latency) else None for latency in percentiles)
    return {"median_s": median_s, "p90_s": p90_s, "followed": compute_percentage(np.isfinite(latencies_s))}
