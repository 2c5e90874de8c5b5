"""rtclf-tools train: from directories of recordings to a model and its report."""

import argparse
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rtclf.atomic import check_overwrite
from rtclf.model.serialization import is_model_file, load_model, save_model
from rtclf.model.spec import Model

from ..bayes.history import History
from ..bayes.priors import PRIORS
from ..data.corpus import DEFAULT_VALIDATION_FRACTION, Corpus
from ..data.rooms import load_rirs
from ..evaluation.report import format_text_report
from ..evaluation.scoring import score_corpus
from ..training.assembly import disassemble_encoder
from ..training.config import DataConfig, SparsityConfig, TrainingConfig
from ..training.corpus import load_training_data
from ..training.level_bins import train_level_bins
from ..training.mixing import Mixer
from ..training.report import is_report_file, write_report
from ..training.tag_background import compute_tag_background
from ..training.tag_training import train_tags
from .options import add_seed_option, parse_positive_int

logger = logging.getLogger("rtclf")

STEPS_PER_MINUTE = 60  # of training audio: more only overfits the recordings
MIN_STEPS, MAX_STEPS = 1000, 50_000
FROZEN_ENCODER_STEPS = 750
MAX_BATCH_CLIPS = 512
_REPORT_CLIPS = 600
_LEVEL_BIN_OPTIONS = ("prior", "hidden", "separate", "examples")
_LEARNED_BIN_OPTIONS = ("from", "steps", "batch_size", "max_bytes", "max_multiply_adds", "rooms")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a directory with one subdirectory of recordings per class")
    add("--out", type=Path, required=True, metavar="MODEL", help="the model file to write, such as mine.npz")
    add("--also", type=Path, action="append", default=[], metavar="DIR", help="more data, for training only")
    add("--design", choices=("default", "kates"), help="learned bins (the default) or Kates's level bins")
    add(
        "--hold-out",
        type=float,
        default=DEFAULT_VALIDATION_FRACTION,
        metavar="FRACTION",
        help="of DATA, to validate on (default: %(default)s)",
    )
    add_seed_option(parser)
    add = parser.add_argument_group("learned bins").add_argument
    add("--from", metavar="MODEL", help="freeze this model's encoder, such as default's, and fit new classes")
    add(
        "--add-tags",
        action="store_true",
        help="with --from: add a tag for each subdirectory or label of DATA",
    )
    add("--steps", type=parse_positive_int, help="batches to train on (default: set by the amount of audio)")
    add(
        "--batch-size",
        type=parse_positive_int,
        metavar="N",
        help=f"clips (default: {DataConfig.batch_clips})",
    )
    add("--max-bytes", type=parse_positive_int, metavar="N", help="prune until the parameters fit")
    add("--max-multiply-adds", type=parse_positive_int, metavar="N", help="the same, per second of audio")
    add("--rooms", type=Path, metavar="DIR", help="measured room responses, beside the simulated ones")
    add = parser.add_argument_group("level bins; each of these implies --design kates").add_argument
    add("--prior", choices=PRIORS, help="the prior on the weights (default: laplace)")
    add(
        "--hidden",
        type=lambda text: tuple(map(parse_positive_int, text.split(","))),
        metavar="N[,N...]",
        help="hidden units (default: 8); of several, the evidence chooses",
    )
    add("--separate", action="store_true", default=None, help="train on single classes, not mixtures")
    add("--examples", type=parse_positive_int, help="training vectors (default: 40000)")


def _get_given_options(arguments: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _get_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _get_level_bin_options(arguments: argparse.Namespace) -> dict[str, Any] | None:
    """Return the options of the level-bin trainer, or None if the options ask for learned bins."""
    options = _get_given_options(arguments, _LEVEL_BIN_OPTIONS)
    learned_flags = [*map(_get_flag, _get_given_options(arguments, _LEARNED_BIN_OPTIONS))]
    learned_flags += ["--design default"] if arguments.design == "default" else []
    if learned_flags and options == {"prior": "laplace"}:  # which is the prior of learned bins too
        options = {}
    if not options and arguments.design != "kates":
        return None
    if learned_flags:
        flag = _get_flag(next(iter(options))) if options else "--design kates"
        raise ValueError(f"{flag} is for level bins, and {learned_flags[0]} is for learned bins")
    return options


def _check_class_directories(directory: Path) -> None:
    """A class that holds speech without being called speech would make the speech estimates wrong."""
    for path in sorted(directory.iterdir()) if directory.is_dir() else ():
        name = "_".join(re.findall(r"[a-z]+", path.name.casefold()))
        if path.is_dir() and (name.startswith(("speech_in_", "speech_with_"))):
            raise ValueError(
                f"{path} names a mixed scene, but a class directory must hold one kind of sound alone. "
                "To detect scenes from recordings of them, train tags: --from default --add-tags"
            )


def _make_config(arguments: argparse.Namespace, training: Corpus, base: Model | None) -> TrainingConfig:
    minutes = sum(recording.duration_s for recording in training.recordings) / 60
    default_steps = (
        FROZEN_ENCODER_STEPS if base else int(np.clip(STEPS_PER_MINUTE * minutes, MIN_STEPS, MAX_STEPS))
    )
    return TrainingConfig(
        arguments.steps or default_steps,
        arguments.seed,
        data=DataConfig(batch_clips=arguments.batch_size or DataConfig.batch_clips),
        sparsity=SparsityConfig(arguments.max_bytes, arguments.max_multiply_adds),
    )


def _train_learned_bins(
    arguments: argparse.Namespace, training: Corpus, validation: Corpus, base: Model | None
) -> tuple[Model, History, Path]:
    from ..training.learned_bins import (  # JAX takes seconds to import
        TrainingData,
        get_checkpoint_path,
        train_learned_bins,
    )

    data = TrainingData(training, validation, load_rirs(arguments.rooms) if arguments.rooms else ())
    config = _make_config(arguments, training, base)
    checkpoint_path = get_checkpoint_path(arguments.out, data, config, base)
    model, history = train_learned_bins(data, config, base, checkpoint_path)
    return model, history, checkpoint_path


def _add_tags(arguments: argparse.Namespace, base: Model | None, report_path: Path) -> None:
    if base is None:
        raise ValueError("--add-tags needs a model to add them to, such as --from default")
    unused = {"also": arguments.also, "hold_out": arguments.hold_out != DEFAULT_VALIDATION_FRACTION}
    unused |= _get_given_options(arguments, ("design", *_LEVEL_BIN_OPTIONS, *_LEARNED_BIN_OPTIONS[1:]))
    if flags := [_get_flag(name) for name, value in unused.items() if value]:
        raise ValueError(
            f"{flags[0]} does not apply to --add-tags, which takes only --from, --out and --seed"
        )
    train_tags(arguments.data, base, arguments.out, report_path, arguments.seed)


def run(arguments: argparse.Namespace) -> None:
    level_bin_options = _get_level_bin_options(arguments)
    if (arguments.batch_size or 0) > MAX_BATCH_CLIPS:
        raise ValueError(
            f"--batch-size must be in the range [1, {MAX_BATCH_CLIPS}], got {arguments.batch_size}"
        )
    report_path = arguments.out.with_suffix(".report.html")
    check_overwrite(arguments.out, "a model", is_model_file)
    check_overwrite(report_path, "a training report", is_report_file)
    base = load_model(source) if (source := getattr(arguments, "from")) else None
    if arguments.add_tags:
        _add_tags(arguments, base, report_path)
        return
    if base:
        disassemble_encoder(base)  # which refuses level bins before any audio is decoded
    _check_class_directories(arguments.data)

    training, validation = load_training_data(
        arguments.data, arguments.also, arguments.hold_out, arguments.seed
    )
    rng, checkpoint_path = np.random.default_rng(arguments.seed), None
    if level_bin_options is None:
        model, history, checkpoint_path = _train_learned_bins(arguments, training, validation, base)
    else:
        model, history = train_level_bins(training, validation, rng, **level_bin_options)
    if base is None:  # a frozen encoder keeps its own
        model = replace(model, tag_background=compute_tag_background(model, training, rng))
    save_model(model, arguments.out)
    if checkpoint_path:
        checkpoint_path.unlink(missing_ok=True)
    counts = model.nonzero_parameter_count, model.dense_parameter_count
    logger.info("wrote %s: %d of %d parameters are not zero", arguments.out, *counts)

    mixer = Mixer(validation, rng)
    write_report(report_path, model, history, (mixer.draw() for _ in range(_REPORT_CLIPS)))
    logger.info("wrote %s; on the validation data:", report_path)
    print(format_text_report(score_corpus(model, validation, rng)))
