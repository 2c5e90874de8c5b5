"""The accuracy that gain, rooms, telephone lines and codecs cost."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator

from rtclf.chain.constants import RATE_HZ
from rtclf.model.spec import Model

from .. import metrics
from ..data.codecs import make_mp3_codec, transcode_samples
from ..data.degradations import add_noise_floor, apply_telephone_band, clip_peaks
from ..data.rooms import apply_rir, simulate_rir
from ..data.signal_ops import Samples, choose_option, db_to_amplitude
from .clips import Clip, at_level, select_single_class_clips
from .scoring import Metrics, get_targets_db, predict_clips, predict_levels

SWEEP_DBFS = (-60.0, -50.0, -40.0, -30.0, -20.0, -12.0, -6.0)
SWEEP_CLIP_COUNT = 300
SIMULATED_RT60_S = 0.6
OVERDRIVE_DB = 20.0
NOISE_FLOOR_DB = -30.0
MP3_KILOBITS_PER_S = 24


class Condition(NamedTuple):
    name: str
    degrade: Callable[[Samples], Samples]
    rate_hz: int = RATE_HZ


def sweep_gain(model: Model, clips: Sequence[Clip]) -> list[Metrics]:
    """Return how far the clips' estimates at each of SWEEP_DBFS are from those at the benchmark's level."""
    signals = [clip.render() for clip in clips[:: max(1, len(clips) // SWEEP_CLIP_COUNT)]]
    reference_db = predict_levels(model, signals).clip_db
    rows = []
    for level_dbfs in SWEEP_DBFS:
        clip_db = predict_levels(model, (at_level(samples, level_dbfs) for samples in signals)).clip_db
        shift_db = np.abs(clip_db - reference_db)
        rows.append(
            {"level_dbfs": level_dbfs, "mean_db": float(shift_db.mean()), "most_db": float(shift_db.max())}
        )
    return rows


def score_conditions(
    model: Model, clips: Sequence[Clip], rirs: Sequence[Samples], rng: Generator
) -> list[Metrics]:
    """Return `single` under each condition, and the points that it lost against clean clips."""
    clips = select_single_class_clips(clips)
    target_db = get_targets_db(model, clips)
    rows: list[Metrics] = []
    for name, degrade, rate_hz in make_conditions(rirs, rng) if clips else []:
        clip_db = predict_levels(model, (degrade(clip.render()) for clip in clips), rate_hz).clip_db
        rows.append(
            {"condition": name, "single": metrics.compute_ranking_metrics(clip_db, target_db)["single"]}
        )
    return [row | {"lost": rows[0]["single"] - row["single"]} for row in rows]


def score_music_against_speech(model: Model, clips: Sequence[Clip]) -> float | None:
    """Return the percentage of speech and music clips whose own class ranks above the other of the two."""
    pair = ("speech", "music")
    if not set(pair) <= set(model.classes):
        return None
    clips = [clip for clip in select_single_class_clips(clips) if clip.strong.class_name in pair]
    columns = [model.classes.index(name) for name in pair]
    predictions, target_db = predict_clips(model, clips)
    return metrics.compute_ranking_metrics(predictions.clip_db[:, columns], target_db[:, columns])["single"]


def simulate_test_rirs(rng: Generator, rt60_s: float) -> list[Samples]:
    """Return RIRs with an ideal tail, which training does not use, and a DRR of 0 dB."""
    return [simulate_rir(rng, rt60_s, 0.0, is_ideal=True) for _ in range(8)]


def make_conditions(measured_rirs: Sequence[Samples], rng: Generator) -> list[Condition]:
    """Return the clean condition, and then the degradations. Without `measured_rirs`, rooms are simulated."""
    rirs = measured_rirs or simulate_test_rirs(rng, SIMULATED_RT60_S)
    room = f"{len(rirs)} recorded responses" if measured_rirs else f"simulated, RT60 {SIMULATED_RT60_S} s"
    mp3 = make_mp3_codec(1000 * MP3_KILOBITS_PER_S)
    return [
        Condition("clean", lambda x: x),
        Condition(f"room, {room}", lambda x: at_level(apply_rir(x, choose_option(rng, rirs)))),
        Condition("telephone band, 300 to 3400 Hz", lambda x: at_level(apply_telephone_band(x))),
        Condition("8 kHz input", lambda x: soxr.resample(x, RATE_HZ, 8000), 8000),
        Condition(
            f"clipping, {OVERDRIVE_DB:g} dB of gain", lambda x: clip_peaks(x * db_to_amplitude(OVERDRIVE_DB))
        ),
        Condition(
            f"white noise floor at {NOISE_FLOOR_DB:g} dB", lambda x: add_noise_floor(rng, x, NOISE_FLOOR_DB)
        ),
        Condition(f"MP3 at {MP3_KILOBITS_PER_S} kb/s", lambda x: transcode_samples(x, mp3)),
    ]
