"""rtclf-tools gather: download freely licensed training recordings."""

import argparse
from pathlib import Path

from ..data.gathering import gather_corpus, read_selections


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="new or empty directory for the recordings"
    )


def run(arguments: argparse.Namespace) -> None:
    gather_corpus(read_selections(), arguments.out)
