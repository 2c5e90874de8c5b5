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
from collections.abc import Sequence

import numba
import numpy as np
from numpy.typing import NDArray

import rtclf
from rtclf.atomic import replacing
from rtclf.chain.constants import BANDS, FRAME_S, FRAME_SAMPLES, RATE_HZ, TAPS, WARP
from rtclf.sources.files import read_chunks

CEILING_DBFS = -12.0  # no output sample is larger
FADE_IN_S = 1.0
LIVE_BLOCK_SAMPLES = 48

GAIN_DB = np.full(BANDS, 3.0)  # for a band at the pivot; a prescription goes here
PIVOT_DBFS, KNEE_DBFS = -45.0, -60.0  # below the knee a band's gain stops growing
FLOOR_RISE_DB_PER_S, LOWEST_FLOOR_DBFS = 4.0, -75.0
NOISE_DB, CLEAN_DB = 7.0, 19.0  # up to this far above its floor a band is all noise, and from this far clean

# Each class's settings: compression (1 − 1/ratio), release rate in dB/s, and noise reduction in dB.
PROGRAMS = np.array(
    [
        [1 - 1 / 2.0, 5.0, 6.0],  # speech
        [1 - 1 / 1.2, 3.0, 0.0],  # music
        [1 - 1 / 1.5, 3.0, 20.0],  # noise
    ]
)

Floats = NDArray[np.floating]


@numba.njit
def filter_and_limit(samples: Floats, taps: Floats, weights: Floats, target: Floats, peak: Floats) -> Floats:
    """A filter across the warped delay line whose weights glide to `target`, then an instant limiter."""
    output = np.empty(len(samples))
    for n, value in enumerate(samples):
        total, previous = 0.0, taps[0]
        taps[0] = value + 1e-20  # keeps silence out of slow subnormal numbers
        for k in range(1, TAPS):
            previous, taps[k] = taps[k], previous + WARP * (taps[k] - taps[k - 1])
            weights[k] += (target[k] - weights[k]) / (0.004 * RATE_HZ)
            total += weights[k] * taps[k]
        peak[0] = max(abs(total) / 10 ** (CEILING_DBFS / 20), peak[0] * (1 - 1 / (0.05 * RATE_HZ)), 1.0)
        output[n] = total / peak[0]
    return output


class HearingAid:
    """Mono 16 kHz in and out. `fixed_shares` (speech, music, noise) turns the steering off."""

    def __init__(self, fixed_shares: Sequence[float] | None = None) -> None:
        self.front_end = rtclf.FrontEnd(RATE_HZ)
        self.fixed_shares = fixed_shares
        self.position = 0
        self.envelope_dbfs = np.full(BANDS, KNEE_DBFS)
        self.floor_dbfs = np.zeros(BANDS)
        self.taps, self.weights, self.target, self.peak = *np.zeros((3, TAPS)), np.ones(1)
        # Row k is a linear-phase filter that passes band k alone; the last band reaches up to 8 kHz.
        bands = np.eye(BANDS)[:, [*range(BANDS), BANDS - 1]]
        self.band_filters = np.roll(np.fft.irfft(bands), TAPS // 2, axis=1) * np.hanning(TAPS + 1)[:-1] ** 0.5

    def process(self, samples: Floats) -> Floats:
        """Return as many samples as came in. A frame's gains apply from its end on, so nothing waits."""
        analysis = self.front_end.process(samples)
        frame_ends = range(FRAME_SAMPLES - self.position % FRAME_SAMPLES, len(samples) + 1, FRAME_SAMPLES)
        self.position += len(samples)
        parts = np.split(samples.astype(np.float64), frame_ends)
        output = []
        for frame, part in enumerate(parts):
            output.append(filter_and_limit(part, self.taps, self.weights, self.target, self.peak))
            if frame < len(frame_ends):
                shares = analysis.estimates.share[frame] if self.fixed_shares is None else self.fixed_shares
                gain_db = self.choose_gains(analysis.band_dbfs[frame], np.asarray(shares))
                fade = min(1.0, analysis.time_s[frame] / FADE_IN_S) ** 2
                self.target = fade * 10 ** (gain_db / 20) @ self.band_filters
        return np.concatenate(output)

    def choose_gains(self, band_dbfs: Floats, shares: Floats) -> Floats:
        compression, release_db_per_s, reduction_db = shares @ PROGRAMS
        self.envelope_dbfs = np.maximum(band_dbfs, self.envelope_dbfs - release_db_per_s * FRAME_S)
        gain_db = GAIN_DB - compression * (np.maximum(self.envelope_dbfs, KNEE_DBFS) - PIVOT_DBFS)

        # The floor follows a band's dips at once and its rises slowly, so speech stands out above it.
        risen_dbfs = self.floor_dbfs + FLOOR_RISE_DB_PER_S * FRAME_S
        self.floor_dbfs = np.maximum(np.minimum(band_dbfs, risen_dbfs), LOWEST_FLOOR_DBFS)
        return gain_db - np.interp(band_dbfs - self.floor_dbfs, [NOISE_DB, CLEAN_DB], [reduction_db, 0])


def process_file(source: str, destination: str) -> None:
    if os.path.exists(destination):
        raise FileExistsError(f"{destination} exists already")
    aid = HearingAid()
    with replacing(destination) as path, wave.open(str(path), "wb") as recording:
        recording.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        for chunk in read_chunks(source):
            recording.writeframes((aid.process(chunk) * 32767).astype(np.int16).tobytes())


def run_live() -> None:
    import sounddevice

    HearingAid().process(np.zeros(FRAME_SAMPLES))  # compile before the audio starts
    aid = HearingAid()

    def callback(heard: Floats, played: Floats, *_: object) -> None:
        played[:] = 0  # what is played if the next line fails
        played[:, 0] = aid.process(heard[:, 0])

    try:
        with sounddevice.Stream(
            RATE_HZ, LIVE_BLOCK_SAMPLES, channels=1, latency=0.02, callback=callback
        ) as stream:
            print(
                f"Running; the devices add {1000 * sum(stream.latency):.0f} ms. Ctrl-C stops.",
                file=sys.stderr,
            )
            position = -1
            while aid.position > position:
                position = aid.position
                time.sleep(2)
    except sounddevice.PortAudioError as error:
        raise OSError(f"needs an input and an output that take 16 kHz: {error}") from error
    raise OSError("the audio stopped")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", nargs="?", metavar="IN")
    parser.add_argument("destination", nargs="?", metavar="OUT.wav")
    arguments = parser.parse_args()
    if arguments.source and not arguments.destination:
        parser.error("IN needs an OUT.wav")
    try:
        process_file(arguments.source, arguments.destination) if arguments.source else run_live()
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
