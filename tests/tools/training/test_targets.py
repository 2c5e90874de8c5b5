import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rtclf_tools.training import targets
from rtclf_tools.training.clips import CLIP_FRAMES, Clip
from rtclf_tools.training.kinds import TAGS, get_tag_targets, refine_kind
from rtclf_tools.training.sources import Stem

FRAMES = np.arange(CLIP_FRAMES)


def make_clip(*class_kinds, **options):
    roles = ("speech", "music", "noise")
    stems = [Stem(roles.index(role), None, None, get_tag_targets(role, kind)) for role, kind in class_kinds]
    return Clip(None, stems, **options)


def test_level_targets_and_weights_restart_at_scene_change():
    clip = make_clip(("speech", ""), ("music", ""), ("noise", ""), change_frame=200)
    power = np.array([FRAMES < 200, (FRAMES >= 200) * 5, (FRAMES >= 200) * 0.5])
    window_power, weights = targets.compute_window_power(clip, power)
    levels, is_known = targets.compute_level_targets(clip, window_power, 3)
    is_before = targets.SCORED_FRAMES < 200
    assert_allclose(levels, np.where(is_before[:, None], [1, 0, 0], [0, 1, 2 / 3]), atol=1e-6)
    assert is_known.all()
    assert weights[is_before][-1] == weights[-1] == 1
    assert weights[~is_before][0] < 0.25


def test_sparse_level_target_releases_after_window():
    clip = make_clip(("speech", ""), ("noise", ""), is_sparse=True)
    power = np.array([(FRAMES >= 100) & (FRAMES < 140), np.full(CLIP_FRAMES, 1e-6)])
    levels, _ = targets.compute_level_targets(clip, targets.compute_window_power(clip, power)[0], 3)
    assert_array_equal(
        levels.argmax(axis=1) == 0, (targets.SCORED_FRAMES >= 100) & (targets.SCORED_FRAMES < 264)
    )


@pytest.mark.parametrize(("wind_power", "expected"), [(1, (True, 3)), (0.05, (False, 0)), (1e-3, (False, 1))])
def test_tag_is_unscored_between_present_and_absent(wind_power, expected):
    clip = make_clip(("speech", "read-en"), ("noise", "wind-ambient"))
    is_present, weights = targets.compute_tag_targets(clip, np.array([[1, wind_power]]))
    assert (is_present[0, TAGS.index("wind")], weights[0, TAGS.index("wind")]) == expected
    assert weights[0, TAGS.index("alarm")] and not is_present[0, TAGS.index("alarm")]


@pytest.mark.parametrize(
    ("kind", "file_name", "tag", "expected_target"),
    [
        ("weather", "Desert-Wind.wav", "wind", 1),
        ("weather", "rain-window.wav", "wind", 0),
        ("weather", "snowstorm.wav", "wind", 0.5),
        ("machine", "wind-turbine.wav", "wind", 0),
        ("machine", "car-engine.wav", "traffic", 0.5),
        ("machine", "car-engine.wav", "wind", 0),
        ("machine", "compressor-motor.wav", "traffic", 0),
        ("vehicle", "car-engine.wav", "traffic", 1),
    ],
)
def test_tag_target_of_mixed_kind_follows_file_name(kind, file_name, tag, expected_target):
    assert get_tag_targets("noise", refine_kind(kind, file_name))[TAGS.index(tag)] == expected_target


def test_activity_targets_close_short_pauses_and_skip_inaudible_speech():
    is_speech = np.isin(FRAMES // 10, [1, 3, 8, 30])
    labels, weights = targets.compute_activity_targets(
        is_speech, is_speech * 1.0, np.where(FRAMES < 200, 0.01, 1e3)
    )
    assert_allclose(labels[[5, 15, 25, 60, 200, 305, 400]], [0, 1, 1, 0.45, 0.14, 1, 0], atol=1e-6)
    assert_array_equal(weights[[15, 305, 400]], [1, 0, 1])
