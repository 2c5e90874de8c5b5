import numpy as np
import pytest
import soundfile
import soxr
from held_sounds import LEVEL, RATE_HZ, make_hiss, make_vowel

from rtclf_tools.cli import main
from rtclf_tools.oscillator import resynthesis


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """in.wav, in stereo at 44.1 kHz: half a second each of silence, a vowel at 125 Hz and a hiss."""
    monkeypatch.chdir(tmp_path)
    sound = soxr.resample(
        np.concatenate([np.zeros(8000), make_vowel(125, 0.5), make_hiss(0.5)]), RATE_HZ, 44_100
    )
    soundfile.write("in.wav", np.column_stack([sound, sound]), 44_100)
    return tmp_path


def run_command(options):
    return main(["resynthesize", "in.wav", "--seconds", "1", "--out", "out.wav", *options.split()])


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_vowel_is_sustained_and_plotted(directory, capsys):
    assert run_command("--start 0.6 --end 0.8 --plot out.png") == 0
    samples, rate_hz = soundfile.read("out.wav")
    assert (len(samples), rate_hz) == (RATE_HZ, RATE_HZ)
    assert samples.std() == pytest.approx(LEVEL, rel=0.05)
    assert np.corrcoef(samples[128:], samples[:-128])[0, 1] > 0.97
    assert (directory / "out.png").read_bytes().startswith(b"\x89PNG")
    printed = capsys.readouterr().out
    assert "SNR" in printed and "lambda" in printed and "oscillator at 125.0 Hz" in printed


def test_fricative_is_reported_as_noise_and_force_replaces_audio(directory, capsys):
    (directory / "out.wav").write_bytes(b"an earlier result")
    assert run_command("--start 1.1 --force") == 0
    assert "shaped noise only" in capsys.readouterr().out
    assert soundfile.read("out.wav")[0].std() == pytest.approx(LEVEL, rel=0.05)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--end 0.4", "silent"),
        ("--start 0.6 --end 0.62", "too short"),
        ("", "not steady"),
        ("--start 2", "past the end"),
        ("--start 1.2 --end 2", "past the end"),
        ("--start 0.8 --end 0.6", "after --start"),
        ("--start nan", "--start must"),
        ("--start 1.1 --seconds 1e9", "600 s"),
        ("--start 1.1 --seconds 0", "600 s"),
        ("--start 1.1 --out in.wav --force", "overwrite its input"),
        ("--start 1.1 --out hard.wav --force", "overwrite its input"),
        ("--start 1.1 --plot soft.png", "overwrite its input"),
        ("--start 1.1 --out take.wav", "only with --force"),
        ("--start 1.1 --plot notes.png", "is not a plot"),
        ("--start 1.1 --out out.mp3", "end in .wav"),
        ("--start 1.1 --plot nowhere/out.png", "does not exist"),
    ],
)
def test_error_names_its_cause_and_changes_no_file(directory, capsys, options, cause):
    (directory / "hard.wav").hardlink_to("in.wav")
    (directory / "soft.png").symlink_to("in.wav")
    soundfile.write("take.wav", make_hiss(), RATE_HZ)
    (directory / "notes.png").write_text("not an image")
    before = read_files(directory)
    assert run_command(options) == 1
    assert cause in capsys.readouterr().err
    assert read_files(directory) == before


def test_failed_free_run_writes_nothing(directory, capsys, monkeypatch):
    monkeypatch.setattr(resynthesis, "_CENTRES", 1)
    (directory / "out.wav").write_bytes(b"an earlier result")
    before = read_files(directory)
    assert run_command("--start 0.6 --end 0.8 --plot out.png --force") == 1
    assert "free run" in capsys.readouterr().err
    assert read_files(directory) == before
