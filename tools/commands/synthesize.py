"""rtclf-tools synthesize: generate the categories of speech, music and noise that a corpus lacks."""

import argparse
from pathlib import Path

import numpy as np

from rtclf.atomic import check_empty_directory

from ..data.corpus import DEFAULT_VALIDATION_FRACTION, check_validation_fraction, load_corpus, split_corpus
from ..synthesis.categories import CATEGORIES
from ..synthesis.dataset import write_dataset
from ..synthesis.sampler import get_sampler
from ..synthesis.sources import CLASSES, Sources
from .options import add_seed_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="training directory with speech, music and noise")
    add("--out", type=Path, required=True, metavar="DIR", help="new or empty directory for the clips")
    add(
        "--hold-out",
        type=float,
        default=DEFAULT_VALIDATION_FRACTION,
        metavar="FRACTION",
        help="leave out what train validates on with the same --hold-out and --seed; "
        "0 uses all of DATA (default: %(default)s)",
    )
    add_seed_option(parser)


def run(arguments: argparse.Namespace) -> None:
    directory, output_directory = arguments.data, arguments.out
    # Everything that can fail quickly comes before the decoding.
    check_empty_directory(output_directory)
    if output_directory.resolve().is_relative_to(directory.resolve()):
        raise ValueError(
            f"--out {output_directory} is inside DATA {directory}, where it would be read as a class"
        )
    for name in CLASSES:
        if not (directory / name).is_dir():
            raise ValueError(f"{directory / name} is not a directory: DATA needs {', '.join(CLASSES)}")
    if arguments.hold_out:
        check_validation_fraction(arguments.hold_out)
    get_sampler()

    corpus = load_corpus(directory)
    if arguments.hold_out:
        corpus, _ = split_corpus(corpus, np.random.default_rng(arguments.seed), arguments.hold_out)
    write_dataset(Sources(corpus), CATEGORIES, output_directory, arguments.seed)
