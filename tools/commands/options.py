"""Options and argument types that several subcommands share."""

import argparse


def _parse_int(text: str, minimum: int) -> int:
    try:
        if int(text) >= minimum:
            return int(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be an integer of at least {minimum}, got {text!r}")


def parse_positive_int(text: str) -> int:
    """Argparse type for an integer of at least 1."""
    return _parse_int(text, 1)


def parse_non_negative_int(text: str) -> int:
    """Argparse type for an integer of at least 0."""
    return _parse_int(text, 0)


def add_seed_option(parser: argparse.ArgumentParser) -> None:
    """Add `--seed`, a non-negative integer that defaults to 0."""
    parser.add_argument(
        "--seed", type=parse_non_negative_int, default=0, help="random seed (default: %(default)s)"
    )
