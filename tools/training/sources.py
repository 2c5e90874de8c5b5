"""Random single-class sources from a corpus, with the labels that the heads need."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import FRAME_S, FRAME_SAMPLES
from rtclf.model.names import STANDARD_CLASSES

from ..data.corpus import Corpus, Recording
from ..data.signal_ops import (
    Samples,
    choose_option,
    compute_rms,
    db_to_amplitude,
    draw_bernoulli,
    draw_log_uniform,
    normalize_rms,
)
from ..metrics import find_runs
from .augmentation import SourceAugmenter
from .kinds import (
    REVERBERATION,
    get_class_augmentation,
    get_sampling_weight,
    get_tag_targets,
    is_unaccompanied,
)
from .speech_labels import Mask, compute_frame_power, label_speech_frames

_POOLED_SOURCES = 1200  # for all classes; a small pool would make neighbouring batches alike
_MIN_POOL_SIZE = 16
_USES_PER_SOURCE = 6  # augmenting one costs more than training on it
_LENGTH_FACTOR = 1.2  # pooled sources are this much longer than a clip, so that each use starts elsewhere
_UNCHANGED_PROBABILITY = 0.2
_BABBLE_PROBABILITY = 0.02  # of a noise source that is a sum of talkers
_BABBLE_TALKERS = 7, 24  # among fewer, one talker often stands out
_REVERBERANT_CLARITY_DB, _DRY_CLARITY_DB = 7.0, 14.0
_MIN_LOOP_S = 3.0  # a shorter loop has a rhythm that could mark its class
_FADE = np.linspace(0, 1, FRAME_SAMPLES, dtype=np.float32)


@dataclass(frozen=True)
class Stem:
    """One class's part of a clip."""

    class_index: int | None  # None for a noise floor, if no class is called noise
    samples: Samples
    is_active: Mask  # for each frame; of a speech stem, whether someone speaks
    tags: Samples  # see kinds.get_tag_targets

    def crop_frames(self, start_frame: int, sample_count: int) -> "Stem":
        samples = self.samples[start_frame * FRAME_SAMPLES :][:sample_count]
        is_active = self.is_active[start_frame:][: sample_count // FRAME_SAMPLES]
        return Stem(self.class_index, samples, is_active, self.tags)

    def apply_gain(self, gain: float) -> "Stem":
        return Stem(self.class_index, self.samples * np.float32(gain), self.is_active, self.tags)

    def keep_frames(self, start_frame: int, stop_frame: int) -> "Stem":
        """Return a copy that is silent outside [`start_frame`, `stop_frame`)."""
        samples, is_active = np.zeros_like(self.samples), np.zeros_like(self.is_active)
        span = slice(start_frame * FRAME_SAMPLES, stop_frame * FRAME_SAMPLES)
        samples[span], is_active[start_frame:stop_frame] = (
            self.samples[span],
            self.is_active[start_frame:stop_frame],
        )
        return Stem(self.class_index, samples, is_active, self.tags)


def _join_frames(recordings: Sequence[Recording]) -> Samples:
    """Return the whole frames of `recordings` as rows. Several get one level; one is not copied."""
    parts = [each.samples[: len(each.samples) // FRAME_SAMPLES * FRAME_SAMPLES] for each in recordings]
    samples = parts[0] if len(parts) == 1 else np.concatenate([normalize_rms(part) for part in parts])
    return samples.reshape(-1, FRAME_SAMPLES)


class SourceSampler:
    """Draws sources of `sample_count` samples. With `augment`, they come from pools of augmented excerpts."""

    def __init__(
        self, corpus: Corpus, rng: Generator, sample_count: int, augment: bool, rirs: Sequence[Samples] = ()
    ) -> None:
        self.roles = [name.casefold() for name in corpus.classes]
        self._corpus, self._rng, self._sample_count, self._augment = corpus, rng, sample_count, augment
        self._augmenter = SourceAugmenter(rng, round(sample_count * _LENGTH_FACTOR), rirs)
        self._pools: dict[Hashable, list[Stem]] = defaultdict(list)
        # A further class might be the user's own babble.
        self.makes_babble = augment and {"speech", "noise"} <= set(self.roles) <= set(STANDARD_CLASSES)
        corpus_s = sum(recording.duration_s for recording in corpus.recordings)
        self._pool_size = max(
            min(_POOLED_SOURCES, round(corpus_s / 4)) // len(self.roles), 4 * _MIN_POOL_SIZE
        )
        self._get_distribution = cache(self._compute_distribution)
        self._get_speech_frames = cache(label_speech_frames)

    def draw_source(self, class_index: int, is_sparse: bool = False) -> Stem:
        """Return a continuous excerpt or, if `is_sparse`, pieces between pauses with an active RMS of 1."""
        may_be_babble = not is_sparse and self.roles[class_index] == "noise" and self.makes_babble
        if may_be_babble and draw_bernoulli(self._rng, _BABBLE_PROBABILITY):
            return self.draw_babble()
        make_source = partial(self._make_source, class_index, is_sparse)
        return self._draw_pooled(
            (class_index, is_sparse), make_source, self._pool_size // (2 if is_sparse else 1)
        )

    def draw_babble(self) -> Stem:
        """Return a sum of talkers, as noise. It needs `makes_babble`."""
        return self._draw_pooled("babble", self._make_babble, self._pool_size // 4)

    def _draw_pooled(self, key: Hashable, make_source: Callable[[], Stem], pool_size: int) -> Stem:
        rng, pool = self._rng, self._pools[key]
        if not self._augment:
            source = make_source()
        elif draw_bernoulli(rng, max(1 / _USES_PER_SOURCE, _MIN_POOL_SIZE / (len(pool) + 1))):
            source = make_source()
            pool.append(source)
            del pool[:-pool_size]
        else:
            source = choose_option(rng, pool)
        spare_frames = (len(source.samples) - self._sample_count) // FRAME_SAMPLES
        return source.crop_frames(int(rng.integers(spare_frames + 1)), self._sample_count)

    def _make_source(self, class_index: int, is_sparse: bool) -> Stem:
        rng, role = self._rng, self.roles[class_index]
        is_changed = self._augment and not draw_bernoulli(rng, _UNCHANGED_PROBABILITY)
        recording = self._draw_recording(class_index, is_sparse)
        source = self._make_excerpt(recording, is_sparse, is_changed)
        if is_sparse:
            power = compute_frame_power(source.samples)[source.is_active]
            return source.apply_gain(1 / np.sqrt(power.sum() / max(len(power), 1) + 1e-12))
        sum_probability = (
            0.4 if is_unaccompanied(recording.kind) else get_class_augmentation(role).sum_probability
        )
        if is_changed and draw_bernoulli(rng, sum_probability):
            other = self._make_excerpt(self._draw_recording(class_index, False), False, True)
            other_db = rng.uniform(-20, 3)
            samples = normalize_rms(source.samples) + normalize_rms(other.samples, other_db)
            tags = np.maximum(source.tags, np.minimum(other.tags, 1 if other_db > -6 else 0.5))
            return replace(source, samples=samples, tags=tags)
        return source

    def _make_babble(self) -> Stem:
        rng, sample_count = self._rng, self._augmenter.sample_count
        samples = np.zeros(sample_count, np.float32)
        for _ in range(round(draw_log_uniform(rng, *_BABBLE_TALKERS))):
            talker = self._cut_excerpt(self._draw_recording(self.roles.index("speech"), False), sample_count)
            samples += normalize_rms(talker.samples, rng.uniform(-3, 0))
        if not draw_bernoulli(rng, _UNCHANGED_PROBABILITY):
            samples, _ = self._augmenter.augment(samples, room_probability=0.6)
        is_active = np.ones(sample_count // FRAME_SAMPLES, bool)
        return Stem(self.roles.index("noise"), samples, is_active, get_tag_targets("noise", "babble"))

    def _make_excerpt(self, recording: Recording, is_sparse: bool, is_changed: bool) -> Stem:
        cut = self._cut_pieces if is_sparse else self._cut_excerpt
        if not is_changed:
            return cut(recording, self._augmenter.sample_count if self._augment else self._sample_count)
        role = self.roles[recording.class_index]
        settings = get_class_augmentation(role)
        # A cough or a laugh at another pitch soon stops being one.
        speed_octaves = min(settings.speed_octaves, 0.4) if is_sparse else settings.speed_octaves
        dry = cut(recording, self._augmenter.draw_input_length(speed_octaves))
        samples, clarity_db = self._augmenter.augment(dry.samples, settings.room_probability)
        frame_index = np.arange(len(samples) // FRAME_SAMPLES) + 0.5
        is_active = dry.is_active.take(
            (frame_index * len(dry.samples) / len(samples)).astype(int), mode="clip"
        )
        tags = dry.tags.copy()
        if clarity_db < _DRY_CLARITY_DB:  # steady noise sounds the same in any room
            is_audible = clarity_db < _REVERBERANT_CLARITY_DB and role == "speech"
            tags[REVERBERATION] = max(tags[REVERBERATION], 1 if is_audible else 0.5)
        return Stem(dry.class_index, samples, is_active, tags)

    def _cut_excerpt(self, recording: Recording, sample_count: int) -> Stem:
        """Cut from a random frame of the recording, which repeats if it is too short."""
        role, parts = self.roles[recording.class_index], [recording]
        while sum(part.duration_s for part in parts) < _MIN_LOOP_S:
            other = self._draw_recording(recording.class_index, False)
            parts.append(other if other.kind == recording.kind else recording)
        frames = _join_frames(parts)
        frame_count = len(frames)
        length = -(-sample_count // FRAME_SAMPLES)
        start = self._rng.integers(frame_count - length + 1 if frame_count >= length else frame_count)
        rows = (start + np.arange(length)) % frame_count
        samples = frames.take(rows, axis=0).ravel()[:sample_count]
        samples -= samples.mean()
        is_active = np.ones(length, bool)
        if role == "speech":
            is_active = np.concatenate([self._get_speech_frames(part) for part in parts])[rows]
        tags = get_tag_targets(role, recording.kind)
        return Stem(recording.class_index, samples, is_active[: sample_count // FRAME_SAMPLES], tags)

    def _cut_pieces(self, recording: Recording, sample_count: int) -> Stem:
        """Place the turns of one or more talkers, or events from one recording, between random pauses."""
        rng, role = self._rng, self.roles[recording.class_index]
        frame_count = sample_count // FRAME_SAMPLES
        samples, is_active = np.zeros(sample_count, np.float32), np.zeros(frame_count, bool)
        tags, level_db = get_tag_targets(role, recording.kind), 0.0
        # Recordings often start with their sound. A late start must occur too, or a stream that has
        # begun without speech would be taken to have none.
        start_fraction = rng.uniform(-0.15, rng.choice([0.3, 0.8]))
        max_pause_s, position = draw_log_uniform(rng, 1, 8), max(int(start_fraction * frame_count), 0)
        while position < frame_count - 2:
            piece, is_piece_active = self._cut_piece(recording, frame_count - position)
            length = len(is_piece_active)
            samples[position * FRAME_SAMPLES :][: len(piece)] += piece * db_to_amplitude(level_db)
            is_active[position : position + length] |= is_piece_active
            # A negative pause makes two turns overlap.
            pause_frames = int((draw_log_uniform(rng, 0.3, max_pause_s) - 0.4) / FRAME_S)
            position += length + max(pause_frames, -min(length // 2, frame_count - position - length))
            if role == "speech" and draw_bernoulli(rng, 0.4):
                recording = self._draw_recording(recording.class_index, True)
                level_db = rng.normal(0, rng.choice([3, 10]))
        return Stem(recording.class_index, samples, is_active, tags)

    def _cut_piece(self, recording: Recording, max_frames: int) -> tuple[Samples, Mask]:
        """Return a faded piece with an active RMS of 1, and its active frames."""
        rng, frame_count = self._rng, len(recording.samples) // FRAME_SAMPLES
        length = round(draw_log_uniform(rng, 0.3, 6) / FRAME_S)
        start = int(rng.integers(max(frame_count - length, 0) + 1))
        stop, is_active = start + length, np.ones(frame_count, bool)
        if self.roles[recording.class_index] == "speech":
            is_active = self._get_speech_frames(recording)
            if len(runs := find_runs(is_active)):
                # Whole runs keep natural onsets; their margins hold the recording's own breath and noise.
                start = runs[rng.integers(len(runs)), 0]
                stop = start + length
                nearest_stop = runs[
                    np.argmin(np.where(runs[:, 1] > start, abs(runs[:, 1] - stop), np.inf)), 1
                ]
                if abs(nearest_stop - stop) * FRAME_S < 1.5:
                    stop = nearest_stop + rng.integers(2, 14)
                start = max(start - rng.integers(2, 14), 0)
        stop = min(stop, frame_count, start + max_frames)
        piece = recording.samples[start * FRAME_SAMPLES : stop * FRAME_SAMPLES]
        piece = piece - piece.mean()
        piece[:FRAME_SAMPLES] *= _FADE
        piece[-FRAME_SAMPLES:] *= _FADE[::-1]
        active_fraction = max(float(is_active[start:stop].mean()), 0.1)
        # A piece from a pause in the recording stays quiet.
        rms = max(compute_rms(piece) / np.sqrt(active_fraction), 1e-3 * float(abs(piece).max()), 1e-4)
        return piece / np.float32(rms), is_active[start:stop]

    def _draw_recording(self, class_index: int, is_event: bool) -> Recording:
        recordings, cumulative = self._get_distribution(class_index, is_event)
        return recordings[np.searchsorted(cumulative, self._rng.random())]

    def _compute_distribution(self, class_index: int, is_event: bool) -> tuple[list[Recording], np.ndarray]:
        """A group counts by the square root of its length: its tenth minute teaches less than its first."""
        recordings, role = self._corpus.of_class(class_index), self.roles[class_index]
        group_samples: Counter[str] = Counter()
        for recording in recordings:
            group_samples[recording.group] += len(recording.samples)
        cumulative = np.cumsum(
            [
                get_sampling_weight(role, each.kind, is_event)
                * len(each.samples)
                / group_samples[each.group] ** 0.5
                for each in recordings
            ]
        )
        return recordings, cumulative / cumulative[-1]
