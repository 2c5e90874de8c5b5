"""`rtclf-tools resynthesize IN --seconds N --out OUT.wav`: model a steady sound and sustain it."""

import argparse
import math
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile

from rtclf.atomic import check_overwrite, replacing
from rtclf.chain.constants import RATE_HZ
from rtclf.outputs.plot import is_plot_file
from rtclf.sources.files import read_chunks
from rtclf.sources.names import STANDARD_INPUT

from ..oscillator.plot import plot_comparison
from ..oscillator.resynthesis import count_output_samples, measure_voicing, resynthesize
from ..oscillator.segment import MAX_DURATION_S
from ..oscillator.spectra import compute_power_spectrum, compute_spectrum_error_db
from .options import add_seed_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", metavar="IN", help="a recording that holds a steady sound")
    parser.add_argument("--start", metavar="S", type=float, default=0.0, help="where it begins (default: 0)")
    parser.add_argument("--end", metavar="S", type=float, help="where it ends (default: with the recording)")
    parser.add_argument("--seconds", metavar="N", type=float, required=True, help="how long to sustain it")
    parser.add_argument("--out", metavar="OUT.wav", type=Path, required=True, help="the sustained sound")
    parser.add_argument("--plot", metavar="OUT.png", type=Path, help="draw it beside the original")
    parser.add_argument("--force", action="store_true", help="replace existing output files")
    add_seed_option(parser)


def run(arguments: argparse.Namespace) -> None:
    count_output_samples(arguments.seconds)
    _check_outputs(arguments)
    with ExitStack() as stack:  # both are written, or neither
        audio_path = stack.enter_context(replacing(arguments.out))
        plot_path = stack.enter_context(replacing(arguments.plot)) if arguments.plot else None
        segment = _read_segment(arguments.recording, arguments.start, arguments.end)
        voicing = measure_voicing(segment)
        print(f"SNR {voicing.snr_db_:.1f} dB, lambda {voicing.regularisation_:.2g}")
        resynthesis = resynthesize(segment, arguments.seconds, np.random.default_rng(arguments.seed))
        samples = resynthesis.samples
        with open(audio_path, "wb") as file:
            # Floats, because the noise may peak above a segment that was recorded near full scale.
            soundfile.write(file, samples, RATE_HZ, "FLOAT", format="WAV")
        if plot_path:
            plot_comparison(segment, resynthesis).savefig(plot_path, format="png", dpi=90)

    if resynthesis.pitch_hz is None:
        print("no steady pitch: shaped noise only")
    else:
        noise_fraction = np.sum(resynthesis.noise**2) / np.sum(samples**2)
        print(
            f"oscillator at {resynthesis.pitch_hz:.1f} Hz, "
            f"and shaped noise with {noise_fraction:.1%} of the power"
        )
    error_db = compute_spectrum_error_db(compute_power_spectrum(segment), compute_power_spectrum(samples))
    print(f"spectrum within {error_db:.1f} dB rms of the original's, in third octaves")


def _check_outputs(arguments: argparse.Namespace) -> None:
    inputs = [0 if arguments.recording == STANDARD_INPUT else arguments.recording]
    for option, path, suffix in (("--out", arguments.out, ".wav"), ("--plot", arguments.plot, ".png")):
        if path and path.suffix.lower() != suffix:
            raise ValueError(f"{option} must end in {suffix}, got {path}")
    check_overwrite(arguments.out, "audio", None, inputs=inputs, force=arguments.force)
    if arguments.plot:
        check_overwrite(arguments.plot, "a plot", is_plot_file, inputs=inputs, force=arguments.force)


def _read_segment(recording: str, start_s: float, end_s: float | None) -> np.ndarray:
    """Decode no further than the segment's end, and keep nothing from before its start."""
    if not 0 <= start_s * RATE_HZ < math.inf:
        raise ValueError(f"--start must be at least 0 and finite, got {start_s:g}")
    if end_s is not None and not start_s < end_s <= start_s + MAX_DURATION_S:
        raise ValueError(f"--end must be after --start, by at most {MAX_DURATION_S:g} s, got {end_s:g}")
    start_index = round(start_s * RATE_HZ)
    max_samples = round(MAX_DURATION_S * RATE_HZ)
    end_index = start_index + (max_samples + 1 if end_s is None else round((end_s - start_s) * RATE_HZ))
    parts, position = [], 0
    for chunk in read_chunks(recording):
        if position + len(chunk) > start_index:
            parts.append(chunk[max(start_index - position, 0) : end_index - position])
        position += len(chunk)
        if position >= end_index:
            break
    if position <= start_index or (end_s is not None and position < end_index):
        raise ValueError(f"the segment runs past the end of the recording, at {position / RATE_HZ:g} s")
    if end_s is None and position >= end_index:
        raise ValueError(
            f"a segment may last {MAX_DURATION_S:g} s at most: choose one with --start and --end"
        )
    return np.concatenate(parts)
