import json

import numpy as np
from random_models import make_full_model, make_random_model

from rtclf import Classifier, load_model
from rtclf.model.cost import count_multiply_adds_per_frame, count_parameter_bytes, describe_model
from rtclf.model.layers import QuantizedLinear


def test_cost_sheet_is_json_and_counts_nonzero_parameters():
    model = load_model("default")
    sheet = json.loads(json.dumps(describe_model(model)))
    assert sheet["weights"] == sum((layer.weights != 0).sum() + len(layer.bias) for layer in model.layers)
    stages = sheet["multiply_adds_per_s"]
    assert stages.pop("total") == sum(stages.values())
    classifier = Classifier(16_000)
    classifier.process(np.zeros(1))
    assert sheet["bytes"]["state_needed"] <= sheet["bytes"]["state_per_stream"] <= 48_000
    assert 0 <= len(classifier.stream.save_snapshot()[1]) - sheet["bytes"]["state_per_stream"] <= 64


def test_context_layer_adds_its_multiply_adds_parameters_and_history():
    small, large = (describe_model(make_random_model(dilations=dilations)) for dilations in ((1,), (1, 5)))
    extra_per_s = large["multiply_adds_per_s"]["total"] - small["multiply_adds_per_s"]["total"]
    assert abs(extra_per_s - 3 * 32 * 32 / 0.048) <= 1
    assert large["bytes"]["weights"] - small["bytes"]["weights"] == (3 * 32 + 1) * 32 * 4
    assert large["bytes"]["state_per_stream"] - small["bytes"]["state_per_stream"] == 2 * 5 * 32 * 4


def test_share_delay_is_one_frame_plus_half_life():
    assert describe_model(make_random_model("level_bins"))["delay_s"]["shares_most"] == 0.428  # 0.6 s × ln 2


def test_quantized_layer_counts_only_nonzero_blocks():
    weights = np.zeros((17, 20), np.int8)
    weights[0, 0] = weights[1, 15] = weights[2, 0] = weights[16, 19] = 1
    layer = QuantizedLinear(weights, np.zeros(20), np.ones(20), np.ones(2))
    assert layer.multiply_add_count == 3 * 32
    assert layer.byte_count == 3 * 33 + 4 * (20 + 20 + 2)


def test_packed_model_is_its_layers_plus_small_overhead():
    model = make_full_model()
    layer_bytes = sum(layer.byte_count for layer in (*model.layers, model.levels.uncertainty.log_variance))
    assert layer_bytes < count_parameter_bytes(model) < layer_bytes + 4000
    assert count_multiply_adds_per_frame(model).keys() >= {"activity", "band_shares", "tags"}
