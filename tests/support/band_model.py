"""A model with fixed weights, whose classes are noises in different bands, and recordings that it knows."""

import numpy as np
import soundfile
from scipy.signal import butter, sosfilt

from rtclf.model.layers import Linear
from rtclf.model.spec import LevelHead, LevelHistogramEncoder, Model, UncertaintyHead

RATE_HZ = 16_000
# The index of a band among those with level bins, and noise that fills it.
BANDS = [(0, (100, 250)), (4, (1400, 1800)), (7, (6000, 7500)), (2, (620, 780))]


def make_band_model(classes, time_constant_s=0.5):
    """Each class's output follows how often its band is within 6 dB of the mean power, or above."""
    count = len(classes)
    weights = np.zeros((8, 14, count))
    for index, (band, _) in enumerate(BANDS[:count]):
        weights[band, 8:, index] = 6
    hidden = Linear(weights.reshape(-1, count), np.full(count, -3.0))
    output = Linear(8 * np.eye(count), np.full(count, -4.0))
    uncertainty = UncertaintyHead(
        Linear(np.zeros((count, count)), np.full(count, -2.0)), np.zeros(count), 0.1, 0.3, *np.zeros((2, 112))
    )
    return Model(
        LevelHistogramEncoder(-30.0, 1.0, time_constant_s),
        LevelHead(tuple(classes), hidden, output, uncertainty),
    )


def make_band_noise(index, rng, duration_s=6.0):
    filters = butter(6, BANDS[index][1], "bandpass", fs=RATE_HZ, output="sos")
    noise = sosfilt(filters, rng.standard_normal(round(duration_s * RATE_HZ)))
    return (0.05 * noise / noise.std()).astype(np.float32)


def write_classes(directory, classes):
    """DIRECTORY/CLASS/0.wav and 1.wav for each class."""
    rng = np.random.default_rng(0)
    for index, name in enumerate(classes):
        (directory / name).mkdir(parents=True)
        for take in range(2):
            soundfile.write(directory / name / f"{take}.wav", make_band_noise(index, rng), RATE_HZ, "FLOAT")
    return directory
