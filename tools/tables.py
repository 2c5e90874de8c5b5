"""Reports: JSON for programs, and Markdown tables that are also aligned in a terminal."""

import argparse
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rtclf.atomic import check_overwrite, replacing
from rtclf.messages import escape_unprintable
from rtclf.outputs.destination import write_stdout

HEADER_BYTES = 16_384


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table with padded columns, and with control characters and pipes escaped."""
    lines = [[escape_unprintable(cell).replace("|", r"\|") for cell in line] for line in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--format` and `--out`."""
    parser.add_argument("--format", choices=("text", "json"), default="text", help="(default: text)")
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="write the report here, not to standard output"
    )


@contextmanager
def open_report_writer(
    arguments: argparse.Namespace, header_pattern: str, inputs: Iterable[str | Path]
) -> Iterator[Callable[[dict[str, Any], str], object]]:
    """Yield a function that writes (results, text) as `--format` and `--out` ask. A bad `--out` raises first.

    Args:
        header_pattern: Matches the start of this command's reports, in either format. No other file is
            overwritten.
        inputs: Files that the command reads.
    """

    def render_report(results: dict[str, Any], text: str) -> str:
        return (json.dumps(results, indent=1, allow_nan=False) if arguments.format == "json" else text) + "\n"

    def is_report_file(path: Path) -> bool:
        with path.open(encoding="utf-8", errors="replace") as file:
            return bool(re.match(header_pattern, file.read(HEADER_BYTES)))

    if arguments.out is None:
        yield lambda results, text: write_stdout(render_report(results, text))
    else:
        check_overwrite(arguments.out, "a report of this command", is_report_file, inputs=inputs)
        with replacing(arguments.out) as temporary:
            yield lambda results, text: temporary.write_text(render_report(results, text), encoding="utf-8")
