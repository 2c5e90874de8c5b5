import tracemalloc

import numpy as np
import soundfile

from rtclf_tools.data import decoding


def test_long_recording_is_streamed_intact_beside_a_short_one(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BUFFERED_CHUNKS", 2)
    pcm = np.resize(np.random.default_rng(0).integers(-9000, 9000, 10_007, np.int16), 20 * 60 * 16_000)
    paths = [tmp_path / "long.wav", tmp_path / "short.wav"]
    for path, samples in zip(paths, (pcm, pcm[5:16_000]), strict=True):
        soundfile.write(path, samples, 16_000)
    decoding.decode_files(paths[1:], decoding.SkippedFileLog())  # loads the kernels
    tracemalloc.start()
    try:
        long, short = decoding.decode_files(paths, decoding.SkippedFileLog()).values()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < long.nbytes / 4
    assert np.array_equal(long * 32768, pcm)
    assert np.array_equal(short * 32768, pcm[5:16_000])
