"""`rtclf-tools benchmark`: time every interface beside the baseline."""

import argparse
import os
import platform
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from llvmlite.binding import get_host_cpu_name
from tqdm import tqdm

from rtclf.chain.constants import RATE_HZ
from rtclf.cli.demo import CLIP_PATH
from rtclf.messages import describe_error
from rtclf.model.serialization import load_model
from rtclf.sources.files import read_chunks

from ..benchmark import files, library, live, processes, stages
from ..benchmark.context import LONG_S, BenchmarkContext
from ..benchmark.timing import Row
from ..data.decoding import find_audible_blocks
from ..data.signal_ops import Samples
from ..tables import add_report_arguments, format_markdown_table, open_report_writer

BUSY_PERCENT = 20
REPORT_PATTERN = r'.*; python [\d.]+\w*, numba |\{\n "model": .*\n "quick": '


def _measure_cortex_m7(context: BenchmarkContext) -> Iterator[Row]:
    from ..benchmark.device import measure_cortex_m7  # no other measurement needs the emulator

    cost = measure_cortex_m7(context.model, context.make_audio(context.select_size(3, 1)))
    yield Row("Cortex-M7, a second of audio", cost.instructions_per_s / 1e6, "M instructions", 10.0)
    yield Row("Cortex-M7, the worst 24-sample block", cost.max_block_instructions, "instructions", 250_000)
    yield Row("Cortex-M7, code and parameters", cost.code_and_parameter_bytes / 1000, "kB", 192.0)
    yield Row("Cortex-M7, state", cost.state_bytes / 1000, "kB")


MEASUREMENTS: dict[str, Callable[[BenchmarkContext], Iterator[Row]]] = {
    "whole": library.measure_whole,
    "kates": library.measure_kates,
    "chunks": library.measure_chunks,
    "rates": library.measure_rates,
    "avx2": processes.measure_avx2,
    "silero": library.measure_silero,
    "silence": library.measure_silence,
    "front-end": library.measure_front_end,
    "segments": library.measure_segments,
    "utterances": library.measure_utterances,
    "files": files.measure_files,
    "table": files.measure_table,
    "split": files.measure_split,
    "outputs": files.measure_outputs,
    "osc": files.measure_osc,
    "plot": files.measure_plot,
    "jobs": processes.measure_jobs,
    "memory": processes.measure_memory,
    "start": processes.measure_start,
    "first-run": processes.measure_first_run,
    "listen": live.measure_listen,
    "callback": live.measure_callback,
    "latency": live.measure_latency,
    "stages": stages.measure_stages,
    "cortex-m7": _measure_cortex_m7,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", choices=MEASUREMENTS, metavar="NAME", help=", ".join(MEASUREMENTS))
    add("--quick", action="store_true", help="less audio and fewer rounds, for rough figures")
    add(
        "--audio",
        metavar="FILE",
        type=Path,
        default=CLIP_PATH,
        help="the sound to time on (default: the demo's)",
    )
    add("--model", default="default", help="default, kates or a model file")
    add_report_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    load_model(arguments.model)
    samples = _read_audio(arguments.audio)
    with (
        open_report_writer(arguments, REPORT_PATTERN, [arguments.audio, arguments.model]) as write_report,
        tempfile.TemporaryDirectory(prefix="rtclf-") as directory,
    ):
        context = BenchmarkContext(arguments.model, samples, Path(directory), arguments.quick)
        busy_percent = psutil.cpu_percent(interval=0.5)
        rows: list[Row] = []
        with tqdm(dict.fromkeys(arguments.only or MEASUREMENTS), leave=False, disable=None) as names:
            for name in names:
                names.set_description(name)
                rows += _run_measurement(name, context)
        environment = _describe_environment(context) | {"busy_percent_before": busy_percent}
        results = [asdict(row) | {"met": row.is_met} for row in rows]
        write_report(environment | {"rows": results}, _format_text_report(environment, rows))


def _read_audio(path: Path) -> Samples:
    """Read at most about LONG_S, which is all that a measurement uses."""
    chunks, sample_count = [], 0
    for chunk in read_chunks(path):
        chunks.append(chunk)
        sample_count += len(chunk)
        if sample_count >= LONG_S * RATE_HZ:
            break
    if sample_count < RATE_HZ or not find_audible_blocks(np.concatenate(chunks)[: 5 * RATE_HZ]).any():
        raise ValueError(f"--audio must last at least 1 s and have sound in its first 5 s, got {path}")
    return np.concatenate(chunks)


def _run_measurement(name: str, context: BenchmarkContext) -> Iterator[Row]:
    try:
        yield from MEASUREMENTS[name](context)
    except (OSError, ValueError) as error:  # a missing microphone or head must not cost the other rows
        yield Row(name, None, note=describe_error(error))


def _describe_environment(context: BenchmarkContext) -> dict[str, Any]:
    return {
        "model": context.model,
        "quick": context.is_quick,
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} × {get_host_cpu_name()}",
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("numba", "av", "soxr")},
        "yardstick_us_per_s": 1e6 * context.get_baseline_factor(),
    }


def _format_number(value: float, digit_count: int = 3) -> str:
    if abs(value) >= 100:
        return f"{value:.0f}"
    return np.format_float_positional(float(value), digit_count, fractional=False, trim="-")


def _format_row(row: Row) -> list[str]:
    factor = "" if row.real_time_factor is None else _format_number(row.real_time_factor, 2)
    value = "not measured" if row.value is None else f"{_format_number(row.value)} {row.unit}".strip()
    return [row.name, factor, value, row.note]


def _format_text_report(environment: dict[str, Any], rows: Sequence[Row]) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in environment["versions"].items())
    heading = (
        f"{environment['machine']}; {versions}.\n"
        f"The baseline took {environment['yardstick_us_per_s']:.0f} µs per second of audio."
    )
    if environment["busy_percent_before"] > BUSY_PERCENT:
        heading += "\nThe machine was not idle, which affects whole-process and live measurements most."
    if environment["quick"]:
        heading += "\nA quick run: the results are rough, and those for an hour are scaled up from a minute."
    table = format_markdown_table(("Interface", "Real-time factor", "Cost", "Note"), map(_format_row, rows))
    return f"{heading}\n\n{table}"
