"""`rtclf split`: each segment as an audio file, with a manifest."""

import argparse
import itertools
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from ..atomic import check_overwrite
from ..chain.constants import RATE_HZ
from ..classifier import Classifier
from ..model.schema import OutputSchema
from ..offline import process_batches
from ..outputs.clips import ClipCutter
from ..outputs.destination import open_text_file
from ..outputs.text import escape_csv_field
from ..segmentation.base import Decoder, Segment
from ..segmentation.factory import create_decoder
from ..sources.discovery import expand_wildcards, find_recordings
from ..sources.files import read_batches
from ..sources.names import get_display_name
from .arguments import get_classifier_options, get_read_options, get_segment_options
from .batch import iter_input, process_recordings
from .progress import show_progress
from .signals import defer_signals
from .writers import list_inputs

logger = logging.getLogger("rtclf")

MANIFEST_NAME = "manifest.csv"
MANIFEST_HEADER = "file,source,start_s,end_s,duration_s,label,confidence\n"
MAX_STEM_BYTES = 200  # leaves room for the number and suffix within a file system's 255


def run(arguments: argparse.Namespace) -> None:
    paths = find_recordings(expand_wildcards(arguments.paths))
    classifier = Classifier(RATE_HZ, model=arguments.model, **get_classifier_options(arguments))
    decoder, label = _create_decoder(classifier.schema, arguments.label, get_segment_options(arguments))
    read_options, inputs = get_read_options(arguments), list_inputs(paths, arguments.model)
    stem_by_path, directory = _assign_stems(paths), arguments.out
    clip_durations_s: list[float] = []

    def check_path(path: Path) -> Path:
        check_overwrite(path, "rtclf split", None, inputs=inputs, force=arguments.force)
        return path

    def split_path(path: str) -> None:
        def write_row(clip_path: Path, segment: Segment) -> None:
            clip_durations_s.append(segment.end_s - segment.start_s)
            write_manifest(_format_row(clip_path.name, get_display_name(path), segment))

        names = (f"{stem_by_path[path]}_{number:04}.{arguments.format}" for number in itertools.count(1))
        cutter = ClipCutter(decoder, label, lambda: check_path(directory / next(names)), write_row)
        batches = map(
            cutter.add_batch, iter_input(path, read_batches(path, replace(read_options, channel=None)))
        )
        try:
            for estimates in process_batches(classifier, batches, read_options.channel):
                with defer_signals():
                    cutter.add_estimates(estimates)
        finally:
            with defer_signals(raise_after=False):
                cutter.close()

    directory.mkdir(parents=True, exist_ok=True)
    stems = {stem.casefold() for stem in stem_by_path.values()}
    for name in sorted(os.listdir(directory)):  # a collision is an error before any file is written
        stem, _, ending = name.casefold().rpartition("_")
        if stem in stems and ending.removesuffix(f".{arguments.format}").isdecimal():
            check_path(directory / name)
    with (
        open_text_file(check_path(directory / MANIFEST_NAME)) as write,
        show_progress(len(paths)) as (advance_progress, _),
    ):

        def write_manifest(rows: str) -> None:
            write(MANIFEST_HEADER * (len(clip_durations_s) == bool(rows)) + rows)

        process_recordings(paths, split_path, advance_progress)
        write_manifest("")
    logger.info("wrote %d file(s), %.1f s, to %s", len(clip_durations_s), sum(clip_durations_s), directory)


def _create_decoder(
    schema: OutputSchema, label: str | None, options: dict[str, float]
) -> tuple[Decoder, str]:
    """Return the decoder for --label, and the label of the segments to write."""
    if label is None:
        return create_decoder(schema, "speech", **options), "speech"
    if label in schema.scene_names:
        return create_decoder(schema, "scene", **options), label
    for tag in label, label.removeprefix("tag_"):
        if tag in schema.tags:
            return create_decoder(schema, f"tag_{tag}", **options), tag
    raise ValueError(f"--label must be one of {', '.join(schema.scene_names + schema.tags)}, got {label!r}")


def _assign_stems(paths: Sequence[str]) -> dict[str, str]:
    """Return a file name stem for each path, unique also on a case-insensitive file system."""
    stem_by_path: dict[str, str] = {}
    used_stems: set[str] = set()
    last_numbers: dict[str, int] = {}
    for path in paths:
        encoded = os.fsencode(PurePath(get_display_name(path)).stem)[:MAX_STEM_BYTES]
        # A name that a table would escape could not be found from the manifest.
        printable = "".join(each if each.isprintable() else "_" for each in encoded.decode(errors="ignore"))
        base = stem = printable.lstrip("=+-@. ") or "recording"
        while stem.casefold() in used_stems:
            number = last_numbers[base] = last_numbers.get(base, 1) + 1
            stem = f"{base}-{number}"
        used_stems.add(stem.casefold())
        stem_by_path[path] = stem
    return stem_by_path


def _format_row(clip_name: str, source_name: str, segment: Segment) -> str:
    start_s, end_s, label, confidence = segment
    names = f"{escape_csv_field(clip_name)},{escape_csv_field(source_name)}"
    times = f"{start_s:.6f},{end_s:.6f},{end_s - start_s:.6f}"
    return f"{names},{times},{escape_csv_field(label)},{confidence:.3f}\n"
