"""Random mixtures of a corpus's classes, with the level of each as the target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import RANGE_DB

from ..data.corpus import Corpus
from ..data.signal_ops import (
    Samples,
    compute_rms,
    db_to_amplitude,
    draw_bernoulli,
    normalize_rms,
    seconds_to_samples,
)
from .augmentation import ChannelAugmenter
from .sources import SourceSampler, Stem

LEVEL_DBFS = -26.0
_TRIPLE_PROBABILITY = 0.05  # of augmented mixtures: real scenes can hold three classes
_MAX_ATTEMPTS = 200


@dataclass(frozen=True)
class Mixture:
    samples: Samples  # the stems' sum after any channel augmentation, at LEVEL_DBFS
    targets: Samples  # 1 + dB/30 for each class; 0 if absent
    stems: tuple[Stem, ...]  # strongest first, which has an RMS of 1


class Mixer:
    """Draws clips of one class or of two, the weaker from 0 to 30 dB down.

    Args:
        clip_s: Duration of each clip.
        single_share: Probability of a clip of one class.
        augment: Whether to change sources and channels at random.
        rirs: Measured room responses that augmentation uses beside simulated ones.
    """

    def __init__(
        self,
        corpus: Corpus,
        rng: Generator,
        clip_s: float = 4.0,
        single_share: float = 0.25,
        augment: bool = False,
        rirs: Sequence[Samples] = (),
    ) -> None:
        self.classes, self.sample_count = corpus.classes, seconds_to_samples(clip_s)
        self._rng, self._single_probability, self._augment = rng, single_share, augment
        self.sources = SourceSampler(corpus, rng, self.sample_count, augment, rirs)
        self.channel = ChannelAugmenter(rng, self.sample_count)

    def draw(self) -> Mixture:
        stems, targets = self.draw_stems()
        return Mixture(self.mix_stems(stems), targets, tuple(stems))

    def draw_stems(self) -> tuple[list[Stem], Samples]:
        """Return the stems of a mixture, strongest first, and its targets."""
        rng = self._rng
        stem_count = 1 if draw_bernoulli(rng, self._single_probability) else 2
        if stem_count == 2 and self._augment and draw_bernoulli(rng, _TRIPLE_PROBABILITY):
            stem_count = 3
        stems, targets = [], np.zeros(len(self.classes), np.float32)
        for rank, class_index in enumerate(rng.permutation(len(self.classes))[:stem_count].tolist()):
            targets[class_index] = rng.random() if rank else 1
            stems.append(self.draw_stem(class_index, (float(targets[class_index]) - 1) * RANGE_DB))
        return stems, targets

    def draw_stem(self, class_index: int, level_db: float) -> Stem:
        """Return a continuous stem that is not mostly a pause, with an RMS of `level_db` relative to 1."""
        for _ in range(_MAX_ATTEMPTS):
            source = self.sources.draw_source(class_index)
            rms = compute_rms(source.samples)
            if rms > 1e-5 and compute_rms(source.samples[self.sample_count // 3 :]) > 0.1 * rms:
                return source.apply_gain(db_to_amplitude(level_db) / rms)
        raise ValueError(f"the recordings of {self.classes[class_index]!r} are almost all silence")

    def mix_stems(self, stems: Sequence[Stem]) -> Samples:
        samples = sum((stem.samples for stem in stems[1:]), stems[0].samples)
        return normalize_rms(self.channel.augment(samples) if self._augment else samples, LEVEL_DBFS)
