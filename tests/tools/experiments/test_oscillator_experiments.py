import json

import numpy as np
import pytest
import soundfile
from held_sounds import RATE_HZ, make_hiss, make_voiced_fricative, make_vowel
from matplotlib.figure import Figure
from matplotlib.image import imread
from run_experiment import run_experiment

from rtclf_tools.cli import main


def test_lorenz(tmp_path):
    results = run_experiment("lorenz", tmp_path)
    assert results["true_equations"]["kaplan_yorke_dimension"] == pytest.approx(2.06, abs=0.01)
    rank, refined = results["invariants"]
    assert rank["exponent_1"]["least"] > 0.5
    assert refined["exponent_1"]["median"] == pytest.approx(0.906, rel=0.1)
    assert all(model["snr_db"] < model["true_snr_db"] for model in results["sweep"])


def test_cross_validation_replaces_earlier_results_and_plot(tmp_path):
    (tmp_path / "results.json").write_text(json.dumps({"experiment": "lorenz"}, indent=1))
    Figure(figsize=(1, 1)).savefig(tmp_path / "regularisation.png")
    assert main(["experiment", "cross-validation", "--quick", "--out", str(tmp_path)]) == 0
    assert imread(tmp_path / "regularisation.png").shape[:2] == (288, 540)
    results = json.loads((tmp_path / "results.json").read_text())
    errors_db = [row["test_error_db"] for row in results["estimators"]]
    assert len(errors_db) == 5
    assert -25 < min(errors_db) <= max(errors_db) < -17
    assert max(results["scikit_learn"][0]["relative_differences"].values()) < 1e-7


def test_phonemes(tmp_path):
    for pitch_hz in (110, 210):
        speaker = tmp_path / "speech" / str(pitch_hz)
        speaker.mkdir(parents=True)
        (speaker / "transcript.txt").write_text("ah z s")
        sounds = make_vowel(pitch_hz, 1), make_voiced_fricative(pitch_hz, 1), make_hiss(1, pitch_hz)
        soundfile.write(speaker / "sounds.wav", np.concatenate(sounds), RATE_HZ)
    results = run_experiment("phonemes", tmp_path / "out", "--data", str(tmp_path))
    categories = [results[category] for category in ("voiced", "mixed", "unvoiced")]
    assert results["voiced"]["kept"] == results["unvoiced"]["kept"] == 2
    assert [category["with_oscillator"] for category in categories] == [2, 2, 0]
    assert categories[0]["snr_db"]["least"] > categories[2]["snr_db"]["greatest"]
