"""The cost of each interface of the library, and of Silero VAD."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numba
import numpy as np
import soxr
from llvmlite.binding import get_host_cpu_features

import rtclf
from rtclf.chain.constants import BLOCK_SAMPLES, RATE_HZ

from ..data.signal_ops import Samples, db_to_amplitude
from ..silero import SileroVad
from .context import LONG_S, LOOP_S, BenchmarkContext
from .timing import BASELINE_FRAME_SAMPLES, Job, Row

CLIP_S = 5
MAX_TIMING_NOISE = 1.05
MAX_SEGMENTING_RATIO = 1.15
QUIET_GAINS_DB = (-60, -200, -400, -760)


def _select_target(avx2: float, avx512: float) -> float:
    """Return the budget for the instruction set that Numba compiles for."""
    features = numba.config.CPU_FEATURES
    return (
        avx512
        if "+avx512f" in (get_host_cpu_features().flatten() if features is None else features)
        else avx2
    )


def _split_samples(samples: Samples, chunk_samples: int) -> list[Samples]:
    return [samples[start : start + chunk_samples] for start in range(0, len(samples), chunk_samples)]


def _make_stream_job(
    processor: "rtclf.Classifier | rtclf.FrontEnd",
    samples: Samples,
    chunk_samples: int = 0,
    rate_hz: int = RATE_HZ,
) -> tuple[Job, float]:
    chunks = _split_samples(samples, chunk_samples or len(samples))

    def process_stream() -> None:
        processor.reset()
        for chunk in chunks:
            processor.process(chunk)

    return process_stream, len(samples) / rate_hz


def measure_whole(context: BenchmarkContext) -> Iterator[Row]:
    long_s = context.select_size(LONG_S, LOOP_S)
    classifier = rtclf.Classifier(RATE_HZ, model=context.model)
    clips = _split_samples(context.make_audio(LOOP_S), CLIP_S * RATE_HZ)

    def process_clips() -> None:
        for clip in clips:
            classifier.reset()
            classifier.process(clip)

    jobs = {
        f"`process`, whole recordings of {CLIP_S} s": (process_clips, LOOP_S),
        f"`process`, a whole recording of {long_s // 60} min": _make_stream_job(
            classifier, context.make_audio(long_s)
        ),
    }
    for row in context.measure_jobs(jobs):
        yield replace(row, target=_select_target(1.0, 0.65))


def measure_kates(context: BenchmarkContext) -> Iterator[Row]:
    samples = context.make_audio(context.select_size(LONG_S, LOOP_S))
    job = _make_stream_job(rtclf.Classifier(RATE_HZ, model="kates"), samples)
    (row,) = context.measure_jobs({"`process`, a whole recording with `kates`": job})
    yield replace(row, target=_select_target(0.5, 0.35))


def measure_chunks(context: BenchmarkContext) -> Iterator[Row]:
    classifier = rtclf.Classifier(RATE_HZ, model=context.model)
    samples = context.make_audio(context.select_size(LOOP_S, 10))
    chunks, blocks = context.measure_jobs(
        {
            "`process`, 30 ms chunks": _make_stream_job(classifier, samples, BASELINE_FRAME_SAMPLES),
            "`process`, 24-sample blocks from Python": _make_stream_job(classifier, samples, BLOCK_SAMPLES),
        }
    )
    yield replace(chunks, target=_select_target(1.7, 1.3))
    yield replace(blocks, target=7.0)


def measure_rates(context: BenchmarkContext) -> Iterator[Row]:
    for rate_hz in (44_100, 48_000):
        samples, classifier = (
            context.make_audio(LOOP_S, rate_hz),
            rtclf.Classifier(rate_hz, model=context.model),
        )
        row, resampling = context.measure_jobs(
            {
                f"`process`, a whole recording at {rate_hz / 1000:g} kHz": _make_stream_job(
                    classifier, samples, 0, rate_hz
                ),
                "soxr": (partial(soxr.resample, samples, rate_hz, RATE_HZ), LOOP_S),
            }
        )
        target = (resampling.value or 0) + _select_target(1.15, 0.8)
        yield replace(row, target=target, note=f"soxr alone: {resampling.value:.2f}")


def measure_silence(context: BenchmarkContext) -> Iterator[Row]:
    """Subnormal numbers are slow on many processors. They come from faint input and decaying averages."""
    classifier = rtclf.Classifier(RATE_HZ, model=context.model)
    samples = context.make_audio(60 * context.select_size(3, 1))
    inputs = [samples, np.pad(samples[:RATE_HZ], (0, len(samples) - RATE_HZ))]
    inputs += [samples * db_to_amplitude(gain_db) for gain_db in QUIET_GAINS_DB]
    rows = context.measure_jobs(
        {str(index): _make_stream_job(classifier, x) for index, x in enumerate(inputs)}
    )
    sound, silence, *quiet = (row.value or np.nan for row in rows)
    yield Row("digital silence", silence / sound, "times sound", MAX_TIMING_NOISE)
    note = f"the slowest gain of {', '.join(map(str, QUIET_GAINS_DB))} dB"
    yield Row("very quiet input", max(quiet) / sound, "times sound", MAX_TIMING_NOISE, note)


def measure_front_end(context: BenchmarkContext) -> Iterator[Row]:
    job = _make_stream_job(rtclf.FrontEnd(RATE_HZ, model=context.model), context.make_audio(LOOP_S))
    yield from context.measure_jobs({"`FrontEnd.process`, a whole recording": job})


def measure_segments(context: BenchmarkContext) -> Iterator[Row]:
    duration_s = context.select_size(LONG_S, LOOP_S)
    samples, model = context.make_audio(duration_s), rtclf.load_model(context.model)
    for function in (rtclf.segment_scenes, rtclf.segment_speech):
        jobs = {
            f"`{each.__name__}`": partial(each, samples, sample_rate=RATE_HZ, model=model)
            for each in (rtclf.classify, function)
        }
        reference, row = context.measure_jobs({name: (job, duration_s) for name, job in jobs.items()}, 10)
        assert reference.value and row.value
        note = f"{row.value / reference.value:.2f} times `classify`"
        yield replace(row, target=MAX_SEGMENTING_RATIO * reference.value, note=note)


def measure_utterances(context: BenchmarkContext) -> Iterator[Row]:
    chunks = _split_samples(context.make_audio(LOOP_S), BASELINE_FRAME_SAMPLES)
    model = rtclf.load_model(context.model)

    def detect_utterances() -> None:
        deque(rtclf.iter_utterances(chunks, RATE_HZ, model=model), 0)

    yield from context.measure_jobs({"`iter_utterances`, 30 ms chunks": (detect_utterances, LOOP_S)}, 10)


def measure_silero(context: BenchmarkContext) -> Iterator[Row]:
    silero_vad, duration_s = SileroVad(), context.select_size(LOOP_S, 10)
    samples = context.make_audio(duration_s)
    jobs: dict[str, Job] = {
        f"{silero_vad.name}, a whole recording": partial(silero_vad.process_chunks, [samples]),
        f"{silero_vad.name}, 32 ms chunks": partial(silero_vad.process_frames, samples),
    }
    yield from context.measure_jobs({name: (job, duration_s) for name, job in jobs.items()}, 10)
