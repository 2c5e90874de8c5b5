"""Draw a resynthesis beside its original."""

import numpy as np
from matplotlib.figure import Figure

from rtclf.chain.constants import RATE_HZ

from .embedding import lag_by_correlation
from .resynthesis import Resynthesis
from .spectra import FREQUENCIES_HZ, compute_power_spectrum

_WAVEFORM_SAMPLES = 640
_PORTRAIT_SAMPLES = 1280


def plot_comparison(segment: np.ndarray, resynthesis: Resynthesis) -> Figure:
    """Plot waveform, spectrum and phase portrait, in one row for each sound and on shared scales."""
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    rows = figure.subplots(2, 3, sharex="col", sharey="col", width_ratios=(3, 3, 2))
    lag = min(lag_by_correlation(segment), _PORTRAIT_SAMPLES // 8)
    signals = {"original": segment, "resynthesised": resynthesis.samples}
    for (waveform, spectrum, portrait), (name, samples) in zip(rows, signals.items(), strict=True):
        excerpt = samples[max(len(samples) - _PORTRAIT_SAMPLES, 0) // 2 :][:_PORTRAIT_SAMPLES]
        wave = excerpt[:_WAVEFORM_SAMPLES]
        waveform.plot(1000 * np.arange(len(wave)) / RATE_HZ, wave, linewidth=0.8)
        waveform.set(xlabel="time (ms)", ylabel=name)
        spectrum.plot(
            FREQUENCIES_HZ / 1000, 10 * np.log10(compute_power_spectrum(samples) + 1e-14), linewidth=0.8
        )
        spectrum.set(xlabel="frequency (kHz)", ylabel="power (dBFS)")
        portrait.plot(excerpt[lag:], excerpt[:-lag], linewidth=0.5)
        portrait.set(xlabel="x[n]", ylabel=f"x[n − {lag}]")
    return figure
