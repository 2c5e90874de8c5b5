"""Band levels, band speech shares and histograms, from the same pass that classifies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .audio.validation import Floats
from .chain.api import WITH_BANDS, WITH_HISTOGRAMS
from .chain.constants import BANDS
from .chain.filterbank import compute_centres_hz
from .classifier import StreamProcessor
from .estimates import Estimates
from .model.schema import OutputSchema, make_missing_head_error


@dataclass(frozen=True)
class Analysis:
    """One row for each 12 ms frame."""

    band_dbfs: Floats  # (n, 16); a sine at a band's centre reads its own RMS level there
    histograms: Floats  # (n, histogram size): the input of the level and tag heads
    estimates: Estimates
    _band_speech_share: Floats | None = None

    @property
    def time_s(self) -> NDArray[np.float64]:
        return self.estimates.time_s

    @property
    def band_speech_share(self) -> Floats:
        """(n, 16): the fraction of each band's power that is speech; 0 in silence."""
        if self._band_speech_share is None:
            raise make_missing_head_error("band_speech_share")
        return self._band_speech_share


def _split_rows(has_band_shares: bool, schema: OutputSchema, rows: Floats, first_frame: int) -> Analysis:
    levels = schema.row_floats
    shares, histograms = levels + BANDS, levels + 2 * BANDS
    # Copied, so that estimates which a caller keeps do not keep the histograms alive.
    estimates = Estimates(schema, rows[:, :levels].copy(), first_frame)
    band_shares = rows[:, shares:histograms] if has_band_shares else None
    return Analysis(rows[:, levels:shares], rows[:, histograms:], estimates, band_shares)


class FrontEnd(StreamProcessor[Analysis]):
    """A Classifier, with the same arguments and methods, whose results are of type Analysis."""

    _extras = WITH_BANDS | WITH_HISTOGRAMS

    @property
    def centres_hz(self) -> NDArray[np.float64]:
        """(16,): the centre frequency of each band."""
        return compute_centres_hz()

    def _describe_rows(self) -> tuple[int, Callable[[OutputSchema, Floats, int], Analysis]]:
        row_floats = self.schema.row_floats + 2 * BANDS + self.model.encoder.histogram_size
        return row_floats, partial(_split_rows, bool(self.model.band_shares))
