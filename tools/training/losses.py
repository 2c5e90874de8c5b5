"""The loss of each head."""

import jax
import jax.numpy as jnp
from optax import sigmoid_binary_cross_entropy

from rtclf.chain.constants import MIN_VARIANCE, NOISE_OFFSET

from .batches import Batch
from .config import OptimizerConfig
from .network import Array, Outputs

_HINGE_SHARPNESS = 4.0


def compute_losses(
    outputs: Outputs, batch: Batch, config: OptimizerConfig, tag_indices: tuple[int, ...]
) -> dict[str, Array]:
    """Return each head's loss, their weighted sum as "total", and the levels' mean squared error.

    Losses are sums over clips, so those of a batch's parts add up to the batch's.
    """
    level_weights = batch.level_weights[..., None] / batch.level_targets.shape[-1]
    levels = jax.lax.stop_gradient(jax.nn.sigmoid(outputs.levels))
    errors = levels - batch.level_targets
    variance = jnp.exp(jnp.minimum(outputs.log_variance, 10)) * (levels * (1 - levels) + NOISE_OFFSET)
    sigma = jnp.sqrt(variance + MIN_VARIANCE)
    level_loss = sigmoid_binary_cross_entropy(outputs.levels, batch.level_targets)
    terms = {
        "levels": (1.0, level_loss, level_weights),
        "squared_error": (0.0, errors**2, level_weights),
        # This only makes the hidden units carry the size of the error. Calibration fits the layer again.
        "variance": (config.variance_weight, abs(errors) / sigma + jnp.log(sigma), level_weights),
    }
    if outputs.tags is not None:
        tag_loss = sigmoid_binary_cross_entropy(outputs.tags, batch.tag_targets[..., tag_indices])
        terms["tags"] = config.tag_weight, tag_loss, batch.tag_weights[..., tag_indices]
    if outputs.activity is not None:
        activity_loss = sigmoid_binary_cross_entropy(outputs.activity, batch.activity_targets)
        terms["activity"] = config.activity_weight, activity_loss, batch.activity_weights
        # A hinge at a probability of 0.5. More cross-entropy would rank doubtful speech below silence.
        event_loss = batch.is_event * jax.nn.softplus(_HINGE_SHARPNESS * outputs.activity) / _HINGE_SHARPNESS
        terms["events"] = config.activity_weight * config.event_weight, event_loss, batch.activity_weights
        # Shares are used as gains, which are their square roots.
        gain_errors = jnp.sqrt(jax.nn.sigmoid(outputs.band_shares) + 1e-8) - jnp.sqrt(batch.band_targets)
        terms["band_shares"] = config.band_share_weight, gain_errors**2, batch.band_weights
    losses = {name: (values * weights).sum() for name, (_, values, weights) in terms.items()}
    return losses | {"total": sum(terms[name][0] * loss for name, loss in losses.items())}
