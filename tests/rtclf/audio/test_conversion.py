import copy
import os
import pickle

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal

from rtclf.audio.conversion import MonoConverter
from rtclf.audio.resampling import measure_resampler_delay_s

RATE_HZ = 16_000
SETTLING_SAMPLES = 1600


def make_noise(seed, sample_count=2 * RATE_HZ, level=0.1):
    return np.random.default_rng(seed).normal(0, level, sample_count).astype(np.float32)


def convert(samples, rate_hz=RATE_HZ, **options):
    converter = MonoConverter(rate_hz, samples.size // len(samples), **options)
    return np.concatenate([converter.process(samples), converter.flush()])


def make_changing_channels(channels):
    """Return channels that become opposed, empty and active again."""
    rng = np.random.default_rng(channels)
    gains = rng.choice([1, -1, 0.5, 0, 0], (4, channels)).repeat(RATE_HZ // 2, axis=0)
    return (make_noise(0)[:, None] * gains).astype(np.float32)


@pytest.mark.parametrize("channels", [2, 3, 8, 64])
def test_unrelated_channels_are_averaged(channels):
    samples = np.column_stack([make_noise(seed) * (1 if seed % 2 else 0.3) for seed in range(channels)])
    assert_allclose(convert(samples), samples.mean(axis=1), atol=1e-7)


@pytest.mark.parametrize(
    ("gains", "expected_gain"),
    [
        ([1, -1], 1),
        ([1, -0.3], 0.65),
        ([0, 1], 1),
        ([1, 0, 0, 0, 0, 0, 0, 0], 1),
        ([1, 1, -1, -1], 1),
        ([0, 0, 1, -1, 0, 0], 1),
        ([1, -1, 1], 1),
        ([1] * 5 + [0] * 59, 1),
    ],
)
def test_opposed_and_empty_channels_keep_level(gains, expected_gain):
    signal = make_noise(0)
    mono = convert(np.outer(signal, gains).astype(np.float32))
    assert_allclose(mono[SETTLING_SAMPLES:], expected_gain * signal[SETTLING_SAMPLES:], atol=1e-6)


def test_opposed_pair_beside_louder_unrelated_channel_does_not_cancel():
    other, signal = make_noise(1, level=0.2), make_noise(0)
    mono = convert(np.column_stack([other, signal, -signal]))
    assert_allclose(mono[SETTLING_SAMPLES:], (other + 2 * signal)[SETTLING_SAMPLES:] / 3, atol=1e-6)


def test_noise_and_offset_of_unused_inputs_do_not_dilute_signal_across_pauses():
    signal = make_noise(0, 6 * RATE_HZ, 10 ** (-45 / 20))
    signal[RATE_HZ : 4 * RATE_HZ] = 0
    unused = [0.01 + make_noise(seed, len(signal), 10 ** (-80 / 20)) for seed in range(1, 8)]
    error = (convert(np.column_stack([signal, *unused])) - signal)[SETTLING_SAMPLES:]
    assert error.std() < 10 ** (-85 / 20)


def test_quiet_channel_is_not_dropped():
    loud, quiet = make_noise(0), make_noise(1, level=0.001)
    mono = convert(np.column_stack([loud, quiet]))
    assert_allclose(mono[SETTLING_SAMPLES:], (loud + quiet / 2)[SETTLING_SAMPLES:], atol=1e-7)


@pytest.mark.parametrize(("rate_hz", "channels"), [(16_000, 2), (16_000, 5), (8000, 3), (48_000, 2)])
def test_chunking_layout_and_dtype_do_not_change_output(rate_hz, channels):
    pcm = (make_changing_channels(channels) * 32_768).astype(np.int16)
    floats = pcm / np.float32(32_768)
    forms = [pcm, floats, np.asfortranarray(floats), floats.astype(">f8"), pcm.astype(np.int32) << 16]
    rng, converter = np.random.default_rng(0), MonoConverter(rate_hz, channels)
    edges = np.sort(rng.integers(0, len(pcm), 200))
    chunks = [
        converter.process(forms[rng.integers(len(forms))][start:stop])
        for start, stop in zip([0, *edges], [*edges, None], strict=True)
    ]
    expected = np.concatenate([*chunks, converter.flush()])
    for samples in forms:
        assert_array_equal(convert(samples, rate_hz), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e13])
@pytest.mark.parametrize("channels", [1, 5])
def test_invalid_sample_is_named_and_leaves_stream_unchanged(dtype, value, channels):
    samples = make_changing_channels(channels)
    invalid = samples.astype(dtype)
    invalid[-1, -1] = value
    converter = MonoConverter(48_000, channels)
    with pytest.raises(ValueError, match=f"sample {len(samples) - 1} is"):
        converter.process(invalid)
    assert_array_equal(np.append(converter.process(samples), converter.flush()), convert(samples, 48_000))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copy_continues_stream_unless_resampling(clone):
    samples, converter = make_changing_channels(4), MonoConverter(RATE_HZ, 4)
    converter.process(samples[:9000])
    assert_array_equal(clone(converter).process(samples[9000:]), converter.process(samples[9000:]))

    converter = clone(MonoConverter(48_000, 4))
    converter.process(samples)
    with pytest.raises(TypeError, match="48000 Hz, because soxr"):
        clone(converter)
    converter.reset()
    assert_array_equal(clone(converter).process(samples), MonoConverter(48_000, 4).process(samples))


@pytest.mark.parametrize(("rate_hz", "max_delay_s"), [(8000, 0.053), (44_100, 0.018), (48_000, 0.016)])
def test_low_latency_shortens_delay_and_keeps_samples(rate_hz, max_delay_s):
    samples, converter = make_noise(0), MonoConverter(rate_hz, low_latency=True)
    output_counts = np.cumsum([len(converter.process(chunk)) for chunk in samples.reshape(-1, 8)])
    delay_s = np.max(np.arange(8, len(samples) + 1, 8) / rate_hz - output_counts / RATE_HZ)
    assert delay_s <= measure_resampler_delay_s(rate_hz, low_latency=True) < min(delay_s + 0.002, max_delay_s)
    assert "SOXR_LARGE_DFT_SIZE" not in os.environ
    default_stream = soxr.ResampleStream(rate_hz, RATE_HZ, 1)
    assert len(default_stream.resample_chunk(samples[: int(max_delay_s * rate_hz)])) == 0
    expected = soxr.resample(samples, rate_hz, RATE_HZ)
    assert_allclose(convert(samples, rate_hz, low_latency=True), expected, atol=1e-6)
