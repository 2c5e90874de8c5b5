"""Features and histograms for training, from the kernels, framing and state reset that classify."""

from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from .audio.conversion import MonoConverter
from .audio.validation import Floats, validate_samples
from .chain.api import EXTRACTOR_STATE_SIZE, WITH_HISTOGRAMS, extract_features
from .chain.constants import BAND_FEATURES, BANDS, FRAME_SAMPLES, RATE_HZ, STEP_FRAMES, TONAL_FEATURES
from .jit.compiler import compile_entry
from .jit.memory import allocate_aligned, offset_pointer, to_pointer
from .model.packing import pack_encoder
from .model.spec import Encoder
from .stream import SAMPLES_TYPE, Stream, load_process_entry

_ROWS = types.float32[:, ::1]
_SIGNATURE = types.intp(types.float32[::1], SAMPLES_TYPE, _ROWS, _ROWS, _ROWS)


class Features(NamedTuple):
    """Rows count from the last state reset: the first audible frame, or the first after 5 s of silence."""

    start_frame: int  # the frame of that reset; 0 if no frame is audible
    band_features: Floats  # (n, 240)
    tonal_features: Floats  # (ceil(n / 4), 144)
    band_power: Floats  # (n, 16)


def _extract(state: Floats, samples: Floats, band_power: Floats, bands: Floats, tonal: Floats) -> int:
    return extract_features(
        offset_pointer(state, 0),
        offset_pointer(samples, 0),
        len(band_power),
        offset_pointer(band_power, 0),
        offset_pointer(bands, 0) if len(bands) else to_pointer(0),
        offset_pointer(tonal, 0),
    )


def _to_mono(samples: ArrayLike) -> Floats:
    if isinstance(samples, np.ndarray) and samples.dtype == np.float32 and samples.strides == (4,):
        return samples  # the kernel validates the values
    return MonoConverter(RATE_HZ).process(samples)


class FeatureExtractor:
    """Each call analyses a fresh mono 16 kHz stream, (n,), and releases the GIL. Threads can share one."""

    def __init__(self) -> None:
        self._kernel = compile_entry(_extract, _SIGNATURE, nogil=True)

    def extract(self, samples: ArrayLike) -> Features:
        """Return the inputs of a learned encoder."""
        start, bands, tonal, power = self._run_kernel(samples, has_features=True)
        return Features(start, bands[start:], tonal[: -((start - len(bands)) // STEP_FRAMES)], power[start:])

    def compute_band_power(self, samples: ArrayLike) -> Floats:
        """Return (frames, 16): each band's power in every frame, from the filterbank alone."""
        return self._run_kernel(samples, has_features=False).band_power

    def _run_kernel(self, samples: ArrayLike, has_features: bool) -> Features:
        mono = _to_mono(samples)
        power = np.empty((len(mono) // FRAME_SAMPLES, BANDS), np.float32)
        row_count = len(power) if has_features else 0
        bands = np.empty((row_count, BAND_FEATURES), np.float32)
        tonal = np.empty((-(-row_count // STEP_FRAMES), TONAL_FEATURES), np.float32)
        start_frame = self._kernel(allocate_aligned(EXTRACTOR_STATE_SIZE), mono, power, bands, tonal)
        if start_frame < 0:
            validate_samples(mono)
        return Features(start_frame, bands, tonal, power)


def compute_histograms(samples: ArrayLike, encoder: Encoder) -> Floats:
    """Return (frames, encoder.histogram_size): the histograms of a fresh mono 16 kHz stream."""
    mono, stream = _to_mono(samples), Stream(pack_encoder(encoder), 0, 0, WITH_HISTOGRAMS)
    rows = np.empty((len(mono) // FRAME_SAMPLES, 1 + encoder.histogram_size), np.float32)
    if load_process_entry()(stream.address, mono, rows) < 0:
        validate_samples(mono)
    return rows[:, 1:]
