"""Builds the exported code, and runs it natively or emulated."""

import platform
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from random_models import make_full_model
from unicorn import UC_HOOK_CODE

import rtclf
from rtclf.cli import main
from rtclf.export import directory as export_directory
from rtclf.export.codegen import Assembly
from rtclf.export.directory import export_model
from rtclf.export.reference import DEMO_PATH
from rtclf.export.targets import TARGETS
from rtclf.sources.files import read_mono
from rtclf_tools.benchmark.device import CortexM7

WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-Wl,--fatal-warnings"]
# The command that links a Linux program with each target's code, and its emulator. QEMU 7.2 cannot run an
# M-profile program, so here the Cortex-M7's instructions run on an A-profile CPU, which has them all.
_ARM_LINKER = "arm-linux-gnueabihf-gcc -static"
TOOLCHAINS = {
    "x86_64": ("cc", ""),
    "aarch64": ("aarch64-linux-gnu-gcc -static", "qemu-aarch64"),
    "armv7": (_ARM_LINKER, "qemu-arm -cpu cortex-a8"),
    "cortex-m7": (f"{_ARM_LINKER} -Wl,--no-warn-mismatch,-z,noexecstack", "qemu-arm -cpu max"),
}
UNUSUAL_CLASSES = ('*/ "a" \\', "??/ rtclf_x @code@", "музыка7", "Count", "count", "wind")
UNUSUAL_TAGS = ("%s$(x)", "alarm")


def require_toolchain(target):
    if platform.system() != "Linux" or (target == "x86_64" and platform.machine() != "x86_64"):
        pytest.skip(f"cannot run {target} code on this machine")
    for command in filter(None, [TARGETS[target].compiler, *TOOLCHAINS[target]]):
        if not shutil.which(program := command.split()[0]):
            pytest.skip(f"needs {program}")


def build_and_run(target, directory, *arguments, compiler=None, input_bytes=b""):
    linker, emulator = map(str.split, TOOLCHAINS[target])
    command = [*(compiler or [*linker, "-std=c99"]), *WARNINGS, "-I.", *arguments, "-lm", "-o", "program"]
    subprocess.run(command, cwd=directory, check=True)
    result = subprocess.run([*emulator, "./program"], cwd=directory, input=input_bytes, capture_output=True)
    assert result.returncode == 0, result
    return result.stdout.decode()


@cache
def load_test_model(name):
    if name == "unusual":  # every head, no speech class, and widths that need padding
        return make_full_model(classes=UNUSUAL_CLASSES, tags=UNUSUAL_TAGS, hidden_units=20, frame_channels=16)
    return rtclf.load_model(name)


@pytest.fixture(scope="module")
def get_export(tmp_path_factory):
    """Exports each combination once. Each also has the files of the host that its target can have."""

    @cache
    def get_export(target, model_name="default", prefix="rtclf"):
        require_toolchain(target)
        directory = tmp_path_factory.mktemp(target)
        host = "tympan" if target == "cortex-m7" else "openmha"
        if model_name == "unusual":
            export_model(target, directory, load_test_model(model_name), prefix=prefix, host=host)
        else:
            options = ["--model", model_name, "--prefix", prefix, "--host", host]
            assert main(["export", "--target", target, "--out", str(directory), *options]) == 0
        return directory

    return get_export


@pytest.fixture(scope="module")
def samples():
    """Speech, music and noise, around a silence that is long enough to reset the state."""
    demo = read_mono(DEMO_PATH)
    starts = np.linspace(0, len(demo) - 24_000, 4).astype(int)
    excerpts = [demo[start : start + 24_000] for start in starts]
    return np.concatenate([*excerpts[:3], np.zeros(84_000, np.float32), excerpts[3]])


CASES = [*((target, "default") for target in TARGETS), ("cortex-m7", "unusual"), ("armv7", "kates")]


@pytest.mark.parametrize(("target", "model_name"), CASES)
def test_outputs_match_python(get_export, samples, target, model_name):
    directory = get_export(target, model_name)
    samples.tofile(directory / "samples.f32")
    listing = build_and_run(target, directory, Path(__file__).with_name("driver.c"), "rtclf.S")
    fields = {
        name: (int(offset) // 4, int(count)) for name, offset, count in map(str.split, listing.splitlines())
    }

    model = load_test_model(model_name)
    analysis = rtclf.FrontEnd(16_000, model=model, quiet_dbfs=-50, within_db=10).process(samples)
    estimates, frame_count = analysis.estimates, len(samples) // 192
    expected = {"frame": np.arange(frame_count), "band_dbfs": analysis.band_dbfs}
    names = ["time_s", "level_dbfs", "scene", "relative_db", "sigma_db", "share", "speech_probability"]
    names += ["tag_probability", "speech_to_background_db", "speech_to_background_sigma_db"]
    expected |= {name: getattr(estimates, name) for name in filter(estimates.schema.has_field, names)}
    if model.band_shares:
        expected["band_speech_share"] = analysis.band_speech_share
    assert set(fields) == set(expected)

    table = np.fromfile(directory / "estimates.bin", np.float32).reshape(frame_count, -1)
    for name, (column, count) in fields.items():
        actual = (table.view(np.int32) if name in ("frame", "scene") else table)[:, column : column + count]
        # Rounding differs between CPUs, and occasionally moves a quantized input by one step.
        errors, tolerance = np.abs(actual - expected[name].reshape(-1, count)), 0.2 if "_db" in name else 0.01
        assert errors.max() <= tolerance and errors.mean() <= tolerance / 50, name

    gains = (np.arange(frame_count)[:, None] + np.arange(16)) % 5 / 4
    filtered = np.fromfile(directory / "filtered.f32", np.float32)
    np.testing.assert_allclose(filtered, rtclf.WarpedFilter(72).process(samples, gains), atol=1e-6)


@pytest.mark.parametrize(("target", "model_name"), CASES)
def test_self_test_passes(get_export, target, model_name):
    output = build_and_run(target, get_export(target, model_name), "self_test.c", "rtclf.S")
    assert output == "self-test passed\n"


def test_self_test_passes_as_cortex_m7_firmware(get_export):
    directory = get_export("cortex-m7")
    device = CortexM7(directory, "-DRTCLF_SELF_TEST_NO_MAIN", str(directory / "self_test.c"))
    assert device.call_function("rtclf_run_self_test")[0] == 0  # a null pointer


def test_self_test_detects_changed_parameters(get_export, tmp_path):
    directory = shutil.copytree(get_export("x86_64"), tmp_path / "copy")
    lines = (directory / "rtclf.S").read_text().splitlines()
    start = lines.index("rtclf_params:") + 100
    lines[start : start + 20] = ["\t.fill 16, 4, 0"] * 20
    (directory / "rtclf.S").write_text("\n".join([*lines, ""]))
    with pytest.raises(AssertionError, match="self-test failed"):
        build_and_run("x86_64", directory, "self_test.c", "rtclf.S")


def test_example_prints_each_scene_change(get_export, samples):
    output = build_and_run(
        "x86_64", get_export("x86_64"), "example.c", "rtclf.S", input_bytes=samples.tobytes()
    )
    estimates = rtclf.Classifier(16_000).process(samples)
    changes = np.flatnonzero(np.diff(estimates.scene, prepend=-1))
    assert output.splitlines() == [
        f"{estimates.time_s[i]:.2f} s: {estimates.scene_labels[i]}" for i in changes
    ]


@pytest.mark.parametrize(("target", "model_name"), CASES)
def test_code_has_no_writable_data_double_precision_or_other_dependency(get_export, target, model_name):
    directory, compiler = get_export(target, model_name), TARGETS[target].compiler.split()
    subprocess.run([*compiler, "-c", "rtclf.S"], cwd=directory, check=True)
    listing = subprocess.check_output(["nm", "--portability", "rtclf.o"], cwd=directory, text=True)
    symbol_types = dict(line.split()[:2] for line in listing.splitlines())
    assert set(symbol_types.values()) <= set("TtrU")
    assert {name for name, kind in symbol_types.items() if kind == "U"} <= {"_GLOBAL_OFFSET_TABLE_"}
    assert all(name.startswith("rtclf_") for name, kind in symbol_types.items() if kind == "T")
    double_arithmetic = (
        r"\.f64|\t(add|sub|mul|div|sqrt)[sp]d\t|cvt[sp]s2[sp]d|\tf(add|sub|mul|div|madd|cvt)\t(d|v\d+\.2d)"
    )
    assert not re.findall(double_arithmetic, (directory / "rtclf.S").read_text())


def test_two_models_link_into_one_cpp_program_and_names_stay_text(get_export, tmp_path):
    first, second = get_export("x86_64"), get_export("x86_64", "unusual", "Other_")
    (tmp_path / "main.cpp").write_text(f"""
        #include <cstdio>
        #include "{first}/rtclf.h"
        #include "{second}/rtclf.h"
        extern "C" const char *Other_run_self_test(void);
        int main() {{
            for (auto name : Other_class_names) std::puts(name);
            for (auto name : Other_tag_names) std::puts(name);
            return Other_run_self_test() || OTHER_CLASS_INDEX_WIND != 5 || RTCLF_SCENE_INDEX_MUSIC != 4
                || rtclf_get_state_size() != RTCLF_STATE_SIZE || Other_get_state_size() != OTHER_STATE_SIZE;
        }}""")
    sources = [first / "rtclf.S", second / "rtclf.S", "-xc", second / "self_test.c", "-xnone", "main.cpp"]
    output = build_and_run("x86_64", tmp_path, "-DOTHER_SELF_TEST_NO_MAIN", *sources, compiler=["c++"])
    assert output.splitlines() == [*UNUSUAL_CLASSES, *UNUSUAL_TAGS]


def test_tympan_node_offers_newest_estimate_once(get_export, samples, tmp_path):
    """The node runs on x86-64, in a mock of the few Tympan classes that it uses."""
    library = get_export("cortex-m7") / "tympan" / "rtclf"
    assert (library / "src" / "rtclf.S").read_bytes() == (get_export("cortex-m7") / "rtclf.S").read_bytes()
    (tmp_path / "AudioStream_F32.h").write_text("""
        #include <algorithm>
        #include <cstdio>
        using std::min;
        void __disable_irq() {}
        void __enable_irq() {}
        struct AudioSettings_F32 { float sample_rate_Hz; };
        struct audio_block_f32_t { float data[500]; int length; } input;
        struct AudioStream_F32 {
            AudioStream_F32(int, audio_block_f32_t **) {}
            virtual void update() = 0;
            audio_block_f32_t *receiveReadOnly_f32() { return &input; }
            void release(audio_block_f32_t *block) { block->length = 0; }
        };""")
    (tmp_path / "main.cpp").write_text("""
        #include "rtclf_tympan.h"
        rtclf_node node({16000}), unsupported({24000});
        int main() {
            rtclf_estimate estimate;
            while ((input.length = std::fread(input.data, 4, 500, stdin)))
                if (node.update(), input.length) return 1;
            if (node.read(estimate)) std::printf("%d %f", estimate.frame, estimate.share[0]);
            return node.read(estimate) || unsupported.isConfigured();
        }""")
    arguments = [f"-I{library}/src", "main.cpp", get_export("x86_64") / "rtclf.S"]
    output = build_and_run(
        "x86_64", tmp_path, *arguments, compiler=["c++"], input_bytes=samples[:9000].tobytes()
    )
    expected = rtclf.Classifier(16_000).process(samples[:9000])
    assert list(map(float, output.split())) == pytest.approx([45, expected.share[-1, 0]], abs=1e-3)


def test_default_model_meets_cortex_m7_budget(get_export, samples):
    cost = CortexM7(get_export("cortex-m7")).measure_cost(samples[16_000:][: 64 * 192])
    assert cost.instructions_per_s <= 10e6
    assert cost.max_block_instructions <= 250_000
    assert cost.code_and_parameter_bytes <= 192_000


def test_emulator_count_equals_single_stepping(get_export, samples):
    device, addresses = CortexM7(get_export("cortex-m7")), []
    device.cpu.hook_add(UC_HOOK_CODE, lambda _, address, size, __: addresses.append(address))
    cost = device.measure_cost(samples[16_000:][:192])
    counted = (cost.instructions_per_s + cost.filter_instructions_per_s) * 0.012
    start = addresses.index(device.addresses["rtclf_process"])
    # A step hook misses the instructions of an IT block whose condition fails.
    assert counted == pytest.approx(len(addresses) - start, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "z80"}, "x86_64, aarch64, armv7, cortex-m7, got 'z80'"),
        ({"host": "tympan"}, "needs the target cortex-m7"),
        ({"host": "vst"}, "tympan, openmha"),
        ({"prefix": "2nd"}, "prefix"),
        ({"prefix": "a-b"}, "prefix"),
    ],
)
def test_invalid_option_is_rejected(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        export_model(**{"target": "x86_64", "output_directory": tmp_path / "out"} | options)
    assert not list(tmp_path.iterdir())


def test_existing_files_are_kept(tmp_path, capsys):
    (tmp_path / "rtclf.h").write_text("edited")
    assert main(["export", "--target", "x86_64", "--out", str(tmp_path)]) == 1
    assert "must be new or empty" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["edited"]


def test_band_shares_can_be_left_out(tmp_path):
    require_toolchain("x86_64")
    assert main(["export", "--target", "x86_64", "--out", str(tmp_path), "--no-band-shares"]) == 0
    assert "band_speech_share" not in (tmp_path / "rtclf.h").read_text()
    assert build_and_run("x86_64", tmp_path, "self_test.c", "rtclf.S") == "self-test passed\n"


def test_failure_while_writing_leaves_no_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(export_directory, "compile_assembly", lambda *_: Assembly("", 0))
    monkeypatch.setattr(export_directory, "_list_files", lambda *_: {"a.h": "rtclf.h", "b.h": "missing"})
    with pytest.raises(FileNotFoundError):
        export_model("x86_64", tmp_path / "out", "kates")
    assert not list(tmp_path.iterdir())
