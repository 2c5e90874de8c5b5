"""Kates's encoder: the level bin of each odd band, relative to the running broadband power."""

import numpy as np

from ..jit.compiler import keep_compact, kernel
from ..jit.math import DB_PER_LOG2, log2
from ..jit.memory import Pointer, Record, allocate_stack
from ..jit.simd import LANES, ONE, load, maximum, minimum, store
from .band_features import MIN_POWER, compute_band_mean
from .constants import BANDS, LEVEL_BANDS, LEVEL_BIN_DB, LEVEL_BINS
from .linear import RELU, fill_floats


@kernel
def encode_level_bins(params: Record, state: Record, band_power: Pointer, bins: Pointer) -> None:
    """Write a one-hot vector of 14 bins for each odd band."""
    keep_compact()
    state.reference_normalizer = params.reference_decay * state.reference_normalizer + ONE
    error = compute_band_mean(band_power) + MIN_POWER - state.reference_power
    state.reference_power += error / state.reference_normalizer
    positions, reference = allocate_stack(1, BANDS), max(state.reference_power, MIN_POWER)
    for band in range(0, BANDS, LANES):
        level_db = log2((load(band_power, band) + MIN_POWER) / reference + MIN_POWER) * DB_PER_LOG2
        position = (level_db - params.level_floor_db) * (1 / LEVEL_BIN_DB)
        store(positions, band, minimum(maximum(position, 0.0), LEVEL_BINS - 1.0))
    fill_floats(bins, LEVEL_BANDS * LEVEL_BINS, RELU)
    for band in range(LEVEL_BANDS):
        bins[band * LEVEL_BINS + np.int32(positions[2 * band + 1])] = ONE
