import pickle

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal
from random_models import make_full_model, make_random_model
from signals import make_test_signal

import rtclf
from rtclf import Classifier, Estimates

MODELS = ["default", "kates", make_full_model()]


def classify_samples(samples, rate_hz=16_000, channels=1, **options):
    classifier = Classifier(rate_hz, channels, **options)
    return Estimates.concatenate([classifier.process(samples), classifier.flush()])


def assert_in_range(estimates):
    assert np.isfinite(estimates.table).all()
    assert ((estimates.relative_db >= -30) & (estimates.relative_db <= 0)).all()
    assert ((estimates.sigma_db > 0) & (estimates.sigma_db <= 15)).all()
    totals = estimates.share.sum(axis=1)
    assert (np.isclose(totals, 1, atol=1e-5) | (totals == 0)).all()
    assert ((estimates.scene >= 0) & (estimates.scene < len(estimates.scene_names))).all()
    assert np.isfinite(estimates.speech_to_background_db).all()
    assert np.isfinite(estimates.speech_to_background_sigma_db).all()


def test_process_returns_one_row_per_12_ms():
    estimates = Classifier(16_000).process(make_test_signal(3))
    assert estimates.classes == ("speech", "music", "noise")
    assert_array_equal(estimates.time_s, np.arange(1, 251) * 12 / 1000)
    assert estimates.relative_db.shape == estimates.sigma_db.shape == estimates.share.shape == (250, 3)
    power = 10 ** (estimates.relative_db / 10)
    assert_allclose(estimates.share, power / power.sum(axis=1, keepdims=True), atol=1e-5)
    assert_in_range(estimates)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("rate_hz", "channels"), [(16_000, 1), (16_000, 3), (8_000, 1), (44_100, 2), (192_000, 1)]
)
def test_output_is_bit_identical_for_any_chunking(model, rate_hz, channels):
    rng = np.random.default_rng(rate_hz)
    samples = np.stack([make_test_signal(5, seed, rate_hz) for seed in range(channels)], axis=1)
    samples[: rate_hz // 7] = samples[rate_hz : int(2.3 * rate_hz)] = 0
    cuts = np.cumsum(rng.choice([0, 1, 24, 191, 480, 1000, 7000], 300))
    classifier = Classifier(rate_hz, channels, model)
    parts = [classifier.process(chunk) for chunk in np.split(samples, cuts)] + [classifier.flush()]
    whole, joined = classify_samples(samples, rate_hz, channels, model=model), Estimates.concatenate(parts)
    assert len(whole) == 416
    assert_array_equal(joined.table, whole.table)
    assert_array_equal(joined.time_s, whole.time_s)


def test_resampling_matches_soxr():
    samples = make_test_signal(2, rate_hz=48_000)
    assert_allclose(
        classify_samples(samples, 48_000).table,
        classify_samples(soxr.resample(samples, 48_000, 16_000)).table,
        atol=1e-3,
    )


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("level_dbfs", [-60, -40, -6, 30, 180])
def test_gain_changes_only_level(model, level_dbfs):
    samples = make_test_signal(3)
    gain_db = level_dbfs - 20 * np.log10(samples.std())
    original, scaled = (
        classify_samples(samples, model=model),
        classify_samples(samples * 10 ** (gain_db / 20), model=model),
    )
    assert abs(scaled.relative_db - original.relative_db).mean() < 0.02
    assert_allclose(scaled.level_dbfs, original.level_dbfs + gain_db, atol=0.01)


def test_level_is_rms_without_dc_offset():
    sine = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(16_000) / 16_000)
    estimates = classify_samples(sine + 0.3, full_scale_db_spl=110)
    assert_allclose(estimates.level_dbfs, -23.01, atol=0.01)
    assert_allclose(estimates.level_db_spl, 86.99, atol=0.01)
    with pytest.raises(ValueError, match="full_scale_db_spl"):
        _ = classify_samples(sine).level_db_spl


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", ">i2", "u2", "i4"])
def test_integer_pcm_is_scaled_by_its_type(dtype):
    floats = np.round(make_test_signal(1) * 4 * 128).clip(-128, 127).astype(float) / 128
    full_scale = 2 ** (8 * np.dtype(dtype).itemsize - 1)
    pcm = ((floats + (dtype[0] == "u")) * full_scale).astype(dtype)
    assert_array_equal(classify_samples(pcm).table, classify_samples(floats).table)
    assert_array_equal(
        classify_samples(np.stack([pcm, pcm], axis=1), channels=2).table, classify_samples(floats).table
    )


def test_output_is_independent_of_memory_layout():
    samples = make_test_signal(1)
    read_only = np.frombuffer(samples.tobytes(), np.float32)
    misaligned = np.frombuffer(b"x" + samples.tobytes(), np.float32, offset=1)
    backwards = samples[::-1].copy()[::-1]
    layouts = [
        read_only,
        misaligned,
        backwards,
        samples.repeat(2)[::2],
        samples[:, None],
        samples.astype(">f4"),
    ]
    for layout in [*layouts, samples.tolist()]:
        assert_array_equal(classify_samples(layout).table, classify_samples(samples).table)


@pytest.mark.parametrize("model", MODELS)
def test_silence_has_no_class_and_resets_state_after_timeout(model):
    sound, silence = make_test_signal(2.4), np.zeros(192 * 500, np.float32)
    estimates = classify_samples(np.concatenate([silence, sound, silence, sound]), model=model)
    silent = estimates.share.sum(axis=1) == 0
    assert_array_equal(np.flatnonzero(silent), np.r_[0:500, 782:1200])
    assert (estimates.relative_db[silent] == -30).all()
    assert (estimates.scene[silent] == 0).all()
    assert not estimates.table[silent, 8:].any()  # the shares and all probabilities
    assert (estimates.level_dbfs[:200] == -120).all()
    assert_allclose(estimates.relative_db[1200:], classify_samples(sound, model=model).relative_db, atol=0.01)
    assert_in_range(estimates)


@pytest.mark.parametrize("dc_offset", [0.0, 0.25])
def test_noise_below_minus_100_dbfs_is_silence(dc_offset):
    noise = np.random.default_rng(0).standard_normal(16_000)
    assert not classify_samples(dc_offset + noise * 10 ** (-104 / 20)).share.any()
    assert classify_samples(dc_offset + noise * 10 ** (-96 / 20)).share.all()


@pytest.mark.parametrize("model", [*MODELS, make_random_model("learned_bins")])
def test_extreme_input_stays_finite_and_in_range(model):
    rng = np.random.default_rng(1)
    kinds = [
        rng.standard_normal,
        np.ones,
        np.zeros,
        lambda n: (-1.0) ** np.arange(n),
        lambda n: np.arange(n) == 0,
    ]
    pieces = [
        np.clip(kinds[rng.integers(5)](rng.integers(1, 9000)) * 10.0 ** rng.integers(-44, 13), -9e11, 9e11)
        for _ in range(400)
    ]
    assert_in_range(classify_samples(np.concatenate(pieces), model=model))


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
@pytest.mark.parametrize(("rate_hz", "dtype"), [(16_000, "f4"), (16_000, "f8"), (48_000, "f4")])
@pytest.mark.parametrize("length", [10, 100_000])
def test_invalid_sample_is_named_and_leaves_stream_unchanged(value, rate_hz, dtype, length):
    samples, invalid = make_test_signal(2, rate_hz=rate_hz), np.ones(length, dtype)
    invalid[-3] = value
    classifier = Classifier(rate_hz)
    first = classifier.process(samples[:5000])
    with pytest.raises(ValueError, match=f"finite.*sample {length - 3} "):
        classifier.process(invalid)
    joined = Estimates.concatenate([first, classifier.process(samples[5000:]), classifier.flush()])
    assert_array_equal(joined.table, classify_samples(samples, rate_hz).table)


@pytest.mark.parametrize(
    ("samples", "channels", "cause"),
    [
        (np.zeros((2, 500), np.float32), 2, "shape"),
        (np.zeros(500, np.float32), 2, "shape"),
        (np.zeros((500, 2), np.float32), 1, "shape"),
        (np.zeros((5, 1, 1), np.float32), 1, "shape"),
        (0.5, 1, "shape"),
        (np.zeros(500, complex), 1, "complex"),
        (np.zeros(500, bool), 1, "bool"),
        ([1, 2, 3], 1, "int64"),
        (bytearray(480), 1, "raw bytes"),
        (memoryview(bytes(480)), 1, "raw bytes"),
    ],
)
def test_non_audio_array_raises(samples, channels, cause):
    with pytest.raises(ValueError, match=cause):
        Classifier(16_000, channels).process(samples)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"sample_rate": rate}, "sample.rate") for rate in (0, 7999, 192_001, np.nan, "16000", None)),
        *(({"channels": channels}, "channels") for channels in (0, 65, 1.5)),
        ({"quiet_dbfs": np.nan}, "quiet_dbfs"),
        ({"within_db": 0}, "within_db"),
        ({"full_scale_db_spl": np.inf}, "full_scale_db_spl"),
    ],
)
def test_out_of_range_setting_raises(options, cause):
    with pytest.raises(ValueError, match=cause):
        Classifier(**{"sample_rate": 16_000} | options)


@pytest.mark.parametrize(("rate_hz", "channels"), [(16_000, 1), (48_000, 64)])
def test_no_samples_give_no_rows(rate_hz, channels):
    for empty in ([], np.zeros((0, channels), np.float32)):
        estimates = Classifier(rate_hz, channels).process(empty)
        assert (len(estimates), estimates.share.shape, estimates.time_s.shape) == (0, (0, 3), (0,))


@pytest.mark.parametrize("rate_hz", [16_000, 22_050])
def test_reset_clears_state_and_keeps_earlier_results(rate_hz):
    samples, classifier = make_test_signal(1, rate_hz=rate_hz), Classifier(rate_hz)
    first = classifier.process(samples)
    saved = pickle.loads(pickle.dumps(first))
    classifier.process(make_test_signal(1.003, seed=5))
    classifier.reset()
    again = classifier.process(samples)
    for estimates in (first, again):
        assert_array_equal(estimates.table, saved.table)
        assert_array_equal(estimates.time_s, saved.time_s)


def test_speech_to_background_ratio_and_sigma_match_definition():
    estimates = classify_samples(make_test_signal(1))
    share, sigma_db = estimates.share.astype(float), estimates.sigma_db.astype(float)
    assert_allclose(
        estimates.speech_to_background_db, 10 * np.log10(share[:, 0] / share[:, 1:].sum(1)), atol=1e-3
    )
    draws = estimates.relative_db[-1] + 1e-3 * sigma_db[-1] * np.random.default_rng(0).standard_normal(
        (20_000, 3)
    )
    background_db = 10 * np.log10((10 ** (draws[:, 1:] / 10)).sum(axis=1))
    expected_db = sigma_db[-1, 0] + 1e3 * background_db.std()
    assert estimates.speech_to_background_sigma_db[-1] == pytest.approx(expected_db, rel=0.03)
    with pytest.raises(ValueError, match="speech"):
        _ = classify_samples(
            make_test_signal(1), model=make_random_model("level_bins", classes=("rain", "wind"))
        ).speech_to_background_db


@pytest.mark.parametrize("model", MODELS)
def test_front_end_is_chunk_invariant_and_matches_classifier(model):
    samples = make_test_signal(3, rate_hz=44_100)
    front_end = rtclf.FrontEnd(44_100, model=model)
    whole = front_end.process(samples)
    front_end.reset()
    parts = [front_end.process(chunk) for chunk in np.array_split(samples, 333)]
    assert_array_equal(np.vstack([part.histograms for part in parts]), whole.histograms)
    assert_array_equal(np.vstack([part.band_dbfs for part in parts]), whole.band_dbfs)
    if front_end.model.band_shares:
        assert_array_equal(np.vstack([part.band_speech_share for part in parts]), whole.band_speech_share)
    assert_array_equal(whole.estimates.table, Classifier(44_100, model=model).process(samples).table)
    assert len(whole.time_s) + len(front_end.flush().time_s) == 250
