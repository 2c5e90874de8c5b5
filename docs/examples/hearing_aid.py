"""A hearing aid that rtclf steers: a 16-band compressor with noise reduction, on rtclf's warped bands.

    python hearing_aid.py IN OUT.wav    process a recording
    python hearing_aid.py               microphone to headphones; turn the volume down first

It is an example, not a medical device: how loud the ceiling sounds depends on your headphones.
"""

import argparse
import os
import sys
import time
import wave
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

import rtclf
from rtclf.atomic import replacing
from rtclf.chain.constants import BANDS, FRAME_S, RATE_HZ
from rtclf.sources.files import read_chunks

CEILING_DBFS = -12.0  # no output sample is larger
LIMITER_RELEASE_DB_PER_S = 170.0
FADE_IN_S = 1.0
# With the filter's own 3.7 ms, these two add up to just under 10 ms.
LIVE_BLOCK_SAMPLES, HOLD_BACK_SAMPLES = 24, 76

GAIN_DB = 3.0  # for a band at the pivot, without an audiogram
PIVOT_DBFS, KNEE_DBFS = -45.0, -60.0  # below the knee a band's gain stops growing
# For speech, music and noise: compression, as 1 − 1/ratio.
COMPRESSIONS = 1 - 1 / np.array([1.3, 1.1, 1.3])
RELEASE_DB_PER_S = 3.0

# A band's noise reduction is its speech share to a power, times the mean of that share over a recent time.
SHARE_EXPONENT = 0.6
MEAN_GAIN = FRAME_S / 3.0  # a time constant of 3 s
MAX_REDUCTION_DB = 24.0
# Noise reduction fades in across this range of the noise share, and out across that of the music share.
NOISE_SHARES_DB, MUSIC_SHARES = (-28, -20), (0.05, 0.2)

Floats = NDArray[np.floating]


def track_peaks(levels_db: Floats, previous_db: ArrayLike, fall_db: float) -> Floats:
    """Return an envelope along the first axis that rises at once, and falls by `fall_db` in each row."""
    total_fall_db = fall_db * np.ones(levels_db.shape).cumsum(axis=0)
    return np.maximum(np.maximum.accumulate(levels_db + total_fall_db), previous_db) - total_fall_db


def prescribe_gains_db(audiogram: Mapping[float, float], centres_hz: Floats) -> Floats:
    """The half-gain rule: half of the hearing loss, interpolated over log frequency."""
    for frequency_hz, loss_db in audiogram.items():
        if not (0 < frequency_hz <= 20_000 and -20 <= loss_db <= 120):
            raise ValueError(
                f"an audiogram needs frequencies up to 20000 Hz and levels from -20 to 120 dB HL, "
                f"got {frequency_hz:g}:{loss_db:g}"
            )
    frequencies_hz, losses_db = np.array(sorted(audiogram.items()), float).T
    return np.interp(np.log(np.maximum(centres_hz, 1)), np.log(frequencies_hz), losses_db.clip(0) / 2)


class HearingAid:
    """Mono 16 kHz in and out.

    fixed_shares: the shares of speech, music and noise, to turn the steering off.
    audiogram: hearing levels in dB HL, by frequency in Hz.
    """

    def __init__(
        self, fixed_shares: Sequence[float] | None = None, audiogram: Mapping[float, float] | None = None
    ) -> None:
        self.front_end = rtclf.FrontEnd(RATE_HZ)
        self.filter = rtclf.WarpedFilter(HOLD_BACK_SAMPLES)
        self.filter.set_gains(np.zeros(BANDS))
        self.fixed_shares = fixed_shares
        self.gain_db = GAIN_DB + (
            prescribe_gains_db(audiogram, self.front_end.centres_hz) if audiogram else 0
        )
        self.envelope_dbfs = np.full(BANDS, KNEE_DBFS)
        self.speech_power, self.total_power = np.zeros((2, BANDS))
        self.limiting_db = 0.0
        self.sample_count = 0

    def process(self, samples: Floats) -> Floats:
        """Return as many samples as came in."""
        analysis = self.front_end.process(samples)
        gains = self.compute_gains(analysis) if len(analysis.estimates) else None
        self.sample_count += len(samples)
        return self.limit_peaks(self.filter.process(samples, gains)) if len(samples) else np.empty(0)

    def compute_gains(self, analysis: rtclf.Analysis) -> Floats:
        """Return a row of 16 amplitude gains for each frame."""
        shares = analysis.estimates.share
        if self.fixed_shares is not None:
            shares = np.broadcast_to(self.fixed_shares, shares.shape)
        envelope_dbfs = track_peaks(analysis.band_dbfs, self.envelope_dbfs, RELEASE_DB_PER_S * FRAME_S)
        self.envelope_dbfs = envelope_dbfs[-1]
        compression = (shares @ COMPRESSIONS)[:, None]
        gain_db = self.gain_db - compression * (np.maximum(envelope_dbfs, KNEE_DBFS) - PIVOT_DBFS)

        _, music_share, noise_share = shares.T
        depth = np.interp(10 * np.log10(noise_share + 1e-9), NOISE_SHARES_DB, (0, 1))
        depth *= np.interp(music_share, MUSIC_SHARES, (1, 0))
        gain_db -= depth[:, None] * self.compute_reduction_db(analysis)
        return np.minimum(analysis.time_s[:, None] / FADE_IN_S, 1) ** 2 * 10 ** (gain_db / 20)

    def compute_reduction_db(self, analysis: rtclf.Analysis) -> Floats:
        """The mean share lowers the bands that noise dominates, without modulating the speech in them."""
        share, power = analysis.band_speech_share, 10 ** (analysis.band_dbfs / 10)
        mean_share = np.empty(share.shape)
        for frame in range(len(share)):
            self.speech_power += MEAN_GAIN * (share[frame] * power[frame] - self.speech_power)
            self.total_power += MEAN_GAIN * (power[frame] - self.total_power)
            mean_share[frame] = self.speech_power / self.total_power
        return np.minimum(-20 * np.log10(share**SHARE_EXPONENT * mean_share + 1e-9), MAX_REDUCTION_DB)

    def limit_peaks(self, samples: Floats) -> Floats:
        excess_db = 20 * np.log10(np.maximum(np.abs(samples, dtype=float) / 10 ** (CEILING_DBFS / 20), 1))
        limiting_db = track_peaks(excess_db, self.limiting_db, LIMITER_RELEASE_DB_PER_S / RATE_HZ)
        self.limiting_db = limiting_db[-1]
        return samples * 10 ** (-limiting_db / 20)


def process_file(aid: HearingAid, source: str, destination: str) -> None:
    if os.path.exists(destination):
        raise FileExistsError(f"{destination} exists already")
    with replacing(destination) as path, wave.open(str(path), "wb") as recording:
        recording.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        for chunk in read_chunks(source):
            recording.writeframes((aid.process(chunk) * 32767).astype(np.int16).tobytes())


def run_live(aid: HearingAid) -> None:
    import sounddevice

    def process_block(input_block: Floats, output_block: Floats, *_: object) -> None:
        output_block[:] = 0  # what is played if the next line fails
        output_block[:, 0] = aid.process(input_block[:, 0])

    try:
        with sounddevice.Stream(
            RATE_HZ, LIVE_BLOCK_SAMPLES, channels=1, latency=0.02, callback=process_block
        ) as stream:
            latency_ms = 1000 * sum(stream.latency)
            print(f"Running; the devices add {latency_ms:.0f} ms. Ctrl-C stops.", file=sys.stderr)
            sample_count = -1
            while aid.sample_count > sample_count:
                sample_count = aid.sample_count
                time.sleep(2)
    except sounddevice.PortAudioError as error:
        raise OSError(f"needs an input and an output that take 16 kHz: {error}") from error
    raise OSError("the audio stopped")


def parse_audiogram(text: str) -> dict[float, float]:
    try:
        pairs = [(float(hz), float(db)) for hz, db in (pair.split(":") for pair in text.split(","))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected pairs such as 500:20,4000:45, got {text!r}") from None
    if len(dict(pairs)) < len(pairs):
        raise argparse.ArgumentTypeError(f"each frequency may appear once, got {text!r}")
    return dict(pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", nargs="?", metavar="IN")
    parser.add_argument("destination", nargs="?", metavar="OUT.wav")
    parser.add_argument(
        "--audiogram", type=parse_audiogram, metavar="HZ:DB,...", help="hearing levels in dB HL"
    )
    arguments = parser.parse_args()
    if arguments.source and not arguments.destination:
        parser.error("IN needs an OUT.wav")
    try:
        aid = HearingAid(audiogram=arguments.audiogram)
        if arguments.source:
            process_file(aid, arguments.source, arguments.destination)
        else:
            run_live(aid)
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
