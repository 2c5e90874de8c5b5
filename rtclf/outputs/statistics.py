"""Totals over a recording, in constant memory, for the `summary` and `table` formats."""

import math
from collections import Counter
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import NDArray

from ..chain.constants import FRAME_S, LEVEL_FLOOR_DBFS
from ..estimates import Estimates
from ..model.schema import OutputSchema
from ..segmentation.activity import SpeechDecoder
from ..segmentation.base import Decoder, Segment
from ..segmentation.scenes import SceneDecoder
from .base import GapCounter

SHARE_DELAY_FRAMES = 20  # the shares trail the sound, so a frame's power weights the shares this much later
_NEPERS_PER_DB = np.float32(math.log(10) / 10)


@dataclass
class Totals:
    """Sums over one or more recordings."""

    class_power: NDArray[np.float64]  # (classes,)
    tag_probability_sum: NDArray[np.float64]  # (tags,)
    tag_s: NDArray[np.float64]  # (tags,): the time with a probability of 0.5 or more
    frame_count: int = 0
    duration_s: float = 0.0  # to the end of the last frame, so it includes lost audio
    lost_s: float = 0.0
    power: float = 0.0
    speech_s: float = 0.0
    scene_s: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    @property
    def level_dbfs(self) -> float:
        return max(10 * math.log10(self.power / self.frame_count), LEVEL_FLOOR_DBFS)

    @property
    def shares(self) -> list[float]:
        """Each class's fraction of the power; all 0 for a silent recording."""
        return (self.class_power / (self.class_power.sum() or 1)).tolist()


class TotalsAccumulator:
    """Computes the `Totals` of one recording after another.

    `speech_s` is the length of the unpadded speech segments or, for a model without speech activity, of the
    scenes with speech. `scene_s` is filled only if `needs_scenes`.
    """

    _delayed_power: NDArray[np.float64]

    def __init__(self, schema: OutputSchema, needs_scenes: bool) -> None:
        self._schema = schema
        self._speech_decoder = SpeechDecoder(padding_s=0) if schema.has_field("speech_probability") else None
        self._scene_decoder = SceneDecoder(schema) if needs_scenes or not self._speech_decoder else None
        self._decoders: list[Decoder] = [each for each in (self._speech_decoder, self._scene_decoder) if each]
        self._reset_totals()

    def add_estimates(self, estimates: Estimates) -> NDArray[np.float64]:
        """Consume n >= 1 consecutive frames. Return (n,): the power that weights each one's estimates."""
        totals, frame_count = self._totals, len(estimates)
        self._gaps.add_estimates(estimates)
        power = np.concatenate([self._delayed_power, np.exp(estimates.level_dbfs * _NEPERS_PER_DB)])
        share = estimates.share
        self._delayed_power, self._last_share = power[frame_count:], share[-1]
        totals.class_power += power[:frame_count] @ share
        totals.power += float(power[SHARE_DELAY_FRAMES:].sum())
        totals.frame_count += frame_count
        if self._schema.tags:
            probability = np.ascontiguousarray(estimates.tag_probability.T)
            totals.tag_probability_sum += probability.sum(axis=1, dtype=float)
            totals.tag_s += (probability >= 0.5).sum(axis=1)
        for decoder in self._decoders:
            self._add_segments(decoder, decoder.push(estimates))
        return power[:frame_count]

    def flush_totals(self) -> Totals:
        """End the recording and return its totals."""
        totals = self._totals
        for decoder in self._decoders:
            self._add_segments(decoder, decoder.flush())
        totals.class_power += self._delayed_power.sum() * self._last_share
        totals.tag_s *= FRAME_S
        totals.duration_s = self._gaps.end_frame * FRAME_S
        totals.lost_s = self._gaps.lost_frame_count * FRAME_S
        self._reset_totals()
        return totals

    def _add_segments(self, decoder: Decoder, segments: list[Segment]) -> None:
        for start_s, end_s, label, _ in segments:
            if isinstance(decoder, SceneDecoder):
                self._totals.scene_s.update({label: end_s - start_s})
                if self._speech_decoder or label not in decoder.speech_scene_names:
                    continue
            self._totals.speech_s += end_s - start_s

    def _reset_totals(self) -> None:
        class_count, tag_count = len(self._schema.classes), len(self._schema.tags)
        self._totals = Totals(np.zeros(class_count), np.zeros(tag_count), np.zeros(tag_count))
        self._gaps = GapCounter()
        self._delayed_power = np.zeros(SHARE_DELAY_FRAMES)
        self._last_share = np.zeros(class_count, np.float32)
