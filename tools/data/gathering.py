"""Build a corpus from the packages and repositories that selections.tsv lists."""

import csv
import itertools
import logging
import re
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

from rtclf.atomic import replacing_directory
from rtclf.chain.constants import RATE_HZ

from .archives import decode_content, read_matching_files
from .downloads import check_programs, download_source
from .manifest import MANIFEST_NAME, write_table
from .signal_ops import Samples, db_to_amplitude, normalize_peak, normalize_rms, seconds_to_samples

logger = logging.getLogger("rtclf")

SELECTIONS_PATH = Path(__file__).with_name("selections.tsv")
MANIFEST_COLUMNS = ("path", "class", "source", "group", "kind", "seconds", "licence", "credit", "origin")
MAX_GROUP_S = 180  # more groups improve generalisation more than longer ones
EXCERPT_S = 30
MIN_CLIP_S = 10  # shorter files are concatenated to this duration
TRIM_THRESHOLD_DB = -45.0  # relative to a file's peak
MAX_GAIN_DEVIATION_DB = 3
PEAK = 0.9
PAUSE_RANGE_S = (0.1, 0.4)
PAUSE_RANGES_BY_KIND_S = {"footsteps": (0.15, 0.3), "keyboard": (0.0, 0.15)}
CONTINUOUS_KINDS = {"babble", "machine", "nature", "traffic", "vehicle", "water", "weather", "wind-ambient"}


@dataclass(frozen=True)
class Selection:
    """A row of selections.tsv: the files of `source` whose path ends in a match of `pattern`."""

    source: str  # a Debian package, or URL@COMMIT of a git repository
    pattern: str
    class_name: str
    group: str
    kind: str
    licence: str
    credit: str
    intervals_s: str = ""  # such as "12-40 65-80": take exactly these parts of the file

    def compile_pattern(self) -> re.Pattern[str]:
        return re.compile(f"(?:{self.pattern})$")

    @property
    def pause_range_s(self) -> tuple[float, float]:
        """The minimum and maximum pause between two concatenated files."""
        if self.class_name == "music" or self.kind in CONTINUOUS_KINDS:
            return (0.0, 0.0)
        return PAUSE_RANGES_BY_KIND_S.get(self.kind, PAUSE_RANGE_S)


@dataclass(frozen=True)
class Clip:
    samples: Samples
    origin: str

    def crop_samples(self, start: int, stop: int) -> "Clip":
        return Clip(self.samples[start:stop], f"{self.origin} (from {start / RATE_HZ:.1f} s)")


def read_selections(path: Path = SELECTIONS_PATH) -> list[Selection]:
    with path.open(encoding="utf-8", newline="") as file:
        _header, *rows = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
    return [Selection(*row) for row in rows]


def gather_corpus(selections: Sequence[Selection], output_directory: Path) -> None:
    """Write CLASS/GROUP/*.flac and a manifest. `output_directory` appears only when it is complete."""
    row_counts = Counter(selection.group for selection in selections)
    sources = sorted({selection.source for selection in selections})
    rows: list[tuple[str, ...]] = []
    with replacing_directory(output_directory) as staging:
        check_programs(sources)
        for index, source in enumerate(sources, 1):
            logger.info("source %d of %d: %s", index, len(sources), source)
            source_selections = [selection for selection in selections if selection.source == source]
            patterns = [selection.compile_pattern() for selection in source_selections]
            with tempfile.TemporaryDirectory(dir=staging) as directory:
                root, origin = download_source(source, patterns, Path(directory))
                for selection in source_selections:
                    clips = select_clips(selection, root, MAX_GROUP_S / row_counts[selection.group])
                    rows += [_write_clip(clip, selection, origin, staging) for clip in clips]
        write_table(staging / MANIFEST_NAME, MANIFEST_COLUMNS, sorted(rows))
    logger.info("wrote %d recordings to %s", len(rows), output_directory)


def select_clips(selection: Selection, root: Path, budget_s: float) -> Iterator[Clip]:
    """Yield the selection's intervals, or else up to about `budget_s` of it; the same on every run."""
    rng = np.random.default_rng(zlib.crc32(selection.pattern.encode()))
    # Keyed by content, because games keep one file under several names.
    names = {
        content: name for name, content in sorted(read_matching_files(root, selection.compile_pattern()))
    }
    if not names:
        raise ValueError(
            f"{selection.source} has no file that matches {selection.pattern}: is this Debian 12?"
        )
    contents = list(names)
    shuffled = (contents[index] for index in rng.permutation(len(contents)))
    files = (Clip(decode_content(names[content], content), names[content]) for content in shuffled)
    if selection.intervals_s:
        for file, interval in itertools.product(files, selection.intervals_s.split()):
            yield file.crop_samples(*(seconds_to_samples(float(time_s)) for time_s in interval.split("-")))
        return
    trimmed = (Clip(_trim_silence(file.samples), file.origin) for file in files)
    for clip in _make_clips(rng, trimmed, budget_s / len(contents), selection.pause_range_s):
        yield clip
        budget_s -= len(clip.samples) / RATE_HZ
        if budget_s < MIN_CLIP_S:
            return


def _trim_silence(samples: Samples) -> Samples:
    magnitude = np.abs(samples)
    indices = np.flatnonzero(magnitude > magnitude.max(initial=0) * db_to_amplitude(TRIM_THRESHOLD_DB))
    return samples[indices[0] : indices[-1] + 1] if len(indices) else samples[:0]


def _make_clips(
    rng: Generator, files: Iterable[Clip], file_budget_s: float, pause_range_s: tuple[float, float]
) -> Iterator[Clip]:
    """Yield about `file_budget_s` of excerpts of each long file, and concatenations of the short files."""
    pending: list[Clip] = []
    has_concatenated = False
    for file in files:
        if len(file.samples) >= MIN_CLIP_S * RATE_HZ:
            yield from _extract_excerpts(file, file_budget_s)
        elif len(file.samples):
            pending.append(file)
            if sum(len(each.samples) / RATE_HZ + pause_range_s[0] for each in pending) >= MIN_CLIP_S:
                yield _concatenate_files(rng, pending, pause_range_s)
                pending, has_concatenated = [], True
    if pending and not has_concatenated:  # otherwise the remainder would only loop one or two files
        yield _concatenate_files(rng, pending, pause_range_s)


def _extract_excerpts(file: Clip, budget_s: float) -> Iterator[Clip]:
    """Split a file into equal parts and yield the middle of each."""
    sample_count = min(len(file.samples), EXCERPT_S * RATE_HZ)
    excerpt_count = max(1, min(int(budget_s // EXCERPT_S), len(file.samples) // sample_count))
    stride = len(file.samples) // excerpt_count
    for index in range(excerpt_count):
        start = index * stride + (stride - sample_count) // 2
        yield file.crop_samples(start, start + sample_count)


def _concatenate_files(rng: Generator, files: Sequence[Clip], pause_range_s: tuple[float, float]) -> Clip:
    """Concatenate `files` at similar levels, repeating them until the clip lasts MIN_CLIP_S."""
    parts: list[Samples] = []
    for index, file in enumerate(itertools.cycle(files)):
        if index >= len(files) and sum(map(len, parts)) >= MIN_CLIP_S * RATE_HZ:
            break
        parts.append(normalize_rms(file.samples, rng.uniform(-MAX_GAIN_DEVIATION_DB, MAX_GAIN_DEVIATION_DB)))
        parts.append(np.zeros(seconds_to_samples(rng.uniform(*pause_range_s)), np.float32))
    suffix = f" and {len(files) - 1} more" if len(files) > 1 else ""
    return Clip(np.concatenate(parts), files[0].origin + suffix)


def _write_clip(
    clip: Clip, selection: Selection, source_origin: str, corpus_directory: Path
) -> tuple[str, ...]:
    """Write `clip` as the next file of its group and return its manifest row."""
    directory = corpus_directory / selection.class_name / selection.group
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{selection.kind}-{len(list(directory.iterdir())):02}.flac"
    soundfile.write(path, normalize_peak(clip.samples, PEAK), RATE_HZ, subtype="PCM_16")
    return (
        path.relative_to(corpus_directory).as_posix(),
        selection.class_name,
        selection.source,
        selection.group,
        selection.kind,
        f"{len(clip.samples) / RATE_HZ:.2f}",
        selection.licence,
        selection.credit,
        f"{source_origin} {clip.origin}",
    )
