"""The rtclf-tools command."""

import argparse
import logging
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from rtclf.messages import describe_error, guard_standard_streams, log_to_stderr

logger = logging.getLogger("rtclf")

# Each module has add_arguments(parser) and run(arguments), and is imported only when its command runs.
COMMANDS = {
    "train": ("commands.train", "train a model on recordings, or add tags to one"),
    "evaluate": ("commands.evaluate", "measure a model's accuracy, calibration and latency"),
    "benchmark": ("commands.benchmark", "time every interface against a baseline"),
    "experiment": ("commands.experiment", "rerun a published experiment"),
    "resynthesize": ("commands.resynthesize", "model a steady sound and sustain it"),
    "synthesize": ("commands.synthesize", "generate synthetic training audio"),
    "gather": ("commands.gather", "download freely licensed training recordings"),
}


def _run_command(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="rtclf-tools", description="Train, evaluate and study rtclf models."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if name in argv[:1]:
            module = import_module(f".{module_name}", __package__)
            module.add_arguments(command)
    arguments = parser.parse_args(argv)
    module.run(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    # Raising KeyboardInterrupt on SIGTERM lets temporary files be removed.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with guard_standard_streams(), log_to_stderr():
        try:
            _run_command(sys.argv[1:] if argv is None else argv)
        except KeyboardInterrupt:
            logger.error("interrupted")
            return 128 + signal.SIGINT
        except BrokenPipeError:  # the reader closed the pipe, as with `| head`
            return 0
        except ModuleNotFoundError as error:
            extra = "synthesis" if error.name in ("fluidsynth", "pyworld", "pkg_resources") else "tools"
            logger.error("%s is missing: install rtclf with its extra `%s`", error.name, extra)
            return 1
        except (ValueError, OSError) as error:
            logger.error("%s", describe_error(error))
            return 1
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
    return 0
