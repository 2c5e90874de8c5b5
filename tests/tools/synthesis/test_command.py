import numpy as np
import pytest
import soundfile
from scipy import signal

from rtclf_tools.cli import main
from rtclf_tools.commands import synthesize
from rtclf_tools.data.corpus import load_corpus
from rtclf_tools.synthesis import dataset, sampler
from rtclf_tools.synthesis.categories import CATEGORIES, Category
from rtclf_tools.synthesis.dataset import write_dataset
from rtclf_tools.training.corpus import load_training_data

(HUM,) = [category._replace(minutes=1) for category in CATEGORIES if category.name == "hum"]


def run_command(*arguments):
    return main(["synthesize", *map(str, arguments)])


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}


def test_groups_last_one_minute_and_depend_only_on_seed(sources, tmp_path):
    for name, seed in (("first", 0), ("repeated", 0), ("other", 1)):
        write_dataset(sources, [HUM], tmp_path / name, seed)
    clips = [soundfile.info(path) for path in (tmp_path / "first/noise/hum-00").iterdir()]
    assert sum(clip.duration for clip in clips) == 60
    assert all(8 <= clip.duration <= 20 and (clip.samplerate, clip.channels) == (16_000, 1) for clip in clips)
    assert (
        read_files(tmp_path / "first") == read_files(tmp_path / "repeated") != read_files(tmp_path / "other")
    )


def test_transcoded_excerpts_keep_kind_and_include_telephone_band(sources, tmp_path, monkeypatch):
    for name, duration_s in (("GROUP_S", 10), ("MIN_CLIP_S", 1), ("MAX_CLIP_S", 3)):
        monkeypatch.setattr(dataset, name, duration_s)
    write_dataset(sources, [Category(name, "coded", 1, "", None) for name in ("music", "noise")], tmp_path, 0)
    music, noise = map(load_corpus(tmp_path).of_class, range(2))
    assert {each.kind for each in music} == {"pop-coded+vocal"}
    assert {each.kind for each in noise} == {"wind-coded"}
    spectra = [signal.welch(each.samples, 16_000, nperseg=16)[1] for each in noise]  # 1 kHz per bin
    assert any(power[6] < 1e-3 * power[1] for power in spectra)


def test_sources_are_training_split_of_train_command(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for name in ("speech", "music", "noise"):
        (tmp_path / "data" / name).mkdir(parents=True)
        for index in range(4):
            soundfile.write(tmp_path / "data" / name / f"{index}.wav", rng.normal(0, 0.1, 144_000), 16_000)
    corpora = []
    monkeypatch.setattr(synthesize, "get_sampler", lambda: None)
    monkeypatch.setattr(synthesize, "Sources", corpora.append)
    monkeypatch.setattr(synthesize, "CATEGORIES", [HUM])
    assert run_command(tmp_path / "data", "--out", tmp_path / "out", "--hold-out", 0.2, "--seed", 3) == 0
    training, _ = load_training_data(tmp_path / "data", [], 0.2, 3)
    assert [each.path for each in corpora[0].recordings] == [each.path for each in training.recordings]
    assert len(training.recordings) == 9
    assert len(list((tmp_path / "out").glob("noise/hum-00/*.flac"))) == 5


def test_failure_leaves_no_output(sources, tmp_path):
    def raise_error(*_):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_dataset(sources, [HUM, Category("noise", "broken", 1, "", raise_error)], tmp_path / "out", 0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("output_name", "message"),
    [("data", "already exists"), ("data/out", "is inside"), ("out", "music is not a directory")],
)
def test_invalid_directories_are_reported_and_unchanged(tmp_path, output_name, message, capsys):
    (tmp_path / "data" / "speech").mkdir(parents=True)
    assert run_command(tmp_path / "data", "--out", tmp_path / output_name) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["data", "speech"]


def test_missing_soundfont_error_names_package(tmp_path, monkeypatch):
    monkeypatch.setattr(sampler, "SOUNDFONT_DIRECTORY", tmp_path)
    with pytest.raises(OSError, match="fluid-soundfont-gm"):
        sampler.Sampler(sampler.FLUID)
