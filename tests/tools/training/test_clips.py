from collections import Counter
from itertools import count, islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from rtclf_tools.data.corpus import Corpus, Recording
from rtclf_tools.training.batches import iter_batches
from rtclf_tools.training.clips import ClipSampler
from rtclf_tools.training.config import DataConfig
from rtclf_tools.training.kinds import TAGS

CLASSES = ("speech", "music", "noise")


def draw_clips(classes, clip_count, **options):
    rng = np.random.default_rng(0)
    recordings = tuple(
        Recording(index, "g", Path(name), rng.standard_normal(160_000).astype("f4"))
        for index, name in enumerate(classes)
    )
    config = DataConfig(change_probability=0, entry_probability=0, **options)
    sampler = ClipSampler(Corpus(classes, recordings), rng, config, augment=True)
    return [sampler.draw_clip() for _ in range(clip_count)]


def test_babble_clip_has_a_talker_over_noise_that_is_tagged_as_babble():
    for clip in draw_clips(CLASSES, 12, sparse_probability=0, babble_probability=1):
        talker, babble = clip.stems
        assert (talker.class_index, babble.class_index) == (0, 2)
        assert babble.tags[TAGS.index("babble")] == 1
        assert -8.01 < 20 * np.log10(talker.samples.std() / babble.samples.std()) < 12.01


def test_no_babble_is_made_beside_a_class_of_the_user():
    clips = draw_clips((*CLASSES, "crowd"), 12, sparse_probability=0, babble_probability=1)
    assert not any(stem.tags[TAGS.index("babble")] for clip in clips for stem in clip.stems)


def test_speech_can_start_at_once_or_late_in_a_sparse_clip():
    stems = [clip.stems[0] for clip in draw_clips(CLASSES, 200, sparse_probability=1)]
    onsets = [np.argmax(stem.samples != 0) / len(stem.samples) for stem in stems if stem.class_index == 0]
    assert min(onsets) < 0.01 and max(onsets) > 0.6


def test_event_mask_covers_the_frames_of_a_noise_event():
    event_clips = [clip for clip in draw_clips(CLASSES, 40, sparse_probability=1) if clip.is_event.any()]
    assert 4 <= len(event_clips) <= 30
    for clip in event_clips:
        events = clip.stems[-2]
        assert events.class_index == 2
        assert np.array_equal(clip.is_event, events.is_active)


def test_each_batch_is_used_three_times_but_never_twice_in_a_row():
    builders = [SimpleNamespace(build_batch=count(start, 2).__next__) for start in (0, 1)]
    batches = list(islice(iter_batches(builders), 150))
    assert [Counter(batches)[index] for index in range(30)] == [3] * 30
    assert np.diff(batches).all()
