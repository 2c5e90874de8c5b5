"""The warped delay line: a cascade of first-order all-pass sections, and the window across its taps."""

import numpy as np
from numba.extending import register_jitable

from ..jit.memory import Pointer
from ..jit.simd import multiply_add_scalars
from .constants import TAPS, WARP

HANN = 0.5 * (1 - np.cos(2 * np.pi * np.arange(TAPS) / TAPS))
WARP_FLOAT32 = np.float32(WARP)


@register_jitable(_nrt=False, error_model="numpy")
def advance_delay_line(taps: Pointer, sample: float, warp: float, next_taps: Pointer) -> None:
    """Write the TAPS values of the line one sample later; `sample` becomes tap 0.

    The filterbank calls this from Python, on rows of unit impulses, to derive its block matrices.
    """
    next_taps[0] = sample
    for k in range(1, TAPS):
        # In this order, a section waits for the one before it during only one fused multiply-add.
        earlier = multiply_add_scalars(warp, taps[k], taps[k - 1])
        sample = next_taps[k] = multiply_add_scalars(-warp, sample, earlier)
