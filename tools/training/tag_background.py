"""Summarise a training corpus as histograms, which later serve as counterexamples of a user's tags."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.cluster import kmeans_plusplus

from rtclf.chain.constants import STEP_S
from rtclf.model.spec import Model

from ..data.corpus import Corpus, Recording
from ..data.signal_ops import choose_option, draw_bernoulli, draw_excerpt, mix_at_levels
from .tag_clips import STEP_SAMPLES, TagClip
from .tag_examples import augment_clip, compute_step_histograms
from .tag_fitting import add_std_floor

MAX_BYTES = 390_000
_EXCERPT_STEPS = round(5 / STEP_S)
_ROWS_PER_CLIP = 5
_NOISE_WEIGHT = 3  # noise is far more varied than speech or music


def compute_tag_background(model: Model, corpus: Corpus, rng: Generator) -> NDArray[np.float16]:
    """Return `Model.tag_background`: (rows, histogram size) in at most MAX_BYTES, with no audio.

    Clips are mixed, and augmented as a tag's are, so that no augmentation becomes a sign of a tag.
    k-means++ seeding then selects rows that cover each class's rare sounds as well as its common ones.
    """
    max_row_count = MAX_BYTES // (np.float16().itemsize * model.encoder.histogram_size)
    weights = [_NOISE_WEIGHT if name.casefold() == "noise" else 1 for name in corpus.classes]
    parts = []
    for class_index, weight in enumerate(weights):
        recordings = corpus.of_class(class_index)
        duration_s = sum(recording.duration_s for recording in recordings)  # one row a second is enough
        row_count = min(max_row_count * weight // sum(weights), int(duration_s) + 1)
        order = np.resize(rng.permutation(len(recordings)), 2 * row_count)
        candidates = np.concatenate([_draw_rows(model, recordings[index], corpus, rng) for index in order])
        std = add_std_floor(candidates.std(axis=0))
        seed = int(rng.integers(2**32))
        row_count = min(row_count, len(candidates))
        _, rows = kmeans_plusplus(candidates / (std + 1e-9), row_count, random_state=seed, n_local_trials=1)
        parts.append(candidates[rows])
    return np.concatenate(parts).astype(np.float16)


def _draw_rows(model: Model, recording: Recording, corpus: Corpus, rng: Generator) -> NDArray[np.float32]:
    sample_count = _EXCERPT_STEPS * STEP_SAMPLES
    samples = draw_excerpt(rng, recording.samples, sample_count)
    if draw_bernoulli(rng, 0.15):
        other = draw_excerpt(rng, choose_option(rng, corpus.recordings).samples, sample_count)
        samples = mix_at_levels([samples, other], [-26, rng.uniform(-41, -26)])
    clip = TagClip(str(recording.path), recording.group, samples, np.ones((_EXCERPT_STEPS, 1), bool))
    if draw_bernoulli(rng, 0.4):
        clip = augment_clip(clip, rng)
    histograms, is_audible = compute_step_histograms(clip.samples, model.encoder)
    return rng.permutation(histograms[is_audible])[:_ROWS_PER_CLIP]
