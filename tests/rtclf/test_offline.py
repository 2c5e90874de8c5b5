import io
import pickle

import numpy as np
import pytest
import soundfile
from recorded import make_two_scene_signal

import rtclf

SIGNAL = make_two_scene_signal(44_100)
STEREO = (np.column_stack([SIGNAL, SIGNAL[::-1]]) * 32_767).astype(np.int16)


@pytest.mark.parametrize("channel", [None, 2])
def test_file_array_and_stream_agree(tmp_path, channel):
    soundfile.write(tmp_path / "a.flac", STEREO, 44_100)
    samples = STEREO if channel is None else STEREO[:, 1:]
    classifier = rtclf.Classifier(44_100, samples.shape[1], quiet_dbfs=-25)
    expected = rtclf.Estimates.concatenate([classifier.process(samples), classifier.flush()])
    assert len(expected) == 333
    files = [tmp_path / "a.flac", str(tmp_path / "a.flac"), io.BytesIO((tmp_path / "a.flac").read_bytes())]
    for source in [*files, STEREO, STEREO.T.copy()]:
        rate_hz = 44_100 if isinstance(source, np.ndarray) else None
        estimates = rtclf.classify(source, sample_rate=rate_hz, channel=channel, quiet_dbfs=-25)
        np.testing.assert_array_equal(estimates.table, expected.table)
        np.testing.assert_array_equal(estimates.time_s, expected.time_s)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (STEREO, {}, "needs its sample_rate"),
        ("a.wav", {"sample_rate": 16_000}, "a file states its own"),
        (np.zeros((65, 1000)), {"sample_rate": 44_100}, r"1 to 64 channels, not \(65, 1000\)"),
        (np.append(np.zeros(300_000), np.inf), {"sample_rate": 44_100}, "sample 300000 is inf"),
        (STEREO, {"sample_rate": 44_100, "track": 1}, "for files, not arrays"),
        (b"RIFF", {}, "io.BytesIO"),
        ("a.raw", {"raw_format": "s16le"}, "needs its sample_rate"),
        ("a.raw", {"raw_format": "int16", "sample_rate": 8000}, "one of s16le, .* not 'int16'"),
        ("a.raw", {"raw_format": "u8", "sample_rate": 8000, "raw_channels": 0}, "from 1 to 64, not 0"),
        ("a.raw", {"raw_channels": 2}, "needs a raw_format"),
        (["a.wav", "b.wav"], {}, "one path, file object or array of samples, not list"),
        (STEREO[None], {"sample_rate": 44_100}, "must have shape"),
        (STEREO, {"sample_rate": 44_100, "channel": 3}, "no channel 3"),
    ],
)
def test_invalid_call_names_cause(source, options, cause):
    with pytest.raises(ValueError, match=cause):
        rtclf.classify(source, **options)


def test_empty_array_gives_no_frames():
    assert len(rtclf.classify([], sample_rate=48_000)) == 0


def test_classify_can_be_pickled():
    assert pickle.loads(pickle.dumps(rtclf.classify)) is rtclf.classify
