"""The text formats by name. Writers are imported on use, so that the argument parser loads no NumPy."""

import importlib
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .base import TextContext, Writer


class Format(NamedTuple):
    module_name: str
    class_name: str
    extra_suffixes: tuple[str, ...] = ()  # these imply the format, as its own name does

    @property
    def has_segments(self) -> bool:
        return self.module_name == "segments"

    def create_writer(self, context: "TextContext") -> "Writer":
        return getattr(importlib.import_module(f".{self.module_name}", __package__), self.class_name)(context)


FORMATS = {
    "summary": Format("summary", "SummaryWriter"),
    "table": Format("table", "TableWriter"),
    "lines": Format("lines", "LinesWriter"),
    "csv": Format("records", "CsvWriter"),
    "jsonl": Format("records", "JsonLinesWriter", ("json", "ndjson")),
    "audacity": Format("segments", "AudacityWriter"),
    "textgrid": Format("segments", "TextGridWriter"),
    "rttm": Format("segments", "RttmWriter"),
    "segments": Format("segments", "InaSegmentsWriter"),
}


def infer_format_name(path: PurePath) -> str | None:
    """Return the format that the suffix of `path` implies, if any."""
    suffix = path.suffix[1:].lower()
    return next((name for name, entry in FORMATS.items() if suffix in (name, *entry.extra_suffixes)), None)
