"""`train --add-tags`: fit tags for a user's sounds on a frozen model, and cross-validate them."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.special import expit

from rtclf.chain.constants import STEP_S
from rtclf.model.layers import Linear
from rtclf.model.serialization import save_model
from rtclf.model.spec import Encoder, Model

from .tag_clips import TagClip, load_tag_clips
from .tag_examples import TagExamples, compute_step_histograms, draw_tag_examples
from .tag_fitting import Floats, fit_tag_layer, merge_tags
from .tag_report import TagValidation, format_tag_report, write_tag_report

logger = logging.getLogger("rtclf")

FOLD_COUNT = 4
RECOMMENDED_CLIP_COUNT = 8
_POOLING_STEPS = round(1 / STEP_S)


def train_tags(data: Path, base: Model, model_path: Path, report_path: Path, seed: int) -> None:
    """Add the tags of `data` to `base`, save the model, write the HTML report and print its tables."""
    model, validation = add_tags(base, data, np.random.default_rng(seed))
    save_model(model, model_path)
    write_tag_report(report_path, validation)
    logger.info("wrote %s and %s", model_path, report_path)
    print(format_tag_report(validation))


def add_tags(base: Model, data: Path, rng: Generator) -> tuple[Model, TagValidation]:
    """Return `base` with the tags of `data` (see `load_tag_clips`), and their cross-validation.

    Every other output is bit-identical. A tag that `base` has already is replaced.
    """
    if base.tag_background is None:
        raise ValueError(
            "--add-tags needs a model with a tag background, and the one in --from has none: "
            "use --from default, or retrain the model with this version"
        )
    base_tags = base.tags.tags if base.tags else ()
    tags, clips = load_tag_clips(data, base_tags)
    for index, tag in enumerate(tags):
        clip_count = sum(clip.has_tag[index] for clip in clips)
        if not clip_count:
            raise ValueError(f"{data} holds no usable recording of the tag {tag}")
        if clip_count < RECOMMENDED_CLIP_COUNT:
            logger.warning(
                "%s has %d clip(s); %d or more are better", tag, clip_count, RECOMMENDED_CLIP_COUNT
            )
        if tag in base_tags:
            logger.warning("%s is a tag of the model in --from, and is replaced in the new model", tag)

    examples = draw_tag_examples(clips, base.encoder, rng)
    background = base.tag_background.astype(np.float32)
    model = merge_tags(base, tags, fit_tag_layer(examples, background), background)
    return model, _cross_validate(tags, clips, examples, background, base.encoder, rng)


def assign_folds(clips: Sequence[TagClip], rng: Generator) -> NDArray[np.intp]:
    """Return each clip's fold. Groups stay whole, unless one group holds all examples of a tag."""
    has_tag = np.array([clip.has_tag for clip in clips])
    groups = np.unique([clip.group for clip in clips], return_inverse=True)[1]
    for mask in has_tag.T:
        if np.ptp(groups[mask]) == 0:
            is_member = groups == groups[mask][0]
            groups[is_member] = groups.max() + 1 + np.arange(is_member.sum())

    # Each group joins the fold that has the smallest fraction of its tags' clips.
    fractions = np.column_stack([has_tag / has_tag.sum(axis=0), np.full(len(clips), 1e-3 / len(clips))])
    fold_fractions, folds = np.zeros((FOLD_COUNT, fractions.shape[1])), np.empty(len(clips), np.intp)
    for group in rng.permutation(np.unique(groups)):
        is_member = groups == group
        group_fractions = fractions[is_member].sum(axis=0)
        folds[is_member] = fold = np.argmin(fold_fractions @ group_fractions)
        fold_fractions[fold] += group_fractions
    return folds


def _score_clip(clip: TagClip, encoder: Encoder, layer: Linear) -> Floats:
    """Return the maximum of each tag's 1 s moving average, as `evaluate` does."""
    histograms, is_audible = compute_step_histograms(clip.samples, encoder)
    probability = expit(histograms @ layer.weights + layer.bias) * is_audible[:, None]
    window = min(_POOLING_STEPS, len(probability))
    return uniform_filter1d(probability, window, axis=0, mode="constant").max(axis=0)


def _cross_validate(
    tags: tuple[str, ...],
    clips: Sequence[TagClip],
    examples: TagExamples,
    background: Floats,
    encoder: Encoder,
    rng: Generator,
) -> TagValidation:
    folds, background_folds = assign_folds(clips, rng), rng.integers(FOLD_COUNT, size=len(background))
    scores = np.full((len(clips), len(tags)), np.nan)
    background_scores = np.full((len(background), len(tags)), np.nan)
    for fold in np.unique(folds):
        training = examples.select_rows(folds[examples.clip_indices] != fold)
        is_trained, is_held_out = training.is_positive.any(axis=0), background_folds == fold
        if not is_trained.any():
            continue
        layer = fit_tag_layer(training, background[~is_held_out])
        for index in np.flatnonzero(folds == fold).tolist():
            scores[index, is_trained] = _score_clip(clips[index], encoder, layer)[is_trained]
        logits = background[is_held_out] @ layer.weights + layer.bias
        background_scores[is_held_out] = np.where(is_trained, expit(logits), np.nan)
    return TagValidation(tags, clips, scores, background_scores)
