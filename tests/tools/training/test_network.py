from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from signals import make_test_signal

import rtclf
from rtclf.features import FeatureExtractor
from rtclf_tools.training.assembly import assemble_model, disassemble_encoder
from rtclf_tools.training.batches import Batch
from rtclf_tools.training.config import NetworkConfig
from rtclf_tools.training.network import apply_recurrence, run_network
from rtclf_tools.training.parameters import specify_layers
from rtclf_tools.training.sparsity import apply_mask, compute_block_rms

FRAME_COUNT = 160
CONFIG = NetworkConfig(frame_channels=32, step_channels=32, dilations=(1, 3), hidden_units=32)


@pytest.mark.parametrize(("step_delay_frames", "silent_frames"), [(2, 0), (0, 41)])
def test_training_network_equals_runtime(step_delay_frames, silent_frames):
    rng, config = np.random.default_rng(0), replace(CONFIG, step_delay_frames=step_delay_frames)
    samples = np.r_[np.zeros(silent_frames * 192, "f4"), make_test_signal(FRAME_COUNT * 0.012)]
    features = FeatureExtractor().extract(samples)
    assert features.start_frame == silent_frames
    inputs = features.band_features[None], features.tonal_features[None]
    specs = specify_layers(config, Batch(*inputs, np.zeros((1, 1, 3)), *[None] * 8), 2, has_speech=True)
    parameters = {name: spec.initialize_parameters(rng) for name, spec in specs.items()}
    for name, layer in parameters.items():
        layer["weights"] += rng.normal(0, 0.05, layer["weights"].shape).astype("f4")
        if specs[name].is_pruned:
            mask = rng.random(compute_block_rms(layer["weights"]).shape) < 0.6
            layer["weights"] = apply_mask(layer["weights"], mask)

    @jax.jit
    def run(parameters):
        layers = {name: spec.resolve_layer(parameters[name]) for name, spec in specs.items()}
        return run_network(config, layers, *inputs, np.arange(FRAME_COUNT), 1)

    expected = jax.device_get(run(parameters))
    layers = {
        name: spec.export_layer(parameters[name], expected.input_peaks[name]) for name, spec in specs.items()
    }
    model = assemble_model(config, layers, ("speech", "music", "noise"), ("wind", "alarm"))
    analysis = rtclf.FrontEnd(16_000, model=model).process(samples)
    estimates, tag_frames = analysis.estimates[silent_frames:], slice(step_delay_frames, None, 4)
    assert_allclose(analysis.histograms[silent_frames:], expected.histograms[0], atol=0.02)
    assert_allclose(estimates.relative_db, 30 * (expit(expected.levels[0]) - 1), atol=0.1)
    assert_allclose(estimates.speech_probability, expit(expected.activity[0]), atol=0.005)
    assert_allclose(analysis.band_speech_share[silent_frames:], expit(expected.band_shares[0]), atol=0.005)
    assert_allclose(estimates.tag_probability[tag_frames], expit(expected.tags[0, tag_frames]), atol=0.002)
    assert disassemble_encoder(model)[0] == replace(config, hidden_units=NetworkConfig.hidden_units)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_recurrence_and_its_gradient_equal_plain_loop(backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)  # which chooses the scan
    rng = np.random.default_rng(0)
    gate, candidate, cotangent = rng.random((3, 7, 2)).astype("f4")

    def apply_plain_recurrence(gate, candidate):
        states = [0]
        for index in range(len(gate)):
            states.append(states[-1] + gate[index] * (candidate[index] - states[-1]))
        return jax.numpy.stack(states[1:])

    def differentiate(function):
        states, pull_back = jax.vjp(function, gate, candidate)
        return states, *pull_back(cotangent)

    actual, expected = (
        jax.jit(differentiate, static_argnums=0)(f) for f in (apply_recurrence, apply_plain_recurrence)
    )
    assert_allclose(actual, expected, atol=1e-5)
