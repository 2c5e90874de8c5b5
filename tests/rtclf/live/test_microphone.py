"""`listen` on a simulated device and clock, so these tests run everywhere and do not depend on the load."""

import asyncio
import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from simulated_device import SimulatedDevice

import rtclf
from rtclf.chain.constants import FRAME_S
from rtclf.live.capture import Losses
from rtclf.sources.devices import MicrophoneError

for_each_rate = pytest.mark.parametrize("rate_hz", [16_000, 44_100])


def make_noise(duration_s, rate_hz=16_000, channels=1):
    """White noise at -40 dBFS."""
    shape = (round(duration_s * rate_hz), channels)
    return np.random.default_rng(0).normal(0, 0.01, shape).astype(np.float32)


def make_level_step(duration_s, step_s, rate_hz=16_000):
    """Noise that gets 30 dB louder at a known time, against which `time_s` is checked."""
    audio = make_noise(duration_s, rate_hz)
    audio[round(step_s * rate_hz) :] *= 30
    return audio


def concatenate_field(chunks, field):
    return np.concatenate([getattr(chunk, field) for chunk in chunks])


def find_step_s(chunks):
    return concatenate_field(chunks, "time_s")[np.argmax(concatenate_field(chunks, "level_dbfs") > -25)]


def find_gaps(chunks):
    """Return the start and the length in seconds of each jump in time, as rows."""
    times_s = np.concatenate([[0], concatenate_field(chunks, "time_s")])
    missing_s = np.diff(times_s) - FRAME_S
    assert missing_s.min() > -1e-9
    return np.column_stack([times_s[:-1], missing_s])[missing_s > 1e-9]


@pytest.mark.parametrize(("rate_hz", "channels"), [(16_000, 1), (16_000, 2), (48_000, 1), (44_100, 6)])
def test_live_estimates_equal_those_of_the_recording(monkeypatch, caplog, rate_hz, channels):
    audio = make_noise(2.6, rate_hz, channels)
    audio *= np.sin(np.arange(len(audio)) / 2000)[:, None]
    device = SimulatedDevice(monkeypatch, audio, rate_hz)
    with rtclf.listen(duration_s=2.4, buffer_s=1) as microphone:  # the ring buffer wraps twice
        chunks = list(microphone)
    expected = rtclf.Classifier(rate_hz, channels, low_latency=True).process(audio)[:200]
    assert all(len(chunk) for chunk in chunks)
    np.testing.assert_array_equal(concatenate_field(chunks, "time_s"), expected.time_s)
    np.testing.assert_allclose(concatenate_field(chunks, "table"), expected.table, atol=0.02)
    assert microphone.losses == Losses()
    assert not device.is_open
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@for_each_rate
@pytest.mark.parametrize(
    "gains",
    [[1, -1], [1, 1, -1, -1], [0] * 7 + [1], [1, -1] * 3 + [0] * 26],
    ids=["opposed", "opposed pairs", "one of eight", "upmixed by a sound server"],
)
def test_opposed_and_empty_channels_keep_the_level(monkeypatch, rate_hz, gains):
    SimulatedDevice(monkeypatch, make_noise(1, rate_hz) * gains, rate_hz)
    with rtclf.listen(duration_s=0.8) as microphone:
        level_dbfs = concatenate_field(list(microphone), "level_dbfs")[-20:].mean()
    assert level_dbfs == pytest.approx(
        rtclf.classify(make_noise(1, rate_hz), sample_rate=rate_hz).level_dbfs[20:].mean(), abs=1
    )


def test_channel_selects_one_input(monkeypatch):
    audio = make_noise(0.6, channels=3) * np.float32([10, 1, np.nan])
    SimulatedDevice(monkeypatch, audio)
    with rtclf.listen(duration_s=0.48, channel=2) as microphone:
        actual = concatenate_field(list(microphone), "table")
    np.testing.assert_array_equal(actual, rtclf.classify(audio[:, 1], sample_rate=16_000).table[:40])
    for channel in (0, 4, 1.5):
        with pytest.raises(ValueError, match=rf"channel must be in the range \[1, 3\] .* got {channel}"):
            rtclf.listen(channel=channel)


def test_classifier_options_reach_the_callback(monkeypatch):
    SimulatedDevice(monkeypatch, make_noise(3))
    with rtclf.listen(duration_s=3, quiet_dbfs=-20, full_scale_db_spl=100) as microphone:
        last = list(microphone)[-1]
    assert last.scene_names[last.scene[-1]] == "quiet"
    assert last.level_db_spl[-1] == pytest.approx(60, abs=2)


def test_frames_arrive_within_15_ms_of_their_end(monkeypatch):
    device = SimulatedDevice(monkeypatch, make_noise(1), burst_blocks=1)
    with rtclf.listen(duration_s=1) as microphone:
        for estimates in microphone:
            assert device.now_s - estimates.time_s[0] <= 0.015
            device.sleep(0.008)  # the consumer's own work must not add to the next wait


@for_each_rate
@pytest.mark.parametrize(
    ("kind", "lost_s"), [("overflow", 0.015), ("overflow", 0.7), ("pause", 0.045), ("pause", 1.2)]
)
@pytest.mark.parametrize("busy_s", [0, 2.9])
def test_dropout_is_reported_at_its_true_time(monkeypatch, caplog, rate_hz, kind, lost_s, busy_s):
    device = SimulatedDevice(
        monkeypatch, make_level_step(3.5, 2.8, rate_hz), rate_hz, [(1, 1 + lost_s, kind)]
    )
    with rtclf.listen(duration_s=3) as microphone:
        device.sleep(busy_s)
        chunks = list(microphone)
    np.testing.assert_allclose(find_gaps(chunks), [[1, lost_s]], atol=0.02)
    assert find_step_s(chunks) == pytest.approx(2.8, abs=0.025)
    assert microphone.losses.overflows == (kind == "overflow")  # not once for each flagged block
    assert microphone.losses.lost_s == pytest.approx(lost_s, abs=0.008)
    assert f"lost {microphone.losses.lost_s:.3f} s" in caplog.text


@pytest.mark.parametrize("seed", range(6))
def test_random_dropouts_are_placed_alike_for_any_consumer(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    faults, time_s = [], 0.3
    for kind in rng.choice(["pause", "overflow", "late"], 8):
        faults.append((time_s, time_s + rng.uniform(0.04, 0.6), kind))
        time_s = faults[-1][1] + rng.uniform(0.05, 0.6)
    results = []
    for max_busy_s in (0, 3):
        device = SimulatedDevice(monkeypatch, make_noise(1), faults=faults)
        with rtclf.listen(duration_s=time_s + 0.5) as microphone:
            results.append(
                find_gaps([device.sleep(rng.uniform(0, max_busy_s)) or chunk for chunk in microphone])
            )
    expected = [(start_s, stop_s - start_s) for start_s, stop_s, kind in faults if kind != "late"]
    np.testing.assert_allclose(results[0], expected, atol=0.025)
    np.testing.assert_array_equal(*results)


def test_many_overflows_do_not_accumulate_a_time_error(monkeypatch, caplog):
    faults = [(start_s, start_s + 0.02, "overflow") for start_s in np.arange(1, 10, 0.217)]
    SimulatedDevice(monkeypatch, make_level_step(12, 11), faults=faults)
    with rtclf.listen(duration_s=12) as microphone:
        assert find_step_s(list(microphone)) == pytest.approx(11, abs=0.025)
    assert microphone.losses.overflows == len(faults)
    assert caplog.text.count("lost") <= 3


@pytest.mark.parametrize(
    ("timing", "duration_s"),
    [
        ({"faults": [(1, 2.2, "late")]}, 3),
        ({"burst_blocks": 170}, 3),
        ({"speed": 0.9993}, 50),
        ({"speed": 1.0007}, 3),
    ],
    ids=["late", "long bursts", "slow clock", "fast clock"],
)
def test_late_audio_makes_no_gap(monkeypatch, timing, duration_s):
    SimulatedDevice(monkeypatch, make_noise(1), **timing)
    with rtclf.listen(duration_s=duration_s) as microphone:
        assert len(find_gaps(list(microphone))) == 0
    assert microphone.losses == Losses()


@for_each_rate
def test_slow_consumer_skips_the_oldest_audio(monkeypatch, caplog, rate_hz):
    device = SimulatedDevice(monkeypatch, make_level_step(4, 2.5, rate_hz), rate_hz)
    with rtclf.listen(duration_s=3.5, buffer_s=1) as microphone:
        first = next(microphone)
        expected_table = first.table.copy()
        device.sleep(3)
        chunks = [first, *microphone]
    np.testing.assert_array_equal(first.table, expected_table)
    assert find_gaps(chunks)[:, 1].tolist() == [pytest.approx(2, abs=0.02)]
    assert find_step_s(chunks) == pytest.approx(2.5, abs=0.025)
    assert (microphone.losses.skipped_s, microphone.losses.lost_s) == (pytest.approx(2, abs=0.02), 0)
    assert "not read in time" in caplog.text


@for_each_rate
@pytest.mark.parametrize("channels", [1, 2])
def test_invalid_samples_count_as_zero(monkeypatch, caplog, rate_hz, channels):
    audio, indices = make_noise(1.2, rate_hz, channels), [5000, 5001, 9000, 12_000]
    audio[indices, 0] = 0
    expected = rtclf.Classifier(rate_hz, channels).process(audio)[:83]
    audio[indices, 0] = [np.nan, np.inf, -np.inf, 1e30]
    SimulatedDevice(monkeypatch, audio, rate_hz)
    with rtclf.listen(duration_s=1) as microphone:
        np.testing.assert_allclose(concatenate_field(list(microphone), "share"), expected.share, atol=1e-3)
    assert microphone.losses.bad_samples == 4
    assert "not finite" in caplog.text


@for_each_rate
@pytest.mark.parametrize(("kind", "message"), [("unplug", "was disconnected"), ("pause", "sent no audio")])
def test_failed_device_raises_within_3_s_after_its_last_frames(monkeypatch, rate_hz, kind, message):
    device = SimulatedDevice(monkeypatch, make_noise(1, rate_hz), rate_hz, [(1, 99, kind)])
    chunks = []
    with pytest.raises(MicrophoneError, match=f"'toy' .*{message}"):
        chunks.extend(rtclf.listen())
    assert device.now_s < 1 + 2.5  # closing may take another half second
    assert chunks[-1].time_s[-1] == pytest.approx(1, abs=0.02)
    assert not device.is_open


def test_suspended_process_is_not_a_stalled_device(monkeypatch):
    device = SimulatedDevice(monkeypatch, make_noise(1), faults=[(1, 4.1, "late")])
    with rtclf.listen(duration_s=5) as microphone:
        for estimates in microphone:
            if 1 - FRAME_S * 1.5 < estimates.time_s[-1] < 1.02 and device.now_s < 2:
                device.sleep(3)
    assert estimates.time_s[-1] == pytest.approx(5, abs=FRAME_S)


async def collect_async(items):
    return [item async for item in items]


@for_each_rate
@pytest.mark.parametrize(("kind", "is_async"), [("unplug", False), ("pause", False), ("unplug", True)])
def test_reconnection_leaves_a_gap_and_true_times(monkeypatch, caplog, rate_hz, kind, is_async):
    device = SimulatedDevice(monkeypatch, make_level_step(9, 7.8, rate_hz), rate_hz, [(1, 7, kind)])
    with rtclf.listen("3", reconnect=True, duration_s=8.2) as microphone:
        chunks = asyncio.run(collect_async(microphone)) if is_async else list(microphone)
    [(start_s, length_s)] = find_gaps(chunks)
    assert start_s == pytest.approx(1, abs=0.02)
    assert 5.98 < length_s < 6.6
    assert find_step_s(chunks) == pytest.approx(7.8, abs=0.025)
    assert (microphone.losses.disconnections, caplog.text.count("waiting for it")) == (1, 1)
    assert microphone.losses.lost_s == pytest.approx(length_s, abs=0.02)
    assert device.queries[-1] == "toy, simulation"  # its index may now be another device's


def test_reconnection_to_another_default_device_is_logged(monkeypatch, caplog):
    device = SimulatedDevice(monkeypatch, make_noise(1), faults=[(0.2, 1, "unplug")])
    with rtclf.listen(reconnect=True, duration_s=2) as microphone:
        device.name = "webcam"
        list(microphone)
    assert caplog.text.count("the input is now 'webcam' instead of 'toy'") == 1


def test_duration_ends_the_wait_for_a_device(monkeypatch):
    device = SimulatedDevice(monkeypatch, make_noise(1), faults=[(1, 99, "unplug")])
    microphone = rtclf.listen(reconnect=True, duration_s=5)
    assert list(microphone)[-1].time_s[-1] < 1.02
    assert 5 <= device.now_s < 5.6
    assert microphone.losses.lost_s == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize(("gain", "warning_count"), [(0, 1), (1e-4, 0)])
def test_only_exact_silence_logs_the_permission_warning(monkeypatch, caplog, gain, warning_count):
    SimulatedDevice(monkeypatch, gain * make_noise(1))
    list(rtclf.listen(duration_s=4))
    assert caplog.text.count("permission") == warning_count


def test_close_ends_the_iteration(monkeypatch):
    SimulatedDevice(monkeypatch, make_noise(1))
    microphone = rtclf.listen()
    assert len([microphone.close() for _ in microphone]) == 1


def test_microphone_cannot_be_copied(monkeypatch):
    SimulatedDevice(monkeypatch, make_noise(1))
    with rtclf.listen() as microphone:
        for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
            with pytest.raises(TypeError, match="cannot be copied"):
                duplicate(microphone)


@for_each_rate
def test_concurrent_loops_get_each_frame_once(monkeypatch, rate_hz):
    audio = make_noise(2.5, rate_hz)
    SimulatedDevice(monkeypatch, audio, rate_hz)
    with rtclf.listen(duration_s=2.4) as microphone, ThreadPoolExecutor(3) as pool:
        chunks = [chunk for result in pool.map(list, [microphone] * 3) for chunk in result]
    chunks.sort(key=lambda chunk: chunk.time_s[0])
    expected = rtclf.Classifier(rate_hz, low_latency=True).process(audio)[:200]
    np.testing.assert_allclose(concatenate_field(chunks, "table"), expected.table, atol=0.02)


@for_each_rate
def test_iteration_survives_interrupts_at_random_lines(monkeypatch, rate_hz):
    SimulatedDevice(monkeypatch, make_level_step(4, 3, rate_hz), rate_hz)
    rng, chunks = np.random.default_rng(0), []

    def interrupt_randomly(frame, event, argument):
        if not frame.f_globals["__name__"].startswith("rtclf"):
            return None
        if event == "line" and rng.random() < 0.002:
            raise KeyboardInterrupt
        return interrupt_randomly

    previous_trace, interrupt_count = sys.gettrace(), 0
    with rtclf.listen() as microphone:
        while not chunks or chunks[-1].time_s[-1] < 3.5:
            sys.settrace(interrupt_randomly)
            try:
                chunks.append(next(microphone))
            except KeyboardInterrupt:
                interrupt_count += 1
            finally:
                sys.settrace(previous_trace)
    assert interrupt_count > 10
    assert np.isfinite(concatenate_field(chunks, "table")).all()
    assert find_gaps(chunks)[:, 1].sum() < 2 * FRAME_S * interrupt_count
    assert find_step_s(chunks) == pytest.approx(3, abs=0.04)


@pytest.mark.parametrize("name", ["duration_s", "buffer_s"])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_invalid_duration_is_rejected(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .* got {value}"):
        rtclf.listen(**{name: value})
