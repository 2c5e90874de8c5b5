"""Band speech shares, used as the gains of a noise reducer."""

import numpy as np
from numpy.random import Generator

from rtclf.chain.constants import FRAME_SAMPLES, RATE_HZ
from rtclf.front_end import FrontEnd
from rtclf.model.spec import Model
from rtclf.warped_filter import WarpedFilter

from ..data.corpus import Corpus
from ..data.signal_ops import Samples, db_to_amplitude
from ..metrics import FloatArray, compute_si_sdr_db
from .clips import draw_excerpts, select_recordings
from .scoring import Metrics

MIN_GAIN_DB = -20.0


def score_band_shares(model: Model, corpus: Corpus, rng: Generator, count: int) -> list[Metrics]:
    """Return the mean gain in STOI and SI-SDR on `count` clips of speech in noise at 0 dB.

    The first row uses the model's shares, and the second the true ones. Without the head there are no rows.
    """
    from pystoi import stoi

    if model.band_shares is None:
        return []
    front_end, warped_filter = FrontEnd(RATE_HZ, model=model), WarpedFilter(FRAME_SAMPLES)

    def analyze_clip(samples: Samples) -> tuple[FloatArray, FloatArray]:
        front_end.reset()
        analysis = front_end.process(samples)
        return analysis.band_speech_share, 10 ** (analysis.band_dbfs / 10)

    def apply_shares(samples: Samples, shares: FloatArray | None = None) -> Samples:
        warped_filter.reset()
        gains = None if shares is None else np.maximum(np.sqrt(shares), db_to_amplitude(MIN_GAIN_DB))
        return warped_filter.process(samples, gains)

    scores = []
    stems = (draw_excerpts(select_recordings(corpus, name), rng, count) for name in ("speech", "noise"))
    for speech, noise in zip(*stems, strict=False):
        speech_power, noise_power = analyze_clip(speech)[1], analyze_clip(noise)[1]
        shares = (None, analyze_clip(speech + noise)[0], speech_power / (speech_power + noise_power))
        # With unit gains the filter is all-pass, so the reference gets the same delay and phase.
        reference, outputs = apply_shares(speech), [apply_shares(speech + noise, each) for each in shares]
        scores.append([(stoi(reference, x, RATE_HZ), compute_si_sdr_db(x, reference)) for x in outputs])
    if not scores:
        return []
    unprocessed, *processed = np.mean(scores, axis=0)
    return [
        {"shares": name, "clips": len(scores)}
        | dict(zip(("stoi_gain", "si_sdr_gain_db"), (score - unprocessed).tolist(), strict=True))
        for name, score in zip(("estimated", "true"), processed, strict=True)
    ]
