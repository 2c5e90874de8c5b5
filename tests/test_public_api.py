"""Pins the names, flags and columns that version 0.1.0 documented. Programs that use them must keep working.

A failure here is a breaking change: restore the name, or give the upgrade step in CHANGELOG.md.
"""

import csv
import inspect
import json
import pickle
import pkgutil
import re
import runpy
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtclf
from rtclf.cli import main as run_rtclf
from rtclf_tools.cli import main as run_tools

ROOT = Path(__file__).resolve().parents[1]
RATE_HZ = 16_000
NOISE = np.random.default_rng(0).normal(0, 0.05, RATE_HZ).astype(np.float32)
CLASSES = ("speech", "music", "noise")
SCENES = ("quiet", "speech", "speech_in_noise", "noise", "music", "speech_in_music")

NAMES_BY_MODULE = {
    "rtclf": "Analysis Classifier Estimates FrontEnd Model classify listen load_model __version__",
    "rtclf.atomic": "replacing",
    "rtclf.chain.constants": "BANDS FRAME_S FRAME_SAMPLES RATE_HZ TAPS WARP",
    "rtclf.sources.devices": "list_inputs MicrophoneError",
    "rtclf.sources.files": "read_chunks",
    "rtclf_tools.bayes.data_error": "DataError",
    "rtclf_tools.evaluation.clips": "CLIP_DBFS at_level draw_clips sources_by_class",
    "rtclf_tools.oscillator": """Basis BayesianNetwork CrossValidatedNetwork Embedding FreeRunError
        GeneralisedNetwork Oscillator RegularisedNetwork RelevanceVectorMachine Resynthesis choose_embedding
        cover dimension_by_neighbours fit_oscillator grid kaplan_yorke_dimension lag_by_correlation
        lag_by_information lyapunov_exponents measure_voicing resynthesize""",
    "rtclf_tools.oscillator.lorenz": "observe STEP",
    "rtclf_tools.synthesis.steady": "mains_hum",
    "rtclf_tools.training.corpus": "load_corpus",
    "rtclf_tools.training.level_bins": "level_histograms untrained",
    "rtclf_tools.training.level_bins_examples": "draw_examples",
    "rtclf_tools.training.mixing": "Mixer",
}
MODULES_BY_PACKAGE = {
    "rtclf": "__main__",
    "rtclf_tools.bayes": """backpropagation data_error evidence fitting history network optimise posterior
        priors pruning regressor sampling scaling""",
    "rtclf_tools.synthesis": "demo",
}

SCENE_OPTIONS = "quiet_dbfs within_db full_scale_db_spl"
PARAMETERS = {
    "rtclf:Classifier": f"sample_rate channels model {SCENE_OPTIONS}",
    "rtclf:FrontEnd": f"sample_rate channels model {SCENE_OPTIONS}",
    "rtclf:classify": f"source sample_rate model channel {SCENE_OPTIONS}",
    "rtclf:listen": f"device model duration_s reconnect {SCENE_OPTIONS}",
    "rtclf_tools.bayes.fitting:Schedule": "cycles steps",
    "rtclf_tools.bayes.regressor:Regressor.untrained": "inputs targets rng prior hidden logistic_outputs",
    "rtclf_tools.bayes.sampling:sample_weights": "fit rng chains draws",
    "rtclf_tools.oscillator.lorenz:observe": "snr_db rng",
    "rtclf_tools.oscillator:Basis": "centres width",
    "rtclf_tools.oscillator:BayesianNetwork.fit": "inputs targets",
    "rtclf_tools.oscillator:CrossValidatedNetwork": "basis folds",
    "rtclf_tools.oscillator:Embedding": "dimension lag",
    "rtclf_tools.oscillator:Embedding.pairs": "signal",
    "rtclf_tools.oscillator:Oscillator.lyapunov_exponents": "steps count",
    "rtclf_tools.oscillator:Oscillator.run": "samples",
    "rtclf_tools.oscillator:RegularisedNetwork": "basis regularisation",
    "rtclf_tools.oscillator:choose_embedding": "signal",
    "rtclf_tools.oscillator:cover": "inputs count width",
    "rtclf_tools.oscillator:fit_oscillator": "signal embedding network denoising_rounds",
    "rtclf_tools.oscillator:grid": "dimension points",
    "rtclf_tools.oscillator:kaplan_yorke_dimension": "exponents",
    "rtclf_tools.oscillator:lyapunov_exponents": "jacobians count",
    "rtclf_tools.oscillator:measure_voicing": "samples",
    "rtclf_tools.oscillator:resynthesize": "samples seconds rng",
}

STREAM_FLAGS = """--model --format --out --osc --quiet-dbfs --within-db --full-scale-db-spl
    summary lines csv jsonl audacity textgrid rttm segments"""
HELP_WORDS = {
    "rtclf": "--version demo listen classify devices info",
    "rtclf demo": STREAM_FLAGS,
    "rtclf listen": f"{STREAM_FLAGS} --device --duration --reconnect",
    "rtclf classify": f"{STREAM_FLAGS} --channel --jobs --plot",
    "rtclf devices": "--format json",
    "rtclf info": "--model --format json",
    "rtclf-tools train": """--out --from --steps --also --hold-out --seed --design --prior --hidden --separate
        --examples kates laplace gaussian groups ard none""",
    "rtclf-tools evaluate": "--model --format --out --full --rooms --plot --clips --seed --audio",
    "rtclf-tools benchmark": """--only --quick --audio --model --format --out whole kates avx2 chunks rates
        silence files outputs osc plot jobs memory start first-run listen callback latency stages""",
    "rtclf-tools experiment": """--out --data --quick --seed regularisation error-bars model-selection mcmc
        protocols evidence unseen-class small-bars pruning trainer-speed lorenz cross-validation phonemes""",
    "rtclf-tools resynthesize": "--start --end --seconds --out --plot --seed",
    "rtclf-tools synthesize": "--out --seed",
    "rtclf-tools gather": "--out",
}

RECORD_COLUMNS = """time_s speech music noise level_dbfs scene speech_db speech_sigma_db music_db
    music_sigma_db noise_db noise_sigma_db speech_to_background_db speech_to_background_sigma_db"""


def assert_has_attributes(value, names):
    assert [name for name in names.split() if not hasattr(value, name)] == []


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "take.wav"
    soundfile.write(path, NOISE, RATE_HZ)
    return path


@pytest.fixture
def get_output(capfd):
    def run(*arguments):
        assert run_rtclf(list(map(str, arguments))) == 0
        return capfd.readouterr().out

    return run


@pytest.mark.parametrize("module", NAMES_BY_MODULE)
def test_module_has_documented_names(module):
    assert_has_attributes(pkgutil.resolve_name(f"{module}:"), NAMES_BY_MODULE[module])


@pytest.mark.parametrize("package", MODULES_BY_PACKAGE)
def test_package_has_documented_modules(package):
    modules = pkgutil.iter_modules(pkgutil.resolve_name(f"{package}:").__path__)
    assert set(MODULES_BY_PACKAGE[package].split()) <= {module.name for module in modules}


@pytest.mark.parametrize("name", PARAMETERS)
def test_callable_accepts_documented_keywords(name):
    inspect.signature(pkgutil.resolve_name(name)).bind_partial(**dict.fromkeys(PARAMETERS[name].split()))


@pytest.mark.parametrize("command", HELP_WORDS)
def test_command_has_documented_flags_and_choices(command, capfd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")  # no wrapping at hyphens
    program, *arguments = command.split()
    with suppress(SystemExit):
        {"rtclf": run_rtclf, "rtclf-tools": run_tools}[program]([*arguments, "--help"])
    assert set(HELP_WORDS[command].split()) - set(re.findall(r"[\w-]+", capfd.readouterr().out)) == set()


@pytest.mark.parametrize("model", ["default", "kates"])
def test_estimates_have_documented_fields(model):
    assert isinstance(rtclf.load_model(model), rtclf.Model)
    classifier = rtclf.Classifier(RATE_HZ, 1, model, quiet_dbfs=-60, within_db=15, full_scale_db_spl=100)
    estimates = classifier.process(NOISE)
    assert (estimates.classes, estimates.scene_names, len(estimates)) == (CLASSES, SCENES, 83)
    for name in ("relative_db", "sigma_db", "share"):
        assert getattr(estimates, name).shape == (83, 3)
    for name in ("time_s", "level_dbfs", "scene", "speech_to_background_db", "speech_to_background_sigma_db"):
        assert getattr(estimates, name).shape == (83,)
    np.testing.assert_allclose(estimates.level_db_spl, estimates.level_dbfs + 100)

    joined = rtclf.Estimates.concatenate([estimates[:10], estimates[10:], classifier.flush()])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(joined)).share, estimates.share)
    np.testing.assert_array_equal(
        rtclf.classify(NOISE, sample_rate=RATE_HZ, model=model).share, estimates.share
    )
    classifier.reset()
    np.testing.assert_array_equal(classifier.process(NOISE).time_s, estimates.time_s)
    with pytest.raises(ValueError):
        classifier.process(np.full(10, np.nan))


def test_front_end_has_documented_fields():
    front_end = rtclf.FrontEnd(RATE_HZ, model="kates")
    assert_has_attributes(front_end, "process flush reset centres_hz")
    analysis = front_end.process(NOISE)
    assert (analysis.band_dbfs.shape, analysis.histograms.shape) == ((83, 16), (83, 112))
    np.testing.assert_array_equal(analysis.time_s, analysis.estimates.time_s)


def test_microphone_has_documented_fields(monkeypatch):
    from simulated_device import SimulatedDevice

    SimulatedDevice(monkeypatch, NOISE)
    with rtclf.listen(duration_s=0.12) as microphone:
        assert sum(len(estimates) for estimates in microphone) == 10
    assert_has_attributes(microphone, "close rate_hz")
    assert_has_attributes(microphone.device, "index name host_api channels rate_hz is_default")
    assert_has_attributes(microphone.losses, "overflows lost_s skipped_s bad_samples disconnections")
    assert issubclass(pkgutil.resolve_name("rtclf.sources.devices:MicrophoneError"), OSError)


def test_records_keep_their_columns_and_order(get_output, recording):
    columns = RECORD_COLUMNS.split()
    header = next(csv.reader(get_output("classify", recording, "--format", "csv").splitlines()))
    assert header[: len(columns)] == columns
    output = get_output("classify", recording.parent, "--format", "jsonl", "--full-scale-db-spl", 100)
    assert list(json.loads(output.splitlines()[0]))[: len(columns) + 2] == ["file", *columns, "level_db_spl"]


@pytest.mark.parametrize(
    ("output_format", "pattern"),
    [
        ("audacity", r"0\.000000\t0\.996000\tquiet\n"),
        ("textgrid", r'(?s).*name = "scene".*text = "quiet".*'),
        ("rttm", r"SPEAKER silence 1 0\.000 0\.996 <NA> <NA> quiet <NA> <NA>\n"),
        ("segments", r"labels\tstart\tstop\nnoEnergy\t0\.000\t0\.996\n"),
    ],
)
def test_segment_formats_keep_their_layout(get_output, tmp_path, output_format, pattern):
    soundfile.write(tmp_path / "silence.wav", np.zeros(RATE_HZ), RATE_HZ)
    assert re.fullmatch(pattern, get_output("classify", tmp_path / "silence.wav", "--format", output_format))


def test_info_keeps_its_keys(get_output):
    info = json.loads(get_output("info", "--format", "json"))
    assert info["multiply_adds_per_s"]["total"] > 0
    assert {"state_needed", "state_per_stream", "scratch_per_stream"} <= set(info["bytes"])
    assert {"shares_least", "shares_most"} <= set(info["delay_s"])


def test_benchmark_rows_keep_their_keys(capfd):
    assert run_tools(["benchmark", "--only", "silence", "--quick", "--format", "json"]) == 0
    row = json.loads(capfd.readouterr().out)["rows"][0]
    assert {"name", "value", "unit", "target", "at_least", "met", "note"} <= set(row)


def test_regressor_has_documented_attributes():
    from rtclf_tools.bayes.fitting import Schedule
    from rtclf_tools.bayes.regressor import Regressor

    rng = np.random.default_rng(0)
    start = Regressor.untrained(rng.random((50, 2)), rng.random((50, 1)), rng, prior="groups", hidden=1)
    regressor = start.trained(Schedule(cycles=1, steps=1))
    assert_has_attributes(regressor, "training predict error_bars log_evidence")
    assert_has_attributes(regressor.fit, "beta gamma")
    assert regressor.fit.prior.alpha.shape == (4,)
    terms = "misfit weight_penalty determinant prior_volume noise_volume symmetry hyperparameters"
    assert list(regressor.evidence_terms()) == terms.split()


def test_oscillator_results_have_documented_attributes():
    from rtclf_tools import oscillator

    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (50, 1))
    network = oscillator.RelevanceVectorMachine(oscillator.grid(1, 4))
    network.fit(inputs, rng.normal(inputs[:, 0], 0.1))
    assert_has_attributes(network, "predict gradient predict_variance weights_ relevant_")
    network = oscillator.BayesianNetwork(oscillator.grid(1, 4)).fit(inputs, rng.normal(inputs[:, 0], 0.1))
    assert_has_attributes(network, "regularisation_ snr_db_ noise_variance_ alpha_")
    resynthesis = oscillator.resynthesize(NOISE[:2000], 0.1, rng)
    assert_has_attributes(resynthesis, "samples voiced noise pitch_hz oscillator")


def test_released_hearing_aid_runs_unchanged(recording, tmp_path):
    example = runpy.run_path(str(ROOT / "tests/released/hearing_aid.py"))
    example["process_file"](str(recording), str(tmp_path / "processed.wav"))
    processed, _ = soundfile.read(tmp_path / "processed.wav")
    assert len(processed) == len(NOISE)
    assert 0 < np.abs(processed).max() <= 10 ** (-12 / 20)
