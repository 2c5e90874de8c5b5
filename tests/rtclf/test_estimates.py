import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_models import TAGS, make_full_model, make_random_model
from signals import make_test_signal

from rtclf import Classifier, FrontEnd

SAMPLES = make_test_signal(1)


def test_to_dict_has_record_columns_in_order():
    estimates = Classifier(16_000, model=make_full_model(), full_scale_db_spl=100).process(SAMPLES)
    columns = estimates.to_dict()
    assert " ".join(columns) == (
        "time_s speech music noise level_dbfs scene speech_db speech_sigma_db music_db music_sigma_db"
        " noise_db noise_sigma_db speech_to_background_db speech_to_background_sigma_db level_db_spl"
        " speech_probability"
    ) + "".join(f" tag_{tag}" for tag in TAGS)
    assert {values.shape for values in columns.values()} == {(83,)}
    assert_array_equal(columns["music_sigma_db"], estimates.sigma_db[:, 1])
    assert_array_equal(columns["tag_wind"], estimates.tag_probability[:, estimates.tags.index("wind")])
    assert columns["scene"].tolist() == [estimates.scene_names[index] for index in estimates.scene]


def test_colliding_class_name_gets_prefix():
    model = make_random_model(classes=("scene", "a", "a_db", "tag_x"), tags=["x"])
    names = list(Classifier(16_000, model=model).process(SAMPLES).to_dict())
    assert names[1:5] == ["class_scene", "a", "class_a_db", "class_tag_x"]
    assert len(names) == 3 + 3 * 4 + 1


@pytest.mark.parametrize("field", ["speech_probability", "tags", "tag_probability", "band_speech_share"])
def test_field_of_missing_head_raises_and_names_default(field):
    analysis = FrontEnd(16_000, model="kates").process(SAMPLES)
    owner = analysis if field == "band_speech_share" else analysis.estimates
    assert not hasattr(owner, field)
    assert not analysis.estimates.schema.has_field(field)
    with pytest.raises(ValueError, match=f"no {field}; .*'default'"):
        getattr(owner, field)


def test_speech_ratio_finds_class_in_any_case_and_position():
    model = make_random_model(classes=("Alarm", "Music", "Speech"))
    estimates = Classifier(16_000, model=model).process(np.r_[np.zeros(192), SAMPLES])
    share = estimates.share[1:].astype(float)
    expected_db = 10 * np.log10(share[:, 2] / share[:, :2].sum(axis=1))
    assert_allclose(estimates.speech_to_background_db, np.r_[0, expected_db], atol=1e-3)
    assert_array_equal(estimates[::2].speech_to_background_db, estimates.speech_to_background_db[::2])


@pytest.mark.parametrize("rows", [slice(5, 9), slice(-7, None), slice(90, 99), slice(None, None, -3)])
def test_slice_keeps_frame_times(rows):
    classifier = Classifier(16_000, model="kates")
    classifier.process(SAMPLES)
    estimates = classifier.process(SAMPLES)
    assert_array_equal(estimates[rows].time_s, estimates.time_s[rows])
