"""Accuracy of `segment_scenes` and `segment_speech` on spliced recordings."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.random import Generator

import rtclf
from rtclf.chain.constants import RATE_HZ
from rtclf.model.spec import Model

from .. import metrics
from ..data.corpus import Corpus, Recording
from ..data.signal_ops import Samples, seconds_to_samples
from ..metrics import Mask
from .activity import CELL_S, CELL_SAMPLES, SONG_SAMPLES
from .clips import at_level, draw_excerpts, draw_recordings, is_dry, is_vocal, select_recordings
from .hard_cases import generate_floor
from .scoring import CHUNK_SAMPLES, Metrics

PIECE_COUNT = 6
PIECE_DURATIONS_S = (8.0, 16.0)
PIECE_LEVELS_DBFS = (-34.0, -20.0)
TOLERANCE_S = 0.5
TALK_S, JINGLE_S = 8.0, 1.5
WORD_DURATIONS_S = (0.3, 0.6)
WORD_RANGE_DB = 30.0  # a word ends where its level is this far below the recording's loud cells
WORD_PAUSE_CELLS = 15
WORD_START_S, WORD_TAIL_S, WORD_MARGIN_S = 4.0, 2.0, 0.25
ROOM_LEVELS_DBFS = (-70.0, -50.0)


def count_boundaries(actual: Mask, expected: Mask) -> tuple[int, int, int]:
    """Return the hit, actual and expected counts of the starts and ends in masks of 10 ms cells."""
    hit_count = actual_count = expected_count = 0
    for direction in (1, -1):
        actual_cells, expected_cells = (
            np.flatnonzero(np.diff(x.astype(int)) == direction) for x in (actual, expected)
        )
        # Expected boundaries of one kind are seconds apart, so none of the actual ones can hit two.
        hit_count += int(
            (np.abs(expected_cells[:, None] - actual_cells) * CELL_S <= TOLERANCE_S).any(axis=1).sum()
        )
        actual_count += len(actual_cells)
        expected_count += len(expected_cells)
    return hit_count, actual_count, expected_count


def find_words(samples: Samples) -> Iterator[Samples]:
    """Yield the bursts of WORD_DURATIONS_S that have a pause on either side."""
    cells = samples[: min(len(samples), CHUNK_SAMPLES) // CELL_SAMPLES * CELL_SAMPLES].reshape(
        -1, CELL_SAMPLES
    )
    power = cells.var(axis=1)
    is_loud = power > np.percentile(power, 99) * 10 ** (-WORD_RANGE_DB / 10)
    pauses = [(start, end) for start, end in metrics.find_runs(~is_loud) if end - start >= WORD_PAUSE_CELLS]
    for (_, start), (end, _) in pairwise(pauses):
        # The level test leaves out breaths and clicks.
        if (
            WORD_DURATIONS_S[0] <= (end - start) * CELL_S <= WORD_DURATIONS_S[1]
            and power[start:end].mean() > power.mean()
        ):
            yield cells[start:end].ravel()


def _segment_classes(model: Model, samples: Samples) -> dict[str, Mask]:
    """Return the cells in which a scene segment has speech, and those in which one has music."""
    segments = rtclf.segment_scenes(samples, sample_rate=RATE_HZ, model=model)
    times_s = (np.arange(len(samples) // CELL_SAMPLES) + 0.5) * CELL_S
    return {
        name: metrics.is_inside(times_s, [each[:2] for each in segments if name in each.label.split("_in_")])
        for name in ("speech", "music")
    }


def _score_programmes(
    model: Model, recordings: dict[str, list[Recording]], rng: Generator, count: int
) -> Metrics:
    boundary_counts, cell_counts = np.zeros(3, int), np.zeros(3, int)
    sources = {
        name: iter(draw_recordings(each, rng, count * PIECE_COUNT)) for name, each in recordings.items()
    }
    for programme_index in range(count):
        names = [("speech", "music")[(programme_index + index) % 2] for index in range(PIECE_COUNT)]
        lengths = [round(rng.uniform(*PIECE_DURATIONS_S) / CELL_S) for _ in names]
        pieces = [
            at_level(
                draw_excerpts([next(sources[name])], rng, 1, length * CELL_SAMPLES)[0],
                rng.uniform(*PIECE_LEVELS_DBFS),
            )
            for name, length in zip(names, lengths, strict=True)
        ]
        for name, actual in _segment_classes(model, np.concatenate(pieces)).items():
            expected = np.repeat(np.array(names) == name, lengths)
            boundary_counts += count_boundaries(actual, expected)
            cell_counts += [(actual & expected).sum(), actual.sum(), expected.sum()]
    return {
        "boundary_f1": metrics.compute_f1(*boundary_counts.tolist()),
        "frame_f1": metrics.compute_f1(*cell_counts.tolist()),
    }


def is_word_segmented(model: Model, word: Samples, room_dbfs: float, rng: Generator) -> bool:
    """Return whether the word gets exactly one speech segment, with margins from 0 to WORD_MARGIN_S."""
    samples = np.pad(at_level(word), (seconds_to_samples(WORD_START_S), seconds_to_samples(WORD_TAIL_S)))
    samples += generate_floor(rng, len(samples), room_dbfs)
    segments = rtclf.segment_speech(samples, sample_rate=RATE_HZ, model=model)
    end_s = WORD_START_S + len(word) / RATE_HZ
    return len(segments) == 1 and all(
        0 <= margin_s <= WORD_MARGIN_S
        for margin_s in (WORD_START_S - segments[0].start_s, segments[0].end_s - end_s)
    )


def _score_words(model: Model, talkers: Sequence[Recording], rng: Generator, count: int) -> Metrics:
    recordings = draw_recordings(talkers, rng, min(len(talkers), 4 * count))
    ranked = [(rank, word) for each in recordings for rank, word in enumerate(find_words(each.samples))]
    words = [word for _, word in sorted(ranked, key=lambda pair: pair[0])[:count]]  # from many talkers
    return {"words": len(words)} | {
        f"words_in_room_{-level_dbfs:g}": metrics.compute_percentage(
            [is_word_segmented(model, word, level_dbfs, rng) for word in words]
        )
        for level_dbfs in ROOM_LEVELS_DBFS
    }


def score_segments(model: Model, corpus: Corpus, rng: Generator, count: int) -> Metrics:
    """Return F1 on spliced speech and music, and the percentages of correct jingles, songs and words."""
    talkers, music = select_recordings(corpus, "speech", is_dry), select_recordings(corpus, "music")
    if not talkers or not music:
        return {}
    results = _score_programmes(model, {"speech": talkers, "music": music}, rng, max(1, count // 3))
    talks = [draw_excerpts(talkers, rng, count, seconds_to_samples(TALK_S)) for _ in range(2)]
    jingles = draw_excerpts(music, rng, count, seconds_to_samples(JINGLE_S))
    jingle_cells = slice(round(TALK_S / CELL_S), round((TALK_S + JINGLE_S) / CELL_S))
    jingle_hits = []
    for pieces in zip(talks[0], jingles, talks[1], strict=True):
        masks = _segment_classes(model, np.concatenate(pieces))
        jingle_hits.append((masks["music"] & ~masks["speech"])[jingle_cells].mean() > 0.5)
    songs = draw_excerpts(select_recordings(corpus, "music", is_vocal), rng, count, SONG_SAMPLES)
    results["jingles"] = metrics.compute_percentage(jingle_hits)
    results["songs_without_speech"] = metrics.compute_percentage(
        [not _segment_classes(model, song)["speech"].any() for song in songs]
    )
    if model.activity is not None:
        results |= _score_words(model, talkers, rng, count)
    return results
