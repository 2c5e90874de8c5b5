"""Copying, pickling, threads, interrupts and output bounds."""

import copy
import ctypes
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from random_models import make_full_model
from signals import make_test_signal

from rtclf import Classifier, Estimates, FrontEnd
from rtclf.chain import api
from rtclf.jit.memory import allocate_aligned
from rtclf.model.packing import pack_model
from rtclf.stream import load_chain_entry

MODEL = make_full_model()
SAMPLES = make_test_signal(12)
CLONE_FUNCTIONS = [copy.copy, copy.deepcopy, lambda processor: pickle.loads(pickle.dumps(processor))]


def assert_matches_single_call(parts, chunks):
    expected = Classifier(16_000, model=MODEL).process(np.concatenate(chunks))
    actual = Estimates.concatenate(parts)
    assert_array_equal(actual.table, expected.table)
    assert_array_equal(actual.frames, expected.frames)


@pytest.mark.parametrize("seed", range(6))
def test_random_call_sequence_matches_single_call(seed):
    rng, classifier = np.random.default_rng(seed), Classifier(16_000, model=MODEL)
    parts, chunks = [classifier.flush()], [SAMPLES[:0]]
    for _ in range(120):
        size = rng.choice([0, 1, 24, 191, 192, 193, 480, 3071, 9000, 70_001])
        chunk = SAMPLES[rng.integers(100_000) :][:size]
        action = rng.choice(
            ["process", "invalid", "silence", "clone", "flush", "reset"], p=[0.68, 0.1, 0.03, 0.1, 0.06, 0.03]
        )
        if action in ("process", "silence"):
            chunk = chunk if action == "process" else np.zeros(rng.choice([20_000, 90_000]), np.float32)
            chunks.append(chunk)
            parts.append(classifier.process([chunk, chunk[:, None], chunk.astype(float)][rng.integers(3)]))
        elif action == "invalid":
            with pytest.raises(ValueError, match="finite"):
                classifier.process(np.insert(chunk, rng.integers(size + 1), np.nan))
        elif action == "clone":
            original, classifier = classifier, CLONE_FUNCTIONS[rng.integers(3)](classifier)
            original.process(chunk)
        elif action == "flush":
            parts.append(classifier.flush())
        else:
            assert_matches_single_call(parts, chunks)
            classifier.reset()
            parts, chunks = [classifier.flush()], [SAMPLES[:0]]
    assert_matches_single_call(parts, chunks)


@pytest.mark.parametrize("clone", CLONE_FUNCTIONS)
def test_resampling_front_end_clones_unless_in_mid_stream(clone):
    original = FrontEnd(48_000, 2, MODEL, full_scale_db_spl=100)
    stereo, duplicate = np.c_[SAMPLES, SAMPLES[::-1]], clone(original)
    expected, actual = original.process(stereo), duplicate.process(stereo)
    assert_array_equal(actual.band_speech_share, expected.band_speech_share)
    assert_array_equal(actual.estimates.level_db_spl, expected.estimates.level_db_spl)
    with pytest.raises(TypeError, match="soxr"):
        clone(original)
    original.flush()
    assert_array_equal(clone(original).process(stereo).histograms, original.process(stereo).histograms)


def test_mid_stream_pickle_of_other_version_raises(monkeypatch):
    classifier = Classifier(16_000, model="kates")
    fresh = pickle.dumps(classifier)
    classifier.process(SAMPLES[:10])
    started = pickle.dumps(classifier)
    monkeypatch.setattr("rtclf.stream.KERNEL_DIGEST", b"other")
    assert len(pickle.loads(fresh).process(SAMPLES)) == 1000
    with pytest.raises(ValueError, match="another version"):
        pickle.loads(started)


@pytest.mark.parametrize("rate_hz", [16_000, 48_000])
def test_concurrent_calls_are_serialised(rate_hz):
    chunk, shared, serial = (
        SAMPLES[:50_001],
        Classifier(rate_hz, model=MODEL),
        Classifier(rate_hz, model=MODEL),
    )
    with ThreadPoolExecutor(3) as pool:
        parts = sorted(pool.map(shared.process, [chunk] * 60), key=lambda part: part.frames[0])
    expected = Estimates.concatenate(map(serial.process, [chunk] * 60))
    assert_array_equal(Estimates.concatenate(parts).table, expected.table)
    assert_array_equal(Estimates.concatenate(parts).frames, expected.frames)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_interrupted_call_is_applied_whole_or_not_at_all():
    classifier, chunk = Classifier(16_000, model=MODEL), np.tile(SAMPLES, 20)[:-77]
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
            while True:
                classifier.process(chunk)
    finally:
        signal.signal(signal.SIGVTALRM, previous_handler)
    actual, reference = classifier.process(SAMPLES), Classifier(16_000, model=MODEL)
    for _ in range(round(actual.frames[0] * 192 / len(chunk))):
        reference.process(chunk)
    assert_array_equal(actual.table, reference.process(SAMPLES).table)


@pytest.mark.parametrize("extras", range(4))
def test_kernel_stays_within_state_size_and_output_capacity(extras):
    packed, guard_size = pack_model(MODEL), 4096
    address = load_chain_entry().address
    pointer, size = ctypes.c_void_p, ctypes.c_ssize_t
    process_samples = ctypes.CFUNCTYPE(size, pointer, pointer, pointer, size, pointer, size, size)(address)
    capacity = 1000 * (18 + 32 * (extras & 1) + 160 * (extras >> 1))
    state, rows = (
        allocate_aligned(packed.state_bytes // 4 + guard_size),
        np.full(capacity + guard_size, np.nan, "f4"),
    )
    state[-guard_size:] = np.nan

    def call_kernel(sample_count, capacity):
        addresses = (array.ctypes.data for array in (packed.params, state, SAMPLES))
        return process_samples(*addresses, sample_count, rows.ctypes.data, capacity, extras)

    for sample_count, wrong_capacity in [(len(SAMPLES), capacity - 1), (192, -1), (-1, capacity)]:
        assert call_kernel(sample_count, wrong_capacity) == api.ERROR_INVALID_SIZE
    assert not state[:-guard_size].any()
    assert call_kernel(len(SAMPLES), capacity) == 1000
    assert np.isfinite(rows[:capacity]).all()
    assert np.isnan(rows[capacity:]).all()
    assert np.isnan(state[-guard_size:]).all()
