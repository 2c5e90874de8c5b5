"""Reading a list of recordings, where one bad file does not stop the others."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ..messages import describe_error
from ..sources.names import is_pipe
from .signals import iter_in_thread

logger = logging.getLogger("rtclf")

Item = TypeVar("Item")


def iter_input(path: str, items: Iterator[Item]) -> Iterator[Item]:
    """Yield what is read from `path`, raising only ValueError: an OSError then comes from an output."""
    try:
        yield from iter_in_thread(items) if is_pipe(path) else items
    except OSError as error:
        raise ValueError(describe_error(error)) from error


def process_recordings(
    paths: Sequence[str], process_path: Callable[[str], None], advance_progress: Callable[[], object]
) -> None:
    """Call `process_path` for each path. Log each ValueError, and raise one at the end if there was any."""
    failure_count = 0
    for path in paths:
        try:
            process_path(path)
        except ValueError as error:
            if len(paths) == 1:
                raise
            logger.error("%s", error)
            failure_count += 1
        advance_progress()
    if failure_count:
        raise ValueError(f"{failure_count} of {len(paths)} recordings could not be classified")
