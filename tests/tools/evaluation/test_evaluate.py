import argparse
import json

import numpy as np
import pytest
import soundfile
from band_model import RATE_HZ, make_band_model, make_band_noise, write_classes
from scipy.signal import correlate

from rtclf.classifier import Classifier
from rtclf.model.serialization import save_model
from rtclf_tools.commands import evaluate as command
from rtclf_tools.evaluation import hard_cases, robustness, scenes
from rtclf_tools.evaluation.clips import Clip, Source, at_level
from rtclf_tools.evaluation.scoring import measure_reaction_latencies_s

CLASSES = ("speech", "music", "noise")
ROWS = [
    ("speech/0.wav", 100, "noise/1.wav", 30_000, -4.0),
    ("music/0.wav", 40_000, "speech/1.wav", 0, -9.0),
    ("noise/0.wav", 0, "music/1.wav", 0, -22.0),
    ("speech/1.wav", 5, "", "", ""),
    ("noise/1.wav", 0, "", "", ""),
]


def evaluate(*options):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args([str(option) for option in options]))


def evaluate_to_json(capsys, *options):
    evaluate(*options, "--format", "json")
    return json.loads(capsys.readouterr().out)


def write_corpus(directory, classes):
    write_classes(directory / "test", classes)
    save_model(make_band_model(classes), directory / "bands.npz")
    return directory / "test", "--model", directory / "bands.npz"


@pytest.fixture
def listed(tmp_path):
    rows = [("strong", "strong_start", "weak", "weak_start", "weak_db"), *ROWS]
    (tmp_path / "list.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return tmp_path / "list.tsv", *write_corpus(tmp_path, CLASSES)[1:]


def test_list_metrics_equal_reference_implementation(listed, tmp_path, capsys):
    def read_source(name, start):
        samples = np.tile(soundfile.read(tmp_path / "test" / name)[0][start:], 2)[:80_000]
        return samples / np.sqrt(np.mean(samples**2))

    errors, covered = [], []
    for strong, strong_start, weak, weak_start, weak_db in ROWS:
        samples = read_source(strong, strong_start) + (
            read_source(weak, weak_start) * 10 ** (weak_db / 20) if weak else 0
        )
        levels = {strong.split("/")[0]: 0, weak.split("/")[0]: weak_db}
        target = [levels.get(name, -30) for name in CLASSES]
        samples *= 10 ** (-26 / 20) / np.sqrt(np.mean(samples**2))
        estimates = Classifier(RATE_HZ, model=make_band_model(CLASSES)).process(samples)
        last = estimates[estimates.time_s > 2.5]
        covered.append(np.abs(last.relative_db - target) <= 1.645 * last.sigma_db)
        errors += [last.relative_db.mean(axis=0) - target] if weak else []

    evaluate(*listed, "--format", "json")
    results = json.loads(capsys.readouterr().out)
    assert (results["mixtures"], results["single_clips"], results["single"]) == (3, 2, 100)
    assert results["rms_db"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), abs=0.01)
    assert results["coverage"] == pytest.approx(100 * np.mean(covered), abs=0.1)
    evaluate(*listed)
    assert f"{results['rms_db']:.2f} dB" in capsys.readouterr().out


@pytest.mark.parametrize("classes", [CLASSES, ("speech", "a|b", "rain", "wind")])
def test_full_report_on_any_classes(classes, tmp_path, capsys):
    plot, out = tmp_path / "bars.png", tmp_path / "report.json"
    data = write_corpus(tmp_path, classes)
    evaluate(*data, "--full", "--clips", 12, "--plot", plot, "--format", "json", "--out", out)
    results = json.loads(out.read_text())
    assert capsys.readouterr().out == ""
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert results["single"] == results["conditions"][0]["single"] == results["reaction_followed"] == 100
    assert ("speech_auc" in results) == bool(results["speech_to_background"]) == ("speech" in classes)
    assert results["music_against_speech"] == (100 if "music" in classes else None)
    assert max(row["mean_db"] for row in results["gain"]) < 0.01
    assert results["bars_by_age"][0]["sigma_db"] > 1.5 * results["bars_by_age"][-1]["sigma_db"]
    day = {row["scene"]: row for row in results["day"]}
    assert all(day[name]["right"] > 95 for name in ("quiet", *classes) if name in day)
    text = command.format_text_report(results)
    assert "Robustness" in text
    assert "a|b" not in text


def test_reaction_follows_time_constant():
    """One histogram rises as 1 − exp(−t/τ) while the other falls, so they cross at τ·ln 2."""
    rng = np.random.default_rng(0)
    clips = [Clip(Source(name, make_band_noise(index, rng), 0)) for index, name in enumerate(CLASSES)]
    for time_constant_s in (0.4, 1.2):
        delays_s = measure_reaction_latencies_s(make_band_model(CLASSES, time_constant_s), clips)
        assert delays_s == pytest.approx([time_constant_s * np.log(2)] * 3, abs=0.08)


def test_scene_metrics_count_all_but_first_correct_switch():
    def make_labels(*runs):
        return np.repeat([scene for scene, _ in runs], [round(seconds / 0.012) for _, seconds in runs])

    detour = (1, 0, make_labels((0, 1.2), (2, 1.2), (1, 27.6)))
    lapse = (3, 1, make_labels((1, 0.6), (3, 11.4), (4, 6), (3, 12)))
    results = scenes.compute_scene_metrics([scenes.SceneTrial(*detour), scenes.SceneTrial(*lapse)])
    assert results["needless_per_minute"] == pytest.approx(3)
    assert results["late_per_minute"] == pytest.approx(2)
    assert results["right"] == pytest.approx(100 * 46 / 52, abs=0.01)
    assert results["p90_s"] == pytest.approx(2.412)


def test_conditions_match_their_names():
    rng = np.random.default_rng(0)
    samples = at_level(rng.standard_normal(80_000), -26)
    conditions = robustness.make_conditions([np.float32([0, 3])], rng)
    clean, room, telephone, narrow, clipped, noisy, _ = (each.degrade(samples) for each in conditions)
    power = np.abs(np.fft.rfft(telephone)) ** 2
    assert power[5 * 300 : 5 * 3400].sum() > 0.95 * power.sum()
    assert len(narrow) == len(clean) / 2
    assert np.std(noisy - samples) == pytest.approx(10 ** (-56 / 20), rel=0.01)
    assert np.mean(np.abs(clipped) == 1) == pytest.approx(0.046, abs=0.005)
    np.testing.assert_allclose(room[1:], samples[:-1], atol=1e-4)
    low = make_band_noise(1, rng, 5)
    coded = conditions[-1].degrade(low)
    assert 0.9 < correlate(coded, low).max() / np.linalg.norm(coded) / np.linalg.norm(low) < 0.9999


@pytest.mark.parametrize("rt60_s", [0.3, 1.2])
def test_rt60_estimate_matches_simulated_decay(rt60_s):
    for rir in robustness.simulate_test_rirs(np.random.default_rng(0), rt60_s):
        assert hard_cases.estimate_rt60_s(np.pad(rir, (300, 0))) == pytest.approx(rt60_s, rel=0.15)
    assert hard_cases.estimate_rt60_s(np.float32([0, 1, 0.1])) == 0


def test_study_result_does_not_depend_on_other_studies(tmp_path, capsys):
    data = (*write_corpus(tmp_path, CLASSES), "--clips", 6)
    alone = evaluate_to_json(capsys, *data, "--only", "speech_to_background")
    together = evaluate_to_json(capsys, *data, "--only", "bars_by_sound", "speech_to_background")
    assert alone["speech_to_background"] == together["speech_to_background"] != []
    assert "single" not in alone


@pytest.mark.parametrize(
    "options", [("--out", "a.txt"), ("--format", "json", "--out", "a"), ("--plot", "a.svg")]
)
def test_only_own_output_is_overwritten(options, listed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    evaluate(*listed, *options)
    evaluate(*listed, *options)
    for content in (listed[0].read_bytes(), listed[2].read_bytes(), b'{"model": "my notes"}'):
        (tmp_path / options[-1]).write_bytes(content)
        with pytest.raises(ValueError, match="will not be overwritten"):
            evaluate(*listed, *options)
        assert (tmp_path / options[-1]).read_bytes() == content


def test_unknown_class_is_an_error_that_keeps_the_old_report(listed, tmp_path):
    evaluate(*listed, "--out", tmp_path / "report.txt")
    previous = (tmp_path / "report.txt").read_text()
    save_model(make_band_model(("speech", "music")), listed[2])
    with pytest.raises(ValueError, match="no class 'noise'"):
        evaluate(*listed, "--out", tmp_path / "report.txt")
    assert (tmp_path / "report.txt").read_text() == previous


@pytest.mark.parametrize(
    "options", [("--clips", 5), ("--backgrounds", "."), ("--hold-out", 0.1), ("--fold", 1)]
)
def test_option_for_other_data_is_rejected(options, listed):
    with pytest.raises(ValueError, match=f"{options[0]} does not apply to a benchmark list"):
        evaluate(*listed, *options)


def write_labelled_recording(path, class_indices, label_text):
    """Write 3 s of each class's noise, and Audacity labels."""
    rng = np.random.default_rng(0)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path, np.concatenate([make_band_noise(index, rng, 3) for index in class_indices]), RATE_HZ
    )
    path.with_suffix(".txt").write_text(label_text)


def test_labelled_recordings_are_scored_by_set_and_label(tmp_path, capsys):
    corpus, *model = write_corpus(tmp_path, CLASSES)
    save_model(make_band_model(CLASSES, 0.1), model[1])
    data = tmp_path / "labelled"
    write_labelled_recording(data / "correct" / "a.wav", (2, 0, 1), "3\t6\tSpeech\n6\t9\tmusic\n")
    write_labelled_recording(data / "inverted" / "a.wav", (0, 2), "3\t6\tspeech\n")
    results = evaluate_to_json(capsys, data, *model, "--backgrounds", corpus)
    correct, inverted, mean = results["activity"]
    assert [row["set"] for row in results["activity"]] == ["correct", "inverted", "mean"]
    assert correct["auc"] > 0.97
    assert inverted["auc"] < 0.03
    assert mean["auc_in_music"] == pytest.approx((correct["auc_in_music"] + inverted["auc_in_music"]) / 2)
    assert correct["onset_delay_s"] == pytest.approx(0.1 * np.log(2), abs=0.04)
    assert [(row["tag"], row["groups"], row["auc"] > 0.97) for row in results["tags"]] == [("music", 1, True)]
    (data / "correct" / "a.txt").write_text("3\t6\tspeech\n8\t12\tspeech\n")
    with pytest.raises(ValueError, match=r"a\.txt, line 2: the label ends at 12 s"):
        evaluate(data, *model)


def test_speaker_names_count_as_speech(tmp_path, capsys):
    _, *model = write_corpus(tmp_path, CLASSES)
    write_labelled_recording(tmp_path / "talk" / "a.wav", (2, 0, 0), "0\t3\tsil\n3\t7\tA\n6\t9\tB\n")
    (row,) = evaluate_to_json(capsys, tmp_path / "talk", *model)["activity"]
    assert row["auc"] > 0.9


def test_file_list_is_scored_by_label_and_fold(tmp_path, capsys):
    audio, *model = write_corpus(tmp_path, ("hum", "rain", "wind"))
    rows = ["rain/0.wav,Rain,1", "wind/0.wav,wind,1", "hum/0.wav,other,1", "rain/1.wav,wind,2"]
    (tmp_path / "list.csv").write_text("\n".join(["file,label,fold", *rows]))
    results = evaluate_to_json(capsys, tmp_path / "list.csv", *model, "--audio", audio)
    assert results["top_tag"] == pytest.approx(200 / 3)
    assert [(row["tag"], row["groups"], row["precision"], row["recall"]) for row in results["tags"]] == [
        ("rain", 1, 50, 100),
        ("wind", 2, 100, 50),
    ]
    assert (
        evaluate_to_json(capsys, tmp_path / "list.csv", *model, "--audio", audio, "--fold", 1)["top_tag"]
        == 100
    )
