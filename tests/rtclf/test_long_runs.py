import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from signals import make_test_signal

from rtclf import Classifier

MINUTE = make_test_signal(60)  # a whole number of frames and of steps


def compute_steady_state_db(classifier):
    return classifier.process(MINUTE).relative_db[-1000:]


def test_day_long_stream_keeps_outputs_time_and_memory():
    classifier, minutes = Classifier(16_000), 24 * 60
    early_db = compute_steady_state_db(classifier)
    early_bytes = psutil.Process().memory_info().rss
    for _ in range(minutes - 2):
        classifier.process(MINUTE)
    last = classifier.process(MINUTE)
    assert_allclose(last.relative_db[-1000:], early_db, atol=1e-3)
    assert last.time_s[-1] == 60 * minutes
    assert psutil.Process().memory_info().rss - early_bytes < 3e6  # a byte a frame would be 7 MB


@pytest.mark.parametrize("model", ["default", "kates"])
@pytest.mark.parametrize(("minutes", "amplitude"), [(60, 0), (1, 1)], ids=["silent hour", "full-scale burst"])
def test_steady_state_recovers_from_extreme_input(model, minutes, amplitude):
    classifier = Classifier(16_000, model=model)
    early_db = compute_steady_state_db(classifier)
    for _ in range(minutes):
        classifier.process(amplitude * np.sign(MINUTE))
    assert_allclose(compute_steady_state_db(classifier), early_db, atol=1e-3)
