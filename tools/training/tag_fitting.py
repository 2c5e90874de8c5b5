"""Fit new tags by regularised logistic regression on the histograms, and add them to a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from rtclf.audio.validation import Floats
from rtclf.chain.constants import SCALE_GROUP_INPUTS
from rtclf.model.layers import Layer, Linear, QuantizedLinear
from rtclf.model.spec import Model, TagHead

from .tag_clips import Mask
from .tag_examples import TagExamples

# For each tag, its positive examples have a total weight of 1.
BACKGROUND_WEIGHT = 36.0  # with L2_WEIGHT, keeps a tag off for 98 % of validation noise
NEGATIVE_WEIGHT = 1.0
RANKING_WEIGHT = 1.0
L2_WEIGHT = 0.04
COVARIANCE_SHRINKAGE = 1.0
MAX_ITERATIONS = 50
MAX_OVERLAP_ROUNDS = 6
MIN_OVERLAP_FRACTION = 0.03
OVERLAP_PERCENTILE = 10
_INPUT_HEADROOM = 8
_BIAS_INPUT = 3.0  # scales the bias like the weights, which speeds up convergence


def _normalize_weights(mask: Mask, clip_indices: NDArray[np.intp] | None = None) -> Floats:
    """Return weights that sum to 1 in each column of `mask`; given `clip_indices`, equally for each clip."""
    weights = mask.astype(np.float32)
    if clip_indices is not None:
        weights /= np.bincount(clip_indices, mask.any(axis=1)).clip(1)[clip_indices, None]
    return weights / weights.sum(axis=0).clip(1e-9)


def add_std_floor(std: Floats) -> Floats:
    """Raise each channel's `std`, so that standardising gives a rarely active channel no large weight."""
    return std + 0.1 * std.mean()


def _fit_whitening(examples: TagExamples, background: Floats) -> tuple[Floats, Floats]:
    """Return a mean and a matrix that shrink the directions in which one tag, or the background, varies."""
    histograms = examples.histograms
    std = add_std_floor(np.sqrt((histograms.var(axis=0) + background.var(axis=0)) / 2))
    residuals = np.concatenate(
        [histograms[mask] - histograms[mask].mean(axis=0) for mask in examples.is_positive.T if mask.any()]
    )
    covariance = (
        np.cov(residuals / std, rowvar=False, bias=True) + np.cov(background / std, rowvar=False, bias=True)
    ) / 2
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    matrix = eigenvectors / np.sqrt(eigenvalues + COVARIANCE_SHRINKAGE) / std[:, None]
    return (histograms.mean(axis=0) + background.mean(axis=0)) / 2, matrix.astype(np.float32)


def _minimize_loss(
    inputs: Floats, positive: Floats, negative: Floats, ranking: Floats, start: Floats
) -> Floats:
    """Minimise each tag's weighted cross-entropy, a softmax cross-entropy among the tags, and an L2 penalty.

    The weights `positive`, `negative` and `ranking` have shape (rows, tags). The last input feeds the bias.
    """
    total, ranking_total = positive + negative, ranking.sum(axis=1, keepdims=True)

    def compute_loss(flat_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat_weights.reshape(start.shape)
        logits = inputs @ weights.astype(np.float32)
        exponentials = np.exp(logits.clip(-40, 40))
        sums = exponentials.sum(axis=1, keepdims=True)
        # `excess` keeps the loss linear, not flat, beyond the clipping.
        excess = (logits - 40).clip(0)
        losses = total * (np.log1p(exponentials) + excess) - positive * logits - ranking * (logits - excess)
        loss = losses.sum(dtype=float) + (ranking_total * np.log(sums)).sum(dtype=float)
        errors = exponentials * (total / (1 + exponentials) + ranking_total / sums) - positive - ranking
        gradient = (inputs.T @ errors).astype(float)
        gradient[:-1] += L2_WEIGHT * weights[:-1]
        return loss + L2_WEIGHT / 2 * np.sum(weights[:-1] ** 2), gradient.ravel()

    options = {"maxiter": MAX_ITERATIONS}
    result = minimize(compute_loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return result.x.reshape(start.shape).astype(np.float32)


def fit_tag_layer(examples: TagExamples, background: Floats) -> Linear:
    """Return a layer from histograms to each tag's logit. `background` has shape (rows, histogram size).

    The background may contain a tag's own sound. Where more than MIN_OVERLAP_FRACTION of its rows score
    as high as the tag's positive examples, they are dropped for that tag, and the fit continues.
    """
    mean, whitening = _fit_whitening(examples, background)
    inputs = (np.concatenate([examples.histograms, background]) - mean) @ whitening
    inputs = np.column_stack([inputs, np.full(len(inputs), _BIAS_INPUT, np.float32)])
    example_count, tag_count = examples.is_positive.shape
    padding = (0, len(background)), (0, 0)

    positive = np.pad(_normalize_weights(examples.is_positive, examples.clip_indices), padding)
    negative = np.pad(NEGATIVE_WEIGHT * _normalize_weights(examples.is_negative), padding)
    negative[example_count:] = BACKGROUND_WEIGHT / len(background)
    # A tag that is the only candidate must outrank the others, even while it decays.
    is_only_tag = ~examples.is_negative & (np.sum(~examples.is_negative, axis=1, keepdims=True) == 1)
    ranking = np.pad(RANKING_WEIGHT * _normalize_weights(is_only_tag, examples.clip_indices), padding)

    weights = np.zeros((inputs.shape[1], tag_count), np.float32)
    for _ in range(MAX_OVERLAP_ROUNDS):
        weights = _minimize_loss(inputs, positive, negative, ranking, weights)
        logits = (inputs @ weights).T
        thresholds = [
            np.percentile(row[mask], OVERLAP_PERCENTILE) if mask.any() else np.inf
            for row, mask in zip(logits, positive.T > 0, strict=True)
        ]
        overlaps = (logits.T[example_count:] > thresholds) & (negative[example_count:] > 0)
        overlaps &= overlaps.mean(axis=0) > MIN_OVERLAP_FRACTION
        if not overlaps.any():
            break
        negative[example_count:][overlaps] = 0
    raw_weights = whitening @ weights[:-1]
    return Linear(raw_weights, _BIAS_INPUT * weights[-1] - mean @ raw_weights)


def _choose_input_scale(background: Floats) -> Floats:
    """Return a scale for each group of inputs, with headroom above the largest value in `background`."""
    peaks = np.maximum.reduceat(background.max(axis=0), range(0, background.shape[1], SCALE_GROUP_INPUTS))
    return peaks.clip(0.1 * peaks.max()) * _INPUT_HEADROOM / np.iinfo(np.int16).max


def _quantize_layer(layer: Linear, input_scale: Floats, mean_input: Floats) -> QuantizedLinear:
    """Round the weights to int8, and correct the bias so that the output for `mean_input` is unchanged."""
    weights = layer.weights * input_scale.repeat(SCALE_GROUP_INPUTS)[: layer.in_features, None]
    weight_scale = np.abs(weights).max(axis=0).clip(1e-30) / np.iinfo(np.int8).max
    quantized = QuantizedLinear(np.rint(weights / weight_scale), layer.bias, weight_scale, input_scale)
    return replace(quantized, bias=layer.bias + mean_input @ (layer.weights - quantized.to_float().weights))


def merge_tags(model: Model, tags: Sequence[str], layer: Linear, background: Floats) -> Model:
    """Return `model` with the columns of `layer` as `tags`. A tag of the same name is replaced in place.

    The new columns take the input scales of the existing ones. Integer sums are exact, so those stay
    bit-identical. `background` (rows, histogram size) gives the range of the inputs.
    """
    old_tags, old = (model.tags.tags, model.tags.output) if model.tags else ((), None)
    new: Layer = layer
    if not isinstance(old, Linear):
        input_scale = old.input_scale if old else _choose_input_scale(background)
        new = _quantize_layer(layer, input_scale, background.mean(axis=0))
    column_indices = {name: index for index, name in enumerate([*old_tags, *tags])}
    if old:
        names = [name for name in ("weights", "bias", "weight_scale") if hasattr(old, name)]
        arrays = {name: np.concatenate([getattr(old, name), getattr(new, name)], axis=-1) for name in names}
        columns: dict[str, Any] = {name: arrays[name][..., list(column_indices.values())] for name in names}
        new = replace(old, **columns)
    added_count = (len(column_indices) - len(old_tags)) * (layer.in_features + 1)
    head = TagHead(tuple(column_indices), new)
    return replace(model, tags=head, dense_parameter_count=model.dense_parameter_count + added_count)
