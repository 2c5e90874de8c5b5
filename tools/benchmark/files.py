"""The cost of the `rtclf` command on files. It runs in this process, since start-up has its own row."""

import io
import shutil
import socket
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, redirect_stderr
from functools import partial
from pathlib import Path

from rtclf.chain.constants import RATE_HZ
from rtclf.classifier import Classifier
from rtclf.cli import main
from rtclf.outputs.osc import OscWriter
from rtclf.sources.files import read_chunks

from .context import FILE_RATES_HZ, HOUR_S, LONG_S, LOOP_S, BenchmarkContext
from .timing import Job, Row, measure_min_seconds

RECORD_FORMATS = {"csv": "CSV", "jsonl": "JSON Lines"}
SEGMENT_FORMATS = ("audacity", "textgrid", "rttm", "segments")
TABLE_CLIP_S = 3


def _make_command_job(context: BenchmarkContext, command: str, source: Path, *options: object) -> Job:
    def run_command() -> None:
        with (
            tempfile.TemporaryDirectory(dir=context.directory) as directory,
            redirect_stderr(io.StringIO()) as messages,
        ):
            output = Path(directory, "output")
            status = main([command, *map(str, (source, "--model", context.model, "--out", output, *options))])
        if status > 128:
            raise KeyboardInterrupt
        if status:
            raise OSError(messages.getvalue().strip())

    return run_command


def _decode_files(paths: Iterable[Path]) -> None:
    for path in paths:
        deque(read_chunks(path), 0)


def _compare_with_decoding(
    name: str, job: Job, paths: list[Path], duration_s: float, round_count: int, scale: float = 1.0
) -> Row:
    """Return the time of `job` on `duration_s` of audio, times `scale`, beside that of decoding `paths`."""
    min_s = measure_min_seconds({"job": job, "decode": partial(_decode_files, paths)}, round_count)
    note = f"decoding and resampling alone: {min_s['decode'] * scale:.2f} s"
    return Row(name, min_s["job"] * scale, "s", note=note, real_time_factor=min_s["job"] / duration_s)


def measure_files(context: BenchmarkContext) -> Iterator[Row]:
    duration_s = context.select_size(HOUR_S, LOOP_S)
    for suffix, rate_hz in FILE_RATES_HZ.items():
        path = context.make_file(suffix, duration_s)
        name = f"`rtclf classify`, an hour of {rate_hz / 1000:g} kHz {suffix.upper()} to a summary"
        round_count = context.select_size(5 if suffix == "wav" else 2, 2)
        job = _make_command_job(context, "classify", path)
        yield _compare_with_decoding(name, job, [path], duration_s, round_count, HOUR_S / duration_s)


def measure_table(context: BenchmarkContext) -> Iterator[Row]:
    directory = Path(tempfile.mkdtemp(dir=context.directory))
    paths = [directory / f"{index}.wav" for index in range(context.select_size(2000, 20))]
    for path in paths:
        shutil.copy(context.make_file("wav", TABLE_CLIP_S), path)
    name = f"`--format table`, {len(paths)} WAV files of {TABLE_CLIP_S} s"
    job = _make_command_job(context, "classify", directory, "--format", "table", "--jobs", 1)
    yield _compare_with_decoding(name, job, paths, len(paths) * TABLE_CLIP_S, 2)


def measure_split(context: BenchmarkContext) -> Iterator[Row]:
    duration_s = context.select_size(LONG_S, LOOP_S)
    path = context.make_file("wav", duration_s)
    name = f"`rtclf split`, {duration_s // 60} min of 16 kHz WAV"
    yield _compare_with_decoding(name, _make_command_job(context, "split", path), [path], duration_s, 3)


def measure_outputs(context: BenchmarkContext) -> Iterator[Row]:
    duration_s = context.select_size(HOUR_S, LOOP_S)
    path = context.make_file("wav", duration_s)
    formats = ("summary", *RECORD_FORMATS, *SEGMENT_FORMATS)
    jobs = {name: _make_command_job(context, "classify", path, "--format", name) for name in formats}
    min_s = measure_min_seconds(jobs, context.select_size(3, 2))
    for name, label in RECORD_FORMATS.items():
        extra_s = (min_s[name] - min_s["summary"]) * HOUR_S / duration_s
        yield Row(f"an hour to {label}", extra_s, "s more than a summary", 2.0)
    for name in SEGMENT_FORMATS:
        yield Row(f"an hour to `--format {name}`", min_s[name] / min_s["summary"], "times a summary", 1.1)


def measure_osc(context: BenchmarkContext) -> Iterator[Row]:
    """The command paces OSC in real time, so this calls the writer directly, once per frame."""
    duration_s = 5
    estimates = Classifier(RATE_HZ, model=context.model).process(context.make_audio(duration_s))
    frames = [estimates[index : index + 1] for index in range(len(estimates))]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        with closing(OscWriter(*receiver.getsockname())) as writer:
            jobs = {"osc": lambda: deque(map(writer.write_estimates, frames), 0)}
            min_s = measure_min_seconds(jobs, context.select_size(10, 2))
    yield Row("`--osc`, to the loopback", 100 * min_s["osc"] / duration_s, "% of a core")


def measure_plot(context: BenchmarkContext) -> Iterator[Row]:
    """Drawing takes as long for a minute as for an hour, so a quick run cannot scale its time up."""
    path = context.make_file("wav", context.select_size(HOUR_S, LOOP_S))
    job = _make_command_job(context, "classify", path, "--plot", context.directory / "plot.png")
    name = f"`--plot` of {'a minute' if context.is_quick else 'an hour'}, classifying included"
    yield Row(name, measure_min_seconds({"plot": job}, context.select_size(2, 1))["plot"], "s", 5.0)
