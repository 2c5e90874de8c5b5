"""Accuracy of tags: the shipped ones on a corpus with kinds, and any on labelled files."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from rtclf.chain.constants import FRAME_S, RATE_HZ
from rtclf.classifier import Classifier
from rtclf.model.spec import Model

from .. import metrics
from ..data.corpus import Corpus, Recording
from ..data.decoding import SkippedFileLog, decode_files
from ..data.labels import Label, ListedFile
from ..data.rooms import apply_rir
from ..data.signal_ops import Samples
from ..metrics import FloatArray
from .clips import at_level, draw_excerpts, is_dry, is_vocal, mix_speech, select_recordings
from .hard_cases import select_rooms
from .scoring import Metrics, split_chunks

logger = logging.getLogger("rtclf")

MIN_REVERBERANT_RT60_S = 0.6
POOLING_FRAMES = round(1.0 / FRAME_S)
# For each noise tag: its manifest kinds, and the kinds of noise that resemble it.
NOISE_TAG_KINDS = {
    "babble": (("babble",), ("applause", "human", "baby", "water", "nature", "traffic")),
    "traffic": (("traffic", "vehicle"), ("machine", "domestic", "weather", "water", "wind", "wind-ambient")),
    "wind": (("wind", "wind-ambient"), ("traffic", "vehicle", "machine", "weather", "water")),
    "alarm": (("alarm",), ("animal", "baby", "domestic", "machine", "impact")),
}


def get_tag_names(model: Model) -> tuple[str, ...]:
    """Return the model's tags; none if it has no tag head."""
    return model.tags.tags if model.tags else ()


def get_output_names(model: Model) -> list[str]:
    """Return the case-folded names of the columns of `compute_frame_scores`: the tags, then the classes."""
    return [name.casefold() for name in (*get_tag_names(model), *model.classes)]


def compute_frame_scores(classifier: Classifier, samples: Samples) -> FloatArray:
    """Classify a new stream; return each tag's probability and each class's share, as (frames, outputs)."""
    classifier.reset()
    has_tags = bool(get_tag_names(classifier.model))
    parts = map(classifier.process, split_chunks(samples))
    return np.concatenate([np.hstack([x.tag_probability, x.share] if has_tags else [x.share]) for x in parts])


def compute_clip_scores(model: Model, clips: Iterable[Samples]) -> FloatArray:
    """Return the maximum of each output's 1 s moving average in each clip, as (clips, outputs)."""
    classifier = Classifier(RATE_HZ, model=model)
    scores = []
    for samples in clips:
        frames = compute_frame_scores(classifier, samples)
        window = min(POOLING_FRAMES, len(frames))
        scores.append(uniform_filter1d(frames, window, axis=0, mode="constant").max(axis=0).clip(0, 1))
    return np.array(scores)


def _select_examples(corpus: Corpus, tag: str) -> tuple[list[Recording], list[list[Recording]]]:
    """Return a shipped tag's positive recordings, and its negatives in pools that get equal weight."""
    speech = select_recordings(corpus, "speech")
    instrumental = select_recordings(corpus, "music", lambda kind: bool(kind) and "+" not in kind)
    if tag == "singing":
        return select_recordings(corpus, "music", is_vocal), [instrumental, speech]
    if tag == "reverberation":
        dry_speech = select_recordings(corpus, "speech", is_dry)
        return dry_speech, [dry_speech]
    kinds, similar_kinds = NOISE_TAG_KINDS.get(tag, ((), ()))
    pools = [select_recordings(corpus, "noise", [kind]) for kind in similar_kinds]
    pools += {"babble": [speech], "alarm": [instrumental]}.get(tag, [])
    return select_recordings(corpus, "noise", kinds), pools


def score_shipped_tags(
    model: Model, corpus: Corpus, rirs: Sequence[Samples], rng: Generator, count: int
) -> list[Metrics]:
    """Score `count` positive clips against as many of similar sounds, for each tag that the corpus allows."""
    rows = []
    for column, tag in enumerate(get_tag_names(model)):
        positives, pools = _select_examples(corpus, tag)
        pools = [pool for pool in pools if pool]
        rooms = select_rooms(rirs, rng, MIN_REVERBERANT_RT60_S) if tag == "reverberation" else None
        if not positives or not pools or rooms == []:
            continue
        clips = draw_excerpts(positives, rng, count)
        if rooms:
            clips = [at_level(apply_rir(x, rooms[index % len(rooms)])) for index, x in enumerate(clips)]
        clips += [x for pool in pools for x in draw_excerpts(pool, rng, -(-count // len(pools)))]
        is_positive = np.arange(len(clips)) < count
        row = {"tag": tag, "groups": min(count, len({each.group for each in positives}))}
        row |= metrics.compute_detection_metrics(compute_clip_scores(model, clips)[:, column], is_positive)
        if tag in NOISE_TAG_KINDS and (
            speech := draw_excerpts(select_recordings(corpus, "speech"), rng, len(clips))
        ):
            scores = compute_clip_scores(model, map(mix_speech, speech, clips))
            row["auc_under_speech"] = metrics.compute_auc(scores[:, column], is_positive)
        rows.append(row)
    return rows


def match_outputs(model: Model, label_names: Iterable[str]) -> dict[str, int]:
    """Return the output column of each case-folded label name that is a tag or class of the model."""
    names = {name.casefold() for name in label_names}
    outputs = get_output_names(model)
    return {name: outputs.index(name) for name in outputs if name in names}


def score_listed_files(model: Model, files: Sequence[ListedFile]) -> Metrics:
    """Score each label that the model has against all other files, and the top label of each file."""
    columns = match_outputs(model, (file.label for file in files))
    if not columns:
        expected = ", ".join(get_output_names(model))
        raise ValueError(f"no label is a tag or class of the model ({expected}), got {files[0].label!r}")
    if unknown := sorted({file.label for file in files if file.label.casefold() not in columns}):
        logger.info("labels that the model lacks count as negative examples: %s", ", ".join(unknown))
    skipped = SkippedFileLog()
    audio = decode_files(list(dict.fromkeys(file.path for file in files)), skipped, FRAME_S)
    skipped.log()
    if not audio:
        raise ValueError("none of the listed files is a usable recording")
    scores = compute_clip_scores(model, audio.values())[:, list(columns.values())]
    groups = {(file.path, file.label.casefold()): file.group for file in files}
    is_positive = np.array([[(path, name) in groups for name in columns] for path in audio])
    rows = [
        {"tag": name, "groups": len({groups[path, name] for path in audio if (path, name) in groups})}
        | metrics.compute_detection_metrics(scores[:, index], is_positive[:, index])
        for index, name in enumerate(columns)
    ]
    is_top_correct = is_positive[np.arange(len(scores)), scores.argmax(axis=1)][is_positive.any(axis=1)]
    top_tag = metrics.compute_percentage(is_top_correct) if len(columns) > 1 else None
    return {"files": len(audio), "top_tag": top_tag, "tags": rows}


def score_labelled_frames(
    model: Model, recordings: Sequence[tuple[Samples, list[Label]]], columns: dict[str, int]
) -> list[Metrics]:
    """Score the outputs of `match_outputs` in every frame. Each recording is a group."""
    classifier = Classifier(RATE_HZ, model=model)
    scores = [
        compute_frame_scores(classifier, samples)[:, list(columns.values())] for samples, _ in recordings
    ]
    rows = []
    for index, name in enumerate(columns):
        masks = [
            metrics.is_inside(
                (np.arange(len(frames)) + 0.5) * FRAME_S,
                [(label.start_s, label.end_s) for label in labels if label.name.casefold() == name],
            )
            for frames, (_, labels) in zip(scores, recordings, strict=True)
        ]
        probability = np.concatenate([frames[:, index] for frames in scores])
        row = {"tag": name, "groups": sum(bool(mask.any()) for mask in masks)}
        rows.append(row | metrics.compute_detection_metrics(probability, np.concatenate(masks)))
    return rows
