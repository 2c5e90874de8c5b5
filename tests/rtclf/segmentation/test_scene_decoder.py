import itertools

import numpy as np
import pytest
from synthetic_estimates import draw_chunks, make_estimates

from rtclf.chain.constants import SCENES
from rtclf.estimates import Estimates
from rtclf.segmentation.scenes import SceneDecoder

MODEL_KINDS = {
    "activity": {"has_speech_probability": True},
    "learned": {},
    "level_histogram": {"design": "level_bins", "time_constant_s": 0.6},
}


@pytest.fixture(params=MODEL_KINDS.values(), ids=MODEL_KINDS)
def model_options(request):
    return request.param


def decode_chunks(*chunks):
    return list(SceneDecoder(chunks[0].schema).decode(chunks))


def assert_segments_match(segments, scenes, tolerance_s=0.4):
    assert [segment.label for segment in segments] == [name for name, _ in scenes]
    expected_ends_s = np.cumsum([duration_s for _, duration_s in scenes])
    np.testing.assert_allclose([segment.end_s for segment in segments], expected_ends_s, atol=tolerance_s)


def draw_estimates(rng, model_options):
    return make_estimates([(rng.choice(SCENES), rng.uniform(0.2, 7)) for _ in range(20)], **model_options)


def test_boundary_between_any_two_scenes_is_within_half_a_second(model_options):
    for first, second in itertools.permutations(SCENES, 2):
        scenes = [(first, 7.2), (second, 9.6)]
        segments = decode_chunks(make_estimates(scenes, **model_options))
        assert_segments_match(segments, scenes, 0.5)
        assert min(segment.confidence for segment in segments) > 0.8


@pytest.mark.parametrize(
    "scenes",
    [
        [("speech", 6), ("music", 1.5), ("speech", 6)],
        [("quiet", 4), ("speech", 0.45), ("quiet", 4)],
        [("quiet", 0.8), ("speech", 3), ("quiet", 2.4), ("speech", 3), ("quiet", 0.8)],
    ],
    ids=["jingle", "word", "pauses"],
)
def test_short_scene_is_a_segment(scenes):
    assert_segments_match(decode_chunks(make_estimates(scenes, has_speech_probability=True)), scenes)


def test_short_pause_belongs_to_speech(model_options):
    estimates = make_estimates([("speech", 4), ("quiet", 1.2), ("speech", 4)], **model_options)
    assert_segments_match(decode_chunks(estimates), [("speech", 9.2)])


def test_speech_probability_without_speech_level_does_not_split_music():
    estimates = make_estimates([("music", 12)], has_speech_probability=True)
    estimates.speech_probability[400:500] = 1
    assert_segments_match(decode_chunks(estimates), [("music", 12)])


@pytest.mark.parametrize("classes", [("bird", "rain", "wind"), ("speech", "music", "noise", "bird", "rain")])
def test_other_classes_are_scenes(classes):
    scenes = [("bird", 5), ("rain", 5), ("quiet", 5)]
    assert_segments_match(decode_chunks(make_estimates(scenes, classes)), scenes)


def test_quiet_threshold_comes_from_schema():
    assert decode_chunks(make_estimates([("music", 3)], quiet_dbfs=-20))[0].label == "quiet"


@pytest.mark.parametrize("frame_count", [1, 3, 4, 5, 127, 128, 129])
def test_very_short_stream_is_one_segment(frame_count):
    [segment] = decode_chunks(make_estimates([("music", 0.012 * frame_count)], first_frame=10))
    assert segment[:3] == pytest.approx((0.12, 0.12 + 0.012 * frame_count, "music"))


@pytest.mark.parametrize("seed", range(4))
def test_segments_are_gapless_and_independent_of_chunking_and_reuse(model_options, seed):
    rng = np.random.default_rng(seed)
    estimates = draw_estimates(rng, model_options)
    decoder = SceneDecoder(estimates.schema)
    segments = list(decoder.decode([estimates]))
    assert [each.start_s for each in segments] + [estimates.time_s[-1]] == [0] + [
        each.end_s for each in segments
    ]
    assert all(first.label != second.label for first, second in itertools.pairwise(segments))
    assert list(decoder.decode(draw_chunks(estimates, rng, 300))) == segments


def test_look_ahead_is_bounded(model_options):
    rng = np.random.default_rng(0)
    estimates = draw_estimates(rng, model_options)
    decoder = SceneDecoder(estimates.schema)
    for chunk in draw_chunks(estimates, rng, 300):
        decoder.push(chunk)
        assert chunk.time_s[-1] - decoder.decided_s <= 5.8


def test_lost_audio_belongs_to_no_segment():
    chunks = [make_estimates([("noise", 1.2)], first_frame=first_frame) for first_frame in (0, 250)]
    for segments in decode_chunks(*chunks), decode_chunks(Estimates.concatenate(chunks)):
        assert [segment[:3] for segment in segments] == [(0, 1.2, "noise"), (3, 4.2, "noise")]
