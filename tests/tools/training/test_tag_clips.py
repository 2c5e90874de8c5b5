import shutil

import numpy as np
import pytest
import soundfile
from tag_sounds import RATE_HZ, make_recording, write_tag_directories

from rtclf.chain.constants import STEP_S
from rtclf_tools.training.tag_clips import TagClip, find_active_steps, load_tag_clips
from rtclf_tools.training.tag_examples import augment_clip, measure_elapsed_s
from rtclf_tools.training.tag_training import assign_folds


def get_interval_s(mask):
    steps = np.flatnonzero(mask)
    return steps[0] * STEP_S, (steps[-1] + 1) * STEP_S


@pytest.fixture
def directory(tmp_path):
    return write_tag_directories(tmp_path / "sounds", ["knock", "doorbell"], 2)


def test_active_steps_exclude_the_noise_floor_and_cover_steady_sound():
    rng = np.random.default_rng(0)
    assert get_interval_s(find_active_steps(make_recording(rng, 30, doorbell=[20]))) == pytest.approx(
        (20, 21.5), abs=0.15
    )
    assert find_active_steps(make_recording(rng, 5)).all()


def test_subdirectories_give_tags_groups_and_counterexamples(directory):
    for name in ("doorbell/hall/a.wav", "doorbell/hall/b.wav", "_other/room.wav"):
        (directory / name).parent.mkdir(exist_ok=True)
        soundfile.write(
            directory / name, make_recording(np.random.default_rng(list(name.encode())), 1), RATE_HZ
        )
    (directory / "knock" / "notes.md").write_text("front door")
    tags, clips = load_tag_clips(directory, ["Knock"])
    assert tags == ("doorbell", "Knock")
    assert sorted((clip.group, clip.has_tag.tolist()) for clip in clips) == [
        ("_other/room.wav", [False, False]),
        *((f"doorbell/{name}", [True, False]) for name in ("0.wav", "1.wav", "hall", "hall")),
        *((f"knock/{name}", [False, True]) for name in ("0.wav", "1.wav")),
    ]


def test_copies_become_one_clip_with_both_tags(directory):
    shutil.copy(directory / "doorbell/0.wav", directory / "knock/copy.wav")
    _, clips = load_tag_clips(directory)
    assert sorted(clip.has_tag.sum() for clip in clips) == [1, 1, 1, 2]


def test_csv_list_gives_tags_and_groups(directory):
    rows = ["doorbell/0.wav,Bell,1", "doorbell/1.wav,bell,2", "doorbell/1.wav,loud,2", "knock/0.wav,_other,1"]
    (directory / "list.csv").write_text("\n".join(["file,label,fold", *rows]))
    tags, clips = load_tag_clips(directory / "list.csv")
    assert tags == ("Bell", "loud")
    assert [(clip.group, clip.has_tag.tolist()) for clip in clips] == [
        ("1", [True, False]),
        ("2", [True, True]),
        ("1", [False, False]),
    ]


def test_labelled_recording_is_split_between_its_labels(tmp_path):
    starts_s = np.arange(4.0, 90, 5.3)
    samples = make_recording(np.random.default_rng(0), 95)
    soundfile.write(tmp_path / "hall.wav", samples, RATE_HZ, "FLOAT")
    (tmp_path / "hall.txt").write_text("".join(f"{start}\t{start + 1.5}\tdoorbell\n" for start in starts_s))
    tags, clips = load_tag_clips(tmp_path)
    assert tags == ("doorbell",) and len(clips) > 5
    assert not any(clip.presence[[0, -1]].any() for clip in clips)
    joined = np.concatenate([clip.samples for clip in clips])
    np.testing.assert_array_equal(joined, samples[: len(joined)])
    presence = np.concatenate([clip.presence[:, 0] for clip in clips])
    np.testing.assert_allclose((np.flatnonzero(np.diff(presence))[::2] + 1) * STEP_S, starts_s, atol=STEP_S)


@pytest.mark.parametrize(
    ("change", "data", "message"),
    [
        (lambda path: None, "absent", "does not exist"),
        (lambda path: None, "knock", "one subdirectory per tag"),
        (lambda path: (path / "siren").mkdir(), ".", "siren is empty"),
        (lambda path: (path / "knock/0.txt").write_text("1\t2\t\n"), ".", "0.txt: the label at 1 s needs"),
        (lambda path: (path / "knock/0.txt").write_text("1\t2\ta\n2\t9\ta\n"), ".", "0.txt, line 2"),
        (lambda path: (path / "knock/0.txt").write_text("1\t2\t_other\n"), ".", "names no tag"),
    ],
)
def test_invalid_data_raises_with_its_cause(directory, change, data, message):
    change(directory)
    with pytest.raises((ValueError, OSError), match=message):
        load_tag_clips(directory / data)


def test_too_many_tags_raise(directory):
    with pytest.raises(ValueError, match=r"\[1, 64\], got 65"):
        load_tag_clips(directory, list(map(str, range(63))))


def test_elapsed_time_counts_from_the_last_true_step():
    mask = np.array([[0, 1, 0, 0, 1], [1, 0, 0, 0, 0]], bool).T
    np.testing.assert_allclose(measure_elapsed_s(mask).T / STEP_S, [[np.inf, 0, 1, 2, 0], [0, 1, 2, 3, 4]])


@pytest.mark.parametrize("step_count", [2, 40])
def test_augmented_presence_follows_the_sound(step_count):
    rng = np.random.default_rng(0)
    presence = (np.arange(step_count) == step_count // 2)[:, None]
    clip = TagClip(
        "", "", (rng.standard_normal((step_count, 768)) * presence).astype(np.float32).ravel(), presence
    )
    for _ in range(100):
        variant = augment_clip(clip, rng)
        power = variant.samples.reshape(len(variant.presence), 768).var(axis=1)
        assert variant.samples.dtype == np.float32
        assert variant.presence[max(power.argmax() - 1, 0) : power.argmax() + 1].any()


def test_folds_keep_groups_whole_and_spread_each_tag():
    def make_clip(tag_index, group):
        return TagClip("", group, np.zeros(0), np.eye(3, dtype=bool)[[tag_index]])

    clips = [make_clip(index // 8, str(index // 2)) for index in range(16)] + [make_clip(2, "only")] * 4
    folds = assign_folds(clips, np.random.default_rng(0))
    np.testing.assert_array_equal(folds[:16:2], folds[1:16:2])
    assert [set(part) for part in np.split(folds, [8, 16])] == [{0, 1, 2, 3}] * 3
