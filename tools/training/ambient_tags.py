"""Fit the tags of steady backgrounds again on the frozen encoder, against the sounds that resemble them.

In the training mixtures most counter-examples are speech and music, and long or synthesised groups dominate
a kind. Here every kind of noise is equally frequent, and so is every group within a kind.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from rtclf.audio.validation import Floats
from rtclf.chain.constants import RATE_HZ
from rtclf.model.layers import Linear
from rtclf.model.spec import Encoder, Model

from ..data.corpus import Corpus, Recording
from ..data.signal_ops import Samples, choose_option, draw_excerpt, mix_at_levels
from .augmentation import SourceAugmenter
from .kinds import TAGS, get_class_augmentation, get_tag_targets
from .mixing import LEVEL_DBFS
from .tag_examples import compute_step_histograms
from .tag_fitting import add_std_floor, merge_tags

AMBIENT_TAGS = ("babble", "traffic", "wind")
_ROWS_PER_CLIP = 6
_OTHER_CLASS_REPEATS = 2  # each other class counts as this many kinds of noise
_FOREGROUND_ROLES = ("speech", "speech", "speech", "music", "", "", "", "")  # "" is no foreground
_FOREGROUND_DB = -10.0, 8.0  # relative to the noise
_L2_WEIGHT = 0.003  # on standardised histograms, against a mean loss
_POSITIVE_WEIGHT = 0.2  # of all examples together, relative to all counter-examples


class _ExampleSampler:
    def __init__(self, corpus: Corpus, rirs: Sequence[Samples], rng: Generator) -> None:
        self._rng, self._augmenter = rng, SourceAugmenter(rng, 5 * RATE_HZ, rirs)
        # The groups of each kind of noise, and of each other class.
        self._pools: dict[tuple[str, str], dict[str, list[Recording]]] = defaultdict(dict)
        for each in corpus.recordings:
            role = corpus.classes[each.class_index].casefold()
            kind = each.kind.removesuffix("-coded") if role == "noise" else ""
            self._pools[role, kind].setdefault(each.group, []).append(each)
        self._keys = [
            key for key in self._pools for _ in range(1 if key[0] == "noise" else _OTHER_CLASS_REPEATS)
        ]

    def _draw_source(self, role: str, kind: str) -> Samples:
        rng, settings = self._rng, get_class_augmentation(role)
        recording = choose_option(rng, choose_option(rng, list(self._pools[role, kind].values())))
        excerpt = draw_excerpt(
            rng, recording.samples, self._augmenter.draw_input_length(settings.speed_octaves)
        )
        return self._augmenter.augment(excerpt, settings.room_probability)[0]

    def draw_example(self, encoder: Encoder) -> tuple[Floats, Floats]:
        """Return histograms from one clip, and a row of `get_tag_targets` for each."""
        rng = self._rng
        key, foreground_key = choose_option(rng, self._keys), (choose_option(rng, _FOREGROUND_ROLES), "")
        sources, levels_dbfs = [self._draw_source(*key)], [LEVEL_DBFS]
        if foreground_key in self._pools:
            sources.append(self._draw_source(*foreground_key))
            levels_dbfs.append(LEVEL_DBFS + rng.uniform(*_FOREGROUND_DB))
        histograms, is_audible = compute_step_histograms(mix_at_levels(sources, levels_dbfs), encoder)
        rows = rng.permutation(histograms[is_audible])[:_ROWS_PER_CLIP]
        return rows, np.tile(get_tag_targets(*key), (len(rows), 1))


def _fit_unit(histograms: Floats, is_positive: np.ndarray) -> tuple[Floats, float]:
    """Return the weights and the bias of one tag."""
    mean, std = histograms.mean(axis=0), add_std_floor(histograms.std(axis=0))
    weights = np.where(is_positive, _POSITIVE_WEIGHT / is_positive.sum(), 1 / (~is_positive).sum())
    unit = LogisticRegression(C=1 / _L2_WEIGHT, max_iter=1000)
    unit.fit((histograms - mean) / std, is_positive, weights / weights.sum())
    return unit.coef_[0] / std, unit.intercept_[0] - mean @ (unit.coef_[0] / std)


def refit_ambient_tags(
    model: Model, corpus: Corpus, rirs: Sequence[Samples], rng: Generator, clip_count: int
) -> Model:
    """Return `model` with new weights for those of AMBIENT_TAGS that it has; all else stays bit-identical."""
    tags = [tag for tag in AMBIENT_TAGS if model.tags and tag in model.tags.tags]
    if not tags:
        return model
    sampler = _ExampleSampler(corpus, rirs, rng)
    examples = [sampler.draw_example(model.encoder) for _ in range(clip_count)]
    histograms, targets = map(np.concatenate, zip(*examples, strict=True))
    for tag in tags:
        target = targets[:, TAGS.index(tag)]
        if (target == 0).any() and (target == 1).any():
            weights, bias = _fit_unit(histograms[target != 0.5], target[target != 0.5] == 1)
            model = merge_tags(model, [tag], Linear(weights[:, None], np.array([bias])), histograms)
    return model
