import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal
from sound_servers import run_process, wrap_with_microphone

EXAMPLES = Path(__file__).resolve().parents[2] / "docs" / "examples"
RATE_HZ = 16_000
SPEECH, MUSIC = (1, 0, 0), (0, 1, 0)


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module("hearing_aid")


@pytest.fixture
def measurement(example):
    return importlib.import_module("measure_hearing_aid")


def make_noise(duration_s, rms=0.05):
    return np.random.default_rng(0).normal(0, rms, duration_s * RATE_HZ)


def compute_level_db(samples):
    return 10 * np.log10(np.mean(samples**2))


def test_no_sample_exceeds_ceiling(example):
    square = np.sign(np.sin(np.arange(RATE_HZ) / 10))
    samples = np.r_[make_noise(2, 1e-5), square, np.zeros(RATE_HZ), make_noise(1, 100)]
    output = example.HearingAid(audiogram={1000: 90}).process(samples)
    assert np.abs(output).max() == pytest.approx(10 ** (-12 / 20), rel=1e-9)


def test_output_fades_in(example):
    output = example.HearingAid(MUSIC).process(make_noise(2))
    assert compute_level_db(output[: RATE_HZ // 10]) < compute_level_db(output[RATE_HZ:]) - 35


def test_chunking_does_not_change_output(example):
    samples = np.r_[make_noise(1), make_noise(1, 5)]
    edges = np.sort(np.r_[192, 192, 384, np.random.default_rng(1).integers(0, len(samples), 200)])
    aid = example.HearingAid()
    output = np.concatenate([aid.process(chunk) for chunk in np.split(samples, edges)])
    np.testing.assert_allclose(output, example.HearingAid().process(samples), atol=1e-5)


def test_total_delay_is_stated_and_under_10_ms(example, measurement):
    warped_filter, block_s = example.HearingAid().filter, example.LIVE_BLOCK_SAMPLES / RATE_HZ
    for frequency_hz, delay_ms in measurement.measure_delays_ms().items():
        assert delay_ms / 1000 == pytest.approx(
            warped_filter.compute_delay_s(frequency_hz) + block_s, abs=1e-5
        )
    assert warped_filter.delay_s + block_s < 0.01


@pytest.mark.parametrize(("shares", "ratio"), [(SPEECH, 1.3), (MUSIC, 1.1)])
def test_compression_ratio_follows_program(example, shares, ratio):
    soft, loud = (
        example.HearingAid(shares).process(make_noise(3, rms))[2 * RATE_HZ :] for rms in (0.02, 0.063)
    )
    assert compute_level_db(loud) - compute_level_db(soft) == pytest.approx(10 / ratio, abs=0.3)


def test_steering_attenuates_noise(example):
    steered, unreduced = (example.HearingAid(s).process(make_noise(4))[2 * RATE_HZ :] for s in (None, MUSIC))
    assert compute_level_db(steered) < compute_level_db(unreduced) - 10


def test_audiogram_adds_half_of_hearing_loss(example):
    audiogram = example.parse_audiogram("4000:50,250:10")
    plain, fitted = (
        signal.welch(example.HearingAid(MUSIC, each).process(make_noise(3, 1e-3))[RATE_HZ:], RATE_HZ)[1]
        for each in (None, audiogram)
    )
    bins = np.array([500, 1000, 2000, 6000]) * 256 // RATE_HZ
    np.testing.assert_allclose(10 * np.log10(fitted / plain)[bins], [10, 15, 20, 25], atol=1)
    with pytest.raises(ValueError, match="-20 to 120 dB HL, got 1000:500"):
        example.HearingAid(audiogram={1000: 500})


def test_measures_detect_known_changes(measurement):
    time_s = np.arange(3 * RATE_HZ) / RATE_HZ
    low = np.sin(2 * np.pi * 300 * time_s) * (1 + np.sin(2 * np.pi * 4 * time_s))
    high = np.sin(2 * np.pi * 5000 * time_s) * np.std(low) * 2**0.5

    def halve_treble(samples):
        return signal.fftconvolve(samples, signal.firwin2(101, [0, 0.2, 0.4, 1], [1, 1, 0.5, 0.5]), "same")

    noise = make_noise(4)
    assert measurement.score_clips(halve_treble, low, noise, high, 5)[:2] == pytest.approx([6, 6], abs=0.1)
    assert measurement.measure_alteration_db(3 * noise, noise) == pytest.approx(0, abs=1e-6)
    stepped = noise * np.repeat([1, 2], 2 * RATE_HZ)
    assert measurement.measure_alteration_db(stepped, noise) == pytest.approx(3, abs=0.1)


def test_measuring_command_prints_row_for_each_setting(measurement, monkeypatch, capsys, tmp_path):
    for seed, name in enumerate(("speech", "music", "noise")):
        (tmp_path / name).mkdir()
        samples = np.random.default_rng(seed).normal(0, 0.05, 6 * RATE_HZ)
        soundfile.write(tmp_path / name / "take.wav", samples, RATE_HZ)
    monkeypatch.setattr(sys, "argv", ["measure_hearing_aid.py", str(tmp_path), "--clips", "1"])
    measurement.main()
    rows = {line.split(" | ")[0][2:]: line for line in capsys.readouterr().out.splitlines()}
    assert set(measurement.SETTINGS) < set(rows)
    assert rows["no aid"].endswith("| 1.000 | 0.0 |")


def test_file_is_processed_and_never_overwritten(example, tmp_path):
    source, destination = tmp_path / "in.wav", tmp_path / "out.wav"
    soundfile.write(source, make_noise(2), RATE_HZ)
    example.process_file(example.HearingAid(), source, destination)
    expected = example.HearingAid().process(soundfile.read(source)[0])
    np.testing.assert_allclose(soundfile.read(destination)[0], expected, atol=1e-4)
    with pytest.raises(FileExistsError):
        example.process_file(example.HearingAid(), source, source)
    with pytest.raises(OSError):
        example.process_file(example.HearingAid(), tmp_path / "missing.wav", tmp_path / "other.wav")
    assert sorted(tmp_path.iterdir()) == [source, destination]


def test_live_run_stops_with_its_device(shared, tmp_path):
    soundfile.write(tmp_path / "in.wav", make_noise(1), RATE_HZ)
    script = '"$@" 2>&1 | { read -r line; echo "$line"; sleep 1; kill $VIRTUAL_MIC_PID; cat; }'
    command = ["bash", "-c", script, "bash", sys.executable, EXAMPLES / "hearing_aid.py"]
    output = run_process(wrap_with_microphone(shared, tmp_path / "in.wav", command))[1]
    assert output.startswith("Running") and "the audio stopped" in output
    assert "Traceback" not in output
