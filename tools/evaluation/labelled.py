"""Evaluate a directory of recordings with label files beside them."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import FRAME_S, RATE_HZ
from rtclf.model.spec import Model

from ..data.corpus import Corpus
from ..data.decoding import SkippedFileLog, decode_files
from ..data.labels import read_labels
from ..silero import SileroVad
from .activity import SpeechRecording, make_detectors, score_activity
from .hard_cases import SPEECH_SCENES
from .scoring import Metrics
from .tags import get_output_names, match_outputs, score_labelled_frames

logger = logging.getLogger("rtclf")

MAX_SET_COUNT = 8
NON_SPEECH_NAMES = (
    "quiet",
    "silence",
    "sil",
    "sp",
    "pause",
    "noenergy",
    "non-speech",
    "nonspeech",
    "no speech",
    "no_speech",
    "non_speech",
    "music",
    "noise",
)


def select_speech_names(model: Model, names: Collection[str]) -> set[str]:
    """Return which of the case-folded label `names` mean speech.

    These are SPEECH_SCENES if any is present. Otherwise the labels are taken for speakers or transcripts,
    except for the model's tags and classes and NON_SPEECH_NAMES.
    """
    if speech_names := set(SPEECH_SCENES) & set(names):
        return speech_names
    speech_names = set(names) - {*get_output_names(model), *NON_SPEECH_NAMES}
    if speech_names:
        examples = ", ".join(map(repr, sorted(speech_names)[:5]))
        logger.info(
            "no label is named speech, so %d other name(s) count as speech: %s", len(speech_names), examples
        )
    return speech_names


def score_labelled_recordings(
    model: Model,
    directory: Path,
    paths: Sequence[Path],
    backgrounds: Corpus | None,
    silero_vad: SileroVad | None,
    rng: Generator,
) -> Metrics:
    """Score speech activity, and each tag or other class that a label names.

    Each subdirectory of `directory` is a set, unless there are more than MAX_SET_COUNT.
    """
    skipped = SkippedFileLog()
    audio = decode_files(paths, skipped, FRAME_S)
    skipped.log()
    if not audio:
        raise ValueError(f"{directory} holds no usable recording with labels")
    labels = {path: read_labels(path, len(samples) / RATE_HZ) for path, samples in audio.items()}
    names = {label.name.casefold() for each in labels.values() for label in each}
    speech_names = select_speech_names(model, names)
    columns = match_outputs(model, names - speech_names)
    results: Metrics = {"files": len(audio)}
    if speech_names or not columns:
        set_names = {path: (*path.parent.relative_to(directory).parts, "all")[0] for path in audio}
        is_pooled = len(set(set_names.values())) > MAX_SET_COUNT
        recordings = [
            SpeechRecording(
                "all" if is_pooled else set_names[path],
                samples,
                np.array([(x.start_s, x.end_s) for x in labels[path] if x.name.casefold() in speech_names]),
            )
            for path, samples in audio.items()
        ]
        results["activity"] = score_activity(make_detectors(model, silero_vad), recordings, backgrounds, rng)
    if columns:
        results["tags"] = score_labelled_frames(
            model, [(audio[path], labels[path]) for path in audio], columns
        )
    return results
