"""The table of synthetic audio: each category's class, duration, manifest kind and generator."""

from collections.abc import Callable
from typing import NamedTuple

from numpy.random import Generator

from . import crowds, impacts, instruments, singing, songs, speech, steady, tones, vocalizations, wind
from .signals import Waveform
from .sources import Sources

ClipGenerator = Callable[[Generator, float, Sources], Waveform]


class Category(NamedTuple):
    class_name: str
    name: str
    minutes: int
    kind: str
    generator: ClipGenerator | None  # None gives transcoded excerpts of the corpus, with their own kinds


def _ignore_sources(generator: Callable[[Generator, float], Waveform]) -> ClipGenerator:
    return lambda rng, duration_s, _: generator(rng, duration_s)


CATEGORIES = (
    Category("music", "piano", 4, "solo-instrument", _ignore_sources(instruments.generate_piano)),
    Category("music", "guitar", 4, "solo-instrument", _ignore_sources(instruments.generate_guitar)),
    Category("music", "soloist", 8, "solo-instrument", _ignore_sources(instruments.generate_soloist)),
    Category("music", "folk", 5, "folk", _ignore_sources(instruments.generate_folk)),
    Category("music", "chamber", 3, "classical-chamber", _ignore_sources(instruments.generate_chamber)),
    Category("music", "jazz", 4, "jazz", _ignore_sources(instruments.generate_jazz)),
    Category("music", "band", 4, "rock", _ignore_sources(instruments.generate_band)),
    Category("music", "beat", 3, "hip-hop", _ignore_sources(instruments.generate_beat)),
    Category("music", "percussion", 2, "drums", _ignore_sources(instruments.generate_percussion)),
    Category("music", "singer", 11, "acappella+vocal", singing.generate_solo_singer),
    Category("music", "choir", 2, "choir+vocal", singing.generate_choir),
    Category("music", "pop", 13, "pop+vocal", songs.generate_pop_song),
    Category("music", "rock", 9, "rock+vocal", songs.generate_rock_song),
    Category("music", "acoustic", 11, "folk+vocal", songs.generate_acoustic_song),
    Category("music", "overdub", 8, "pop+vocal", songs.generate_overdub),
    Category("music", "rap", 9, "rap+vocal", songs.generate_rap_song),
    Category("music", "coded", 9, "", None),
    Category("speech", "lively", 10, "lively", speech.generate_lively_speech),
    Category("speech", "subdued", 7, "subdued", speech.generate_subdued_speech),
    Category("speech", "high", 6, "high-pitched", speech.generate_high_speech),
    Category("speech", "shouted", 5, "shouted", speech.generate_shouted_speech),
    Category("speech", "whispered", 6, "whispered", speech.generate_whispered_speech),
    Category("speech", "conversation", 6, "conversation-multispeaker", speech.generate_conversation),
    Category("speech", "coded", 6, "", None),
    Category("noise", "babble", 7, "babble", crowds.generate_babble),
    Category("noise", "cafe", 10, "babble", crowds.generate_cafe),
    Category("noise", "laughter", 9, "human", vocalizations.generate_laughter),
    Category("noise", "sobbing", 2, "human", vocalizations.generate_sobbing),
    Category("noise", "breathing", 3, "human", vocalizations.generate_breathing),
    Category("noise", "animal", 3, "animal", vocalizations.generate_animal_calls),
    Category("noise", "kitchen", 2, "domestic", _ignore_sources(impacts.generate_kitchen)),
    Category("noise", "office", 5, "office", _ignore_sources(impacts.generate_office)),
    Category("noise", "footsteps", 3, "impact", _ignore_sources(impacts.generate_footsteps)),
    Category("noise", "knocks", 2, "impact", _ignore_sources(impacts.generate_knocks)),
    Category("noise", "traffic", 6, "traffic", _ignore_sources(steady.generate_traffic)),
    Category("noise", "cabin", 3, "vehicle", _ignore_sources(steady.generate_car_cabin)),
    Category("noise", "appliance", 3, "machine", _ignore_sources(steady.generate_appliance)),
    Category("noise", "hum", 7, "hum", _ignore_sources(steady.mains_hum)),
    Category("noise", "coloured", 2, "coloured", _ignore_sources(steady.generate_coloured_noise)),
    Category("noise", "wind", 6, "wind", _ignore_sources(wind.generate_microphone_wind)),
    Category("noise", "blowing", 2, "wind", _ignore_sources(wind.generate_blowing)),
    Category("noise", "gusts", 6, "wind-ambient", _ignore_sources(wind.generate_ambient_wind)),
    Category("noise", "siren", 4, "alarm", _ignore_sources(tones.generate_siren)),
    Category("noise", "bell", 4, "alarm", _ignore_sources(tones.generate_bell)),
    Category("noise", "beeps", 3, "alarm", _ignore_sources(tones.generate_beeps)),
    Category("noise", "telephone", 3, "alarm", _ignore_sources(tones.generate_telephone_tone)),
    Category("noise", "tone", 2, "tone", _ignore_sources(tones.generate_calibration_tone)),
    Category("noise", "coded", 6, "", None),
)
