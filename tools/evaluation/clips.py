"""Test clips: the excerpts that they mix, their samples, and their target levels."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rtclf.chain.constants import RATE_HZ

from ..data.corpus import Corpus, Recording
from ..data.decoding import LEVEL_BLOCK_SAMPLES, find_audible_blocks
from ..data.signal_ops import Samples, choose_option, get_looped_excerpt, mix_at_levels, normalize_rms
from ..metrics import ABSENT_DB

CLIP_SAMPLES = 5 * RATE_HZ
CLIP_DBFS = -26.0
SINGLE_CLASS_FRACTION = 0.25
# Manifest kinds of noise that speech detectors mistake for speech.
EVENT_KINDS = ("human", "baby", "animal")
VOCAL_SUFFIX = "+vocal"


def at_level(samples: NDArray[np.floating], level_dbfs: float = CLIP_DBFS) -> Samples:
    """Return `samples` (n,) as float32 with an RMS of `level_dbfs`."""
    return normalize_rms(samples, level_dbfs).astype(np.float32, copy=False)


@dataclass(frozen=True, eq=False)
class Source:
    """A recording of one class, and the index of the sample at which its excerpts start."""

    class_name: str
    recording: Samples = field(repr=False)
    start: int

    def excerpt(self, sample_count: int = CLIP_SAMPLES) -> Samples:
        """Return samples from `start` on. If the recording ends first, they repeat from `start`."""
        return get_looped_excerpt(self.recording, self.start, sample_count)


@dataclass(frozen=True)
class Clip:
    """One source, or two with the second at `weak_db` relative to the first."""

    strong: Source
    weak: Source | None = None
    weak_db: float = ABSENT_DB

    def render(self, sample_count: int = CLIP_SAMPLES) -> Samples:
        """Return the mixture at CLIP_DBFS."""
        samples = self.strong.excerpt(sample_count)
        if self.weak:
            samples = mix_at_levels([samples, self.weak.excerpt(sample_count)], [0.0, self.weak_db])
        return at_level(samples)

    def get_target_db(self, classes: Sequence[str]) -> NDArray[np.float64]:
        """Return the level of each of `classes` relative to the strong source."""
        target_db = np.full(len(classes), ABSENT_DB)
        if self.weak:
            target_db[classes.index(self.weak.class_name)] = self.weak_db
        target_db[classes.index(self.strong.class_name)] = 0.0
        return target_db


def mix_speech(speech: Samples, background: Samples, ratio_db: float = 0.0) -> Samples:
    """Return equally long `speech` and `background` mixed at `ratio_db`, at CLIP_DBFS."""
    return at_level(mix_at_levels([speech, background], [ratio_db, 0.0]))


def select_single_class_clips(clips: Sequence[Clip]) -> list[Clip]:
    return [clip for clip in clips if clip.weak is None]


def sources_by_class(clips: Sequence[Clip]) -> dict[str, list[Source]]:
    """Return the strong and weak sources of `clips` by class name."""
    sources: dict[str, list[Source]] = {}
    for clip in clips:
        for source in filter(None, (clip.strong, clip.weak)):
            sources.setdefault(source.class_name, []).append(source)
    return sources


def draw_clips(corpus: Corpus, rng: Generator, count: int) -> list[Clip]:
    """Draw `count` clips: two-class mixtures, then single-class ones. The classes alternate."""
    class_count = len(corpus.classes)
    recordings = [corpus.of_class(index) for index in range(class_count)]
    pairs = [
        (first, (first + step) % class_count)
        for step in range(1, class_count)
        for first in range(class_count)
    ]

    def draw_source(class_index: int) -> Source:
        samples = choose_option(rng, recordings[class_index]).samples
        return Source(corpus.classes[class_index], samples, _draw_start(samples, rng))

    single_count = round(SINGLE_CLASS_FRACTION * count)
    mixtures = [
        Clip(draw_source(strong), draw_source(weak), float(rng.uniform(ABSENT_DB, 0)))
        for strong, weak in islice(cycle(pairs), count - single_count)
    ]
    return mixtures + [Clip(draw_source(index % class_count)) for index in range(single_count)]


def select_recordings(
    corpus: Corpus, class_name: str, kinds: Collection[str] | Callable[[str], bool] | None = None
) -> list[Recording]:
    """Return the recordings of a class whose kind is in `kinds` or satisfies it. The corpus may have none."""
    recordings = corpus.of_class(corpus.classes.index(class_name)) if class_name in corpus.classes else []
    if kinds is None:
        return recordings
    return [each for each in recordings if (kinds(each.kind) if callable(kinds) else each.kind in kinds)]


def is_vocal(kind: str) -> bool:
    return kind.endswith(VOCAL_SUFFIX)


def is_dry(kind: str) -> bool:
    return "reverb" not in kind


def draw_recordings(recordings: Sequence[Recording], rng: Generator, count: int) -> list[Recording]:
    """Draw `count` recordings so that every group is equally frequent, or none if there are none."""
    by_group: dict[tuple[int, str], list[Recording]] = {}
    for index in rng.permutation(len(recordings)):
        by_group.setdefault((recordings[index].class_index, recordings[index].group), []).append(
            recordings[index]
        )
    groups = [cycle(group) for group in by_group.values()]
    return [next(groups[index]) for index in islice(cycle(rng.permutation(len(groups))), count)]


def draw_excerpts(
    recordings: Sequence[Recording], rng: Generator, count: int, sample_count: int = CLIP_SAMPLES
) -> list[Samples]:
    """Draw an audible excerpt at CLIP_DBFS of each of `draw_recordings`. Short recordings are looped."""
    return [
        at_level(get_looped_excerpt(each.samples, _draw_start(each.samples, rng, sample_count), sample_count))
        for each in draw_recordings(recordings, rng, count)
    ]


def _draw_start(samples: Samples, rng: Generator, sample_count: int = CLIP_SAMPLES) -> int:
    max_start = max(0, len(samples) - sample_count)
    start = int(rng.integers(max_start + 1))
    if find_audible_blocks(samples[start : start + sample_count]).any():
        return start
    # A silent excerpt has no class, so take one that holds an audible block.
    return min(int(rng.choice(np.flatnonzero(find_audible_blocks(samples)))) * LEVEL_BLOCK_SAMPLES, max_start)
