"""Kinds of sound that a classifier tends to give the wrong causal scene."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import FRAME_S, RATE_HZ
from rtclf.model.spec import Model

from .. import metrics
from ..data.codecs import GSM, MU_LAW, transcode_samples
from ..data.corpus import Corpus, Recording
from ..data.degradations import apply_telephone_band, generate_noise_floor
from ..data.rooms import apply_rir
from ..data.signal_ops import Samples, choose_option, db_to_amplitude, seconds_to_samples
from .clips import (
    CLIP_SAMPLES,
    EVENT_KINDS,
    at_level,
    draw_excerpts,
    draw_recordings,
    is_dry,
    is_vocal,
    mix_speech,
    select_recordings,
)
from .robustness import simulate_test_rirs
from .scoring import Metrics, classify_clips

CASE_SAMPLES = 8 * RATE_HZ
SETTLING_S = 4.0
SHORT_CLIP_SAMPLES = 2 * RATE_HZ
WEAK_MUSIC_DB = -10.0
FLOOR_DBFS = -65.0
MAX_EVENT_SPEECH_S = 0.25
MIN_LARGE_RT60_S = 1.0
SIMULATED_RT60_S = 1.2
SPEECH_SCENES = ("speech", "speech_in_noise", "speech_in_music")


def generate_floor(rng: Generator, sample_count: int, level_dbfs: float = FLOOR_DBFS) -> Samples:
    """Return low-pass noise, as a quiet room and a microphone give."""
    return generate_noise_floor(rng, sample_count, pole=0.7) * db_to_amplitude(level_dbfs)


def draw_events(corpus: Corpus, rng: Generator, count: int) -> list[Samples]:
    """Draw at most `count` 5 s clips of EVENT_KINDS over a floor. A short event is padded, not looped."""
    recordings = select_recordings(corpus, "noise", EVENT_KINDS)
    events = []
    for recording in draw_recordings(recordings, rng, min(count, len(recordings))):
        (samples,) = draw_excerpts([recording], rng, 1, min(CLIP_SAMPLES, len(recording.samples)))
        events.append(np.pad(samples, (0, CLIP_SAMPLES - len(samples))) + generate_floor(rng, CLIP_SAMPLES))
    return events


def estimate_rt60_s(rir: Samples) -> float:
    """Extrapolate the decay of the backward-integrated energy from −5 to −25 dB, after the direct sound."""
    energy = np.cumsum(rir[np.argmax(np.abs(rir)) + seconds_to_samples(0.005) :][::-1].astype(float) ** 2)
    start, end = np.searchsorted(energy, energy[-1:].sum() * 10 ** np.array([-2.5, -0.5]))
    return float(3 * (end - start) / RATE_HZ)


def select_rooms(measured_rirs: Sequence[Samples], rng: Generator, min_rt60_s: float) -> list[Samples]:
    """Return the RIRs with an RT60 of at least `min_rt60_s`, or simulated ones if none are given."""
    rirs = measured_rirs or simulate_test_rirs(rng, SIMULATED_RT60_S)
    return [rir for rir in rirs if estimate_rt60_s(rir) >= min_rt60_s]


def score_hard_cases(
    model: Model, corpus: Corpus, rirs: Sequence[Samples], rng: Generator, count: int
) -> list[Metrics]:
    """Return the percentage of `count` clips with a correct scene, for each case that the corpus allows."""
    if not set(SPEECH_SCENES) <= set(model.scene_names):
        return []

    def match_scenes(clips: Iterable[Samples], names: Sequence[str]) -> Iterator[metrics.Mask]:
        indices = [model.scene_names.index(name) for name in names]
        return (np.isin(estimates.scene, indices) for estimates in classify_clips(model, clips))

    def match_final_scenes(clips: Iterable[Samples], *names: str) -> list[bool]:
        return [mask[-round(SETTLING_S / FRAME_S) :].mean() > 0.5 for mask in match_scenes(clips, names)]

    def draw(recordings: Sequence[Recording], sample_count: int = CASE_SAMPLES) -> list[Samples]:
        return draw_excerpts(recordings, rng, count, sample_count)

    talkers, music = select_recordings(corpus, "speech", is_dry), select_recordings(corpus, "music")
    events, songs = draw_events(corpus, rng, 4 * count), draw(select_recordings(corpus, "music", is_vocal))
    hold_music = [at_level(apply_telephone_band(samples)) for samples in draw(music)]
    rooms = select_rooms(rirs, rng, MIN_LARGE_RT60_S)
    in_rooms = (at_level(apply_rir(x, choose_option(rng, rooms))) for x in (draw(talkers) if rooms else []))
    music_entries = (
        speech
        + np.pad(at_level(background, 0.0) * speech.std() * db_to_amplitude(WEAK_MUSIC_DB), (CASE_SAMPLES, 0))
        for speech, background in zip(draw(talkers, 2 * CASE_SAMPLES), draw(music), strict=False)
    )
    backgrounds = draw(music + select_recordings(corpus, "noise"), SHORT_CLIP_SAMPLES)
    short_mixtures = map(mix_speech, draw(talkers, SHORT_CLIP_SAMPLES), backgrounds)
    results = {
        "a cough, laugh, cry or animal call is no speech": [
            mask.sum() * FRAME_S < MAX_EVENT_SPEECH_S for mask in match_scenes(events, SPEECH_SCENES)
        ],
        "a song is music": match_final_scenes(songs, "music"),
        "hold music through µ-law is music": match_final_scenes(
            (transcode_samples(x, MU_LAW) for x in hold_music), "music"
        ),
        "hold music through GSM is music": match_final_scenes(
            (transcode_samples(x, GSM) for x in hold_music), "music"
        ),
        "a talker in a large room never gets a mixed scene": [
            not mask.any() for mask in match_scenes(in_rooms, SPEECH_SCENES[1:])
        ],
        "music that enters 10 dB under talk is noticed": match_final_scenes(music_entries, "speech_in_music"),
        "2 s of speech at 0 dB end in a mixed scene": [
            mask[-1] for mask in match_scenes(short_mixtures, SPEECH_SCENES[1:])
        ],
    }
    return [
        {"case": name, "clips": len(hits), "correct": metrics.compute_percentage(hits)}
        for name, hits in results.items()
        if hits
    ]
