"""The ratio of speech to all other classes, from a row of estimates."""

import numpy as np

from ..jit.compiler import keep_compact, kernel
from ..jit.math import DB_PER_LOG2, log2
from ..jit.memory import Pointer, Record
from ..jit.simd import ZERO, get_first_lane, to_vector

_MIN_SHARE = np.float32(1e-12)  # weights the classes equally in silence, where every share is 0


@kernel
def compute_speech_ratio(layout: Record, row: Pointer) -> tuple[float, float]:
    """Return speech_to_background_db and its standard deviation. `layout.speech_class` must not be −1.

    The two errors add, since what speech gains the background loses.
    """
    keep_compact()
    speech, share, sigma_db = layout.speech_class, row + layout.share, row + layout.sigma_db
    background_share = background_variance = ZERO
    for index in range(layout.class_count):
        weight = ZERO if index == speech else share[index] + _MIN_SHARE
        background_share += weight
        background_variance += (weight * sigma_db[index]) * (weight * sigma_db[index])
    ratio_db = get_first_lane(log2(to_vector(share[speech] / background_share)) * DB_PER_LOG2)
    return ratio_db if share[speech] > ZERO else ZERO, sigma_db[speech] + np.sqrt(
        background_variance
    ) / background_share
