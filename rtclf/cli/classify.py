"""`rtclf classify`: files, directories and standard input."""

import argparse
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from ..chain.constants import RATE_HZ
from ..classifier import Classifier
from ..estimates import Estimates
from ..offline import process_source
from ..sources.discovery import expand_wildcards, find_recordings, is_directory
from ..sources.names import get_display_name, is_pipe
from ..sources.options import ReadOptions
from .arguments import get_classifier_options, get_read_options
from .batch import iter_input, process_recordings
from .pacing import iter_in_real_time
from .progress import show_progress
from .writers import list_inputs, open_writers, write_recording

Recordings = Iterator[Iterator[Estimates]]


def run(arguments: argparse.Namespace) -> None:
    given_paths = expand_wildcards(arguments.paths)
    paths = find_recordings(given_paths)
    # One classifier serves every file, so a bad option is one error and workers find the kernels compiled.
    classifier = Classifier(RATE_HZ, model=arguments.model, **get_classifier_options(arguments))
    is_batch = len(given_paths) > 1 or is_directory(given_paths[0])
    with (
        show_progress(len(paths)) as (advance_progress, stdout),
        open_writers(
            arguments, classifier.schema, "summary", paths=paths, is_batch=is_batch, stdout=stdout
        ) as writers,
        _open_recordings(classifier, paths, arguments) as recordings,
    ):

        def classify_path(path: str) -> None:
            chunks = next(recordings)
            write_recording(
                writers, get_display_name(path), iter_in_real_time(chunks) if arguments.osc else chunks
            )

        process_recordings(paths, classify_path, advance_progress)


def _read_estimates(classifier: Classifier, options: ReadOptions, path: str) -> Iterator[Estimates]:
    return iter_input(path, process_source(classifier, path, options))


def _open_recordings(
    classifier: Classifier, paths: list[str], arguments: argparse.Namespace
) -> AbstractContextManager[Recordings]:
    if arguments.plot:
        return _open_plotted_recording(classifier, paths, arguments)
    read_file = partial(_read_estimates, classifier, get_read_options(arguments))
    if arguments.jobs == 1 or len(paths) == 1 or any(map(is_pipe, paths)):  # workers cannot read our pipes
        return nullcontext(map(read_file, paths))
    from .jobs import read_ahead

    return read_ahead(read_file, paths, arguments.jobs)


@contextmanager
def _open_plotted_recording(
    classifier: Classifier, paths: list[str], arguments: argparse.Namespace
) -> Iterator[Recordings]:
    from ..front_end import FrontEnd
    from ..outputs.plot import check_plot_path, draw_timeline
    from ..outputs.timeline import Timeline

    if len(paths) > 1:
        raise ValueError(f"--plot draws one recording, but {len(paths)} were given")
    if arguments.out and arguments.out.resolve() == arguments.plot.resolve():
        raise ValueError(f"{arguments.plot}: --out and --plot need a file each")
    check_plot_path(arguments.plot, list_inputs(paths, arguments.model))
    front_end = FrontEnd(RATE_HZ, model=classifier.model, **get_classifier_options(arguments))
    timeline = Timeline(front_end.schema)

    def iter_estimates() -> Iterator[Estimates]:
        for analysis in iter_input(
            paths[0], process_source(front_end, paths[0], get_read_options(arguments))
        ):
            timeline.add_analysis(analysis)
            yield analysis.estimates

    try:
        yield iter([iter_estimates()])
    except BrokenPipeError:  # which would otherwise count as success
        raise OSError(f"{arguments.plot} was not drawn: standard output was closed first") from None
    draw_timeline(timeline, get_display_name(paths[0]), front_end.centres_hz, arguments.plot)
