"""`default` on sounds that other tools misclassify. No generator shares code with the training data's."""

import numpy as np
import pytest
from scipy.signal import butter, lfilter, sosfilt

import rtclf

RATE_HZ = 16_000
TIME_S = np.arange(8 * RATE_HZ) / RATE_HZ


def get_strongest_class(samples):
    estimates = rtclf.classify(0.05 * samples / samples.std(), sample_rate=RATE_HZ)
    return estimates.classes[estimates.share[200:].mean(axis=0).argmax()]


def make_sine(frequency_hz):
    return np.sin(2 * np.pi * np.cumsum(np.broadcast_to(frequency_hz, TIME_S.shape)) / RATE_HZ)


def make_white_noise(rng):
    return rng.standard_normal(len(TIME_S))


def make_low_noise(rng, corner_hz, order=2):
    noise = sosfilt(butter(order, corner_hz, fs=RATE_HZ, output="sos"), make_white_noise(rng))
    return noise / noise.std()


def make_hum(rng):
    mains_hz, harmonics, slope = rng.choice([50, 60]), rng.choice([1, 3, 8, 30]), rng.uniform(0.7, 2)
    return sum(make_sine(k * mains_hz) / k**slope for k in range(1, harmonics + 1)) + rng.choice(
        [0, 3e-3]
    ) * make_white_noise(rng)


def make_car_cabin(rng):
    firing_hz = rng.uniform(60, 110) * (1 + 0.01 * np.sin(TIME_S))
    engine = sum(make_sine(k * firing_hz) / k**2 for k in range(1, 6))
    return make_low_noise(rng, 120) + 0.1 * make_low_noise(rng, 1000, 1) + 0.5 * engine


def make_blowing(rng):
    puffs = np.maximum(np.sin(rng.uniform(2, 5) * TIME_S), 0) * (1 + 0.3 * make_low_noise(rng, 15))
    return np.tanh(
        puffs * (make_low_noise(rng, 200) + 0.1 * make_white_noise(rng))
    ) + 1e-3 * make_white_noise(rng)


def make_melody(rng, make_note):
    """Notes of a major scale, with a bass note under every fourth."""
    out, note_s, degree = np.zeros(2 * len(TIME_S)), rng.uniform(0.25, 0.45), 7
    for index, start in enumerate(range(0, len(TIME_S), int(note_s * RATE_HZ))):
        degree = np.clip(degree + rng.integers(-2, 3), 2, 13)
        for each in (degree, degree - 9) if index % 4 == 0 else (degree,):
            pitch_hz = 196 * 2 ** (each // 7 + (0, 2, 4, 5, 7, 9, 11)[each % 7] / 12)
            out[start : start + RATE_HZ] += (
                rng.uniform(0.5, 1) * make_note(pitch_hz) * np.linspace(1, 0, RATE_HZ)
            )
    return out[: len(TIME_S)]


def make_piano(rng):
    def make_struck_note(pitch_hz):
        time_s, partials = TIME_S[:RATE_HZ], [k for k in range(1, 12) if k * pitch_hz < 7000]
        stretched_hz = [k * pitch_hz * np.sqrt(1 + 4e-4 * k * k) for k in partials]
        return sum(
            np.sin(2 * np.pi * f * time_s) * np.exp(-(1 + k) * time_s) / k
            for k, f in enumerate(stretched_hz, 1)
        )

    return make_melody(rng, make_struck_note)


def make_guitar(rng):
    def make_plucked_note(pitch_hz):
        period = round(RATE_HZ / pitch_hz - 0.5)
        pluck = np.r_[rng.standard_normal(period), np.zeros(RATE_HZ - period)]
        return lfilter([1], np.r_[1, np.zeros(period - 1), -0.498, -0.498], lfilter([1], [1, -0.7], pluck))

    return make_melody(rng, make_plucked_note)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("generate", "expected"),
    [
        (make_hum, "noise"),
        (make_white_noise, "noise"),
        (make_car_cabin, "noise"),
        (make_blowing, "noise"),
        (make_piano, "music"),
        (make_guitar, "music"),
    ],
)
def test_synthetic_sound_has_expected_class(generate, expected, seed):
    assert get_strongest_class(generate(np.random.default_rng(seed))) == expected


TONES = {
    "ringback, America": (make_sine(440) + make_sine(480)) * (TIME_S % 6 < 2),
    "ringback, Europe": make_sine(425) * (TIME_S % 5 < 1),
    "ringback, Britain": (make_sine(400) + make_sine(450)) * ((TIME_S % 3 < 1) & (TIME_S % 3 % 0.6 < 0.4)),
    "smoke alarm": np.sign(make_sine(3100)) * (TIME_S % 1 < 0.5),
    "alarm clock": make_sine(2048) * (TIME_S % 0.125 < 0.06) * (TIME_S % 1 < 0.5),
    "two-tone siren": np.tanh(3 * make_sine(np.where(TIME_S % 1.2 < 0.6, 440, 585))),
    "wailing siren": np.tanh(2 * make_sine(900 + 300 * np.sin(2 * TIME_S))),
}


@pytest.mark.parametrize("name", TONES)
@pytest.mark.parametrize("floor", [0, 1e-3])
@pytest.mark.parametrize("start_frame", [10, 35])
def test_tones_are_never_speech(name, floor, start_frame, request):
    if (name, start_frame) == ("ringback, Europe", 10):
        request.applymarker(pytest.mark.xfail(reason="the stream's initial scene is speech for 16 frames"))
    samples = 0.1 * (TONES[name] + floor * make_white_noise(np.random.default_rng(0)))
    estimates = rtclf.classify(samples, sample_rate=RATE_HZ)
    speech, *others = estimates.share[start_frame:].T  # the first frames are the warm-up
    assert (speech <= np.max(others, axis=0)).all()
    assert speech.mean() < 0.05
    assert not any("speech" in estimates.scene_names[index] for index in set(estimates.scene[start_frame:]))
