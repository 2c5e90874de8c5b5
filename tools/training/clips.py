"""Training clips: steady mixtures, changes of scene, and talk or short events over a background."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import FRAME_S, FRAME_SAMPLES, STEP_FRAMES

from ..data.corpus import Corpus
from ..data.signal_ops import Samples, choose_option, compute_rms, db_to_amplitude, draw_bernoulli
from .config import DataConfig
from .kinds import get_tag_targets
from .mixing import Mixer
from .sources import Stem
from .speech_labels import Mask

CLIP_STEPS = 112
CLIP_FRAMES = CLIP_STEPS * STEP_FRAMES
_TALK_PROBABILITY = 0.7  # of a sparse clip; the others hold events alone
_BABBLE_DB = -12.0, 8.0  # relative to the talker


@dataclass(frozen=True)
class Clip:
    samples: Samples
    stems: Sequence[Stem]
    is_sparse: bool = False  # whether levels are judged over the recent past, rather than over the scene
    change_frame: int = 0  # the first frame of the last scene
    # For each frame, whether a noise event sounds in a quiet background.
    is_event: Mask = field(default_factory=lambda: np.zeros(CLIP_FRAMES, bool))

    def rotate_frames(self, frame_count: int) -> "Clip":
        """Return the clip with its first `frame_count` frames moved to the end."""
        shift = -frame_count * FRAME_SAMPLES
        stems = [
            replace(
                stem, samples=np.roll(stem.samples, shift), is_active=np.roll(stem.is_active, -frame_count)
            )
            for stem in self.stems
        ]
        change_frame = max(self.change_frame - frame_count, 0)
        is_event = np.roll(self.is_event, -frame_count)
        return Clip(np.roll(self.samples, shift), stems, self.is_sparse, change_frame, is_event)


class ClipSampler:
    def __init__(
        self, corpus: Corpus, rng: Generator, config: DataConfig, augment: bool, rirs: Sequence[Samples] = ()
    ) -> None:
        self._mixer = Mixer(corpus, rng, CLIP_FRAMES * FRAME_S, augment=augment, rirs=rirs)
        self._rng, self._config, self.roles = rng, config, self._mixer.sources.roles
        self._background_indices = [index for index, role in enumerate(self.roles) if role != "speech"]
        self._noise_index = self.roles.index("noise") if "noise" in self.roles else None
        if self._noise_index is not None:  # everyday backgrounds and events are mostly noise
            self._background_indices.append(self._noise_index)

    def draw_clip(self) -> Clip:
        rng, config = self._rng, self._config
        if "speech" in self.roles and draw_bernoulli(rng, config.sparse_probability):
            return self._draw_sparse_clip()
        stems, change_frame = self._draw_steady_stems(), 0
        if draw_bernoulli(rng, config.change_probability):
            change_frame = self._draw_change_frame()
            gain = db_to_amplitude(rng.normal(0, rng.choice([0, 5, 15])))
            stems = [stem.keep_frames(0, change_frame) for stem in stems] + [
                stem.apply_gain(gain).keep_frames(change_frame, CLIP_FRAMES)
                for stem in self._draw_steady_stems()
            ]
        elif len(stems) > 1 and draw_bernoulli(rng, config.entry_probability):
            change_frame = self._draw_change_frame()
            stems[-1] = stems[-1].keep_frames(change_frame, CLIP_FRAMES)
        return Clip(self._mixer.mix_stems(stems), stems, change_frame=change_frame)

    def _draw_change_frame(self) -> int:
        return round(self._rng.uniform(0.1, 0.75) * CLIP_FRAMES)

    def _draw_steady_stems(self) -> list[Stem]:
        mixer = self._mixer
        if not (mixer.sources.makes_babble and draw_bernoulli(self._rng, self._config.babble_probability)):
            return mixer.draw_stems()[0]
        # Babble alone is far more common than a talker in it, so chance mixtures would teach to ignore one.
        talker = mixer.draw_stem(self.roles.index("speech"), 0.0)
        babble = mixer.sources.draw_babble()
        gain = db_to_amplitude(self._rng.uniform(*_BABBLE_DB)) / compute_rms(babble.samples)
        return [talker, babble.apply_gain(gain)]

    def _draw_sparse_clip(self) -> Clip:
        """Levels are relative to the active level of the talk or the events."""
        rng, sources, stems = self._rng, self._mixer.sources, []
        is_event = np.zeros(CLIP_FRAMES, bool)
        has_speech = draw_bernoulli(rng, _TALK_PROBABILITY)
        is_quiet = draw_bernoulli(rng, 0.5 if has_speech else 0.75)
        if has_speech:
            stems.append(sources.draw_source(self.roles.index("speech"), is_sparse=True))
        if not has_speech or draw_bernoulli(rng, 0.5):
            index = choose_option(rng, self._background_indices)
            if self._noise_index is not None and draw_bernoulli(rng, 0.5):
                index = self._noise_index
            events = sources.draw_source(index, is_sparse=True)
            stems.append(events.apply_gain(db_to_amplitude(rng.uniform(-45, 5) if has_speech else 0.0)))
            # In a loud background, a penalty on these frames would cost weak speech.
            if is_quiet and index == self._noise_index:
                is_event = events.is_active
        background_db = rng.uniform(-70, -18) if is_quiet else rng.uniform(-18, 6)
        if is_quiet and draw_bernoulli(rng, 0.5):
            floor = self._mixer.channel.draw_noise_floor() * db_to_amplitude(background_db)
            stems.append(Stem(self._noise_index, floor, stems[0].is_active, get_tag_targets("noise", "")))
        else:
            stems.append(self._mixer.draw_stem(choose_option(rng, self._background_indices), background_db))
        return Clip(self._mixer.mix_stems(stems), stems, is_sparse=True, is_event=is_event)
