import dataclasses
import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_models import make_full_model, make_random_model
from signals import make_test_signal

from rtclf import Classifier, FrontEnd, load_model
from rtclf.model.cost import describe_model
from rtclf.model.serialization import is_model_file, save_model

FORMAT_1 = Path(__file__).with_name("format_1")
FORMAT_2 = Path(__file__).with_name("format_2")
SMALL = {
    "frame_channels": 16,
    "step_channels": 16,
    "hidden_units": 4,
    "dilations": (2,),
    "activity_channels": 16,
}


def compute_table(model):
    return Classifier(16_000, model=model).process(make_test_signal(1)).table


@pytest.fixture
def saved(tmp_path):
    save_model(make_full_model(**SMALL), tmp_path / "model.npz")
    return tmp_path / "model.npz"


@pytest.mark.parametrize(
    "model",
    [
        make_random_model("level_bins", classes=("noise", "=1+1", "Vögel")),
        make_random_model("learned_bins", dilations=()),
        dataclasses.replace(make_full_model(), training_config='{"é": 1}', tag_background=np.eye(160)),
    ],
)
def test_saved_model_round_trips(tmp_path, model):
    save_model(model, tmp_path / "no suffix")
    loaded = load_model(str(tmp_path / "no suffix"))
    assert describe_model(loaded) == describe_model(model)
    assert loaded.training_config == model.training_config
    assert_array_equal(loaded.tag_background, model.tag_background)
    assert_array_equal(compute_table(loaded), compute_table(model))


# The stored files never change: they stand for the models that users have saved.
@pytest.mark.parametrize("design", ["level_bins", "learned_bins"])
def test_format_1_files_keep_their_outputs(design):
    expected = np.loadtxt(FORMAT_1 / f"{design}.txt")
    assert_allclose(compute_table(FORMAT_1 / f"{design}.npz")[::10, 2:], expected, atol=0.01)


@pytest.mark.parametrize("name", ["default", "kates"])
def test_models_of_release_0_1_keep_their_outputs_also_after_saving(tmp_path, name):
    samples = np.r_[np.zeros(2000), make_test_signal(3), np.zeros(192 * 450), make_test_signal(2, seed=1)]
    save_model(load_model(FORMAT_1 / f"{name}.npz"), tmp_path / "migrated.npz")
    for path in (FORMAT_1 / f"{name}.npz", tmp_path / "migrated.npz"):
        analysis = FrontEnd(16_000, model=path).process(samples)
        with np.load(FORMAT_1 / f"{name}_outputs.npz") as outputs:
            for field, expected in outputs.items():
                is_analysis = hasattr(analysis, field)
                actual = (
                    getattr(analysis, field)[::30] if is_analysis else getattr(analysis.estimates, field)[::3]
                )
                assert_allclose(actual, expected, atol=3e-3, err_msg=field)


def test_format_2_file_keeps_its_outputs():
    expected = np.loadtxt(FORMAT_2 / "all_heads.txt")
    assert_allclose(compute_table(FORMAT_2 / "all_heads.npz")[::10, 2:], expected, atol=0.02)


def test_shipped_models_are_pruned():
    default, kates = load_model("default"), load_model("kates")
    assert default.nonzero_parameter_count < default.dense_parameter_count
    assert [layer.weights.shape for layer in kates.layers] == [(112, 8), (8, 3)]
    assert kates.dense_parameter_count == 931
    assert kates.nonzero_parameter_count <= 600


def test_is_model_file_decides_by_content(tmp_path, saved):
    np.savez(tmp_path / "arrays.npz", format_version=2, weights=np.ones(3))
    (tmp_path / "text.npz").write_text("notes")
    assert is_model_file(saved)
    assert is_model_file(FORMAT_1 / "kates.npz")
    assert not any(is_model_file(tmp_path / name) for name in ("arrays.npz", "text.npz", "missing.npz", "."))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 3}, "newer"),
        ({"warp": 0.5}, "warp is 0.5"),
        ({"rate_hz": None}, "no rate_hz"),
        ({"design": "other"}, "design must be"),
        ({"heads": ["levels", "pitch"]}, "heads must be"),
        ({"heads": ["levels", "band_shares"]}, "needs an activity head"),
        ({"levels.classes": ["speech"]}, r"class names must be in the range \[2, 16\], got 1"),
        ({"levels.classes": ["a", "a", "b"]}, "differ"),
        ({"levels.classes": ["a", "b", "c\n"]}, "printable"),
        ({"levels.classes": ["a", "b"]}, r"output.weights must have shape \(4, 2\)"),
        ({"levels.classes": np.array(["a", "b", None], object)}, "object"),
        ({"tags.tags": ["a"]}, "output.weights"),
        ({"encoder.dilations": [8]}, r"dilations\[0\] must be in the range \[1, 7\], got 8"),
        ({"encoder.dilations": [1, 1]}, "dilations must have shape"),
        ({"encoder.step_delay_frames": 4}, "step_delay_frames"),
        (
            {"encoder.step_time_constants_s": [1.0, 75.0]},
            r"step_time_constants_s\[1\] .* \[0.01, 60\] s, got 75",
        ),
        ({"encoder.frame_layer.bias": np.full(16, np.inf)}, "in encoder.frame_layer, every value of bias"),
        ({"encoder.frame_layer.weights": np.full((240, 16), -128)}, "got -128"),
        ({"encoder.frame_layer.input_scale": np.zeros(15)}, "input_scale"),
        ({"encoder.frame_layer.input_scale": np.ones(14)}, "input_scale must have shape"),
        ({"levels.hidden.weights": np.ones((47, 4), np.int8)}, "levels.hidden.weights"),
        ({"levels.uncertainty.posterior_variance": -np.ones(4)}, "posterior_variance"),
        ({"dense_parameter_count": 3}, "dense_parameter_count"),
        ({"tag_background": np.zeros((5, 3))}, "tag_background"),
        ({"padding": np.zeros(3 * 10**6)}, "larger than"),
    ],
)
def test_inconsistent_file_raises_with_cause(saved, change, cause):
    with np.load(saved) as archive:
        arrays = {name: value for name, value in (dict(archive) | change).items() if value is not None}
    np.savez(saved, **arrays)
    with pytest.raises(ValueError, match=cause):
        load_model(saved)


def test_huge_array_header_allocates_nothing(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<U100000000", "fortran_order": False, "shape": ()}
    )
    save_model(make_random_model("level_bins"), tmp_path / "good.npz")
    with zipfile.ZipFile(tmp_path / "good.npz") as good, zipfile.ZipFile(tmp_path / "bad.npz", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, header.getvalue() if name == "design.npy" else good.read(name))
    with pytest.raises(ValueError, match="claims"):
        load_model(tmp_path / "bad.npz")


def test_missing_empty_foreign_and_huge_files_raise_with_cause(tmp_path):
    with pytest.raises(FileNotFoundError, match="default and kates"):
        load_model("defualt")
    for content, cause in [
        (b"", "not a model"),
        (b"RIFF" * 99, "not a model"),
        (bytes(17 * 2**20), "larger"),
    ]:
        (tmp_path / "model.npz").write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            load_model(tmp_path / "model.npz")


def corrupt_bytes(content, rng):
    content = bytearray(content)
    if rng.random() < 0.2:
        return bytes(content[: rng.integers(len(content))])
    for _ in range(rng.integers(1, 4)):
        content[int(rng.choice([-1, 1]) * rng.integers(min(len(content), rng.choice([140, 3000]))))] = (
            rng.integers(256)
        )
    return bytes(content)


def test_fuzzed_files_are_rejected_or_run_safely(saved):
    rng, original, rejected = np.random.default_rng(0), saved.read_bytes(), 0
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for attempt in range(300):
        if attempt % 2:
            saved.write_bytes(corrupt_bytes(original, rng))
        else:  # corruption inside a member, under a valid checksum
            corrupt_name = rng.choice(list(members))
            with zipfile.ZipFile(saved, "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, corrupt_bytes(content, rng) if name == corrupt_name else content)
        try:
            model = load_model(saved)
        except ValueError as error:
            assert "cannot load the model" in str(error)
            rejected += 1
        else:
            assert np.isfinite(compute_table(model)).all()
    assert 150 < rejected < 300


def test_failed_save_keeps_existing_file(saved, monkeypatch):
    def write_and_interrupt(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez_compressed", write_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_model(make_random_model("level_bins"), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
