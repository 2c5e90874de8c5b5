import numpy as np
import pytest

from rtclf_tools.training.batches import Batch
from rtclf_tools.training.config import OptimizerConfig
from rtclf_tools.training.losses import compute_losses
from rtclf_tools.training.network import Outputs


def compute_frame_losses(activity_logit, is_event):
    """Return the losses of one frame without speech, in which only the activity head has a weight."""
    zeros = np.zeros((1, 1, 1), np.float32)
    outputs = Outputs(None, zeros, zeros, None, zeros[0] + activity_logit, zeros, {})
    batch = Batch(*[zeros] * len(Batch._fields))._replace(
        level_weights=zeros[0],
        activity_targets=zeros[0],
        activity_weights=np.ones((1, 1)),
        is_event=np.full((1, 1), float(is_event)),
    )
    config = OptimizerConfig(activity_weight=0.5, event_weight=7.0)
    return {name: float(loss) for name, loss in compute_losses(outputs, batch, config, ()).items()}


@pytest.mark.parametrize("activity_logit", [-8.0, -2.0, 2.0, 8.0])
@pytest.mark.parametrize("is_event", [False, True])
def test_event_loss_is_hinge_at_zero_logit(activity_logit, is_event):
    losses = compute_frame_losses(activity_logit, is_event)
    hinge, cross_entropy = is_event * max(activity_logit, 0), np.log1p(np.exp(activity_logit))
    assert losses["events"] == pytest.approx(hinge, abs=1e-3)
    assert losses["total"] == pytest.approx(0.5 * (cross_entropy + 7 * hinge), abs=1e-3)
