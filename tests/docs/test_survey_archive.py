import runpy
from pathlib import Path

import numpy as np
import pytest
import soundfile
from dask.distributed import Client

EXAMPLE_PATH = Path(__file__).parents[2] / "docs" / "examples" / "survey_archive.py"


def test_survey_yields_durations_and_errors(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 48_000)
    soundfile.write(tmp_path / "good.flac", np.pad(noise, (48_000, 0)), 16_000)
    (tmp_path / "bad.flac").touch()
    survey_directory = runpy.run_path(str(EXAMPLE_PATH))["survey_directory"]
    options = {"n_workers": 1, "processes": False, "dashboard_address": None, "local_directory": tmp_path}
    with Client(host="127.0.0.1", protocol="tcp://", **options) as client:
        results = {path.name: result for path, result in survey_directory(client, tmp_path)}
    assert results["good.flac"] == pytest.approx({"quiet": 3, "noise": 3}, abs=0.05)
    assert str(results["bad.flac"]).endswith("is empty")
