import numpy as np
import pytest
from synthetic_estimates import draw_chunks, make_estimates

from rtclf.front_end import Analysis
from rtclf.outputs.timeline import Timeline


@pytest.mark.parametrize(("frame_count", "frames_per_column"), [(1, 1), (2048, 1), (2049, 2), (9001, 8)])
def test_columns_are_frame_means_for_any_chunking(frame_count, frames_per_column):
    rng = np.random.default_rng(0)
    estimates = make_estimates(
        [("speech", frame_count * 0.012)], has_speech_probability=True, tags=("a", "b")
    )
    band_dbfs = rng.uniform(-90, 0, (frame_count, 16))
    timeline = Timeline(estimates.schema)
    for chunk in draw_chunks(estimates, rng, 6):
        timeline.add_analysis(Analysis(band_dbfs[chunk.frames], None, chunk))

    columns = timeline.compute_columns()
    spans = [slice(start, start + frames_per_column) for start in range(0, frame_count, frames_per_column)]
    np.testing.assert_allclose(columns.edges_s[1:], [estimates.time_s[span][-1] for span in spans])
    assert len(columns.means) == 5
    for field, actual in columns.means.items():
        values = 10 ** (band_dbfs / 10) if field == "band_power" else getattr(estimates, field)
        expected = [np.atleast_1d(values[span].mean(axis=0)) for span in spans]
        np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_lost_audio_leaves_empty_columns():
    chunks = [make_estimates([("noise", 1.2)], first_frame=first_frame) for first_frame in (0, 250)]
    timeline = Timeline(chunks[0].schema)
    for chunk in chunks:
        timeline.add_analysis(Analysis(np.zeros((100, 16)), None, chunk))
    is_empty = np.isnan(timeline.compute_columns().means["relative_db"][:, 0])
    assert np.flatnonzero(is_empty).tolist() == list(range(100, 250))
    assert timeline.lost_spans_s == [pytest.approx((1.2, 1.8))]
