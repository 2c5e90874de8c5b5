"""`rtclf export`: a model as assembly with a C header."""

import argparse
import logging

from ..export.targets import HOSTS, TARGETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target", required=True, choices=TARGETS, help="the CPU; all but cortex-m7 run Linux"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty directory")
    parser.add_argument("--model", default="default", help="default, kates or a model file")
    parser.add_argument(
        "--prefix", default="rtclf", help="replaces rtclf in the C names, so that two models can be linked"
    )
    parser.add_argument(
        "--host", choices=HOSTS, help="add an Arduino library for Tympan, or an openMHA plugin"
    )
    parser.add_argument(
        "--no-band-shares",
        action="store_true",
        help="leave out band_speech_share, and the work that it takes",
    )


def run(arguments: argparse.Namespace) -> None:
    from ..export.directory import export_model  # loads Numba

    options = {
        "prefix": arguments.prefix,
        "host": arguments.host,
        "band_shares": not arguments.no_band_shares,
    }
    export_model(arguments.target, arguments.out, arguments.model, **options)
    logging.getLogger("rtclf").info("wrote %s; self_test.c says how to build and check it", arguments.out)
