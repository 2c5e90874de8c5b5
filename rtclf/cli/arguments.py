"""The command line's grammar. It imports nothing heavy, so that --help returns at once."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from .. import __version__
from ..outputs.registry import FORMATS
from ..sources.options import RAW_FORMATS, ReadOptions
from . import export

CLASSIFIER_OPTIONS = ("quiet_dbfs", "within_db", "full_scale_db_spl")
SEGMENT_OPTION_HELP = {
    "threshold": "the probability at which a segment starts",
    "min_speech_s": "drop a segment with less speech than this",
    "min_silence_s": "a pause of this length ends a segment",
    "max_speech_s": "split a segment that reaches this length",
    "padding_s": "add this to both ends of a segment",
}


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="rtclf",
        description="Real-time speech activity, scenes, and levels of speech, music and noise.",
        epilog="Start with `rtclf demo`. `rtclf COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"rtclf {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    _add_writer_options(add_command("demo", "run a bundled clip through the meter, with no microphone"))

    listen = add_command("listen", "classify a microphone, live")
    listen.add_argument("--device", help="an index or part of a name from `rtclf devices`")
    listen.add_argument(
        "--duration", type=_parse_positive, metavar="SECONDS", help="stop after this much time"
    )
    listen.add_argument("--reconnect", action="store_true", help="wait for a lost device and continue")
    _add_channel_option(listen)
    _add_writer_options(listen)

    classify = add_command("classify", "classify recordings")
    classify.add_argument(
        "--jobs", type=_parse_count, default=1, metavar="N", help="classify N files at a time"
    )
    classify.add_argument("--plot", type=Path, metavar="IMAGE", help="draw one recording as PNG, SVG or PDF")
    _add_input_options(classify)
    _add_writer_options(classify)

    split = add_command("split", "write each segment of recordings as an audio file, with a manifest")
    split.add_argument("--out", type=Path, required=True, metavar="DIR", help="the output directory")
    split.add_argument("--label", help="write the segments of this scene or tag (default: speech segments)")
    split.add_argument("--format", choices=("wav", "flac"), default="wav", help="(default: wav)")
    split.add_argument("--force", action="store_true", help="replace existing files of the same names")
    _add_input_options(split)
    _add_analysis_options(split)

    export.add_arguments(add_command("export", "compile a model for a device, as assembly with a C header"))

    devices = add_command("devices", "list the audio inputs")
    info = add_command("info", "describe a model and what it costs to run")
    _add_model_option(info)
    for command in devices, info:
        command.add_argument("--format", choices=("text", "json"), default="text", help="(default: text)")
    return parser.parse_args(argv)


def get_classifier_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `Classifier` that the user has set."""
    return _get_given_options(arguments, CLASSIFIER_OPTIONS)


def get_segment_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `SpeechDecoder` that the user has set."""
    return _get_given_options(arguments, list(SEGMENT_OPTION_HELP))


def get_read_options(arguments: argparse.Namespace) -> ReadOptions:
    return ReadOptions(**_get_given_options(arguments, [each.name for each in fields(ReadOptions)]))


def _get_given_options(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="default", help="default, kates or a model file")


def _add_channel_option(parser: "argparse._ActionsContainer") -> None:
    help_text = "classify one channel, counted from 1 (default: a mix of all)"
    parser.add_argument("--channel", type=_parse_count, metavar="N", help=help_text)


def _add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a file, a directory, or - for standard input"
    )
    group = parser.add_argument_group("input")
    _add_channel_option(group)
    group.add_argument(
        "--track", type=_parse_count, metavar="N", help="read this audio track, counted from 1"
    )
    group.add_argument(
        "--raw-format",
        choices=RAW_FORMATS,
        metavar="FORMAT",
        help=f"read headerless PCM: {', '.join(RAW_FORMATS)}",
    )
    group.add_argument("--sample-rate", type=_parse_count, metavar="HZ", help="of headerless PCM")
    group.add_argument(
        "--raw-channels", type=_parse_count, metavar="N", help="of headerless PCM (default: 1)"
    )


def _add_writer_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--format", choices=FORMATS, metavar="FORMAT", help=", ".join(FORMATS))
    group.add_argument(
        "--segments",
        metavar="KIND",
        help="what segments to write: scene (the default), speech or a tag; implies --format audacity",
    )
    group.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="write here; .csv, .jsonl, .rttm and .TextGrid imply the format",
    )
    group.add_argument(
        "--osc", type=_parse_address, metavar="HOST:PORT", help="also send the estimates as OSC, in real time"
    )
    _add_analysis_options(parser)


def _add_analysis_options(parser: argparse.ArgumentParser) -> None:
    _add_model_option(parser)
    group = parser.add_argument_group("segments of speech or of a tag")
    for name, help_text in SEGMENT_OPTION_HELP.items():
        metavar = "SECONDS" if name.endswith("_s") else "P"
        group.add_argument(f"--{name.replace('_', '-')}", type=_parse_finite, metavar=metavar, help=help_text)
    group = parser.add_argument_group("scenes and levels")
    group.add_argument(
        "--quiet-dbfs", type=_parse_finite, metavar="DB", help="the scene is quiet below this level"
    )
    group.add_argument(
        "--within-db",
        type=_parse_positive,
        metavar="DB",
        help="speech is in a background when the two are this close",
    )
    group.add_argument(
        "--full-scale-db-spl",
        type=_parse_finite,
        metavar="DB",
        help="the dB SPL at 0 dBFS (an RMS of 1); adds dB SPL",
    )


def _parse_finite(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a finite number, got {text!r}")


def _parse_positive(text: str) -> float:
    if (value := _parse_finite(text)) <= 0:
        raise argparse.ArgumentTypeError(f"expected a number above 0, got {text!r}")
    return value


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected an integer of at least 1, got {text!r}")
    return int(text)


def _parse_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65_536:
        raise argparse.ArgumentTypeError(f"expected HOST:PORT, such as 127.0.0.1:7777, got {text!r}")
    return host.strip("[]"), int(port)
