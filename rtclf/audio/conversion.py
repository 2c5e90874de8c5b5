"""The one path from audio in any format to the chain's input: validate, downmix, resample."""

import numpy as np
from numpy.typing import ArrayLike

from .downmix import Downmixer
from .resampling import Resampler
from .validation import Floats, to_audio_array, validate_channels, validate_samples

_BLOCK_VALUES = 1 << 17  # long input is cast to float32 in blocks that stay in the cache


class MonoConverter:
    """Converts one stream to mono float32 at 16 kHz. The output does not depend on the chunking.

    Args:
        sample_rate: The input's rate in Hz.
        channels: The input's channel count.
        low_latency: Halve the resampler's delay at 44.1 kHz and above, at a higher CPU cost.
    """

    def __init__(self, sample_rate: float, channels: int = 1, low_latency: bool = False) -> None:
        self._resampler = Resampler(sample_rate, low_latency)
        validate_channels(channels)
        self.sample_rate, self.channels = sample_rate, int(channels)
        self._downmixer = Downmixer(sample_rate, self.channels)

    def process(self, samples: ArrayLike) -> Floats:
        """Convert float or integer PCM samples, (n,) or (n, channels). The result may be a view of them.

        Invalid input raises ValueError and leaves the stream unchanged.
        """
        audio = to_audio_array(samples, self.channels)
        if audio.size <= _BLOCK_VALUES or (audio.dtype == np.float32 and audio.flags.forc):
            return self._resampler.process(self._downmixer.process(audio))
        if audio.dtype.kind == "f":
            validate_samples(audio)  # all blocks, before the first one changes the stream
        row_count = _BLOCK_VALUES // self.channels
        blocks = (audio[start : start + row_count] for start in range(0, len(audio), row_count))
        return np.concatenate([self.process(block) for block in blocks])

    def flush(self) -> Floats:
        """Return the samples that the resampler has delayed. Further input continues the stream."""
        return self._resampler.flush()

    def reset(self) -> None:
        """Discard all state."""
        self._resampler.flush()
        self._downmixer = Downmixer(self.sample_rate, self.channels)
