import numpy as np
import pytest

from rtclf_tools.experiments.conventional import FEATURE_NAMES, compute_all_features

TIME_S = np.arange(8 * 16_000) / 16_000


def compute_features(samples, frame=600):
    (row,) = compute_all_features(samples.astype(np.float32), np.array([frame]))
    return dict(zip(FEATURE_NAMES, row[112:133], strict=True))


def make_modulated_noise():
    return np.random.default_rng(0).standard_normal(len(TIME_S)) * (
        1 + 0.8 * np.sin(2 * np.pi * TIME_S / 0.6)
    )


def test_features_of_tone_at_band_centre():
    actual = compute_features(np.sin(2 * np.pi * 1340 * TIME_S))
    assert len(actual) == 21
    assert actual["zero-crossing rate"] == pytest.approx(2 * 1340 / 16_000, rel=0.01)
    assert actual["centroid"] == pytest.approx(8, abs=0.02)
    # The Hann window shares a centred tone as 1:4:1 between three bands.
    assert actual["entropy"] == pytest.approx(np.log2(6) - 4 / 3, abs=0.03)
    assert max(abs(actual["power"]), actual["envelope SD"], actual["zero-crossing rate SD"]) < 0.01


def test_features_of_modulated_noise():
    actual = compute_features(make_modulated_noise())
    assert actual["zero-crossing rate"] == pytest.approx(1 / 2, abs=0.01)
    assert actual["zero-crossing rate of the difference"] == pytest.approx(2 / 3, abs=0.01)
    assert actual["envelope SD"] == pytest.approx(0.8 / np.sqrt(2), rel=0.12)
    for envelope in ("envelope", "four-band"):
        assert actual[f"{envelope} correlation lag"] == pytest.approx(0.6, abs=0.025)
        assert actual[f"{envelope} correlation peak"] > 0.7


def test_features_depend_on_neither_the_gain_nor_later_sound():
    samples = make_modulated_noise()
    changed = 0.1 * np.where(TIME_S < 4, samples, 0)
    assert compute_features(changed, frame=300) == pytest.approx(
        compute_features(samples, frame=300), rel=1e-3, abs=1e-3
    )
