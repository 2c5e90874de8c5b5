"""A progress bar over files, for a terminal."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..outputs.destination import write_stdout

logger = logging.getLogger("rtclf")


@contextmanager
def show_progress(file_count: int) -> Iterator[tuple[Callable[[], object], Callable[[str], None]]]:
    """Yield a function to call after each file, and one that writes to standard output above the bar."""
    if file_count == 1 or not sys.stderr.isatty():
        yield (lambda: None), write_stdout
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    tqdm.monitor_interval = 0  # no monitor thread: workers may be forked after this
    with (
        tqdm(total=file_count, unit="file", leave=False, miniters=1, dynamic_ncols=True) as bar,
        logging_redirect_tqdm([logger]),
    ):

        def write_above_bar(text: str) -> None:
            with bar.external_write_mode():
                write_stdout(text)

        yield bar.update, write_above_bar if sys.stdout.isatty() else write_stdout
