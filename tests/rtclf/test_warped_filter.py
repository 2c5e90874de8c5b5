import copy
import pickle

import numpy as np
import pytest
from scipy import signal

import rtclf
from rtclf.warped_filter import WarpedFilter

RATE_HZ, WARP = 16_000, 0.5756
ALL_PASS = [-WARP, 1, 0, 1, -WARP, 0]


def make_noise(sample_count, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, sample_count).astype(np.float32)


def filter_reference(samples, frame_gains, hold_back_samples):
    """SciPy's all-pass sections, with weights that are interpolated sample by sample."""
    taps = [np.r_[np.zeros(hold_back_samples), samples][: len(samples)]]
    for _ in range(31):
        taps.append(signal.sosfilt([ALL_PASS], taps[-1]))
    gains = np.vstack([np.ones(16), frame_gains])
    window = signal.get_window("hann", 32) ** 0.5
    weights = np.roll(np.fft.irfft(np.c_[gains, gains[:, -1]]), 16, axis=1) * window
    knots = (192 * np.arange(1, len(gains))[:, None] + [-1, 63]).ravel()
    knot_weights = np.repeat(weights, 2, axis=0)[1:-1]
    return sum(np.interp(np.arange(len(samples)), knots, knot_weights[:, k]) * taps[k] for k in range(32))


@pytest.mark.parametrize("hold_back_samples", [0, 77, 384])
def test_output_matches_reference(hold_back_samples):
    samples, gains = make_noise(4000), np.random.default_rng(1).uniform(0, 4, (20, 16))
    output = WarpedFilter(hold_back_samples).process(samples, gains)
    np.testing.assert_allclose(output, filter_reference(samples, gains, hold_back_samples), atol=3e-6)


def test_unit_gains_are_all_pass_with_stated_delay():
    warped_filter = WarpedFilter(96)
    response = warped_filter.process(signal.unit_impulse(1024))
    np.testing.assert_allclose(np.abs(np.fft.rfft(response)), 1, atol=1e-5)
    frequencies_hz = [0, 100, 1000, 4000, 7900]
    delays_s = signal.group_delay((response, 1), frequencies_hz, fs=RATE_HZ)[1] / RATE_HZ
    np.testing.assert_allclose(warped_filter.compute_delay_s(frequencies_hz), delays_s, atol=1e-6)
    assert warped_filter.delay_s == pytest.approx(delays_s.max(), abs=1e-6)


def test_gains_apply_at_front_end_band_centres():
    gains_db = np.linspace(0, 30, 16)
    warped_filter = WarpedFilter()
    warped_filter.set_gains(10 ** (gains_db / 20))
    response = warped_filter.process(signal.unit_impulse(1024))
    actual = signal.freqz(response, worN=rtclf.FrontEnd(RATE_HZ).centres_hz, fs=RATE_HZ)[1]
    np.testing.assert_allclose(20 * np.log10(np.abs(actual)), gains_db, atol=1)


def test_chunking_does_not_change_output():
    rng = np.random.default_rng(2)
    samples, gains = make_noise(6000), rng.uniform(0, 2, (31, 16))
    edges = np.sort(np.r_[0, 192, 192, 193, rng.integers(0, 6000, 100), 6000])
    warped_filter = WarpedFilter(50)
    chunks = [
        warped_filter.process(samples[start:end], gains[start // 192 : end // 192])
        for start, end in np.c_[edges[:-1], edges[1:]]
    ]
    np.testing.assert_array_equal(np.concatenate(chunks), WarpedFilter(50).process(samples, gains))


def test_set_gains_ramps_from_current_value():
    warped_filter = WarpedFilter()
    warped_filter.set_gains(np.zeros(16))
    assert not warped_filter.process(np.ones(1000)).any()
    warped_filter.set_gains(np.ones(16))
    np.testing.assert_allclose(warped_filter.process(np.ones(32)), np.arange(1, 33) / 64, atol=1e-5)
    warped_filter.set_gains(np.zeros(16))
    expected = np.r_[np.arange(63, -1, -1) / 128, np.zeros(16)]
    np.testing.assert_allclose(warped_filter.process(np.ones(80)), expected, atol=1e-5)


def test_integer_strided_and_column_input_give_same_output():
    pcm = (make_noise(500) * 32768).astype(np.int16)
    samples = pcm / np.float32(32768)
    expected = WarpedFilter().process(samples)
    np.testing.assert_array_equal(WarpedFilter().process(pcm), expected)
    np.testing.assert_array_equal(WarpedFilter().process(samples.repeat(2)[::2]), expected)
    np.testing.assert_array_equal(WarpedFilter().process(samples[:, None]), expected[:, None])
    assert WarpedFilter().process([]).shape == (0,)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("process", [np.float32([0] * 300 + [np.nan])], "sample 300"),
        ("process", [np.array([1e300])], "sample 0"),
        ("process", [np.zeros((10, 2))], "shape"),
        ("process", [np.zeros(384), np.ones((1, 16))], r"shape \(2, 16\)"),
        ("process", [np.zeros(384), np.ones((0, 16))], r"shape \(2, 16\)"),
        ("process", [np.zeros(192), np.full((1, 16), -6)], r"frame_gains\[0, 0\].*not dB"),
        ("set_gains", [np.ones(17)], r"shape \(16,\)"),
        ("set_gains", [np.r_[np.ones(15), np.nan]], r"gains\[15\]"),
    ],
)
def test_invalid_input_leaves_stream_unchanged(method, arguments, message):
    samples, warped_filter = make_noise(400), WarpedFilter(10)
    first = warped_filter.process(samples[:100])
    with pytest.raises(ValueError, match=message):
        getattr(warped_filter, method)(*arguments)
    output = np.r_[first, warped_filter.process(samples[100:])]
    np.testing.assert_array_equal(output, WarpedFilter(10).process(samples))


@pytest.mark.parametrize("hold_back_samples", [-1, 385, 0.006])
def test_invalid_hold_back_is_rejected(hold_back_samples):
    with pytest.raises(ValueError, match=r"hold_back_samples.*\[0, 384\]"):
        WarpedFilter(hold_back_samples)


def test_copies_are_independent_and_reset_restarts():
    samples, original = make_noise(300), WarpedFilter(20)
    first = original.process(samples, np.full((1, 16), 0.5))
    duplicates = [copy.copy(original), copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    expected = original.process(samples)
    for duplicate in duplicates:
        np.testing.assert_array_equal(duplicate.process(samples), expected)
    original.reset()
    np.testing.assert_array_equal(original.process(samples, np.full((1, 16), 0.5)), first)
