"""The test vectors: an excerpt of the demo clip, and what Python computes for it."""

from pathlib import Path

import numpy as np

from ..chain.constants import BANDS, FRAME_SAMPLES, RATE_HZ
from ..front_end import Analysis, FrontEnd
from ..model.spec import Model
from ..sources.files import read_mono
from ..warped_filter import WarpedFilter
from .header import format_float, format_list, format_macros, list_fields

DEMO_PATH = Path(__file__).parents[1] / "cli" / "demo.opus"

_START_SAMPLE, _SAMPLE_COUNT = 1 * RATE_HZ, 100 * FRAME_SAMPLES
_CHUNK_SAMPLES = 50  # does not divide a frame
_FRAME_STRIDE = 5  # meets every phase of a step
_HOLD_BACK_SAMPLES = 72


def get_field(analysis: Analysis, name: str) -> np.ndarray:
    """Return Python's values of a member of rtclf_estimate."""
    if name == "frame":
        return analysis.estimates.frames
    return getattr(analysis if name.startswith("band_") else analysis.estimates, name)


def _format_value(value: np.ndarray) -> str:
    if value.ndim:
        return f"{{{', '.join(map(format_float, value))}}}"
    return str(value) if value.dtype.kind == "i" else format_float(float(value))


def describe_test_vectors(model: Model) -> dict[str, str]:
    """Return the values of the template test_vectors.h."""
    excerpt = read_mono(DEMO_PATH)[_START_SAMPLE:][:_SAMPLE_COUNT]
    pcm = np.round(excerpt * 32767).astype(np.int16)
    analysis = FrontEnd(RATE_HZ, model=model).process(pcm)
    columns = [
        get_field(analysis, field.name)[_FRAME_STRIDE - 1 :: _FRAME_STRIDE] for field in list_fields(model)
    ]
    rows = (format_list(map(_format_value, row)) for row in zip(*columns, strict=True))
    gains = np.arange(1, BANDS + 1) / 8
    filtered = WarpedFilter(_HOLD_BACK_SAMPLES).process(pcm, np.tile(gains, (len(analysis.time_s), 1)))
    constants = {
        "SAMPLE_COUNT": _SAMPLE_COUNT,
        "CHUNK_SAMPLES": _CHUNK_SAMPLES,
        "FRAME_STRIDE": _FRAME_STRIDE,
        "HOLD_BACK_SAMPLES": _HOLD_BACK_SAMPLES,
    }
    return {
        "test_constants": format_macros(constants, "TEST"),
        "test_samples": format_list(map(str, pcm)),
        "test_estimates": ",\n".join(f"{{{row[1:]}}}" for row in rows),
        "test_gains": format_list(map(format_float, gains)),
        "test_filter_output": format_list(map(format_float, filtered[::_CHUNK_SAMPLES])),
    }
