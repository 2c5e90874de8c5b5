import subprocess
import sys

import numpy as np
import pytest
import soundfile
from scipy import signal

from rtclf_tools.data import codecs, degradations, rooms, signal_ops

RATE_HZ = 16_000
WHITE = np.random.default_rng(0).standard_normal(4 * RATE_HZ, np.float32)


def compute_level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)))


def make_tone(frequency_hz, duration_s=1):
    return np.sin(2 * np.pi * frequency_hz * np.arange(duration_s * RATE_HZ) / RATE_HZ).astype(np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normalize_rms_sets_level_and_keeps_dtype_and_silence(dtype):
    scaled = signal_ops.normalize_rms(WHITE.astype(dtype), np.float64(-26))
    assert (scaled.dtype, compute_level_db(scaled)) == (dtype, pytest.approx(-26, abs=1e-3))
    assert not signal_ops.normalize_rms(np.zeros(9, dtype), -26).any()


def test_mix_at_levels_scales_each_source():
    mixture = signal_ops.mix_at_levels([5 * make_tone(100), 0.1 * make_tone(900)], [-20, -32])
    levels_db = 20 * np.log10(np.abs(np.fft.rfft(mixture))[[100, 900]] * np.sqrt(2) / RATE_HZ)
    np.testing.assert_allclose(levels_db, [-20, -32], atol=1e-3)


def test_looped_excerpt_repeats_from_start():
    assert signal_ops.get_looped_excerpt(np.arange(5.0), 3, 5).tolist() == [3, 4, 3, 4, 3]
    with pytest.raises(ValueError, match=r"start must be in the range \[0, 4\], got 5"):
        signal_ops.get_looped_excerpt(np.arange(5.0), 5, 1)


@pytest.mark.parametrize(("sample_count", "expected_starts"), [(3, {0, 1, 2}), (8, {0, 1, 2, 3, 4})])
def test_draw_excerpt_is_contiguous_and_reaches_every_offset(sample_count, expected_starts):
    rng = np.random.default_rng(0)
    excerpts = np.array([signal_ops.draw_excerpt(rng, np.arange(5.0), sample_count) for _ in range(60)])
    assert set(excerpts[:, 0]) == expected_starts
    assert (np.diff(excerpts) % 5 == 1).all()


@pytest.mark.parametrize("is_ideal", [False, True])
@pytest.mark.parametrize(("rt60_s", "drr_db"), [(0.4, 10), (1.0, 0), (2.5, -8)])
def test_simulated_rir_has_requested_drr_and_rt60(rt60_s, drr_db, is_ideal):
    rir = rooms.simulate_rir(np.random.default_rng(1), rt60_s, drr_db, is_ideal=is_ideal)
    assert (rir[0], rir.dtype) == (1, np.float32)
    assert -10 * np.log10(np.sum(rir[1:] ** 2)) == pytest.approx(drr_db, abs=0.01)
    bass = signal.sosfilt(signal.butter(4, 600, fs=RATE_HZ, output="sos"), rir[800:])
    schroeder_db = 10 * np.log10(np.cumsum(bass[::-1] ** 2)[::-1] / np.sum(bass**2))
    t30_s = 2 * (np.argmax(schroeder_db < -35) - np.argmax(schroeder_db < -5)) / RATE_HZ
    assert t30_s == pytest.approx(rt60_s, rel=0.15)


def test_loaded_rir_convolves_like_numpy(tmp_path):
    with pytest.raises(ValueError, match="no room responses"):
        rooms.load_rirs(tmp_path)
    soundfile.write(tmp_path / "room.wav", 0.1 * WHITE[:800], RATE_HZ, "FLOAT")
    (rir,) = rooms.load_rirs(tmp_path)
    expected = np.convolve(WHITE[:4000], 0.1 * WHITE[:800])[:4000]
    np.testing.assert_allclose(rooms.apply_rir(WHITE[:4000], rir), expected, atol=1e-3)


@pytest.mark.parametrize(("frequency_hz", "gain_db"), [(300, -3.01), (1000, 0), (3400, -3.01)])
def test_telephone_band_gain(frequency_hz, gain_db):
    filtered = degradations.apply_telephone_band(make_tone(frequency_hz))
    assert filtered.dtype == np.float32
    assert compute_level_db(filtered[8000:]) + 3.01 == pytest.approx(gain_db, abs=0.05)


def test_limit_bandwidth_separates_passband_and_stopband():
    passed, stopped = (degradations.limit_bandwidth(make_tone(hz), 3700)[8000:] for hz in (3500, 4800))
    assert compute_level_db(passed) > -3.3
    assert compute_level_db(stopped) < -85


@pytest.mark.parametrize("pole", [0, 0.9])
def test_noise_floor_has_requested_level_and_lag_1_correlation(pole):
    floor = degradations.add_noise_floor(np.random.default_rng(1), WHITE, -30, pole) - WHITE
    assert floor.dtype == np.float32
    assert compute_level_db(floor) - compute_level_db(WHITE) == pytest.approx(-30, abs=0.01)
    assert np.corrcoef(floor[1:], floor[:-1])[0, 1] == pytest.approx(pole, abs=0.02)


@pytest.mark.parametrize("amplitude", [0.2, 0.03])
def test_mu_law_snr_matches_g711(amplitude, tmp_path):
    samples = amplitude * WHITE
    soundfile.write(tmp_path / "g711.wav", samples, RATE_HZ, "ULAW")
    expected_db = compute_level_db(soundfile.read(tmp_path / "g711.wav")[0] - samples)
    actual_db = compute_level_db(degradations.quantize_mu_law(samples) - samples)
    assert actual_db == pytest.approx(expected_db, abs=1)


@pytest.mark.parametrize(
    "codec",
    codecs.MEDIA_CODECS + codecs.TELEPHONE_CODECS,
    ids=lambda each: f"{each.encoder}-{each.bits_per_s}",
)
def test_transcoding_is_lossy_but_keeps_length_and_waveform(codec):
    samples = 0.2 * (make_tone(440) + make_tone(660)) * make_tone(2) ** 2
    decoded = codecs.transcode_samples(samples, codec)
    assert (decoded.shape, decoded.dtype) == (samples.shape, np.float32)
    correlation = signal.correlate(decoded, samples).max() / np.linalg.norm(decoded) / np.linalg.norm(samples)
    assert correlation > 0.85
    assert np.abs(decoded - samples).max() > 1e-3


def test_modules_for_training_import_no_decoder():
    imports = "import sys, rtclf_tools.data.rooms, rtclf_tools.data.degradations, rtclf_tools.training.corpus"
    check = "assert not {'av', 'soxr', 'soundfile'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{imports}; {check}"], check=True)
