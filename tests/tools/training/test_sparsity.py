import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rtclf_tools.training.sparsity import estimate_alphas, prune_blocks, shrink_blocks


def make_weights(block_rms):
    return np.kron(block_rms, np.tile([1.0, -1.0], (2, 8)))


def test_shrinkage_lowers_blocks_and_removes_weak_units():
    shrunk = shrink_blocks(make_weights([[0.5, 0.5], [0.8, 0.05], [0.13, 0.12]]), 0.1)
    # Each block loses 0.1, and then each row of blocks loses 0.05 of its RMS.
    expected = [[0.35, 0.35], [0.7 - 0.05 * np.sqrt(2), 0], [0, 0]]
    assert_allclose(shrunk, make_weights(expected), atol=1e-6)


def test_pruning_compares_blocks_by_their_layers_alpha():
    parameters = {
        "large": {"weights": make_weights([[10.0, 30], [20, 20]])},
        "small": {"weights": make_weights([[0.1, 0.1], [0.13, 0.07]])},
    }
    masks = dict.fromkeys(parameters, np.ones((2, 2), bool))
    assert estimate_alphas(parameters, masks) == pytest.approx({"large": 0.05, "small": 10})
    masks, strength = prune_blocks(parameters, masks, 1)
    assert_array_equal(masks["large"], [[False, True], [True, True]])
    assert masks["small"].all()
    assert strength == pytest.approx(0.7)
    assert estimate_alphas(parameters, masks)["large"] == pytest.approx(3 / 70)
    assert all(mask.any() for mask in prune_blocks(parameters, masks, 99)[0].values())


def test_non_finite_weights_stop_training():
    with pytest.raises(ValueError, match="layer hidden"):
        estimate_alphas({"hidden": {"weights": np.full((2, 16), np.nan)}}, {"hidden": np.ones((1, 1), bool)})
