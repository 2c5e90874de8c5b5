import numpy as np
import pytest
from held_sounds import LEVEL, RATE_HZ, apply_formants, make_hiss, make_voiced_fricative, make_vowel
from scipy.signal import butter, sosfilt

from rtclf_tools.oscillator import FreeRunError, measure_voicing, resynthesis, resynthesize
from rtclf_tools.oscillator.pitch import track_pitch
from rtclf_tools.oscillator.spectra import compute_power_spectrum, compute_spectrum_error_db
from rtclf_tools.oscillator.speech_segments import find_segments


def run_resynthesis(sound, seconds=1.0, seed=0):
    return resynthesize(sound, seconds, np.random.default_rng(seed))


def find_peak_frequency_hz(sound, pitch_hz):
    """The frequency of the strongest spectral line within half an octave."""
    spectrum = np.abs(np.fft.rfft(sound * np.hanning(len(sound)), 10 * RATE_HZ))
    first = round(7 * pitch_hz)
    return (first + spectrum[first : 2 * first].argmax()) / 10


def measure_band_levels_db(sound, centres_hz):
    """By a filter bank, where the product uses a Fourier transform."""
    filters = [butter(3, (hz / 1.122, hz * 1.122), "bandpass", fs=RATE_HZ, output="sos") for hz in centres_hz]
    return np.array([20 * np.log10(sosfilt(band, sound)[400:].std()) for band in filters])


def make_tone(pitch_hz):
    return LEVEL * np.sqrt(2) * np.sin(2 * np.pi * pitch_hz * np.arange(3200) / RATE_HZ)


@pytest.mark.parametrize("pitch_hz", [60, 123.4, 217, 440])
def test_pitch_track_finds_the_fundamental_not_the_formant(pitch_hz):
    track = track_pitch(make_vowel(pitch_hz))
    np.testing.assert_allclose(track.pitch_hz, pitch_hz, rtol=0.002)
    np.testing.assert_allclose(track.level_db, -20, atol=1)
    assert track.periodicity.min() > 0.99


def test_spectrum_error_of_a_gain_is_that_gain():
    spectrum = compute_power_spectrum(np.random.default_rng(0).standard_normal(4000))
    assert compute_spectrum_error_db(spectrum, 4 * spectrum) == pytest.approx(6.02, abs=0.01)


@pytest.mark.parametrize("pitch_hz", [70, 123.4, 217, 440])
def test_vowel_keeps_its_pitch_level_and_harmonics(pitch_hz):
    sound = make_vowel(pitch_hz)
    samples = run_resynthesis(sound).samples
    assert len(samples) == RATE_HZ
    for part in np.split(samples, 4):
        assert find_peak_frequency_hz(part, pitch_hz) == pytest.approx(pitch_hz, rel=0.01)
        assert part.std() == pytest.approx(LEVEL, rel=0.05)
    harmonics_hz = pitch_hz * np.arange(1, 1300 // pitch_hz + 1)
    np.testing.assert_allclose(
        measure_band_levels_db(samples, harmonics_hz), measure_band_levels_db(sound, harmonics_hz), atol=2
    )


@pytest.mark.parametrize("pitch_hz", [100, 1000, 3150])
def test_pure_tone_stays_pure(pitch_hz):
    result = run_resynthesis(make_tone(pitch_hz))
    assert result.pitch_hz == pytest.approx(pitch_hz, rel=0.002)
    assert find_peak_frequency_hz(result.samples, pitch_hz) == pytest.approx(pitch_hz, rel=0.005)
    assert result.noise.std() < LEVEL / 100


def test_gliding_and_fading_vowel_keeps_mean_pitch_and_level():
    sound = make_vowel(150, 0.1, glide=0.08) * np.linspace(1.4, 0.6, 1600)
    result = run_resynthesis(sound, 2)
    assert find_peak_frequency_hz(result.samples[-4000:], 150) == pytest.approx(150, rel=0.01)
    assert result.samples[-4000:].std() == pytest.approx(sound.std(), rel=0.05)
    assert result.noise.std() < 0.15 * sound.std()


def test_voiced_fricative_separates_into_voiced_part_and_noise():
    result = run_resynthesis(make_voiced_fricative(140))
    assert find_peak_frequency_hz(result.voiced, 140) == pytest.approx(140, rel=0.01)
    assert result.voiced.var() == pytest.approx(LEVEL**2 / 2, rel=0.15)
    assert result.noise.var() == pytest.approx(LEVEL**2 / 2, rel=0.15)


@pytest.mark.parametrize(
    "sound", [make_hiss(0.5), apply_formants(np.random.default_rng(0).normal(size=8800))]
)
def test_hiss_and_whisper_become_noise_with_their_spectrum(sound):
    result = run_resynthesis(sound)
    assert result.oscillator is None
    assert not result.voiced.any()
    centres_hz = 500 * 2 ** (np.arange(12) / 3)
    original_db = measure_band_levels_db(sound, centres_hz)
    audible = original_db > -65
    np.testing.assert_allclose(
        measure_band_levels_db(result.samples, centres_hz)[audible], original_db[audible], atol=2
    )


def test_seed_determines_output():
    first, repeated, other = (
        run_resynthesis(make_voiced_fricative(140), 0.01, seed).samples for seed in (1, 1, 2)
    )
    assert len(first) == 160
    assert np.array_equal(first, repeated)
    assert not np.allclose(first, other)


def test_snr_falls_and_regularisation_rises_with_noise():
    white = LEVEL * np.random.default_rng(0).standard_normal(1600)
    voiced, mixed, unvoiced = map(
        measure_voicing, (make_vowel(120, 0.1), make_vowel(120, 0.1) + white / 3, white)
    )
    assert voiced.snr_db_ > 20 > mixed.snr_db_ > 3 > abs(unvoiced.snr_db_)
    assert voiced.regularisation_ < mixed.regularisation_ < unvoiced.regularisation_


def test_unsustainable_vowel_raises(monkeypatch):
    monkeypatch.setattr(resynthesis, "_CENTRES", 1)
    with pytest.raises(FreeRunError, match="no oscillator sustains this 120 Hz sound"):
        run_resynthesis(make_vowel(120))


@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (np.full(4000, 0.5), "silent"),
        (make_vowel(120, 0.05), "too short"),
        (np.zeros(31 * RATE_HZ), "too long"),
        (np.zeros((4000, 2)), "mono"),
        (np.full(4000, np.nan), "NaN"),
        (np.append(make_vowel(120), np.zeros(3200)), "level spans"),
        (np.append(make_vowel(120), make_vowel(190)), "pitch or its voicing changes"),
        (np.append(make_vowel(120), make_hiss()), "pitch or its voicing changes"),
    ],
)
def test_invalid_segments_raise(sound, cause):
    with pytest.raises(ValueError, match=cause):
        run_resynthesis(sound)


def test_find_segments_locates_each_category():
    starts = find_segments(
        np.concatenate([make_vowel(120), make_voiced_fricative(140), make_hiss(), np.zeros(3200)])
    )
    for index, category in enumerate(["voiced", "mixed", "unvoiced"]):
        assert set((starts[category] + 640) // 3200) == {index}
