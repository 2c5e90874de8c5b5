"""The `rtclf` process; `python -m rtclf` is the same."""

import gc
import sys


def start() -> int:
    """Run the command line with the garbage collector tuned for a short process; return the exit status."""
    # Importing Numba creates many long-lived objects. Scanning them, then and at exit, is a fifth of a
    # short run.
    gc.set_threshold(100_000)
    from .cli import main

    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(start())
