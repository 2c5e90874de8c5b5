"""The `rtclf` command. Each subcommand is imported only when it runs, which keeps start-up short."""

import importlib
import logging
from collections.abc import Sequence

from ..messages import describe_error, guard_standard_streams, log_to_stderr
from .arguments import parse_arguments
from .signals import handle_signals

logger = logging.getLogger("rtclf")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    with guard_standard_streams(), log_to_stderr(), handle_signals() as stop_signal:
        try:
            arguments = parse_arguments(argv)
            importlib.import_module(f".{arguments.command}", __name__).run(arguments)
        except BrokenPipeError:  # the reader closed the pipe, as with `| head`
            return 0
        except (Exception, KeyboardInterrupt) as error:
            # Libraries that are interrupted while they load or compile raise errors of their own.
            if stop_signal.number and not isinstance(error, OSError):
                logger.error("interrupted")
                return 128 + stop_signal.number
            logger.error("%s", describe_error(error))
            return 1
    return 0
