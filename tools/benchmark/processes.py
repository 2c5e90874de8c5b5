"""Measurements that need a child process: start-up, compilation, another CPU model, memory and --jobs."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Iterator
from functools import partial

import psutil
from llvmlite.binding import get_host_cpu_features

from rtclf.chain.constants import RATE_HZ
from rtclf.model.cost import describe_model
from rtclf.model.serialization import load_model

from .context import LOOP_S, BenchmarkContext
from .timing import Row, convert_to_pcm, measure_min_seconds, run_python

ARCHIVE_FILE_COUNT = 24
# Numba adds the host's own features unless they are given.
AVX2_ENVIRONMENT = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}


def _make_classify_arguments(context: BenchmarkContext, *arguments: object) -> list[object]:
    return ["-m", "rtclf", "classify", "--model", context.model, *arguments]


def measure_start(context: BenchmarkContext) -> Iterator[Row]:
    jobs = {
        "classify": partial(run_python, *_make_classify_arguments(context, context.make_file("wav", 5))),
        "numba": partial(run_python, "-c", "import numba"),
    }
    min_s = measure_min_seconds(jobs, context.select_size(7, 2), time.perf_counter)
    name, note = (
        "`rtclf classify` on 5 s, the whole process",
        f"{min_s['classify']:.2f} s against {min_s['numba']:.2f} s",
    )
    yield Row(name, min_s["classify"] / min_s["numba"], "times `import numba`", 3.0, note)


def measure_first_run(context: BenchmarkContext) -> Iterator[Row]:
    arguments = _make_classify_arguments(context, context.make_file("wav", 5))
    start_s = time.perf_counter()
    result = run_python(*arguments, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=context.directory))
    elapsed_s = time.perf_counter() - start_s
    if "compiling" not in result.stderr.lower():
        raise OSError("a run with an empty cache did not say that it compiles")
    yield Row("the first run, which compiles", elapsed_s, "s")


def measure_avx2(context: BenchmarkContext) -> Iterator[Row]:
    if not get_host_cpu_features().get("avx2"):
        raise OSError("this processor has no AVX2")
    options = [
        "--model",
        context.model,
        "--audio",
        context.make_file("wav", LOOP_S),
        *["--quick"] * context.is_quick,
    ]
    result = run_python(
        *("-c", "import sys, rtclf_tools.cli; sys.exit(rtclf_tools.cli.main())"),
        *("benchmark", "--only", "whole", "chunks", "rates", "kates", "--format", "json", *options),
        **AVX2_ENVIRONMENT,
    )
    for fields in json.loads(result.stdout)["rows"]:
        del fields["met"]
        yield Row(**fields | {"name": f"{fields['name']}, compiled for AVX2"})


def measure_memory(context: BenchmarkContext) -> Iterator[Row]:
    """Pipe a long recording through the command, and read its resident memory after every minute."""
    yield Row(
        "state of a stream", describe_model(load_model(context.model))["bytes"]["state_per_stream"], "bytes"
    )
    minutes = context.select_size(600, 100)
    loop = convert_to_pcm(context.make_audio(LOOP_S)).tobytes()
    resident_mb = []
    command = [sys.executable, "-P", *map(str, _make_classify_arguments(context, "-"))]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        with wave.open(process.stdin, "wb") as recording:
            recording.setparams((1, 2, RATE_HZ, minutes * LOOP_S * RATE_HZ, "NONE", ""))
            for _ in range(minutes):
                recording.writeframesraw(loop)
                resident_mb.append(process.memory_info().rss / 1e6)
        process.stdin.close()
        if process.wait():
            raise OSError("`rtclf classify` failed on the piped recording")
    name, growth = (
        f"memory of `rtclf classify` after {minutes} min",
        max(resident_mb) / max(resident_mb[: minutes // 10]),
    )
    yield Row(name, growth, f"times that after {minutes // 10}", 1.02, f"{max(resident_mb):.0f} MB")


def measure_jobs(context: BenchmarkContext) -> Iterator[Row]:
    if (psutil.cpu_count(logical=False) or 1) < 2:
        raise OSError("this machine has one core")
    minutes = context.select_size(10, 1)
    archive = tempfile.mkdtemp(dir=context.directory)
    for index in range(ARCHIVE_FILE_COUNT):
        shutil.copy(context.make_file("mp3", 60 * minutes), f"{archive}/{index}.mp3")
    jobs = {
        count: partial(run_python, *_make_classify_arguments(context, archive, "--jobs", count))
        for count in (1, 2)
    }
    min_s = measure_min_seconds(jobs, context.select_size(2, 1), time.perf_counter)
    name = f"`--jobs 2` on {ARCHIVE_FILE_COUNT} MP3 files of {minutes} min"
    note = f"{min_s[2]:.1f} s against {min_s[1]:.1f} s, whole processes"
    yield Row(name, min_s[1] / min_s[2], "times as fast", 1.8, note, at_least=True)
