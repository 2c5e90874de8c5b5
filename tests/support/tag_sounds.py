"""Synthetic recordings of two household sounds, each in a noise floor."""

import numpy as np
import soundfile

RATE_HZ = 16_000


def make_floor(rng, duration_s):
    return rng.normal(0, 10 ** rng.uniform(-3.3, -2.5), round(duration_s * RATE_HZ))


def make_doorbell(rng):
    """Two decaying chimes, 1.5 s in all."""
    time_s = np.arange(round(0.75 * RATE_HZ)) / RATE_HZ
    pitch_hz = rng.uniform(620, 700)
    chimes = [
        np.sin(2 * np.pi * ratio * pitch_hz * np.outer([1, 2.76], time_s)).T @ [1, 0.3] for ratio in (1, 0.8)
    ]
    return 0.1 * np.concatenate([chime * np.exp(-3 * time_s) for chime in chimes])


def make_knock(rng):
    """Six low-pass noise bursts, 1.5 s in all."""
    envelope = np.tile(np.exp(-np.arange(RATE_HZ // 4) / rng.uniform(150, 250)), 6)
    return 0.5 * np.convolve(rng.standard_normal(len(envelope)) * envelope, np.hanning(12) / 6, "same")


GENERATORS = {"doorbell": make_doorbell, "knock": make_knock}


def make_recording(rng, duration_s, **start_s_by_tag):
    """Return a noise floor with each tag's sound at each of its start times."""
    samples = make_floor(rng, duration_s)
    for tag, starts_s in start_s_by_tag.items():
        for start_s in starts_s:
            sound = GENERATORS[tag](rng)
            samples[round(start_s * RATE_HZ) :][: len(sound)] += sound
    return samples.astype(np.float32)


def write_tag_directories(directory, tags, count=4):
    """Write `directory`/TAG/N.wav: 3 s with the sound from 1 s on."""
    rng = np.random.default_rng(0)
    for tag in tags:
        (directory / tag).mkdir(parents=True)
        for index in range(count):
            soundfile.write(
                directory / tag / f"{index}.wav",
                make_recording(rng, 3, **{tag: [1 + 0.15 * (index % 4)]}),
                RATE_HZ,
            )
    return directory
