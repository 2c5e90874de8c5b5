"""Print the seconds of each scene for every FLAC file below a directory, computed on a Dask cluster.

    python survey_archive.py DIRECTORY [tcp://SCHEDULER:8786]

Without a scheduler it uses this machine's cores. Every worker needs rtclf, and the files at the same paths.
The result of `rtclf.classify` can be pickled too, but an hour of it is 300 000 rows: reduce it on the worker.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dask.distributed import Client, as_completed

import rtclf


def sum_scene_durations(path: Path) -> dict[str, float]:
    durations_s: Counter[str] = Counter()
    for segment in rtclf.segment_scenes(path):
        durations_s[segment.label] += segment.end_s - segment.start_s
    return {label: round(duration_s, 3) for label, duration_s in durations_s.items()}


def survey_directory(client: Client, directory: str) -> Iterator[tuple[Path, dict[str, float] | Exception]]:
    """Yield each file with its result or its error, in the order of completion."""
    paths = Path(directory).resolve().rglob("*.flac")
    path_by_future = {client.submit(sum_scene_durations, path): path for path in paths}
    for future in as_completed(path_by_future):
        yield path_by_future[future], future.exception() or future.result()


if __name__ == "__main__":
    with Client(*sys.argv[2:]) as client:
        for path, result in survey_directory(client, sys.argv[1]):
            print(path.name, result)
