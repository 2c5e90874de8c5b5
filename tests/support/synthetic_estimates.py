"""Estimates with chosen values, for the tests of decoders and writers."""

import itertools

import numpy as np
from scipy.signal import lfilter

from rtclf.chain.constants import FRAME_S
from rtclf.estimates import Estimates
from rtclf.model.names import list_scene_names
from rtclf.model.schema import OutputSchema
from rtclf.outputs.base import TextContext
from rtclf.outputs.registry import FORMATS

STANDARD_CLASSES = ("speech", "music", "noise")


def make_estimates(
    scenes,
    classes=STANDARD_CLASSES,
    first_frame=0,
    *,
    time_constant_s=0.3,
    has_speech_probability=False,
    tags=(),
    **settings,
):
    """Estimates of a sound with these (scene name, duration in seconds), as an ideal model would give them.

    The class levels follow the scene with `time_constant_s`, and every value has a little noise.
    """
    schema = OutputSchema(
        classes,
        list_scene_names(classes),
        has_speech_probability=has_speech_probability,
        tags=tags,
        **settings,
    )
    labels = np.repeat(
        [name for name, _ in scenes], [round(duration_s / FRAME_S) for _, duration_s in scenes]
    )
    rng, frame_count = np.random.default_rng(len(labels)), len(labels)
    sounds = ["noise" if label == "quiet" else label for label in labels.tolist()]
    is_present = np.array([[name in sound.split("_in_") for name in classes] for sound in sounds])
    target_db, decay = np.where(is_present, 0.0, -30.0), np.exp(-FRAME_S / time_constant_s)
    relative_db = lfilter([1 - decay], [1, -decay], target_db - target_db[0], axis=0) + target_db[0]

    estimates = Estimates(schema, np.zeros((frame_count, schema.row_floats), np.float32), first_frame)
    estimates.table[:, schema.stored_fields["scene"]] = [schema.scene_names.index(label) for label in labels]
    estimates.level_dbfs[:] = np.where(labels == "quiet", -80, -30) + rng.uniform(-2, 2, frame_count)
    estimates.sigma_db[:] = rng.uniform(2, 3, target_db.shape)
    set_levels(estimates, relative_db - rng.uniform(0, 0.5, target_db.shape))
    if has_speech_probability:
        is_speech = np.char.startswith(labels, "speech")
        estimates.speech_probability[:] = np.abs(is_speech - rng.uniform(0, 0.05, frame_count))
    if tags:
        estimates.tag_probability[:] = rng.uniform(0, 0.2, (frame_count, len(tags)))
    return estimates


def set_levels(estimates, relative_db):
    estimates.relative_db[:] = relative_db
    power = 10 ** (estimates.relative_db / 10)
    estimates.share[:] = power / power.sum(axis=1, keepdims=True)


def make_speech_track(probabilities, frames=0):
    """Estimates in which only `speech_probability` is set."""
    schema = OutputSchema(STANDARD_CLASSES, list_scene_names(STANDARD_CLASSES), has_speech_probability=True)
    estimates = Estimates(schema, np.zeros((len(probabilities), schema.row_floats), np.float32), frames)
    estimates.speech_probability[:] = probabilities
    return estimates


def draw_chunks(estimates, rng, chunk_count=60):
    """Split at random rows into chunks that are not empty."""
    edges = np.unique([0, len(estimates), *rng.integers(0, len(estimates), chunk_count)]).tolist()
    return [estimates[start:end] for start, end in itertools.pairwise(edges)]


def render_format(format_name, chunks_by_name, schema=None, **context):
    """The text of a format, given each recording's chunks of estimates."""
    parts, names = [], list(chunks_by_name)
    schema = schema or chunks_by_name[names[0]][0].schema
    writer = FORMATS[format_name].create_writer(
        TextContext(parts.append, schema, names, len(names) > 1, **context)
    )
    for name, chunks in chunks_by_name.items():
        writer.begin_recording(name)
        for estimates in chunks:
            writer.write_estimates(estimates)
        writer.end_recording()
    writer.close()
    return "".join(parts)
