import logging
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from rtclf_tools.data.corpus import Corpus, Recording, load_corpus, split_corpus
from rtclf_tools.training.corpus import load_training_data

RATE_HZ = 16_000


def make_signal(seed, duration_s=2.0):
    """Return low-passed noise with a random envelope, so that seeds give uncorrelated signals."""
    rng = np.random.default_rng(seed)
    sample_count = round(duration_s * RATE_HZ)
    envelope = np.interp(
        np.arange(sample_count), np.linspace(0, sample_count, 12), rng.uniform(0.02, 0.2, 12)
    )
    return (np.convolve(rng.standard_normal(sample_count), np.hanning(12) / 3, "same") * envelope).astype(
        np.float32
    )


def write_audio(path, samples, rate_hz=RATE_HZ, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate_hz, **options)


@pytest.fixture
def directory(tmp_path):
    write_audio(tmp_path / "wind" / "a.wav", make_signal(0))
    write_audio(tmp_path / "water" / "b.wav", make_signal(1))
    return tmp_path


def get_file_names(corpus):
    return sorted(recording.path.name for recording in corpus.recordings)


def test_nested_directories_and_mixed_rates_load_in_class_order(tmp_path):
    write_audio(tmp_path / "noise" / "free-sound" / "deep" / "a.wav", make_signal(0), subtype="FLOAT")
    write_audio(tmp_path / "speech" / "b.flac", soxr.resample(make_signal(1), RATE_HZ, 44_100), 44_100)
    write_audio(tmp_path / "bells" / "c.WAV", np.stack([make_signal(2)] * 2, axis=1))
    corpus = load_corpus(tmp_path)
    assert corpus.classes == ("speech", "noise", "bells")
    assert [(each.class_index, each.group) for each in corpus.recordings] == [
        (0, "b.flac"),
        (1, "free-sound"),
        (2, "c.WAV"),
    ]
    for recording, seed in zip(corpus.recordings, (1, 0, 2), strict=True):
        assert recording.samples.dtype == np.float32
        np.testing.assert_allclose(recording.samples[100:-100], make_signal(seed)[100:-100], atol=2e-3)


def test_skipped_files_are_logged_with_reason(directory, caplog):
    wind = directory / "wind"
    write_audio(wind / ".hidden.wav", make_signal(2))
    write_audio(wind / "silent.wav", np.zeros(RATE_HZ))
    write_audio(wind / "offset.wav", np.full(RATE_HZ, 0.25))
    write_audio(wind / "click.wav", make_signal(3, 0.1))
    write_audio(wind / "nan.wav", np.r_[make_signal(4), np.nan, make_signal(5)], subtype="FLOAT")
    (wind / "notes.txt").write_text("recorded on the roof\n")
    (wind / "empty.wav").touch()
    (directory / "README").write_text("two classes\n")
    shutil.copy(wind / "a.wav", wind / "copy.wav")
    assert get_file_names(load_corpus(directory)) == ["a.wav", "b.wav"]
    reasons = {
        ".hidden.wav": "hidden",
        "silent.wav": "silent",
        "offset.wav": "silent",
        "click.wav": "too short",
        "nan.wav": "finite",
        "notes.txt": "not readable as audio",
        "empty.wav": "not readable as audio",
        "README": "not in a class directory",
        "copy.wav": "twice",
    }
    for name, reason in reasons.items():
        (line,) = [line for line in caplog.messages if name in line]
        assert reason in line.replace(name, "")


def test_duplicate_at_other_gain_rate_and_codec_is_skipped(directory):
    write_audio(
        directory / "wind" / "z" / "again.mp3", soxr.resample(0.3 * make_signal(0), RATE_HZ, 44_100), 44_100
    )
    assert get_file_names(load_corpus(directory)) == ["a.wav", "b.wav"]


def test_recordings_with_common_prefix_are_kept(directory):
    write_audio(directory / "wind" / "one.wav", np.r_[make_signal(2, 4), make_signal(3)])
    write_audio(directory / "wind" / "two.wav", np.r_[make_signal(2, 4), make_signal(4)])
    assert len(load_corpus(directory).recordings) == 4


def test_duplicate_across_classes_is_removed_from_both(directory, caplog):
    for name in ("wind", "water"):
        write_audio(directory / name / "both.wav", make_signal(2))
    assert get_file_names(load_corpus(directory)) == ["a.wav", "b.wav"]
    assert caplog.text.count("in two classes") == 2


def test_linked_directories_are_read_once(directory, tmp_path_factory):
    external_directory = tmp_path_factory.mktemp("elsewhere")
    write_audio(external_directory / "c.wav", make_signal(2))
    (directory / "wind" / "linked").symlink_to(external_directory)
    (external_directory / "loop").symlink_to(directory / "wind")
    assert get_file_names(load_corpus(directory)) == ["a.wav", "b.wav", "c.wav"]


def test_class_without_usable_audio_raises(directory):
    (directory / "rain").mkdir()
    with pytest.raises(ValueError, match="rain is empty"):
        load_corpus(directory)
    (directory / "rain" / "notes.txt").write_text("to do\n")
    with pytest.raises(ValueError, match="rain holds no usable recording"):
        load_corpus(directory)


@pytest.mark.parametrize("class_count", [0, 1, 17])
def test_class_count_outside_range_raises(tmp_path, class_count):
    for index in range(class_count):
        (tmp_path / f"class{index}").mkdir()
    with pytest.raises(ValueError, match=rf"16.* {class_count}"):
        load_corpus(tmp_path)


def test_decoded_audio_is_not_held_in_memory(directory):
    for seed in range(2, 22):
        write_audio(directory / "wind" / f"{seed}.wav", make_signal(seed, 10))
    load_corpus(directory)  # imports and caches are not what is measured
    tracemalloc.start()
    corpus = load_corpus(directory)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < sum(each.samples.nbytes for each in corpus.recordings) / 10


def make_two_class_corpus(files):
    """A corpus whose classes each have these files, given as {path in the class directory: samples}."""
    recordings = [
        Recording(index, Path(name).parts[0], Path(str(index), name), samples)
        for index in range(2)
        for name, samples in files.items()
    ]
    return Corpus(("water", "wind"), tuple(recordings))


SIGNAL_10_S = make_signal(0, 10)


@pytest.mark.parametrize(
    ("paths", "unit"),
    [
        ([f"speaker{index // 3}/{index}.wav" for index in range(60)], "subdirectory"),
        ([f"{('librivox', 'us-gov')[index % 2]}/{index}.wav" for index in range(60)], "file"),
        ([f"{index}.wav" for index in range(60)], "file"),
    ],
)
def test_split_keeps_units_whole_and_logs_method(paths, unit, caplog):
    corpus = make_two_class_corpus(dict.fromkeys(paths, SIGNAL_10_S))
    with caplog.at_level(logging.INFO, "rtclf"):
        training, validation = split_corpus(corpus, np.random.default_rng(0))
    assert caplog.text.count(f"split by {unit}") == 2
    assert sorted(get_file_names(training) + get_file_names(validation)) == get_file_names(corpus)
    for index in range(2):
        assert len(validation.of_class(index)) == 9
        groups = [{each.group for each in part.of_class(index)} for part in (training, validation)]
        assert unit == "file" or not groups[0] & groups[1]
    assert split_corpus(corpus, np.random.default_rng(0))[1].recordings == validation.recordings


def test_single_file_is_split_with_gap(caplog):
    samples = np.tile(SIGNAL_10_S, 30)
    with caplog.at_level(logging.INFO, "rtclf"):
        training, validation = split_corpus(
            make_two_class_corpus({"all.wav": samples}), np.random.default_rng(0)
        )
    assert "split within" in caplog.text
    np.testing.assert_array_equal(training.recordings[0].samples, samples[: 254 * RATE_HZ])
    np.testing.assert_array_equal(validation.recordings[0].samples, samples[255 * RATE_HZ :])


def test_short_files_beside_long_file_are_not_validation_set():
    files = {"long.wav": np.tile(SIGNAL_10_S, 30)} | {
        f"{index}.wav": SIGNAL_10_S[:RATE_HZ] for index in range(8)
    }
    _, validation = split_corpus(make_two_class_corpus(files), np.random.default_rng(0))
    assert get_file_names(validation) == ["long.wav"] * 2


def test_trailing_silence_is_not_validation_data():
    samples = np.r_[np.tile(SIGNAL_10_S, 10), np.zeros(100 * RATE_HZ, np.float32)]
    training, validation = split_corpus(make_two_class_corpus({"all.wav": samples}), np.random.default_rng(0))
    assert np.count_nonzero(validation.recordings[0].samples) >= 8 * RATE_HZ
    assert np.count_nonzero(training.recordings[0].samples) >= 49 * RATE_HZ


@pytest.mark.parametrize("silence_s", [0, 300])
def test_insufficient_audible_duration_raises(silence_s):
    samples = np.r_[SIGNAL_10_S, np.zeros(silence_s * RATE_HZ, np.float32)]
    with pytest.raises(ValueError, match=r"too little data.*water has 10\.0 s"):
        split_corpus(make_two_class_corpus({"all.wav": samples}), np.random.default_rng(0))


@pytest.mark.parametrize("prefix", ["", "train/"])
def test_tables_in_directory_or_parent_give_kinds_and_speech_times(tmp_path, prefix, caplog):
    write_audio(tmp_path / prefix / "speech" / "a.wav", make_signal(0))
    write_audio(tmp_path / prefix / "noise" / "b.wav", make_signal(1))
    manifest = f"kind\tpath\r\nwind\t{prefix}noise/b.wav\r\n\r\n"
    (tmp_path / "manifest.tsv").write_bytes(manifest.encode("utf-8-sig"))
    rows = f"{prefix}speech/a.wav\t1.5\t2\n{prefix}speech/a.wav\t0.25\t1\n"
    (tmp_path / "speech_activity.tsv").write_text("path\tstart_s\tend_s\n" + rows)
    speech, noise = load_corpus(tmp_path / prefix).recordings
    assert (speech.kind, noise.kind, noise.speech_intervals_s) == ("", "wind", None)
    assert speech.speech_intervals_s.tolist() == [[0.25, 1], [1.5, 2]]
    assert speech.crop_samples(20_000, 28_000).speech_intervals_s.tolist() == [[0.25, 0.5]]
    assert ".tsv" not in caplog.text


@pytest.mark.parametrize("times", ["2\t1", "one\t2", "1", "-1\t2", "nan\t2"])
def test_invalid_speech_times_name_file_and_line(directory, times):
    (directory / "speech_activity.tsv").write_text(f"path\tstart_s\tend_s\nwind/a.wav\t{times}\n")
    with pytest.raises(ValueError, match=r"speech_activity\.tsv, line 2"):
        load_corpus(directory)


@pytest.mark.parametrize(("file_count", "duration_s"), [(4, 9), (1, 36)])
def test_also_directory_skips_duplicates_of_validation_recordings(tmp_path, file_count, duration_s, caplog):
    for class_index, name in enumerate(("wind", "water")):
        for index in range(file_count):
            write_audio(
                tmp_path / "data" / name / f"{index}.wav", make_signal(10 * class_index + index, duration_s)
            )
    shutil.copytree(tmp_path / "data" / "wind", tmp_path / "also" / "wind")
    write_audio(tmp_path / "also" / "wind" / "new.wav", make_signal(99))
    training, validation = load_training_data(tmp_path / "data", [tmp_path / "also"], 0.15, 0)
    wind_index = training.classes.index("wind")
    (held_out,) = validation.of_class(wind_index)
    added = {each.path.name for each in training.of_class(wind_index) if each.path.parts[-3] == "also"}
    assert added == {"new.wav", *(f"{index}.wav" for index in range(file_count))} - {held_out.path.name}
    assert f"repeats {held_out.path}" in caplog.text


def test_additional_corpus_with_unknown_class_raises(directory):
    with pytest.raises(ValueError, match="has classes that DATA lacks: water"):
        load_corpus(directory, ("wind", "rain"))
