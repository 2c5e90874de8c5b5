"""Generate the clip that `rtclf demo` plays: python -m rtclf_tools.synthesis.demo VOICE.onnx OUT.opus

VOICE is a Piper voice. The clip is never trained on.
"""

import argparse
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator
from piper_tts import PiperVoice

from rtclf.atomic import check_overwrite, replacing
from rtclf.chain.constants import RATE_HZ

from ..data.codecs import Codec, encode_samples
from ..data.signal_ops import db_to_amplitude, normalize_rms, seconds_to_samples
from .effects import add_reverberation
from .sampler import FLUID, Sampler
from .score import Note
from .signals import Waveform, add_at_time, apply_fades, generate_modulation, generate_noise
from .sources import shorten_pauses

OPUS = Codec("ogg", "libopus", RATE_HZ, 28_000)
LEVEL_DBFS = -24.0
BACKGROUND_DB = -5.0
SCENE_S = 4.5
WORDS = (
    "This is speech on its own. Next comes music, then noise.",
    "Now I talk over the music, and the meter shows both of us at once.",
    "And last of all I talk in noise, right beside a roaring waterfall.",
)

PIANO, GUITAR, BASS = 0, 24, 32
EIGHTH_S = SCENE_S / 16
TUNE = (76, 79, 81, 79, 76, 74, 72, 74, 77, 81, 84, 81, 79, 74, 71, 72)
CHORDS = ((48, 55, 64), (45, 57, 64), (41, 57, 60), (43, 55, 62))


def synthesize_speech(voice: PiperVoice, words: str) -> Waveform:
    samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(words)])
    speech = shorten_pauses(soxr.resample(samples.astype(float), voice.config.sample_rate, RATE_HZ), 0.25)
    if len(speech) > seconds_to_samples(SCENE_S):
        raise ValueError(f"the voice takes more than {SCENE_S} s to say {words!r}")
    return normalize_rms(speech)


def play_tune(rng: Generator, get_sampler: Sampler) -> Waveform:
    piano = [Note(index * EIGHTH_S, 1.5 * EIGHTH_S, pitch, 0.7) for index, pitch in enumerate(TUNE)]
    bass = [Note(4 * bar * EIGHTH_S, 4 * EIGHTH_S, chord[0] - 12, 0.8) for bar, chord in enumerate(CHORDS)]
    guitar = [
        Note((4 * bar + index) * EIGHTH_S, (4 - index) * EIGHTH_S, pitch, 0.7)
        for bar, chord in enumerate(CHORDS)
        for index, pitch in enumerate(chord)
    ]
    parts = ((PIANO, piano, 1.0), (GUITAR, guitar, 0.7), (BASS, bass, 0.5))
    mix = np.sum(
        [weight * get_sampler.play_notes(rng, program, notes, SCENE_S) for program, notes, weight in parts], 0
    )
    return normalize_rms(add_reverberation(rng, mix, 1.2, -12))


def generate_waterfall(rng: Generator) -> Waveform:
    return normalize_rms(
        generate_noise(rng, SCENE_S, -4, 1, 400) * db_to_amplitude(generate_modulation(rng, SCENE_S, 6))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", type=Path, metavar="VOICE")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")
    arguments = parser.parse_args()
    try:
        check_overwrite(arguments.out, "audio", None, inputs=[arguments.voice], force=arguments.force)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    rng = np.random.default_rng(0)
    voice = PiperVoice.load(arguments.voice)
    clean_speech, over_music, in_noise = (synthesize_speech(voice, words) for words in WORDS)
    music, background = play_tune(rng, Sampler(FLUID)), db_to_amplitude(BACKGROUND_DB)
    scenes = (
        (clean_speech,),
        (music,),
        (generate_waterfall(rng),),
        (over_music, background * music),
        (in_noise, background * generate_waterfall(rng)),
    )
    clip = np.zeros(seconds_to_samples(len(scenes) * SCENE_S))
    for index, stems in enumerate(scenes):
        for samples in stems:
            add_at_time(clip, index * SCENE_S, apply_fades(samples, 0.02, 0.08))
    with replacing(arguments.out) as temporary:
        temporary.write_bytes(encode_samples(clip * db_to_amplitude(LEVEL_DBFS), OPUS).getvalue())


if __name__ == "__main__":
    main()
