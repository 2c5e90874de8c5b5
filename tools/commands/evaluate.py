"""`rtclf-tools evaluate DATA`: score a model on classes, on labelled recordings or on a list."""

import argparse
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from rtclf.atomic import check_overwrite, replacing
from rtclf.messages import escape_unprintable
from rtclf.model.serialization import load_model
from rtclf.model.spec import Model
from rtclf.outputs.plot import is_plot_file
from rtclf.sources.discovery import is_hidden

from ..data import labels
from ..data.corpus import check_validation_fraction, load_corpus, split_corpus
from ..data.rooms import load_rirs
from ..data.text_tables import find_header, read_lines
from ..evaluation import tags
from ..evaluation.clip_list import read_clip_list
from ..evaluation.clips import draw_clips
from ..evaluation.labelled import score_labelled_recordings
from ..evaluation.report import format_text_report
from ..evaluation.scoring import DEFAULT_CLIP_COUNT, Metrics, check_classes
from ..evaluation.studies import STUDIES, EvaluationContext, run_studies
from ..evaluation.uncertainty import plot_reliability
from ..silero import SileroVad
from ..tables import add_report_arguments, open_report_writer
from .options import add_seed_option

MAX_CLIP_COUNT = 20_000
MAX_LIST_BYTES = 100_000_000
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
REPORT_PATTERN = (
    r'rtclf-tools evaluate: model |\d+ mixtures and \d+ single|\{\n "model": .*\n "data": .*\n "seed": '
)

CLASSES = "a directory of classes"
CLIP_LIST = "a benchmark list"
LABELLED = "a directory of labelled recordings"
FILE_LIST = "a list of files"
TAGS = "a directory of tags"
_STUDY_OPTIONS = {"full", "only", "rooms", "plot", "silero"}
OPTIONS_BY_DATA_TYPE = {
    CLASSES: {*_STUDY_OPTIONS, "clips", "hold_out"},
    CLIP_LIST: {*_STUDY_OPTIONS, "audio"},
    LABELLED: {"backgrounds", "silero"},
    FILE_LIST: {"audio", "fold"},
    TAGS: set(),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", type=Path, help="; ".join(OPTIONS_BY_DATA_TYPE))
    add("--model", default="default", help="default, kates or the path of a model file")
    add_report_arguments(parser)
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument(
        "--full", action="store_true", default=None, help="run every study, not only levels"
    )
    selection.add_argument("--only", nargs="+", choices=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
    add("--silero", action="store_true", default=None, help="also run Silero VAD on the same audio")
    add("--rooms", metavar="DIR", type=Path, help="measured room responses (default: simulated ones)")
    add("--backgrounds", metavar="DIR", type=Path, help="music/ and noise/ to mix under labelled recordings")
    add("--plot", metavar="PNG", type=Path, help="draw the reliability of the error bars")
    add(
        "--audio",
        metavar="DIR",
        type=Path,
        help="where a list's paths start (default: beside it; test/ for a benchmark list)",
    )
    add("--fold", nargs="+", metavar="NAME", help="use only these folds or groups of a list of files")
    add("--clips", metavar="N", type=int, help=f"clips to draw from classes (default: {DEFAULT_CLIP_COUNT})")
    add(
        "--hold-out",
        metavar="FRACTION",
        type=float,
        help="use the validation split of `train` with this option and --seed",
    )
    add_seed_option(parser)


def run(arguments: argparse.Namespace) -> None:
    model = load_model(arguments.model)
    data_type = _detect_data_type(arguments.data, model)
    _check_options(arguments, data_type)
    silero_vad = SileroVad() if arguments.silero else None
    with ExitStack() as stack:
        write_report = stack.enter_context(
            open_report_writer(arguments, REPORT_PATTERN, [arguments.data, arguments.model])
        )
        if data_type == LABELLED:
            results = _evaluate_labelled_recordings(arguments, model, silero_vad)
        elif data_type in (FILE_LIST, TAGS):
            results = tags.score_listed_files(model, _list_files(arguments))
        else:
            context = _load_context(arguments, model, silero_vad)
            results = run_studies(
                context, arguments.only or (STUDIES if arguments.full else ["levels"]), arguments.seed
            )
            if arguments.plot:
                plot_reliability(*context.predictions, stack.enter_context(replacing(arguments.plot)))
        heading = escape_unprintable(f"rtclf-tools evaluate: model {arguments.model} on {arguments.data}")
        settings = {"model": arguments.model, "data": str(arguments.data), "seed": arguments.seed}
        write_report(settings | results, f"{heading}\n\n{format_text_report(results)}")


def _detect_data_type(data: Path, model: Model) -> str:
    if not data.exists():
        raise FileNotFoundError(f"there is no list or directory {data}")
    if not data.is_dir():
        if data.stat().st_size > MAX_LIST_BYTES:
            raise ValueError(
                f"DATA must be a directory or a list of at most {MAX_LIST_BYTES} bytes, got {data}"
            )
        return FILE_LIST if find_header(read_lines(data), [["strong", "strong_start"]]) is None else CLIP_LIST
    names = {path.name for path in data.iterdir() if path.is_dir() and not is_hidden(path.name)}
    # In a directory of classes, a text file beside a recording is a transcript.
    if len(names) > 1 and names <= set(model.classes):
        return CLASSES
    if any(map(labels.find_label_file, labels.list_recordings(data))):
        return LABELLED
    if not names:
        raise ValueError(
            f"{data} has neither subdirectories nor label files ({', '.join(labels.LABEL_SUFFIXES)})"
        )
    if {name.casefold() for name in names} & {tag.casefold() for tag in tags.get_tag_names(model)}:
        return TAGS
    check_classes(model, names)
    return CLASSES


def _check_options(arguments: argparse.Namespace, data_type: str) -> None:
    for name in sorted(set().union(*OPTIONS_BY_DATA_TYPE.values()) - OPTIONS_BY_DATA_TYPE[data_type]):
        if getattr(arguments, name) is not None:
            raise ValueError(
                f"--{name.replace('_', '-')} does not apply to {data_type}, which {arguments.data} is"
            )
    if arguments.rooms and not (arguments.full or arguments.only):
        raise ValueError("--rooms needs --full or --only")
    if (
        arguments.silero
        and data_type != LABELLED
        and not (arguments.full or {"activity", "rejection"} & set(arguments.only or ()))
    ):
        raise ValueError("--silero needs labelled recordings, --full, or --only with activity or rejection")
    if arguments.clips is not None and not 1 <= arguments.clips <= MAX_CLIP_COUNT:
        raise ValueError(f"--clips must be in the range [1, {MAX_CLIP_COUNT}], got {arguments.clips}")
    if arguments.hold_out is not None:
        check_validation_fraction(arguments.hold_out)
    if arguments.plot:
        if arguments.plot.suffix.lower() not in PLOT_SUFFIXES:
            raise ValueError(f"--plot must end in {', '.join(PLOT_SUFFIXES)}, got {arguments.plot}")
        if arguments.out and arguments.plot.resolve() == arguments.out.resolve():
            raise ValueError(f"--plot and --out must differ, got {arguments.plot} for both")
        check_overwrite(arguments.plot, "a plot", is_plot_file, inputs=[arguments.data, arguments.model])


def _load_context(
    arguments: argparse.Namespace, model: Model, silero_vad: SileroVad | None
) -> EvaluationContext:
    rirs = load_rirs(arguments.rooms) if arguments.rooms else []
    if arguments.data.is_dir():
        corpus = load_corpus(arguments.data)
        if arguments.hold_out is not None:
            _, corpus = split_corpus(corpus, np.random.default_rng(arguments.seed), arguments.hold_out)
        clips = draw_clips(
            corpus, np.random.default_rng(arguments.seed).spawn(1)[0], arguments.clips or DEFAULT_CLIP_COUNT
        )
    else:
        clips, corpus = read_clip_list(arguments.data, arguments.audio or arguments.data.parent / "test")
    check_classes(model, corpus.classes)
    return EvaluationContext(model, clips, corpus, rirs, silero_vad)


def _evaluate_labelled_recordings(
    arguments: argparse.Namespace, model: Model, silero_vad: SileroVad | None
) -> Metrics:
    paths = labels.find_labelled_recordings(arguments.data)
    backgrounds = (
        load_corpus(arguments.backgrounds, ("speech", "music", "noise")) if arguments.backgrounds else None
    )
    rng = np.random.default_rng(arguments.seed)
    return score_labelled_recordings(model, arguments.data, paths, backgrounds, silero_vad, rng)


def _list_files(arguments: argparse.Namespace) -> list[labels.ListedFile]:
    if arguments.data.is_dir():
        paths = {
            path: path.relative_to(arguments.data).parts for path in labels.list_recordings(arguments.data)
        }
        return [labels.ListedFile(path, *parts[:2]) for path, parts in paths.items() if len(parts) > 1]
    files = labels.read_file_list(arguments.data, arguments.audio)
    if unknown := sorted(set(arguments.fold or ()) - {file.group for file in files}):
        raise ValueError(f"--fold: {arguments.data} has no fold or group {unknown[0]!r}")
    return [file for file in files if not arguments.fold or file.group in arguments.fold]
