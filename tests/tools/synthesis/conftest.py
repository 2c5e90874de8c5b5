from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

if not find_spec("pyworld"):
    pytest.skip('needs the extra: pip install -e ".[synthesis]"', allow_module_level=True)

from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.synthesis.sampler import get_sampler
from rtclf_tools.synthesis.sources import Sources


@pytest.fixture(scope="session")
def sampler():
    try:
        return get_sampler()
    except OSError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def corpus():
    """One synthetic recording per class. The speaker says four vowels a second, near 120 Hz."""
    rng = np.random.default_rng(0)
    time_s = np.arange(6 * 16_000) / 16_000
    buzz = signal.sawtooth(2 * np.pi * np.cumsum(120 + 12 * np.sin(2 * np.pi * 0.7 * time_s)) / 16_000)
    vowel = buzz * 0.1 + sum(signal.lfilter(*signal.iirpeak(hz, 6, 16_000), buzz) for hz in (600, 1200, 2500))
    speech = vowel * np.sin(4 * np.pi * time_s) ** 2 + 1e-3 * rng.standard_normal(len(time_s))
    chord = np.sin(2 * np.pi * np.outer([262, 330, 392], time_s)).sum(axis=0)
    signals = {"read-en": speech, "pop+vocal": chord, "wind": rng.standard_normal(len(time_s))}
    recordings = [
        Recording(index, "group", Path(kind), (0.1 * samples).astype(np.float32), kind)
        for index, (kind, samples) in enumerate(signals.items())
    ]
    return Corpus(("speech", "music", "noise"), tuple(recordings))


@pytest.fixture(scope="session")
def sources(corpus):
    return Sources(corpus)
