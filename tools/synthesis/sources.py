"""The training recordings from which voices, crowds and transcoded copies are synthesised."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ..data.corpus import Corpus, Recording
from ..data.signal_ops import choose_option, draw_excerpt, normalize_rms, seconds_to_samples
from .signals import Waveform

CLASSES = ("speech", "music", "noise")
PAUSE_BLOCK_S = 0.02
MIN_VOICE_S = 3.0


class Sources:
    """Draws excerpts from a corpus that has the classes speech, music and noise."""

    def __init__(self, corpus: Corpus) -> None:
        self._recordings = {name: corpus.of_class(index) for index, name in enumerate(corpus.classes)}
        speech = self._recordings["speech"]
        # Vocoded speech is labelled dry and wideband, and a looped word would repeat audibly.
        self._voices = [
            recording
            for recording in speech
            if recording.duration_s >= MIN_VOICE_S
            and not any(word in recording.kind for word in ("reverb", "telephone"))
        ] or speech

    def draw_recording(self, rng: Generator, class_name: str) -> Recording:
        """Draw a recording of `class_name`, with a probability proportional to its duration's square root."""
        recordings = self._recordings[class_name]
        weights = np.sqrt([recording.duration_s for recording in recordings])
        return recordings[rng.choice(len(recordings), p=weights / weights.sum())]

    def draw_excerpt(self, rng: Generator, class_name: str, duration_s: float) -> Waveform:
        """Draw `duration_s` of one recording of `class_name`, looped if it is shorter."""
        samples = self.draw_recording(rng, class_name).samples
        return draw_excerpt(rng, samples, seconds_to_samples(duration_s)).astype(float)

    def draw_speech(self, rng: Generator, duration_s: float, max_pause_s: float = 0.4) -> Waveform:
        """Draw one speaker at an RMS of 1, with pauses shortened to `max_pause_s`."""
        sample_count = seconds_to_samples(duration_s)
        speech = draw_excerpt(rng, choose_option(rng, self._voices).samples, 2 * sample_count).astype(float)
        return normalize_rms(draw_excerpt(rng, shorten_pauses(speech, max_pause_s), sample_count))


def shorten_pauses(speech: Waveform, max_pause_s: float) -> Waveform:
    """Remove the middle of each pause that exceeds `max_pause_s`."""
    block_size = seconds_to_samples(PAUSE_BLOCK_S)
    blocks = speech[: len(speech) // block_size * block_size].reshape(-1, block_size)
    power = blocks.var(axis=1)
    is_speech = power >= 0.01 * np.quantile(power, 0.9)
    return blocks[ndimage.maximum_filter1d(is_speech, round(max_pause_s / PAUSE_BLOCK_S) + 1)].ravel()
