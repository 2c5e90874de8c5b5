"""Read a benchmark list: a table with one clip per row."""

import re
from pathlib import Path, PurePosixPath

from rtclf.chain.constants import RATE_HZ

from ..data.corpus import Corpus, Recording
from ..data.decoding import SkippedFileLog, decode_files, find_audible_blocks
from ..data.manifest import normalize_path, read_kinds
from ..data.signal_ops import Samples
from ..data.text_tables import locate_errors, parse_decimal, read_table
from ..metrics import ABSENT_DB
from .clips import Clip, Source

COLUMNS = ("strong", "strong_start", "weak", "weak_start", "weak_db")
MIN_REMAINING_S = 1.0  # a shorter tail, looped to fill a clip, is a buzz or a rhythm and not its class

_Excerpt = tuple[PurePosixPath, int]


def read_clip_list(path: Path, audio_directory: Path) -> tuple[list[Clip], Corpus]:
    """Return the listed clips and their recordings. Any unusable row is an error, so that results compare."""
    rows, paths = {}, {}
    for line_number, cells in read_table(path, {name: [name] for name in COLUMNS}):
        with locate_errors(path, line_number):
            rows[line_number] = excerpts, _ = _parse_row(cells)
            for relative_path, _ in excerpts:
                if relative_path not in paths and not (audio_directory / relative_path).is_file():
                    raise ValueError(f"there is no file {audio_directory / relative_path}; see --audio")
                paths[relative_path] = audio_directory / relative_path
    if not rows:
        raise ValueError(f"{path} lists no clips")
    skipped = SkippedFileLog()
    decoded = decode_files(list(paths.values()), skipped)
    skipped.log()
    audio = {relative_path: decoded[file] for relative_path, file in paths.items() if file in decoded}
    clips = []
    for line_number, (excerpts, weak_db) in rows.items():
        with locate_errors(path, line_number):
            strong, *weak = (_make_source(*excerpt, audio) for excerpt in excerpts)
        clips.append(Clip(strong, weak[0] if weak else None, weak_db))
    classes, kinds = tuple(sorted({each.parts[0] for each in audio})), read_kinds(audio_directory)
    recordings = (
        Recording(
            classes.index(each.parts[0]),
            each.parts[1],
            file,
            audio[each],
            kinds.get(normalize_path(file), ""),
        )
        for each, file in sorted(paths.items())
    )
    return clips, Corpus(classes, tuple(recordings))


def _parse_row(cells: dict[str, str]) -> tuple[list[_Excerpt], float]:
    strong = _parse_excerpt(cells, "strong")
    if not (cells["weak"] or cells["weak_start"] or cells["weak_db"]):
        return [strong], ABSENT_DB
    weak = _parse_excerpt(cells, "weak")
    if weak[0].parts[0] == strong[0].parts[0]:
        raise ValueError(f"both recordings are of the class {weak[0].parts[0]}")
    weak_db = parse_decimal(cells["weak_db"], "weak_db")
    if not ABSENT_DB <= weak_db <= 0:
        raise ValueError(f"weak_db must be in the range [{ABSENT_DB:g}, 0], got {cells['weak_db']!r}")
    return [strong, weak], weak_db


def _parse_excerpt(cells: dict[str, str], column: str) -> _Excerpt:
    path = PurePosixPath(cells[column].replace("\\", "/"))
    if len(path.parts) < 2 or path.is_absolute() or ".." in path.parts:
        raise ValueError(
            f"{column} must be a path that starts with its class directory, got {cells[column]!r}"
        )
    # 72.000 and 72,000 are rejected: either may mean 72 or 72 000.
    cell = cells[f"{column}_start"]
    start = re.fullmatch(r"([0-9]{1,15})([.,]00?)?", re.sub(r"\s(?=[0-9]{3}\b)", "", cell))
    if not start:
        raise ValueError(f"{column}_start must be a sample index at 16 kHz in plain digits, got {cell!r}")
    return path, int(start[1])


def _make_source(path: PurePosixPath, start: int, audio: dict[PurePosixPath, Samples]) -> Source:
    if path not in audio:
        raise ValueError(f"{path} is not a usable recording")
    max_start = max(0, len(audio[path]) - round(MIN_REMAINING_S * RATE_HZ))
    if start > max_start:
        raise ValueError(
            f"the start in {path} must be at most {max_start}, which leaves {MIN_REMAINING_S:g} s of its "
            f"{len(audio[path])} samples at 16 kHz, got {start}"
        )
    source = Source(path.parts[0], audio[path], start)
    if not find_audible_blocks(source.excerpt()).any():
        raise ValueError(f"{path} is silent from sample {start} on")
    return source
