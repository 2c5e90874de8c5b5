import numpy as np
import pytest

from rtclf_tools import metrics


def draw_levels(classes, count=600):
    rng = np.random.default_rng(classes)
    target = np.full((count, classes), -30.0)
    for index, row in enumerate(target):
        strong, weak = rng.choice(classes, 2, replace=False)
        row[strong], row[weak] = 0, rng.uniform(-30, 0) if index % 4 else -30
    return target + rng.normal(0, 12, target.shape), target


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_ranking_results_equal_a_count_clip_by_clip(classes):
    estimate, target = draw_levels(classes)
    hits = {"single": [], "strongest": [], "weaker": [], "absent": []}
    squares = []
    for estimate_row, target_row in zip(estimate, target, strict=True):
        ranked, roles = list(np.argsort(-estimate_row)), list(np.argsort(-target_row))
        if target_row[roles[1]] == -30:
            hits["single"].append(ranked[0] == roles[0])
            continue
        hits["strongest"].append(ranked[0] == roles[0])
        hits["weaker"].append(ranked[1] == roles[1])
        hits["absent"].append(set(ranked[2:]) == set(roles[2:]))
        squares += list((estimate_row - target_row) ** 2)
    expected = {name: 100 * np.mean(flags) for name, flags in hits.items()} | {
        "rms_db": np.mean(squares) ** 0.5
    }
    if classes == 2:
        expected["absent"] = None
    assert metrics.compute_ranking_metrics(estimate, target) == pytest.approx(expected)


def test_ties_count_as_misses():
    _, target = draw_levels(3)
    results = metrics.compute_ranking_metrics(np.full_like(target, -30), target)
    assert [results[name] for name in ("single", "strongest", "weaker", "absent")] == [0, 0, 0, 0]


def test_equally_strong_sources_may_come_in_either_order():
    results = metrics.compute_ranking_metrics(
        np.array([[-1.0, -2, -25], [-2, -1, -25]]), np.array([[0.0, 0, -30]] * 2)
    )
    assert (results["strongest"], results["weaker"], results["single"]) == (100, 100, None)


def test_level_auc_equals_pair_count_without_faint_cases():
    estimate, target = (levels[:, 0] for levels in draw_levels(3))
    estimate = estimate.round()
    expected = (1 + np.sign(estimate[target >= -15, None] - estimate[target == -30]).mean()) / 2
    assert metrics.compute_level_auc(estimate, target) == pytest.approx(expected)
    assert metrics.compute_level_auc(estimate, np.zeros_like(target)) is None


def test_calibrated_gaussian_has_nominal_coverage():
    rng = np.random.default_rng(0)
    sigma = rng.choice([1.0, 2.0, 3.0], 100_000)
    error = rng.normal(0, sigma)
    assert metrics.compute_coverage(error, sigma) == pytest.approx(90, abs=0.3)
    assert metrics.compute_coverage(error, sigma, metrics.INTERVAL_99_SIGMAS) == pytest.approx(99, abs=0.1)
    assert metrics.compute_width_ratio(error, sigma) == pytest.approx(3, abs=0.05)


def test_latency_needs_1_s_of_correct_frames():
    flags = np.repeat([False, True, False, True], [10, 82, 7, 83])
    assert metrics.compute_latency_s(flags) == pytest.approx(100 * 0.012)
    assert metrics.compute_latency_s(flags[:-1]) == np.inf


def test_infinite_latencies_rank_last():
    results = metrics.summarize_latencies([0.1, 0.2, 0.3, np.inf, np.inf])
    assert results == {"median_s": 0.3, "p90_s": None, "followed": 60}


def test_detection_metrics_have_their_closed_forms():
    rng = np.random.default_rng(0)
    probability = rng.random(100_000)
    is_positive = rng.random(100_000) < probability
    assert metrics.compute_detection_metrics(probability, is_positive) == {
        "auc": pytest.approx(5 / 6, abs=0.005),
        "precision": pytest.approx(75, abs=0.5),
        "recall": pytest.approx(75, abs=0.5),
        "false_alarm": pytest.approx(25, abs=0.5),
        "best_threshold": 0.5,
        "calibration_error": pytest.approx(0, abs=0.005),
    }
    miscalibrated = metrics.compute_detection_metrics(probability**2, is_positive)
    assert miscalibrated["calibration_error"] == pytest.approx(1 / 2 - 1 / 3, abs=0.005)
    assert miscalibrated["best_threshold"] == 0.25


def test_si_sdr_ignores_scale():
    reference, noise = np.random.default_rng(0).standard_normal((2, 100_000))
    assert metrics.compute_si_sdr_db(7 * (reference + 0.1 * noise), reference) == pytest.approx(20, abs=0.05)


def test_is_inside_equals_a_loop_over_overlapping_intervals():
    intervals = np.sort(np.random.default_rng(0).integers(0, 200, (40, 1)) + np.array([0, 4]), axis=1)
    expected = [any(start <= time < end for start, end in intervals) for time in range(210)]
    assert metrics.is_inside(np.arange(210), intervals).tolist() == expected
    assert not metrics.is_inside(np.arange(3), []).any()
