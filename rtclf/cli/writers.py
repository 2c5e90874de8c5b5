"""The writers that the options select, and their life cycle."""

import argparse
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from ..atomic import StrPath, check_not_input, check_overwrite
from ..estimates import Estimates
from ..messages import describe_error
from ..model.schema import OutputSchema
from ..model.serialization import get_model_path
from ..outputs.base import TextContext, Writer, WriteText
from ..outputs.destination import is_text_file, open_text_file, write_stdout
from ..outputs.meter import MeterWriter
from ..outputs.registry import FORMATS, infer_format_name
from ..outputs.terminal import Terminal
from ..sources.names import STANDARD_INPUT, get_display_name
from .arguments import get_segment_options
from .signals import defer_signals

logger = logging.getLogger("rtclf")


@contextmanager
def open_writers(
    arguments: argparse.Namespace,
    schema: OutputSchema,
    default_format_name: str,
    *,
    paths: Sequence[str] = (),
    is_batch: bool = False,
    terminal: Terminal | None = None,
    stdout: WriteText = write_stdout,
) -> Iterator[list[Writer]]:
    """Yield the writers that `arguments` select, and close each of them however the block ends.

    With a `terminal`, the meter is shown there unless standard output carries a text format.
    """
    out_path = None if arguments.out == Path("-") else arguments.out
    inputs = list_inputs(paths, arguments.model)
    if out_path:
        check_overwrite(out_path, "a text file", is_text_file, inputs=inputs)
    else:
        with suppress(OSError):  # a replaced sys.stdout has no file descriptor
            check_not_input(sys.stdout.fileno(), inputs)
    format_name = _select_format_name(arguments, out_path)
    with ExitStack() as stack:
        writers: list[Writer] = []
        if terminal and (out_path or not format_name):
            writers.append(MeterWriter(terminal))
        if out_path or format_name or not terminal:
            write = stack.enter_context(open_text_file(out_path)) if out_path else stdout
            names = [get_display_name(path) for path in paths]
            segment_settings = arguments.segments or "scene", get_segment_options(arguments)
            context = TextContext(write, schema, names, is_batch, *segment_settings)
            writers.append(FORMATS[format_name or default_format_name].create_writer(context))
        if arguments.osc:
            from ..outputs.osc import OscWriter

            writers.insert(0, OscWriter(*arguments.osc))
        try:
            yield writers
        finally:
            _call_all([writer.close for writer in writers])


def write_recording(
    writers: Sequence[Writer], name: str, chunks: Iterable[Estimates], ends_on_interrupt: bool = False
) -> None:
    """Pass one recording to the writers. If it fails midway, their output is valid up to there.

    With `ends_on_interrupt`, Ctrl-C is the normal end of the recording and not an error.
    """
    for writer in writers:
        writer.begin_recording(name)
    error_text = None
    try:
        for estimates in chunks:
            with defer_signals():
                for writer in writers:
                    writer.write_estimates(estimates)
    except Exception as error:
        error_text = describe_error(error)
        raise
    except KeyboardInterrupt:
        if not ends_on_interrupt:
            error_text = "interrupted"
            raise
    finally:
        _call_all([partial(writer.end_recording, error_text) for writer in writers])


def list_inputs(paths: Sequence[str], model: str) -> list[StrPath | int]:
    """Return the files that a run reads, in the form that `check_overwrite` takes."""
    return [*(0 if path == STANDARD_INPUT else path for path in paths), get_model_path(model)]


def _select_format_name(arguments: argparse.Namespace, out_path: Path | None) -> str | None:
    """Return the format that the options state or imply, or None for the command's default."""
    format_name = arguments.format or (infer_format_name(out_path) if out_path else None)
    if arguments.segments or get_segment_options(arguments):
        format_name = format_name or "audacity"
        if not FORMATS[format_name].has_segments:
            logger.warning("--segments and its options have no effect on the format %s", format_name)
    return format_name


def _call_all(callbacks: list[Callable[[], None]]) -> None:
    """Call each even if one raises: a closed terminal must not keep a file from being completed."""
    with defer_signals(raise_after=False), ExitStack() as stack:
        for callback in reversed(callbacks):
            stack.callback(callback)
