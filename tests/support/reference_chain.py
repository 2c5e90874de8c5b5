"""The whole chain from its definition, slow and in float64. It shares no code with rtclf."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

WARP = 0.5756


def compute_spectra(samples):
    """(blocks, 16) complex: DC blocker, 31 all-pass sections, Hann window, FFT."""
    taps = [lfilter([1, -1], [1, -0.992], np.asarray(samples, float))]
    for _ in range(31):
        taps.append(lfilter([-WARP, 1], [1, -WARP], taps[-1]))
    blocks = np.array(taps).T[23::24]
    window = 0.5 * (1 - np.cos(2 * np.pi * np.arange(32) / 32))
    return np.fft.fft(blocks * window)[: len(blocks) // 8 * 8, :16]


def compute_frame_powers(spectra):
    return (abs(spectra) ** 2).reshape(-1, 8, 16).mean(axis=1)


def compute_ema(values, time_constant_s, interval_s=0.012):
    decay = np.exp(-interval_s / time_constant_s)
    normalizers = lfilter([1], [1, -decay], np.ones(len(values)))
    return (lfilter([1], [1, -decay], values, axis=0).T / normalizers).T


def compute_level_histograms(samples, encoder):
    power = compute_frame_powers(compute_spectra(samples))
    level_db = 10 * np.log10(power[:, 1::2] / compute_ema(power.mean(axis=1), encoder.reference_s)[:, None])
    bins = np.clip(np.floor((level_db - encoder.floor_db) / 3), 0, 13).astype(int)
    return compute_ema(np.eye(14)[bins].reshape(len(bins), 112), encoder.time_constant_s)


def delay_rows(values, row_count):
    return np.concatenate([np.zeros((row_count, *values.shape[1:])), values])[: len(values)]


def compute_power_floors(power):
    floors = [0.0]
    for frame in power:
        floors.append(max(floors[-1] * 10**-0.024, frame.mean() * 1e-6, 1e-20))
    return np.array(floors[1:])[:, None]


def track_levels(levels, floor_levels):
    """Each frame's mean level, noise floor and peak."""
    rows, normalizer, mean = [], 0, 0
    smoothed = noise_floor = peak = levels[0]
    for level, floor_level in zip(levels, floor_levels, strict=True):
        normalizer = np.exp(-0.012) * normalizer + 1
        mean = np.maximum(mean + (level - mean) / normalizer, floor_level)
        smoothed = 0.7 * smoothed + 0.3 * level
        noise_floor = np.maximum(np.minimum(smoothed, noise_floor + 0.03), floor_level)
        peak = np.maximum(smoothed, peak - 0.02)
        rows.append((mean, noise_floor, peak))
    return np.array(rows).transpose(1, 0, 2)


def compute_band_features(spectra):
    floor = compute_power_floors(compute_frame_powers(spectra))
    power = compute_frame_powers(spectra) + floor
    level, floor_level = np.log2(power), np.log2(floor)
    mean, noise_floor, peak = track_levels(level, floor_level)

    def compute_delta(lag):
        return level - np.maximum(level[np.maximum(np.arange(len(level)) - lag, 0)], floor_level)

    def compute_coherence(lag):
        earlier = delay_rows(spectra, lag)
        product = (spectra * earlier.conj()).reshape(-1, 8, 16).mean(axis=1)
        return product / np.sqrt(power * (compute_frame_powers(earlier) + floor))

    def compute_phase_difference(lag):
        return compute_coherence(lag) * delay_rows(compute_coherence(lag), 1).conj()

    magnitude = np.sqrt(abs(spectra.reshape(-1, 8, 16)) ** 2 + floor[:, None]).mean(axis=1)
    return np.hstack(
        [
            level - mean,
            mean - mean.mean(axis=1, keepdims=True),
            compute_delta(1),
            compute_delta(5),
            1 - magnitude**2 / power,
            *(abs(compute_coherence(lag)) for lag in (1, 4, 8, 24, 48)),
            compute_phase_difference(8).real,
            compute_phase_difference(24).real,
            compute_phase_difference(8).imag,
            level - noise_floor,
            level - peak,
        ]
    )


def compute_tonal_features(spectra):
    floors = compute_power_floors(compute_frame_powers(spectra))
    padded = np.vstack([np.zeros((56, 16)), spectra])
    window = np.sin(np.pi * (np.arange(64) + 0.5) / 64)[:, None] ** 2
    previous = short = long = np.zeros((64, 16))
    rows = []

    def compute_rms(pattern):
        return np.sqrt((pattern**2).mean(axis=0)) + 0.1

    for frame in range(0, len(floors), 4):
        power = abs(np.fft.fft(padded[8 * frame : 8 * frame + 64] * window, axis=0)) ** 2
        mantissa, exponent = np.frexp(power / (power.mean(axis=0) + 64 * floors[frame]) + 0.01)
        level = exponent + 2 * mantissa - 2
        peak = level - (np.roll(level, 3, 0) + np.roll(level, -3, 0)) / 2
        slope = np.roll(level, -1, 0) - np.roll(level, 1, 0)
        correlations = [
            (peak * previous).mean(axis=0) / compute_rms(peak) / compute_rms(previous),
            (slope * previous).mean(axis=0) / compute_rms(peak) / compute_rms(previous),
            (peak * short).mean(axis=0) / compute_rms(peak) / compute_rms(short),
            (peak * long).mean(axis=0) / compute_rms(peak) / compute_rms(long),
            (short * long).mean(axis=0) / compute_rms(short) / compute_rms(long),
        ]
        previous = peak
        short = short + (peak - short) * (1 - np.exp(-0.048 / 0.15))
        long = long + (peak - long) * (1 - np.exp(-0.048 / 1.0))
        rows.append(np.hstack([level.mean(axis=0), *map(compute_rms, (peak, short, long)), *correlations]))
    return np.array(rows)


def apply_layer(layer, inputs):
    if not hasattr(layer, "input_scale"):
        return inputs @ layer.weights.astype(float) + layer.bias
    scales = layer.input_scale[np.arange(inputs.shape[-1]) // 16]
    integers = np.rint(inputs / scales).clip(-32768, 32767).astype(np.int64)
    return layer.bias + layer.weight_scale * (integers @ layer.weights.astype(np.int64))


def apply_relu_layer(layer, *inputs):
    return np.maximum(apply_layer(layer, np.concatenate(inputs, axis=-1)), 0)


def hold_steps(values, frame_count, delay_frames):
    return delay_rows(values.repeat(4, axis=0)[:frame_count], delay_frames)


def run_learned_encoder(band_features, tonal_features, encoder):
    """Each frame's frame-layer activations, visible step activations and histograms."""
    frames = apply_relu_layer(encoder.frame_layer, band_features[:, : len(encoder.frame_layer.weights)])
    pooled = sum(delay_rows(frames, lag) for lag in range(4))[::4] / 4
    steps = apply_relu_layer(encoder.step_layer, pooled, tonal_features)
    for layer, dilation in zip(encoder.context_layers, encoder.dilations, strict=True):
        steps = steps + apply_relu_layer(layer, *(delay_rows(steps, tap * dilation) for tap in range(3)))
    step_emas = [compute_ema(steps, value_s, 0.048) for value_s in encoder.step_time_constants_s]
    visible = [hold_steps(values, len(frames), encoder.step_delay_frames) for values in (steps, *step_emas)]
    return frames, visible[0], np.hstack([compute_ema(frames, encoder.frame_time_constant_s), *visible[1:]])


def run_level_head(histograms, head):
    hidden, uncertainty = expit(apply_layer(head.hidden, histograms)), head.uncertainty
    y = expit(apply_layer(head.output, hidden))
    slope = y * (1 - y)
    deviation = histograms[:, : len(uncertainty.frame_mean)] - uncertainty.frame_mean
    variance = (
        0.02 * np.maximum(deviation**2 @ uncertainty.frame_precision - 1, 0)[:, None]
        + np.exp(apply_layer(uncertainty.log_variance, hidden)) * (slope + 0.01)
        + slope**2 * ((hidden - 0.5) ** 2 @ uncertainty.posterior_variance)[:, None]
        + uncertainty.startup_variance * np.exp(-0.012 * np.arange(len(y)) / uncertainty.startup_s)[:, None]
    )
    power = 10 ** (3 * (y - 1))
    return {
        "relative_db": 30 * (y - 1),
        "sigma_db": 30 * np.sqrt(variance).clip(0.01, 0.5),
        "share": power / power.sum(axis=1, keepdims=True),
    }


def run_recurrent_layers(activations, layers):
    for layer in layers:
        gates, candidates = np.hsplit(apply_layer(layer, activations), 2)
        states = [0]
        for gate, candidate in zip(expit(gates), candidates, strict=True):
            states.append((1 - gate) * states[-1] + gate * candidate)
        activations = activations + np.maximum(states[1:], 0)
    return activations


def run_band_share_head(band_features, frames, activations, head):
    context = apply_layer(head.context_layer, np.hstack([frames, activations]))
    by_band = np.hstack([band_features, context]).reshape(len(frames), -1, 16).transpose(0, 2, 1)
    return expit(apply_layer(head.output, apply_relu_layer(head.hidden, by_band)))[..., 0]


def run_tag_head(histograms, head, delay_frames):
    probabilities = expit(apply_layer(head.output, histograms[delay_frames::4])).repeat(4, axis=0)
    return np.vstack([np.zeros((delay_frames, len(head.tags))), probabilities])[: len(histograms)]


def run_learned_model(band_features, tonal_features, model):
    """The histograms and the outputs of every head, by field name, for a stream without silence."""
    frames, steps, histograms = run_learned_encoder(band_features, tonal_features, model.encoder)
    outputs = {"histograms": histograms, **run_level_head(histograms, model.levels)}
    if head := model.activity:
        activations = apply_relu_layer(head.input_layer, frames, steps, histograms[:, frames.shape[1] :])
        activations = run_recurrent_layers(activations, head.recurrent_layers)
        outputs["speech_probability"] = expit(apply_layer(head.output, activations))[:, 0]
    if model.band_shares:
        outputs["band_speech_share"] = run_band_share_head(
            band_features, frames, activations, model.band_shares
        )
    if model.tags:
        outputs["tag_probability"] = run_tag_head(histograms, model.tags, model.encoder.step_delay_frames)
    return outputs
