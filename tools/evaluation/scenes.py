"""The outputs that steer a hearing aid: the speech-to-background ratio and the causal scene."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rtclf.chain.constants import FRAME_S, FRAME_SAMPLES, RATE_HZ
from rtclf.classifier import Classifier
from rtclf.model.spec import Model

from .. import metrics
from ..data.corpus import Corpus
from ..data.signal_ops import Samples, choose_option
from .clips import Clip, at_level, draw_excerpts, mix_speech, select_recordings, sources_by_class
from .scoring import STEADY_STATE_FRAMES, Metrics, classify_clips
from .uncertainty import compute_calibration_metrics

RATIOS_DB = (-10.0, -5.0, 0.0, 5.0, 10.0, 15.0, 20.0)
BABBLE_RATIOS_DB = (-5.0, 0.0, 10.0)
BABBLE_TALKER_COUNT = 8
CLIPS_PER_RATIO = 200
SEQUENCE_SCENE_COUNT = 360
SCENE_DURATIONS_S = (10.0, 30.0)
SPEECH_IN_BACKGROUND_DB = (0.0, 10.0)
QUIET_DBFS = -75.0
SETTLING_S = 4.0


def score_ratios(model: Model, clips: Sequence[Clip], rng: Generator) -> list[Metrics]:
    """Return the error of the speech-to-background ratio, for the same excerpts at each of RATIOS_DB."""
    sources = sources_by_class(clips)
    speech, backgrounds = sources.pop("speech", []), list(sources.values())
    pairs = [
        (
            choose_option(rng, speech).excerpt(),
            choose_option(rng, backgrounds[index % len(backgrounds)]).excerpt(),
        )
        for index in range(min(CLIPS_PER_RATIO, len(clips)) if speech and backgrounds else 0)
    ]
    return _score_pairs(model, pairs, RATIOS_DB)


def score_babble_ratios(model: Model, corpus: Corpus, rng: Generator, count: int) -> list[Metrics]:
    """Return the same for `count` excerpts of speech in recorded babble, and in a sum of other talkers."""
    talkers = select_recordings(corpus, "speech")
    speech = draw_excerpts(talkers, rng, count)
    backgrounds = {"recorded": draw_excerpts(select_recordings(corpus, "noise", ["babble"]), rng, count)}
    if min(count, len({talker.group for talker in talkers})) > BABBLE_TALKER_COUNT:
        # Consecutive excerpts come from different groups.
        backgrounds[f"{BABBLE_TALKER_COUNT} talkers"] = [
            np.sum([speech[index - offset - 1] for offset in range(BABBLE_TALKER_COUNT)], axis=0)
            for index in range(count)
        ]
    return [
        {"babble": name, **row}
        for name, babble in backgrounds.items()
        for row in _score_pairs(model, list(zip(speech, babble, strict=False)), BABBLE_RATIOS_DB)
    ]


def _score_pairs(
    model: Model, pairs: Sequence[tuple[Samples, Samples]], ratios_db: Sequence[float]
) -> list[Metrics]:
    rows = []
    for ratio_db in ratios_db if pairs else []:
        mixtures = (mix_speech(*pair, ratio_db) for pair in pairs)
        estimates = [each[-STEADY_STATE_FRAMES:] for each in classify_clips(model, mixtures)]
        error_db = np.array([each.speech_to_background_db for each in estimates]) - ratio_db
        sigma_db = np.array([each.speech_to_background_sigma_db for each in estimates])
        calibration = compute_calibration_metrics(error_db, sigma_db)
        rows.append({"ratio_db": ratio_db, "bias_db": float(error_db.mean()), **calibration})
    return rows


class SceneTrial(NamedTuple):
    """The classifier's scene indices during one scene of a sequence, and just before it."""

    expected: int
    previous: int
    actual: NDArray[np.integer]


def generate_scene_sequence(
    scene_names: Sequence[str], clips: Sequence[Clip], rng: Generator
) -> Iterator[tuple[int, Samples]]:
    """Yield the index of a scene and its samples, a whole number of frames. No scene follows itself."""
    sources = sources_by_class(clips)
    classes_by_scene = {
        index: [] if index == 0 else [name] if name in sources else name.split("_in_")
        for index, name in enumerate(scene_names)
    }
    candidates = [index for index, names in classes_by_scene.items() if set(names) <= set(sources)]
    scene = None
    for _ in range(min(SEQUENCE_SCENE_COUNT, len(clips))):
        scene = int(rng.choice([index for index in candidates if index != scene]))
        sample_count = round(rng.uniform(*SCENE_DURATIONS_S) / FRAME_S) * FRAME_SAMPLES
        match [choose_option(rng, sources[name]).excerpt(sample_count) for name in classes_by_scene[scene]]:
            case [samples]:
                yield scene, at_level(samples)
            case [speech, background]:
                yield scene, mix_speech(speech, background, rng.uniform(*SPEECH_IN_BACKGROUND_DB))
            case _:
                yield scene, at_level(choose_option(rng, clips).render(sample_count), QUIET_DBFS)


def score_scene_sequence(model: Model, clips: Sequence[Clip], rng: Generator) -> list[Metrics]:
    """Run one stream through a sequence of scenes; return a row for all, then one for each scene."""
    classifier = Classifier(RATE_HZ, model=model)
    trials: list[SceneTrial] = []
    for scene, samples in generate_scene_sequence(model.scene_names, clips, rng):
        trials.append(
            SceneTrial(scene, int(trials[-1].actual[-1]) if trials else 0, classifier.process(samples).scene)
        )
    rows = [{"scene": "all", **compute_scene_metrics(trials)}]
    for index, name in enumerate(model.scene_names):
        if scene_trials := [trial for trial in trials if trial.expected == index]:
            rows.append({"scene": name, **compute_scene_metrics(scene_trials)})
    return rows


def compute_scene_metrics(trials: Sequence[SceneTrial]) -> Metrics:
    """Return accuracy after SETTLING_S, switch rates and latencies.

    Only the first switch to the expected scene is correct. Every other one is false, including an
    intermediate scene and the return from an error.
    """
    settling_frames = round(SETTLING_S / FRAME_S)
    false_count = late_count = 0
    for expected, previous, actual in trials:
        has_correct_switch = previous != expected and bool((actual == expected).any())
        false_count += int(np.count_nonzero(np.diff(actual, prepend=previous))) - has_correct_switch
        late_count += int(np.count_nonzero(np.diff(actual[settling_frames:])))
    masks = [trial.actual == trial.expected for trial in trials]
    minutes = sum(map(len, masks)) * FRAME_S / 60
    return {
        "minutes": minutes,
        "right": metrics.compute_percentage(np.concatenate([mask[settling_frames:] for mask in masks])),
        "needless_per_minute": false_count / minutes,
        "late_per_minute": late_count / minutes,
        **metrics.summarize_latencies([metrics.compute_latency_s(mask) for mask in masks]),
    }
