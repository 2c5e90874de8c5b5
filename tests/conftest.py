import os
import signal
from pathlib import Path

import pytest

# BLAS threads spin, which is very slow on a busy machine. Child processes inherit the limit.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@pytest.fixture(scope="session")
def shared():
    """The directory beside the checkout that holds the corpus and the virtual microphone."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not (directory / "corpus").is_dir():
        pytest.skip("needs the corpus and the virtual microphone in ../shared")
    return directory


@pytest.fixture(scope="session", autouse=True)
def enable_interrupts():
    """A shell starts background jobs with SIGINT ignored, which child processes would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
