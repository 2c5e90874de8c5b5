"""Batches of fresh clips: features from the runtime's kernels, and every head's targets."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from rtclf.chain.constants import BAND_FEATURES, BANDS, TONAL_FEATURES
from rtclf.features import FeatureExtractor
from rtclf.jit.memory import allocate_aligned

from . import targets
from .clips import CLIP_FRAMES, CLIP_STEPS, Clip, ClipSampler
from .kinds import TAGS
from .speech_labels import compute_frame_power

BAND_CLIP_STRIDE = 4  # band shares cost 16 rows a frame, so only every fourth clip trains them
_USES_PER_BATCH, _ECHO_DELAY_BATCHES = 3, 6


class Batch(NamedTuple):
    """The first axis counts clips. Each head's weights sum to 1, or to 0 if it has no target."""

    band_features: np.ndarray  # (clips, frames, features)
    tonal_features: np.ndarray  # (clips, steps, features)
    level_targets: np.ndarray  # (clips, scored frames, classes)
    level_weights: np.ndarray  # (clips, scored frames)
    tag_targets: np.ndarray  # (clips, scored frames, tags)
    tag_weights: np.ndarray
    activity_targets: np.ndarray  # (clips, frames)
    activity_weights: np.ndarray
    is_event: np.ndarray  # 1 in the frames without speech that Clip.is_event marks, else 0
    band_targets: np.ndarray  # (clips / BAND_CLIP_STRIDE, frames, bands)
    band_weights: np.ndarray


class BatchBuilder:
    """Fills batches from one ClipSampler. Use it from one thread at a time."""

    def __init__(self, clips: ClipSampler, clip_count: int) -> None:
        self._clips, self._clip_count, self._extractor = clips, clip_count, FeatureExtractor()
        self._speech_index = clips.roles.index("speech") if "speech" in clips.roles else -1

    def allocate_batch(self) -> Batch:
        """The arrays are aligned, so that JAX reads them in place."""
        scored = (self._clip_count, len(targets.SCORED_FRAMES))
        frames = (self._clip_count, CLIP_FRAMES)
        bands = (-(-self._clip_count // BAND_CLIP_STRIDE), CLIP_FRAMES, BANDS)
        shapes: list[tuple[int, ...]] = [(*frames, BAND_FEATURES)]
        shapes += [(self._clip_count, CLIP_STEPS, TONAL_FEATURES)]
        shapes += [(*scored, len(self._clips.roles)), scored, (*scored, len(TAGS)), (*scored, len(TAGS))]
        shapes += [frames, frames, frames, bands, bands]
        return Batch(*(allocate_aligned(int(np.prod(shape))).reshape(shape) for shape in shapes))

    def build_batch(self, batch: Batch | None = None) -> Batch:
        """Fill `batch`, or a new one."""
        batch = batch or self.allocate_batch()
        for index in range(self._clip_count):
            self._write_clip(batch, index)
        for weights in (batch.level_weights, batch.tag_weights, batch.activity_weights, batch.band_weights):
            weights /= weights.sum() + 1e-9
        return batch

    def _draw_features(self, batch: Batch, index: int) -> Clip:
        """Draw a clip and write its features."""
        clip = self._clips.draw_clip()
        # After digital silence the runtime resets its state, which equals a clip that starts there.
        while (features := self._extractor.extract(clip.samples)).start_frame:
            clip = clip.rotate_frames(features.start_frame)
        batch.band_features[index], batch.tonal_features[index] = (
            features.band_features,
            features.tonal_features,
        )
        return clip

    def _write_clip(self, batch: Batch, index: int) -> None:
        clip = self._draw_features(batch, index)
        stem_power = np.array([compute_frame_power(stem.samples) for stem in clip.stems])
        window_power, weights = targets.compute_window_power(clip, stem_power)
        batch.level_targets[index], is_known = targets.compute_level_targets(
            clip, window_power, len(self._clips.roles)
        )
        batch.level_weights[index] = weights * is_known
        batch.tag_targets[index], tag_weights = targets.compute_tag_targets(clip, window_power)
        batch.tag_weights[index] = weights[:, None] * tag_weights
        if self._speech_index < 0:
            return
        is_speech_stem = np.array([stem.class_index == self._speech_index for stem in clip.stems])
        is_speech = np.array([stem.is_active for stem in clip.stems])[is_speech_stem].any(axis=0)
        batch.activity_targets[index], batch.activity_weights[index] = targets.compute_activity_targets(
            is_speech,
            stem_power[is_speech_stem].sum(axis=0),
            stem_power[~is_speech_stem].sum(axis=0),
        )
        batch.is_event[index] = clip.is_event & (batch.activity_targets[index] == 0)
        row, remainder = divmod(index, BAND_CLIP_STRIDE)
        if not remainder:
            band_power = np.array([self._extractor.compute_band_power(stem.samples) for stem in clip.stems])
            batch.band_targets[row], batch.band_weights[row] = targets.compute_band_targets(
                band_power[is_speech_stem].sum(axis=0), band_power[~is_speech_stem].sum(axis=0)
            )


def iter_batches(builders: Sequence[BatchBuilder]) -> Generator[Batch, None, None]:
    """Yield batches without end, from a thread for each builder, in an order that timing does not affect.

    Each is yielded three times, some steps apart (data echoing), since building one costs a training step.
    """
    with ThreadPoolExecutor(len(builders)) as pool:
        pending = deque(pool.submit(builder.build_batch) for builder in builders)
        recent: deque[Batch] = deque(maxlen=(_USES_PER_BATCH - 1) * _ECHO_DELAY_BATCHES + 1)
        for builder in cycle(builders):
            recent.appendleft(pending.popleft().result())
            pending.append(pool.submit(builder.build_batch))
            yield from islice(recent, 0, None, _ECHO_DELAY_BATCHES)
