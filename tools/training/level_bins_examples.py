"""Feature vectors from mixtures, for networks that classify one frame at a time."""

from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from rtclf.chain.constants import FRAME_S, FRAME_SAMPLES

from .calibration import Examples
from .mixing import Mixer

# From a clip's samples and the indices of some of its frames, one row for each of those frames.
FeatureFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def draw_examples(
    mixer: Mixer,
    features: FeatureFunction,
    count: int,
    rng: np.random.Generator,
    *,
    frames_per_mixture: int = 2,
    earliest_s: float = 2.0,
) -> Examples:
    """Draw `count` examples: from each mixture, one frame in each of several intervals after `earliest_s`.

    `frames_per_mixture` is small because neighbouring frames are correlated, while the likelihood assumes
    independent examples.
    """
    edges = np.linspace(earliest_s / FRAME_S, mixer.sample_count // FRAME_SAMPLES, frames_per_mixture + 1)
    rows = []
    for _ in tqdm(range(-(-count // frames_per_mixture)), "mixing", leave=False, unit="clip", disable=None):
        mixture, frames = mixer.draw(), rng.uniform(edges[:-1], edges[1:]).astype(int)
        targets = np.tile(mixture.targets, (len(frames), 1))
        rows.append((features(mixture.samples, frames), targets, (frames + 1) * FRAME_S))
    return Examples(*(np.concatenate(column)[:count] for column in zip(*rows, strict=True)))
