"""Scene scores and the causal tracker, on rows whose levels are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_models import make_random_model
from signals import make_test_signal

from rtclf import Classifier, Estimates
from rtclf.chain.scenes import SWITCH_DELAY_S
from rtclf.model.names import list_scene_names, order_classes
from rtclf.model.schema import OutputSchema
from rtclf.scene_tracking import SceneTracker, compute_scene_scores

SECOND = 83


def make_estimates(
    levels_db, sigma_db=3.0, level_dbfs=-30.0, classes=("speech", "music", "noise"), **settings
):
    power = 10 ** (levels_db / 10)
    table = np.zeros((len(power), 2 + 3 * len(classes)), np.float32)
    table[:, 0] = level_dbfs
    table[:, 2:] = np.hstack(
        [levels_db, np.full_like(power, sigma_db), power / power.sum(axis=1, keepdims=True)]
    )
    return Estimates(OutputSchema(classes, list_scene_names(classes), **settings), table, 0)


def track_scenes(*estimates):
    return SceneTracker().process(*estimates)


def run_scene_tracker(*arguments, **options):
    estimates = make_estimates(*arguments, **options)
    return [estimates.scene_names[index] for index in track_scenes(estimates)]


def make_constant_levels(*levels_db, duration_s=5):
    return np.repeat(np.array(levels_db, float), duration_s * SECOND, axis=0)


def test_scores_are_distances_to_region_borders_in_sigmas():
    scores = compute_scene_scores(make_estimates(np.array([[0.0, -30, -10]]), sigma_db=4), within_db=12)
    ratio_db = -10 * np.log10(0.101)
    expected_db = [ratio_db - 12, 12 - ratio_db, -12 - ratio_db, -12 - ratio_db, -20]
    assert_allclose(scores[0], np.array(expected_db) / np.hypot(4, 4), atol=1e-4)


def test_tracker_over_arrays_matches_classifier():
    samples = np.r_[make_test_signal(6), np.zeros(30_001), make_test_signal(5, 1), 1e-3 * make_test_signal(4)]
    estimates = Classifier(16_000, within_db=9).process(samples)
    assert len(set(estimates.scene)) > 1
    assert_array_equal(track_scenes(estimates), estimates.scene)


@pytest.mark.parametrize(
    ("levels_db", "scene"),
    [
        ((0, -30, -16), "speech"),
        ((0, -30, -14), "speech_in_noise"),
        ((-14, -30, 0), "speech_in_noise"),
        ((-16, -30, 0), "noise"),
        ((-16, 0, -30), "music"),
        ((-30, 0, -5), "music"),
        ((0, -5, -9), "speech_in_music"),
        ((0, -17, -18), "speech_in_music"),
    ],
)
def test_each_region_has_its_scene(levels_db, scene):
    labels = run_scene_tracker(make_constant_levels(levels_db))
    assert set(labels[2 * SECOND :]) == {scene}
    assert not any("_in_" in label for label in labels[: SECOND // 2])


@pytest.mark.parametrize(
    ("levels_db", "scene"),
    [
        ((-30, -30, -30, 0), "speech"),
        ((0, -30, -30, -3), "speech_in_noise"),
        ((-30, -3, -30, 0), "speech_in_music"),
        ((-30, -30, 0, -30), "noise"),
        ((0, -30, -8, -30), "Alarm"),
    ],
)
def test_fourth_class_and_letter_case_keep_mixed_scenes(levels_db, scene):
    labels = run_scene_tracker(make_constant_levels(levels_db), classes=("Alarm", "MUSIC", "noise", "Speech"))
    assert labels[-1] == scene


def test_scene_names_are_unique_and_classes_ordered_in_any_case():
    classes = order_classes(["Noise", "alarm", "SPEECH", "Birds", "music"])
    assert classes == ("SPEECH", "music", "Noise", "alarm", "Birds")
    assert make_random_model(classes=classes).scene_names[4:] == (
        "music",
        "speech_in_music",
        "alarm",
        "Birds",
    )
    colliding = ("speech", "music", "noise", "speech_in_noise")
    assert list_scene_names(colliding) == ("quiet", *colliding)


def test_within_db_and_quiet_dbfs_move_borders():
    speech = make_constant_levels((0, -30, -30))
    assert run_scene_tracker(make_constant_levels((0, -30, -10)), within_db=6)[-1] == "speech"
    assert run_scene_tracker(speech, level_dbfs=-61)[-1] == "quiet"
    assert run_scene_tracker(speech, level_dbfs=-61, quiet_dbfs=-70)[-1] == "speech"


@pytest.mark.parametrize(
    ("level_dbfs", "options", "is_quiet"),
    [
        (-65, {}, True),
        (-65, {"full_scale_db_spl": 120}, False),
        (-85, {"full_scale_db_spl": 120}, True),
        (-50, {"full_scale_db_spl": 80}, True),
        (-65, {"full_scale_db_spl": 120, "quiet_dbfs": -60}, True),
    ],
)
def test_calibrated_quiet_default_is_40_db_spl(level_dbfs, options, is_quiet):
    noise = np.random.default_rng(0).standard_normal(48_000) * 10 ** (level_dbfs / 20)
    assert (Classifier(16_000, **options).process(noise).scene_labels[-1] == "quiet") == is_quiet


def test_clear_change_takes_under_2_s_and_uncertain_one_longer():
    levels_db = make_constant_levels((0, -30, -30), (0, -30, -5))
    clear_s, uncertain_s = (
        run_scene_tracker(levels_db, sigma_db).index("speech_in_noise") / SECOND - 5 for sigma_db in (2, 6)
    )
    assert 0.5 < clear_s < 2
    assert clear_s < uncertain_s


def test_transitional_scene_is_skipped():
    """The class levels take about half a second to pass from one class to another."""
    levels_db = np.repeat(
        [[-30.0, 0, -30], [0, -8, -30], [0, -30, -30]], [7 * SECOND, SECOND // 2, 3 * SECOND], axis=0
    )
    labels = run_scene_tracker(levels_db)
    assert (set(labels), labels[-1]) == ({"music", "speech"}, "speech")


def test_oscillation_around_border_keeps_one_scene():
    levels_db = make_constant_levels((0, -30, -15), duration_s=60)
    levels_db[:, 2] += 3 * np.sin(np.arange(len(levels_db)) / SECOND * 2 * np.pi / 2)
    assert len(set(run_scene_tracker(levels_db, sigma_db=4)[4 * SECOND :])) == 1


def test_quiet_scene_ignores_1_s_gap_and_detects_4_s_gap():
    level_dbfs = np.repeat([-30, -80, -30, -80, -80, -80, -80, -30, -30], SECOND)
    labels = run_scene_tracker(make_constant_levels((0, -30, -30), duration_s=9), level_dbfs=level_dbfs)
    assert set(labels[: 4 * SECOND]) == {"speech"}
    assert labels[7 * SECOND - 1] == "quiet"
    assert labels[-SECOND // 2] == "speech"


def test_class_change_takes_switch_delay():
    labels = run_scene_tracker(make_constant_levels((0, -30, -30), (-30, 0, -30)), sigma_db=2)
    assert labels.index("music") / SECOND - 5 == pytest.approx(SWITCH_DELAY_S, abs=0.06)


@pytest.mark.parametrize("sound_s", [0.3, 5])
def test_label_follows_shares_in_pause(sound_s):
    sound_frames = round(sound_s * SECOND)
    levels_db = np.repeat([[0.0, -30, -30], [-30, -30, 0]], [sound_frames, 3 * SECOND], axis=0)
    labels = run_scene_tracker(levels_db, level_dbfs=np.repeat([-30, -80], [sound_frames, 3 * SECOND]))
    assert labels[sound_frames] == "speech"
    assert set(labels[sound_frames + round(0.8 * SECOND) :]) <= {"noise", "quiet"}


def test_quiet_changes_directly_to_mixed_scene():
    level_dbfs = np.repeat([-80, -80, -30, -30, -30], SECOND)
    labels = run_scene_tracker(make_constant_levels((0, -30, -5)), level_dbfs=level_dbfs)
    assert set(labels) == {"quiet", "speech_in_noise"}


def test_non_standard_classes_give_strongest_class():
    levels_db = make_constant_levels((-20, -9, 0), (0, -30, -9))
    labels = run_scene_tracker(levels_db, classes=("traffic", "water", "wind"))
    assert (labels[0], labels[5 * SECOND], labels[-1]) == ("wind", "wind", "traffic")


def test_two_ears_get_the_scene_of_the_louder_for_any_chunking_and_order():
    left = make_estimates(make_constant_levels((0, -30, -22)), level_dbfs=-33)
    right = make_estimates(make_constant_levels((0, -30, -2)), level_dbfs=-30)
    expected = track_scenes(left, right)
    assert [left.scene_names[track_scenes(ear)[-1]] for ear in (left, right)] == ["speech", "speech_in_noise"]
    assert set(expected[2 * SECOND :]) == {left.scene_names.index("speech_in_noise")}
    tracker = SceneTracker()
    chunks = [
        tracker.process(right[start : start + 7], left[start : start + 7]) for start in range(0, 430, 7)
    ]
    assert_array_equal(np.concatenate(chunks), expected)


def test_muted_ear_does_not_change_scene():
    working = make_estimates(make_constant_levels((0, -30, -30), (-30, 0, -30)))
    muted = make_estimates(make_constant_levels((-30, -30, 0), duration_s=10), level_dbfs=-90)
    assert_array_equal(track_scenes(muted, working), track_scenes(working))


def test_mismatched_estimates_raise():
    levels_db = make_constant_levels((0, -30, -30))
    with pytest.raises(ValueError, match="must have 415 frames, got 3"):
        track_scenes(make_estimates(levels_db), make_estimates(levels_db[:3]))
    with pytest.raises(ValueError, match="must have the classes"):
        track_scenes(make_estimates(levels_db), make_estimates(levels_db, classes=("a", "b", "c")))
