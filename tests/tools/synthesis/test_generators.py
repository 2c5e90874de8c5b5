from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from rtclf_tools.synthesis import effects, singing, songs, speech, steady, tones, vocalizations, wind
from rtclf_tools.synthesis.categories import CATEGORIES
from rtclf_tools.synthesis.score import Note, compose_melody, draw_arrangement
from rtclf_tools.synthesis.signals import add_at_time, generate_harmonics, generate_noise, make_time_axis
from rtclf_tools.synthesis.sources import Sources, shorten_pauses

RATE_HZ = 16_000
GENERATED_CATEGORIES = [category for category in CATEGORIES if category.generator]


def make_rng(seed=0):
    return np.random.default_rng(seed)


def find_peak_hz(samples):
    frequencies_hz, power = signal.periodogram(samples, RATE_HZ, "hann", 1 << 17)
    return frequencies_hz[power.argmax()]


def estimate_pitch_hz(samples, min_hz=90):
    """The shortest lag whose autocorrelation comes close to the best."""
    correlation = signal.correlate(samples, samples)[len(samples) - 1 :][: RATE_HZ // min_hz]
    lags, _ = signal.find_peaks(correlation)
    return RATE_HZ / lags[correlation[lags] > 0.85 * correlation[lags].max()][0]


def compute_power_fraction(samples, low_hz, high_hz):
    frequencies_hz, power = signal.periodogram(samples, RATE_HZ, "hann")
    return power[(frequencies_hz >= low_hz) & (frequencies_hz < high_hz)].sum() / power.sum()


def compute_envelope_db(samples, block_size=160):
    return 10 * np.log10(samples.reshape(-1, block_size).var(axis=1) + 1e-12)


def compute_periodicity(samples):
    """Return the median, over the loud 40 ms frames, of the autocorrelation peak from 90 to 1000 Hz."""
    frames = samples.reshape(-1, 640)
    frames = frames[frames.std(axis=1) > frames.std()]
    correlations = np.fft.irfft(np.abs(np.fft.rfft(frames, 1280)) ** 2)
    return np.median(correlations[:, 16:178].max(axis=1) / correlations[:, 0])


@pytest.mark.parametrize("category", GENERATED_CATEGORIES, ids=lambda each: f"{each.class_name}-{each.name}")
def test_generator_is_reproducible_and_depends_on_seed(category, sources, request):
    if category.class_name == "music" and category.name not in {"singer", "choir", "overdub"}:
        request.getfixturevalue("sampler")
    first, other, repeated = (category.generator(make_rng(seed), 1.0, sources) for seed in (1, 2, 1))
    assert first.shape == (RATE_HZ,)
    assert np.isfinite(first).all()
    assert first.std() > 1e-3
    # FluidSynth reuses its voices, which keep some state from their previous note.
    assert (first - repeated).std() < 0.01 * first.std()
    assert (first - other).std() > 0.1 * first.std()


@pytest.mark.parametrize("seed", range(8))
def test_microphone_wind_is_low_frequency_and_gusty(seed):
    samples = wind.generate_microphone_wind(make_rng(seed), 6)
    assert compute_power_fraction(samples, 0, 1000) > 0.8
    assert np.ptp(compute_envelope_db(samples, 1600)) > 6


@pytest.mark.parametrize("seed", range(6))
def test_bell_power_is_concentrated_in_partials(seed):
    _, power = signal.welch(tones.generate_bell(make_rng(seed), 3), RATE_HZ, nperseg=1024)
    assert np.sort(power)[-40:].sum() > 0.9 * power.sum()


@pytest.mark.parametrize("seed", range(4))
def test_laughter_pulses_at_3_to_7_hz(seed, sources):
    envelope = 10 ** (compute_envelope_db(vocalizations.generate_laughter(make_rng(seed), 6, sources)) / 20)
    frequencies_hz, power = signal.welch(envelope, 100, nperseg=100)
    assert 3 <= frequencies_hz[3 + power[3:].argmax()] <= 7


def test_whispered_speech_is_aperiodic(sources):
    assert compute_periodicity(speech.generate_whispered_speech(make_rng(), 2, sources)) < 0.5
    assert compute_periodicity(speech.generate_lively_speech(make_rng(), 2, sources)) > 0.6


@pytest.mark.parametrize("kind", ["acted-reverb", "telephone-talk"])
def test_voices_exclude_reverberant_and_telephone_speech(kind, corpus):
    excluded = replace(corpus.recordings[2], class_index=0, kind=kind)
    sources = Sources(replace(corpus, recordings=(*corpus.recordings, excluded)))
    assert all(compute_periodicity(sources.draw_speech(make_rng(seed), 1)) > 0.6 for seed in range(8))


@pytest.mark.parametrize("slope_db", [0, -3, -6])
def test_noise_has_requested_spectral_slope(slope_db):
    frequencies_hz, power = signal.welch(generate_noise(make_rng(), 10, slope_db), RATE_HZ, nperseg=1024)
    in_band = (frequencies_hz > 200) & (frequencies_hz < 7000)
    fitted_db, _ = np.polyfit(np.log2(frequencies_hz[in_band]), 10 * np.log10(power[in_band]), 1)
    assert fitted_db == pytest.approx(slope_db, abs=0.15)


def test_harmonics_do_not_alias():
    frequencies_hz, power = signal.periodogram(
        generate_harmonics(make_rng(), np.full(RATE_HZ, 3000.0), np.ones(9)), RATE_HZ
    )
    assert set(frequencies_hz[power > 1e-6 * power.max()]) == {3000, 6000}


@pytest.mark.parametrize("seed", range(8))
def test_hum_peak_is_mains_harmonic(seed):
    multiples = find_peak_hz(steady.mains_hum(make_rng(seed), 4)) / np.array([50, 60])
    assert np.abs(multiples / np.round(multiples) - 1).min() < 0.003


@pytest.mark.parametrize("seed", range(4))
def test_line_tone_is_in_signalling_band(seed):
    assert 345 < find_peak_hz(tones.generate_line_tone(make_rng(seed), 4)) < 625


def test_compressor_divides_level_step_by_ratio():
    tone = np.sin(2 * np.pi * 1000 * make_time_axis(2)) * np.repeat([1, 10], RATE_HZ)
    result = effects.compress_dynamics(tone, -30, 4, 0.1)
    assert 20 * np.log10(result[-8000:].std() / result[:8000].std()) == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize(
    ("start", "expected"), [(-2, [3, 0, 0, 0]), (2, [0, 0, 1, 2]), (9, [0] * 4), (-9, [0] * 4)]
)
def test_add_at_time_clips_to_track(start, expected):
    track = np.zeros(4)
    add_at_time(track, start / RATE_HZ, np.array([1.0, 2, 3]))
    assert list(track) == expected


def test_only_long_pauses_are_shortened():
    word = make_rng().standard_normal(8000)
    talk = np.concatenate([word, np.zeros(3200), word, np.zeros(32_000), word])
    assert len(shorten_pauses(talk, 0.4)) == 3 * 8000 + 3200 + 6400


def test_melody_stays_in_scale_and_fills_duration():
    arrangement = draw_arrangement(make_rng(), 20)
    notes = compose_melody(make_rng(), arrangement, 64, 0.3)
    assert {round(note.pitch - arrangement.tonic) % 12 for note in notes} <= set(arrangement.scale)
    assert notes[-1].end_s > 19


def test_estimate_major_key_of_d_major_scale():
    d_major_hz = [293.7, 329.6, 370.0, 392.0, 440.0, 493.9, 554.4]
    assert (
        songs.estimate_major_key(np.sin(2 * np.pi * np.outer(d_major_hz, make_time_axis(2))).sum(axis=0)) == 2
    )


@pytest.mark.parametrize(("pitch", "expected_hz"), [(69, 440.0), (69.4, 450.3)])
def test_sampler_pitch_and_onset(sampler, pitch, expected_hz):
    samples = sampler.play_notes(make_rng(), 0, [Note(0.5, 1, pitch, 0.8)], 1.5)
    assert np.argmax(np.abs(samples) > 0.05) / RATE_HZ == pytest.approx(0.5, abs=0.015)
    assert find_peak_hz(samples) == pytest.approx(expected_hz, rel=0.006)


def test_singing_follows_notes_and_rests(sources):
    notes = [Note(0.1, 0.9, 57, 0.7), Note(2, 0.9, 64, 0.7)]
    words = singing.align_syllables(make_rng(), singing.draw_voiced_speech(make_rng(), sources), notes, 3)
    samples = singing.synthesize_take(make_rng(), words, notes, 3, 12)
    assert estimate_pitch_hz(samples[6000:12_000]) == pytest.approx(220, rel=0.035)
    assert estimate_pitch_hz(samples[36_000:42_000]) == pytest.approx(329.6, rel=0.035)
    assert samples[20_000:28_000].std() < 0.01 * samples.std()


def test_unvoiced_speech_source_raises(corpus):
    hiss = Sources(replace(corpus, classes=("noise", "music", "speech")))
    with pytest.raises(ValueError, match="too few voiced syllables"):
        singing.draw_voiced_speech(make_rng(), hiss, 1)


def test_high_speech_pitch_is_230_to_520_hz(sources):
    frames = speech.generate_high_speech(make_rng(), 3, sources).reshape(-1, 640)
    loud = frames[frames.std(axis=1) > frames.std()]
    assert 230 < np.median([estimate_pitch_hz(frame) for frame in loud]) < 520
