"""Targets and the cache. The tests of rtclf.export run the kernels on other CPUs."""

import os
import pickle
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_models import make_full_model
from signals import make_test_signal

import rtclf
from rtclf.jit.target import TARGET, Target, parse_target
from rtclf.stream import ENTRY_LOADERS

OTHER_TARGET_RUN = """
import pathlib, pickle, sys, rtclf.stream
rtclf.stream.ENTRY_LOADERS = ()
path = pathlib.Path(sys.argv[1])
front_ends, chunks = pickle.loads(path.read_bytes())
path.write_bytes(pickle.dumps([list(map(front_end.process, chunks)) for front_end in front_ends]))
"""

SMALL_RUN = """
import logging, pathlib, sys, numba
from rtclf.chain import probe
from rtclf.jit.compiler import compile_entry
logging.basicConfig(level="INFO")
for path in map(pathlib.Path, sys.argv[1:]):
    path.write_bytes(path.read_bytes().replace(b"0.5756", b"0.25"))
print(compile_entry(probe.warp, numba.float64(), notice="compiling")())
"""


def test_target_round_trips_through_text_and_rejects_other_sizes():
    assert parse_target(str(Target(2, 1, 4))) == Target(2, 1, 4)
    for text in ("3,1,4", "8,4", "8,4,x", "8,4,33"):
        with pytest.raises(ValueError, match="RTCLF_TARGET"):
            parse_target(text)


def test_other_x86_vector_width_gives_same_outputs(tmp_path):
    front_ends = [
        rtclf.FrontEnd(16_000, model=model)
        for model in (make_full_model(), make_full_model(is_quantized=False, frame_channels=48), "kates")
    ]
    chunks = np.split(make_test_signal(2), np.cumsum([24, 480, 600, 9000]))
    (tmp_path / "data").write_bytes(pickle.dumps((front_ends, chunks)))
    target = TARGET._replace(vector_width=8 if TARGET.vector_width == 16 else 16)
    command = [sys.executable, "-P", "-c", OTHER_TARGET_RUN, tmp_path / "data"]
    subprocess.run(command, env=os.environ | {"RTCLF_TARGET": str(target)}, check=True)
    for front_end, results in zip(front_ends, pickle.loads((tmp_path / "data").read_bytes()), strict=True):
        for actual, expected in zip(results, map(front_end.process, chunks), strict=True):
            assert_allclose(actual.estimates.table[:, 2:], expected.estimates.table[:, 2:], atol=0.01)
            assert_allclose(actual.band_dbfs, expected.band_dbfs, atol=0.01)
            if front_end.model.band_shares:
                assert_allclose(actual.band_speech_share, expected.band_speech_share, atol=0.01)


def test_first_compilation_covers_every_runtime_module_with_an_entry():
    package = Path(rtclf.__file__).parent
    paths = [path for path in package.rglob("*.py") if "compile_entry(" in path.read_text(encoding="utf-8")]
    modules = {".".join(("rtclf", *path.relative_to(package).with_suffix("").parts)) for path in paths}
    training_only = {"rtclf.features", "rtclf.jit.compiler"}
    assert modules - training_only == {loader.partition(":")[0] for loader in ENTRY_LOADERS}
    for loader in ENTRY_LOADERS:
        assert pkgutil.resolve_name(loader)()


def test_cache_works_from_read_only_install_and_is_never_stale(tmp_path):
    chain = tmp_path / "rtclf" / "chain"
    shutil.copytree(Path(rtclf.__file__).parent, chain.parent, ignore=shutil.ignore_patterns("__pycache__"))
    (chain / "probe.py").write_text("from .constants import WARP\n\ndef warp():\n    return WARP\n")
    (chain / "__pycache__").touch()  # a file, so that not even root can write a cache there
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))

    def run_probe(upgrade=False):
        command = [sys.executable, "-c", SMALL_RUN, *[chain / "constants.py"] * upgrade]
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
        )
        return float(result.stdout), "compiling" in result.stderr

    assert run_probe() == (0.5756, True)
    assert run_probe() == (0.5756, False)
    # An upgrade arrives between a process's imports and its first compile.
    assert run_probe(upgrade=True) == (0.5756, False)
    assert run_probe() == (0.25, True)
    (tmp_path / "nowhere").touch()
    environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "nowhere"))
    assert run_probe()[0] == 0.25
