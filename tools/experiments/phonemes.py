"""The oscillator on real speech: SNR and λ and the resynthesis error, by type of excitation."""

from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from rtclf.chain.constants import RATE_HZ
from rtclf.sources.files import read_chunks
from rtclf.sources.names import AUDIO_SUFFIXES

from ..benchmark.timing import cpu_clock
from ..data.decoding import SkippedFileLog, find_files
from ..oscillator import measure_voicing, resynthesize
from ..oscillator.pitch import track_pitch
from ..oscillator.segment import filter_voice_band
from ..oscillator.spectra import compute_power_spectrum, compute_spectrum_error_db
from ..oscillator.speech_segments import CATEGORIES, SEGMENT_SAMPLES, find_segments
from .context import ExperimentContext
from .statistics import summarise_rows

SUSTAIN_S = 2.0
# Limits for "kept": a voice holds its pitch and level in every window, and a fricative its spectrum.
VOICE_LIMITS = {"pitch_error_percent": 3.0, "level_error_db": 3.0}
LIMITS = {"voiced": VOICE_LIMITS, "mixed": {"spectrum_error_db": 3.0}, "unvoiced": {"spectrum_error_db": 3.0}}


def run(context: ExperimentContext) -> dict:
    assert context.data_directory is not None
    segments = _draw_segments(context, context.data_directory / "speech")
    with threadpool_limits(1):
        rows = {
            category: [_measure_segment(segment, context.rng) for segment in segments[category]]
            for category in CATEGORIES
        }
    results = {}
    (axes,) = context.add_figure("phonemes")
    for category, measured in rows.items():
        kept = [
            all(row.get(name, np.inf) <= limit for name, limit in LIMITS[category].items())
            for row in measured
        ]
        results[category] = {
            "speakers": len(measured),
            "refused": sum("spectrum_error_db" not in row for row in measured),
            "with_oscillator": sum("pitch_error_percent" in row for row in measured),
            "kept": sum(kept),
            **summarise_rows(measured),
        }
        snrs_db, factors = ([row[name] for row in measured] for name in ("snr_db", "regularisation"))
        axes.semilogy(snrs_db, factors, "o", markersize=4, label=category)
    axes.set(xlabel="estimated SNR (dB)", ylabel="λ")
    axes.legend()
    return results


def _draw_segments(context: ExperimentContext, directory: Path) -> dict[str, list[np.ndarray]]:
    """Draw one segment per category and speaker. A speaker is a subdirectory, or a top-level file."""
    speakers: dict[str, list[Path]] = {}
    for path in find_files(directory, SkippedFileLog()):
        if path.suffix.lower() in AUDIO_SUFFIXES:
            speakers.setdefault(path.relative_to(directory).parts[0], []).append(path)
    segments: dict[str, list[np.ndarray]] = {category: [] for category in CATEGORIES}
    for speaker in context.rng.permutation(list(speakers))[: context.select(50, 3)]:
        speech = _read_first_samples(speakers[speaker], context.select(30, 8) * RATE_HZ)
        for category, starts in find_segments(speech).items():
            if len(starts):
                segments[category].append(speech[context.rng.choice(starts) :][:SEGMENT_SAMPLES])
    if not any(segments.values()):
        raise ValueError(f"{directory} holds no recording with a steady speech sound")
    return segments


def _read_first_samples(paths: list[Path], samples: int) -> np.ndarray:
    chunks, count = [], 0
    for chunk in (chunk for path in paths for chunk in read_chunks(path)):
        chunks.append(chunk)
        count += len(chunk)
        if count >= samples:
            break
    return np.concatenate(chunks)[:samples]


def _measure_segment(segment: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    """A segment that cannot be resynthesised has only its SNR and λ."""
    voicing = measure_voicing(segment)
    row = {"snr_db": voicing.snr_db_, "regularisation": voicing.regularisation_}
    start_s = cpu_clock()
    try:
        resynthesis = resynthesize(segment, SUSTAIN_S, rng)
    except ValueError:
        return row
    row["times_real_time_with_fitting"] = SUSTAIN_S / (cpu_clock() - start_s)
    row["spectrum_error_db"] = compute_spectrum_error_db(
        compute_power_spectrum(segment), compute_power_spectrum(resynthesis.samples)
    )
    if resynthesis.oscillator is not None:
        original, resynthesised = track_pitch(filter_voice_band(segment)), track_pitch(resynthesis.samples)
        voice_hz = track_pitch(resynthesis.voiced).pitch_hz
        row["pitch_error_percent"] = 100 * np.abs(voice_hz / np.median(original.pitch_hz) - 1).max()
        row["level_error_db"] = np.abs(resynthesised.level_db - 20 * np.log10(segment.std())).max()
        start_s = cpu_clock()
        resynthesis.oscillator.run(len(resynthesis.voiced))
        row["free_run_times_real_time"] = SUSTAIN_S / (cpu_clock() - start_s)
    return row
