import sys

import numba
import numpy as np
import pytest
import soundfile
from sound_servers import make_python_command, run_process, wrap_with_microphone

from rtclf.live import callback, capture
from rtclf_tools.benchmark.live import time_callback

SAMPLES = np.random.default_rng(0).normal(0, 0.05, 24 * 100).astype(np.float32)


def test_callback_does_not_allocate():
    cost = time_callback(SAMPLES)
    assert cost.allocations == 0
    assert 0 < cost.median_s <= cost.p999_s


def test_allocations_are_counted(monkeypatch):
    allocating_callback = numba.cfunc(callback.SIGNATURE)(
        lambda a, b, count, c, d, e: int(np.ones(count).sum()) - 24
    )
    monkeypatch.setattr(capture, "compile_callback", lambda: allocating_callback)
    assert time_callback(SAMPLES).allocations == 100


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_load_and_latency_are_measured_on_a_device(shared, tmp_path):
    program = """
        from rtclf_tools.benchmark import live

        live.WARM_UP_S = 0.1
        load, latency = live.measure_listen_load(0.5), live.time_estimate_delivery(0.5)
        assert 0 < load.listen < 2 and 0 <= load.empty_callback < 2, load
        assert 0 < latency.median_s <= latency.p99_s <= latency.max_s and not latency.resampled, latency
    """
    soundfile.write(tmp_path / "hiss.wav", np.tile(SAMPLES, 8), 16_000)
    status, _, messages = run_process(
        wrap_with_microphone(shared, tmp_path / "hiss.wav", make_python_command(program))
    )
    assert status == 0, messages
