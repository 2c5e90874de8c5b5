"""Measure the steered hearing aid against the same aid with fixed settings.

    python measure_hearing_aid.py DATA

DATA has directories named speech, music and noise, with recordings that the model was not trained on.
Needs the extra `tools`.
"""

import argparse
from collections.abc import Callable

import numpy as np
from hearing_aid import HOLD_BACK_SAMPLES, LIVE_BLOCK_SAMPLES, Floats, HearingAid
from pystoi import stoi
from scipy import signal

import rtclf
from rtclf.chain.constants import RATE_HZ
from rtclf_tools.evaluation.clips import CLIP_DBFS, at_level, draw_clips, sources_by_class
from rtclf_tools.training.corpus import load_corpus

LEAD_IN_SAMPLES = 2 * RATE_HZ
SETTINGS = {
    "steered": None,
    "fixed: speech": (1, 0, 0),
    "fixed: music": (0, 1, 0),
    "fixed: noise": (0, 0, 1),
}
COLUMNS = (
    "Noise alone removed, dB",
    "Noise under speech removed, dB",
    "STOI in noise",
    "STOI in quiet",
    "Music altered, dB",
)

Process = Callable[[Floats], Floats]


def apply_delay(samples: Floats) -> Floats:
    """What the aid's filter does when every gain is 0 dB: it only delays."""
    return rtclf.WarpedFilter(HOLD_BACK_SAMPLES).process(samples)


def process_steady_state(process: Process, samples: Floats) -> Floats:
    """Process a clip after a lead-in of its own end, so that the fade-in is not measured."""
    return process(np.concatenate([samples[-LEAD_IN_SAMPLES:], samples]))[LEAD_IN_SAMPLES:]


def measure_gain_db(output: Floats, original: Floats) -> float:
    return float(10 * np.log10(np.sum(output**2) / np.sum(original**2)))


def measure_alteration_db(output: Floats, original: Floats) -> float:
    """The spread of the gain over octave bands and 32 ms frames, within 40 dB of the loudest of them."""
    powers = signal.spectrogram(np.stack([output, original]), nperseg=512, window="hann", noverlap=256)[2]
    octaves = np.add.reduceat(powers, [2, 4, 8, 16, 32, 64, 128], axis=1)  # from 62 Hz
    after, before = octaves[:, octaves[1] > 1e-4 * octaves[1].max()]
    return float(np.std(10 * np.log10(after / before)))


def score_clips(process: Process, speech: Floats, music: Floats, noise: Floats, snr_db: float) -> list[float]:
    """Return the COLUMNS for three clips of equal level."""
    clean, quiet_output = process_steady_state(apply_delay, speech), process(speech)
    # Mixing the noise in with both signs lets the two outputs be split into speech and noise again.
    background = noise * 10 ** (-snr_db / 20)
    plus, minus = process(speech + background), process(speech - background)
    return [
        measure_gain_db(quiet_output, speech) - measure_gain_db(process(noise), noise),
        measure_gain_db(plus + minus, speech) - measure_gain_db(plus - minus, background),
        stoi(clean, plus, RATE_HZ),
        stoi(clean, quiet_output, RATE_HZ),
        measure_alteration_db(process(music), process_steady_state(apply_delay, music)),
    ]


def make_aid_process(fixed_shares: tuple[float, ...] | None) -> Process:
    return lambda samples: process_steady_state(HearingAid(fixed_shares).process, samples)


def measure_delays_ms() -> dict[int, float]:
    """The delay at each frequency, from the response to a click in a steady state, plus a live block."""
    aid = HearingAid((0, 0, 0))  # constant gains
    aid.process(np.zeros(LEAD_IN_SAMPLES))
    response = aid.process(1e-4 * signal.unit_impulse(1024))
    frequencies_hz = [100, 500, 1000, 2000, 4000]
    delays = signal.group_delay((response, 1), frequencies_hz, fs=RATE_HZ)[1]
    return dict(zip(frequencies_hz, 1000 * (delays + LIVE_BLOCK_SAMPLES) / RATE_HZ, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--clips", type=int, default=36, help="5 s clips of each class (default 36)")
    arguments = parser.parse_args()
    sources = sources_by_class(
        draw_clips(load_corpus(arguments.data), np.random.default_rng(0), 3 * arguments.clips)
    )
    speech, music, noise = (
        [at_level(source.excerpt(), CLIP_DBFS) for source in sources[name][: arguments.clips]]
        for name in ("speech", "music", "noise")
    )
    cases = list(zip(speech, music, noise, np.linspace(0, 10, arguments.clips), strict=True))
    rows: dict[str, Process] = {"no aid": lambda samples: process_steady_state(apply_delay, samples)}
    rows |= {name: make_aid_process(shares) for name, shares in SETTINGS.items()}
    print("| Settings |", " | ".join(COLUMNS), "|\n|" + " --- |" * (1 + len(COLUMNS)))
    for name, process in rows.items():
        means = np.mean([score_clips(process, *case) for case in cases], axis=0)
        print("| {} | {:z.1f} | {:z.1f} | {:.3f} | {:.3f} | {:.1f} |".format(name, *means), flush=True)
    print("\nTotal delay:", ", ".join(f"{ms:.1f} ms at {hz} Hz" for hz, ms in measure_delays_ms().items()))


if __name__ == "__main__":
    main()
