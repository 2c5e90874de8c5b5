import numpy as np
import pytest
from synthetic_estimates import draw_chunks, make_estimates, make_speech_track

from rtclf.segmentation import activity
from rtclf.segmentation.activity import SpeechDecoder
from rtclf.segmentation.factory import create_decoder

FRAME_S = 0.012


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(activity, "SPEECH_ONSET_DELAY_S", 0)
    monkeypatch.setattr(activity, "SPEECH_OFFSET_DELAY_S", 0)


def make_track(*runs):
    probabilities, counts = zip(*runs, strict=True)
    return make_speech_track(np.repeat(probabilities, counts))


def decode_frames(chunks, **options):
    segments = SpeechDecoder(**options).decode(chunks)
    return [(round(segment.start_s / FRAME_S), round(segment.end_s / FRAME_S)) for segment in segments]


def decode_reference(probabilities, min_speech, min_silence, padding):
    """Hysteresis, merging, length filter and padding as separate passes over the whole array."""
    active = []
    for probability in probabilities:
        active.append(probability >= (0.35 if active and active[-1] else 0.5))
    groups = []
    for frame in np.flatnonzero(active):
        if groups and frame - groups[-1][-1] - 1 < max(min_silence, padding, 1):
            groups[-1].append(frame)
        else:
            groups.append([frame])
    spans = [(0, 0)]
    for group in groups:
        if len(group) >= min_speech:
            spans.append((max(group[0] - padding, spans[-1][1]), min(group[-1] + 1 + padding, len(active))))
    return spans[1:]


def draw_track(rng):
    return make_track(*zip(rng.uniform(0, 1, 150), rng.integers(1, 25, 150), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_segments_match_reference_for_any_chunking(seed):
    rng = np.random.default_rng(seed)
    track, frame_counts = draw_track(rng), rng.integers(0, 30, 3)
    options = dict(zip(("min_speech_s", "min_silence_s", "padding_s"), frame_counts * FRAME_S, strict=True))
    expected = decode_reference(track.speech_probability, *frame_counts)
    assert decode_frames(draw_chunks(track, rng), **options) == expected


@pytest.mark.parametrize("seed", range(20))
def test_max_speech_bounds_length_and_keeps_all_speech(seed):
    rng = np.random.default_rng(seed)
    track, max_frames = draw_track(rng), int(rng.integers(12, 120))
    options = {"min_speech_s": 0, "padding_s": 0.1, "max_speech_s": max_frames * FRAME_S}
    spans = decode_frames([track], **options)
    coverage = np.zeros(len(track), int)
    for start, end in spans:
        assert 0 < end - start <= max_frames
        coverage[start:end] += 1
    assert coverage.max() == 1 and coverage[track.speech_probability >= 0.5].all()
    assert decode_frames(draw_chunks(track, rng), **options) == spans


def test_long_segment_splits_at_least_probable_frame():
    track = make_track((0.9, 20), (0.1, 1), (0.9, 50), (0.4, 1), (0.7, 60))
    first, second = SpeechDecoder(max_speech_s=1.2).decode([track])
    assert first == pytest.approx((0, 71 * FRAME_S, "speech", 0.9))
    assert second == pytest.approx((71 * FRAME_S, 132 * FRAME_S, "speech", (0.4 + 0.7 * 60) / 61))


def test_start_is_exposed_and_segment_returned_after_min_silence():
    track = make_track((0, 50), (1, 30), (0, 50))
    decoder = SpeechDecoder(min_speech_s=0.12, min_silence_s=0.24, padding_s=0.06)
    history = [(decoder.push(track[row : row + 1]), decoder.open_start_s) for row in range(len(track))]
    assert [row for row, (segments, _) in enumerate(history) if segments] == [99]
    assert [start_s for _, start_s in history] == [None] * 59 + [0.54] * 40 + [None] * 31
    assert decoder.earliest_start_s == pytest.approx(125 * FRAME_S)


def test_lost_audio_ends_segment_and_gets_no_padding():
    track = make_speech_track(np.ones(60), np.r_[0:30, 40:70])
    assert decode_frames([track]) == decode_frames([track[:30], track[30:]]) == [(0, 30), (40, 70)]


@pytest.mark.parametrize(
    ("name", "value"),
    [("threshold", 1), ("min_speech_s", -1), ("padding_s", float("nan")), ("max_speech_s", 0.1)],
)
def test_invalid_option_error_names_parameter_and_value(name, value):
    with pytest.raises(ValueError, match=f"{name} must be in the range .* got {value}"):
        SpeechDecoder(**{name: value})


@pytest.mark.parametrize("seed", range(5))
def test_decided_time_is_never_contradicted(seed):
    rng = np.random.default_rng(seed)
    decoder, claims, segments = SpeechDecoder(max_speech_s=0.8), [], []
    for chunk in draw_chunks(draw_track(rng), rng, 500):
        segments += decoder.push(chunk)
        claims.append((len(segments), decoder.open_start_s, decoder.decided_s))
    segments += decoder.flush()
    for index, open_start_s, decided_s in claims:
        if open_start_s is not None:
            assert segments[index].start_s == open_start_s and segments[index].end_s >= decided_s
            index += 1
        assert all(segment.start_s >= decided_s for segment in segments[index:])


def test_tag_segment_compensates_for_tag_delay():
    estimates = make_estimates([("noise", 12)], tags=("wind", "speech"))
    estimates.tag_probability[250:500, 1] = 0.9
    [segment] = create_decoder(estimates.schema, "tag_speech").decode([estimates])
    expected = (3 - activity.TAG_ONSET_DELAY_S, 6 - activity.TAG_OFFSET_DELAY_S, "speech", 0.9)
    assert segment == pytest.approx(expected, abs=FRAME_S)
    assert list(create_decoder(estimates.schema, "wind").decode([estimates])) == []


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("speech", {}, "no speech_probability.*'default'"),
        ("rain", {}, "one of scene, speech, wind .* got 'rain'"),
        ("scene", {"padding_s": 1}, "padding_s: .* not of scenes"),
    ],
)
def test_unavailable_segment_kind_raises(kind, options, message):
    with pytest.raises(ValueError, match=message):
        create_decoder(make_estimates([("noise", 1)], tags=("wind",)).schema, kind, **options)
