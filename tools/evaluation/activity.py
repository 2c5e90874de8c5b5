"""Speech activity: accuracy on 10 ms cells of labelled recordings, and the rejection of other sound."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from tqdm import tqdm

from rtclf.chain.constants import FRAME_SAMPLES, RATE_HZ
from rtclf.classifier import Classifier
from rtclf.model.spec import Model

from .. import metrics, silero
from ..data.corpus import Corpus
from ..data.signal_ops import Samples, compute_rms
from ..metrics import THRESHOLD, FloatArray, Mask
from .clips import at_level, draw_excerpts, draw_recordings, is_vocal, select_recordings
from .hard_cases import MAX_EVENT_SPEECH_S, draw_events, generate_floor
from .scoring import CHUNK_SAMPLES, Metrics, check_classes, split_chunks

CELL_SAMPLES = 160
CELL_S = CELL_SAMPLES / RATE_HZ
MIN_PAUSE_CELLS = 30  # before an onset that counts
MIN_MIXTURE_COUNT = 48  # few recordings are each mixed several times, so that no single background decides
SONG_SAMPLES = 15 * RATE_HZ
BACKGROUND_CLASSES = ("music", "noise")


class Detector(NamedTuple):
    """`detect` takes the chunks of a new stream, and returns one speech probability per `hop_samples`."""

    name: str
    hop_samples: int
    detect: Callable[[Iterable[Samples]], FloatArray]


@dataclass(frozen=True, eq=False)
class SpeechRecording:
    """Mono 16 kHz `samples`, with the start and end of each interval of speech as (n, 2)."""

    set_name: str
    samples: Samples = field(repr=False)
    intervals_s: NDArray[np.float64] = field(repr=False)


def make_detectors(model: Model, silero_vad: silero.SileroVad | None = None) -> list[Detector]:
    """Return the model's detector, which without an activity head is its speech share, and then Silero."""
    classifier = Classifier(RATE_HZ, model=model)
    has_head = model.activity is not None
    if not has_head:
        check_classes(model, ["speech"])

    def detect_speech(chunks: Iterable[Samples]) -> FloatArray:
        classifier.reset()
        parts = map(classifier.process, chunks)
        if has_head:
            return np.concatenate([part.speech_probability.copy() for part in parts])
        return np.concatenate([part.share[:, model.classes.index("speech")].copy() for part in parts])

    detectors = [Detector("rtclf" if has_head else "rtclf, speech share", FRAME_SAMPLES, detect_speech)]
    if silero_vad:
        detectors.append(Detector(silero_vad.name, silero.HOP_SAMPLES, silero_vad.process_chunks))
    return detectors


def resample_to_cells(probability: FloatArray, hop_samples: int, cell_count: int) -> FloatArray:
    """Give each cell the newest output whose input had ended by the cell's end, or 0 before the first."""
    return np.pad(probability, (1, 0))[np.arange(1, cell_count + 1) * CELL_SAMPLES // hop_samples]


def measure_onset_delays_s(probability: FloatArray, is_speech: Mask) -> list[float]:
    """Return the time from each onset after a pause until `probability` exceeds THRESHOLD, or infinity."""
    delays_s, previous_end = [], 0
    for start, end in metrics.find_runs(is_speech):
        if start - previous_end >= MIN_PAUSE_CELLS:
            is_detected = probability[start:end] > THRESHOLD
            delays_s.append(float(is_detected.argmax() + 1) * CELL_S if is_detected.any() else np.inf)
        previous_end = end
    return delays_s


def _add_background(recording: SpeechRecording, background: Samples, gain: float) -> Iterator[Samples]:
    for index, chunk in enumerate(split_chunks(recording.samples)):
        yield chunk + gain * np.resize(np.roll(background, -index * CHUNK_SAMPLES), len(chunk))


def _compute_speech_rms(recording: SpeechRecording, is_speech: Mask) -> float:
    """Return the RMS of the labelled speech, or of the whole recording if it has none."""
    cells = recording.samples[: len(is_speech) * CELL_SAMPLES].reshape(-1, CELL_SAMPLES)
    energies = np.einsum("ij,ij->i", cells, cells)[is_speech if is_speech.any() else slice(None)]
    return float(np.sqrt(energies.sum(dtype=float) / max(1, len(energies) * CELL_SAMPLES)))


def score_activity(
    detectors: Sequence[Detector],
    recordings: Sequence[SpeechRecording],
    backgrounds: Corpus | None,
    rng: Generator,
) -> list[Metrics]:
    """Return a row for each set and detector. With several sets, the set `mean` averages their AUCs.

    Args:
        backgrounds: Its music and its noise are looped under each recording, at the RMS of the speech.
    """
    repeat_count = -(-MIN_MIXTURE_COUNT // max(1, len(recordings)))
    excerpts = {
        name: iter(draw_recordings(candidates, rng, repeat_count * len(recordings)))
        for name in BACKGROUND_CLASSES
        if backgrounds and (candidates := select_recordings(backgrounds, name))
    }
    # By set and detector, then by background class or "": each stream's probabilities and labels.
    cells: dict[tuple[str, str], dict[str, list[tuple[FloatArray, Mask]]]] = {}
    for recording in tqdm(recordings, "speech activity", leave=False, unit="file", disable=None):
        cell_count = len(recording.samples) // CELL_SAMPLES
        is_speech = metrics.is_inside((np.arange(cell_count) + 0.5) * CELL_S, recording.intervals_s)
        speech_rms = _compute_speech_rms(recording, is_speech) if excerpts else 0.0
        mixtures: list[tuple[str, Samples | None]] = [("", None)]
        for name, sources in excerpts.items():
            for source in (next(sources) for _ in range(repeat_count)):
                sample_count = min(len(source.samples), len(recording.samples), CHUNK_SAMPLES)
                mixtures.append((name, draw_excerpts([source], rng, 1, sample_count)[0]))
        for name, background in mixtures:
            for detector in detectors:
                if background is None:
                    chunks = split_chunks(recording.samples)
                else:
                    chunks = _add_background(recording, background, speech_rms / compute_rms(background))
                probability = resample_to_cells(detector.detect(chunks), detector.hop_samples, cell_count)
                streams = cells.setdefault((recording.set_name, detector.name), {}).setdefault(name, [])
                streams.append((probability, is_speech))
    rows = [
        {"set": key[0], "detector": key[1], **_summarize_cells(streams)} for key, streams in cells.items()
    ]
    if len(rows) > len(detectors):
        rows += [_average_sets(rows, detector.name) for detector in detectors]
    return rows


def _summarize_cells(streams: dict[str, list[tuple[FloatArray, Mask]]]) -> Metrics:
    pooled = {
        name: [np.concatenate(arrays) for arrays in zip(*pairs, strict=True)]
        for name, pairs in streams.items()
    }
    probability, is_speech = pooled.pop("")
    delays_s = [delay_s for stream in streams[""] for delay_s in measure_onset_delays_s(*stream)]
    return {
        "minutes": len(is_speech) * CELL_S / 60,
        **metrics.compute_detection_metrics(probability, is_speech),
        **{f"auc_in_{name}": metrics.compute_auc(*arrays) for name, arrays in pooled.items()},
        "onset_delay_s": metrics.summarize_latencies(delays_s)["median_s"],
    }


def _average_sets(rows: Sequence[Metrics], detector_name: str) -> Metrics:
    rows = [row for row in rows if row["detector"] == detector_name]
    aucs = {
        key: [row[key] for row in rows if row[key] is not None] for key in rows[0] if key.startswith("auc")
    }
    means = {key: float(np.mean(values)) if values else None for key, values in aucs.items()}
    return {"set": "mean", "detector": detector_name, **means}


def draw_speech_recordings(corpus: Corpus, rng: Generator, count: int) -> list[SpeechRecording]:
    """Draw at most `count` recordings that have speech times, and add a floor and 1 s of it at each end."""
    labelled = [each for each in select_recordings(corpus, "speech") if each.speech_intervals_s is not None]
    recordings = []
    for recording in draw_recordings(labelled, rng, min(count, len(labelled))):
        recording = recording.crop_samples(0, CHUNK_SAMPLES)
        samples = np.pad(at_level(recording.samples), RATE_HZ)
        assert recording.speech_intervals_s is not None
        samples += generate_floor(rng, len(samples))
        recordings.append(SpeechRecording("all", samples, recording.speech_intervals_s + 1))
    return recordings


def score_rejection(
    detectors: Sequence[Detector], corpus: Corpus, rng: Generator, count: int
) -> list[Metrics]:
    """Return the percentage of events, and of time in songs, that each detector does not call speech."""
    events = draw_events(corpus, rng, 4 * count)
    songs = draw_excerpts(select_recordings(corpus, "music", is_vocal), rng, count, SONG_SAMPLES)
    rows = []
    for name, hop_samples, detect in detectors if events or songs else []:
        speech_s = np.array([(detect([x]) > THRESHOLD).sum() * hop_samples / RATE_HZ for x in events])
        rows.append(
            {
                "detector": name,
                "events": len(events),
                "events_rejected": metrics.compute_percentage(speech_s < MAX_EVENT_SPEECH_S),
                "song_groups": len({each.group for each in select_recordings(corpus, "music", is_vocal)}),
                "song_time_rejected": metrics.compute_percentage([detect([x]) <= THRESHOLD for x in songs]),
            }
        )
    return rows
