"""The Laplace prior on the blocks that the kernels skip, and on whole units.

Each layer's rate α = W/Σ|w| is re-estimated over its W remaining blocks, where |w| is a block's RMS. At a
strength s, every optimiser step shrinks each block by an amount in proportion to s/α (a proximal step of the
group lasso), and likewise all the outgoing weights of each pair of units, which share a row of blocks.
A block is pruned once |w| < s/α. The trainer raises s along a path, which the validation loss ends.
"""

from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from rtclf.chain.constants import BLOCK_INPUTS, BLOCK_OUTPUTS

from ..bayes.evidence import estimate_laplace_alpha
from .network import Array
from .parameters import Parameters

# For each pruned layer: (input blocks, output blocks), True where a block remains.
Masks: TypeAlias = dict[str, NDArray[np.bool_]]

_UNIT_PRIOR_WEIGHT = 0.5  # against the prior on blocks


def split_blocks(weights: Array) -> Array:
    """Return a view as (input blocks, 2, output blocks, 16)."""
    return weights.reshape(len(weights) // BLOCK_INPUTS, BLOCK_INPUTS, -1, BLOCK_OUTPUTS)


def compute_block_rms(weights: Array) -> Array:
    return (split_blocks(weights) ** 2).mean(axis=(1, 3)) ** 0.5


def apply_mask(weights: Array, mask: Array) -> Array:
    return (split_blocks(weights) * mask[:, None, :, None]).reshape(weights.shape)


def shrink_blocks(weights: Array, shrinkage: Array) -> Array:
    """Apply the proximal step: lower the RMS of each block, and then of each row of blocks."""
    block_rms = compute_block_rms(weights) + 1e-12
    shrunk_rms = jnp.maximum(block_rms - shrinkage, 0)
    unit_rms = jnp.sqrt((shrunk_rms**2).mean(axis=1, keepdims=True)) + 1e-12
    unit_gain = jnp.maximum(1 - _UNIT_PRIOR_WEIGHT * shrinkage / unit_rms, 0)
    return apply_mask(weights, shrunk_rms / block_rms * unit_gain)


def estimate_alphas(parameters: Parameters, masks: Masks) -> dict[str, float]:
    """Return each pruned layer's α. Raise ValueError if a layer's weights are all zero or not finite."""
    alphas = {}
    for name, mask in masks.items():
        rms_sum = compute_block_rms(np.asarray(parameters[name]["weights"]))[mask].sum()
        if not 0 < rms_sum < np.inf:
            raise ValueError(f"training failed: the weights of the layer {name} are all zero or not finite")
        alphas[name] = float(estimate_laplace_alpha(mask.sum(), rms_sum))
    return alphas


def prune_blocks(parameters: Parameters, masks: Masks, pruned_count: int) -> tuple[Masks, float]:
    """Return the masks without `pruned_count` more blocks, and the strength that prunes just those."""
    alphas = estimate_alphas(parameters, masks)
    scores = {
        name: alphas[name] * compute_block_rms(np.asarray(parameters[name]["weights"])) for name in masks
    }
    remaining = np.sort(np.concatenate([scores[name][mask] for name, mask in masks.items()]))
    # The mean score of a layer is 1, so this limit leaves every layer a block.
    strength = min(float(remaining[min(pruned_count, len(remaining) - 1)]), 0.999)
    return {name: mask & (scores[name] >= strength) for name, mask in masks.items()}, strength


def count_blocks(masks: Masks) -> int:
    return sum(int(mask.sum()) for mask in masks.values())
