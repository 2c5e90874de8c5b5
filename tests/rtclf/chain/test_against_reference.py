import dataclasses

import numpy as np
import pytest
import reference_chain as reference
from numpy.testing import assert_allclose, assert_array_equal
from random_models import make_full_model, make_quantized_layer, make_random_model
from signals import make_test_signal

import rtclf
from rtclf.features import FeatureExtractor, compute_histograms
from rtclf.model.layers import Linear, QuantizedLinear
from rtclf.model.spec import TagHead

PUBLISHED_CENTRES_HZ = [0, 135, 273, 415, 566, 728, 907, 1108, 1340, 1615, 1952, 2377, 2936, 3698, 4760, 6215]
SAMPLES = make_test_signal(3)
SPECTRA = reference.compute_spectra(SAMPLES)
FEATURES = reference.compute_band_features(SPECTRA), reference.compute_tonal_features(SPECTRA)


def analyze(model, samples=SAMPLES):
    return rtclf.FrontEnd(16_000, model=model).process(samples)


def test_band_levels_match_delay_line_window_and_fft():
    samples = make_test_signal(2) + np.float32(0.1)
    expected_db = 10 * np.log10(reference.compute_frame_powers(reference.compute_spectra(samples)) / 128)
    for design in ("level_bins", "learned_bins"):
        assert_allclose(analyze(make_random_model(design), samples).band_dbfs, expected_db, atol=2e-3)


@pytest.mark.parametrize("band", range(2, 15))
def test_sine_at_band_centre_reads_its_level_and_6_db_less_in_neighbours(band):
    front_end = rtclf.FrontEnd(16_000, model=make_random_model("level_bins"))
    assert_allclose(front_end.centres_hz, PUBLISHED_CENTRES_HZ, atol=0.6)
    sine = np.sin(2 * np.pi * front_end.centres_hz[band] * np.arange(16_000) / 16_000)
    level_db = front_end.process(sine).band_dbfs[20:].mean(axis=0)
    assert_allclose(level_db[band - 1 : band + 2], [-9.03, -3.01, -9.03], atol=0.1)


def test_level_histograms_match_reference():
    model = make_random_model("level_bins")
    difference = analyze(model).histograms - reference.compute_level_histograms(SAMPLES, model.encoder)
    assert abs(difference).mean() < 1e-5  # a level on a bin's edge may round either way


@pytest.mark.parametrize("silent_frames", [0, 1, 41])
def test_features_match_reference_from_first_audible_frame(silent_frames):
    samples, extractor = np.r_[np.zeros(192 * silent_frames, np.float32), SAMPLES], FeatureExtractor()
    features = extractor.extract(samples)
    assert features.start_frame == silent_frames
    assert_allclose(features.band_features, FEATURES[0], atol=2e-3)
    assert_allclose(features.tonal_features, FEATURES[1], atol=2e-3)
    assert_allclose(features.band_power, reference.compute_frame_powers(SPECTRA), rtol=1e-3)
    assert_allclose(extractor.compute_band_power(samples)[silent_frames:], features.band_power, rtol=1e-5)


def test_features_restart_after_reset_timeout_and_reject_invalid_samples():
    extractor = FeatureExtractor()
    features = extractor.extract(np.r_[SAMPLES, np.zeros(192 * 451), SAMPLES])
    assert features.start_frame == 250 + 451
    assert_allclose(features.tonal_features, FEATURES[1], atol=2e-3)
    assert extractor.extract(np.zeros(100)).band_features.shape == (0, 240)
    with pytest.raises(ValueError, match="sample 500"):
        extractor.extract(np.r_[SAMPLES[:500], np.nan, SAMPLES].astype(np.float32))


@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"step_delay_frames": 0, "recurrent_layer_count": 0, "tags": ("a",)},
        {"frame_channels": 16, "step_channels": 112, "dilations": (1, 2, 3, 7), "step_delay_frames": 1},
        {
            "frame_channels": 128,
            "step_channels": 128,
            "dilations": (),
            "step_delay_frames": 3,
            "hidden_units": 7,
        },
        {"activity_channels": 128, "recurrent_layer_count": 4, "tags": [f"tag {n}" for n in range(64)]},
    ],
)
def test_encoder_and_every_head_match_reference(options, is_quantized):
    model = make_full_model(is_quantized=is_quantized, **options)
    analysis = analyze(model)
    for name, expected in reference.run_learned_model(*FEATURES, model).items():
        actual = getattr(analysis if hasattr(analysis, name) else analysis.estimates, name)
        tolerance = 0.02 if name.endswith("_db") else 4e-3
        assert_allclose(actual, expected, atol=tolerance, err_msg=name)
        assert expected.std(axis=0).max() > tolerance, name
    assert_array_equal(compute_histograms(SAMPLES, model.encoder), analysis.histograms)


@pytest.mark.parametrize("design", ["level_bins", "learned_bins"])
@pytest.mark.parametrize(
    ("classes", "hidden_units"), [("ab", 1), ("abc", 8), ("abcdefghi", 50), ("abcdefghijklmnop", 128)]
)
def test_level_and_tag_heads_match_reference_for_any_size(design, classes, hidden_units):
    model = make_random_model(design, classes=classes, hidden_units=hidden_units, tags="xyz")
    analysis = analyze(model)
    histograms = analysis.histograms.astype(float)
    for name, expected in reference.run_level_head(histograms, model.levels).items():
        assert_allclose(getattr(analysis.estimates, name), expected, atol=1e-4 if name == "share" else 1e-3)
    assert_allclose(
        analysis.estimates.tag_probability, reference.run_tag_head(histograms, model.tags, 0), atol=1e-5
    )


@pytest.mark.parametrize("sparsity", [0, 0.9, 1])
@pytest.mark.parametrize("input_scale", [2.0**-5, 2.0**-17, 2.0**-60], ids=["coarse", "clips", "saturates"])
def test_quantized_layer_rounds_and_saturates_exactly(sparsity, input_scale):
    layer = make_quantized_layer(np.random.default_rng(0), 160, 20, sparsity=sparsity)
    weight_scale = np.full(20, max(input_scale, 2.0**-17) / 1000)
    layer = QuantizedLinear(layer.weights, layer.bias, weight_scale, np.full(10, input_scale))
    model = dataclasses.replace(make_full_model(), tags=TagHead(tuple("abcdefghijklmnopqrst"), layer))
    analysis = analyze(model)
    expected = reference.run_tag_head(analysis.histograms.astype(float), model.tags, 2)
    assert_allclose(analysis.estimates.tag_probability, expected, atol=2e-6)


def test_quantized_output_layers_are_close_to_their_float_form():
    rng, model = np.random.default_rng(0), make_full_model(hidden_units=20)
    output, activity_output = make_quantized_layer(rng, 20, 3), make_quantized_layer(rng, 32, 1)

    def compute_table(convert):
        levels = dataclasses.replace(model.levels, output=convert(output))
        activity = dataclasses.replace(model.activity, output=convert(activity_output))
        changed = dataclasses.replace(model, levels=levels, activity=activity)
        return analyze(changed).estimates.table[:, 2:]

    assert isinstance(output.to_float(), Linear)
    assert_allclose(compute_table(lambda layer: layer), compute_table(QuantizedLinear.to_float), atol=0.02)


def test_appending_tags_leaves_other_outputs_bit_identical():
    model = make_full_model()
    old, new = model.tags.output, make_quantized_layer(np.random.default_rng(1), 160, 14)
    arrays = (
        np.hstack([getattr(old, name), getattr(new, name)]) for name in ("weights", "bias", "weight_scale")
    )
    tags = TagHead((*model.tags.tags, *"abcdefghijklmn"), QuantizedLinear(*arrays, old.input_scale))
    extended = dataclasses.replace(model, tags=tags, dense_parameter_count=0)
    assert_array_equal(analyze(extended).estimates.table[:, :-14], analyze(model).estimates.table)
