"""What a recording's class name and manifest `kind` mean for training."""

import re
from typing import NamedTuple

import numpy as np

from ..data.signal_ops import Samples

TAGS = ("babble", "traffic", "wind", "alarm", "singing", "reverberation")
REVERBERATION = TAGS.index("reverberation")


class ClassAugmentation(NamedTuple):
    speed_octaves: float  # the largest change of speed
    room_probability: float
    sum_probability: float  # two noises are noise, and a singer over a band is music


_AUGMENTATIONS = {
    "speech": ClassAugmentation(0.28, 0.48, 0.0),
    "music": ClassAugmentation(0.45, 0.2, 0.08),
    "noise": ClassAugmentation(0.55, 0.15, 0.2),
}
_OTHER_AUGMENTATION = ClassAugmentation(0.2, 0.15, 0.0)  # a user's own classes may differ by pitch

# Patterns of ROLE/KIND, where ROLE is the class name in lower case. The first match counts.
_SAMPLING_WEIGHTS = (
    (r"speech/(words|digits|commands)", 0.5),
    (r"speech/.*(conversation|spontaneous|talk)", 1.5),
    # Voice-like events are many short files, and as steady backgrounds they would hide weak speech.
    (r"noise/(human|baby|animal)", 0.6),
    (r"noise/(wind|traffic|vehicle|office)", 1.3),
)
_EVENT_WEIGHTS = (
    (r"noise/(human|baby)", 12.0),
    (r"noise/animal", 4.0),
    (r"noise/(impact|alarm|office|domestic)", 2.0),
    (r"music/.*\+vocal", 4.0),
    (r"speech/(words|digits|commands)", 0.8),
)
# For each tag: the kinds that have it, and those that may or may not.
_TAG_PATTERNS = {
    "babble": (r"noise/babble", r"noise/applause"),
    "traffic": (r"noise/(traffic|vehicle)", r"noise/(other|machine-engine)"),
    "wind": (r"noise/wind", r"noise/weather(?!-rain)"),
    "alarm": (r"noise/alarm", r"noise/tone"),
    "singing": (r"music/.*\+vocal", r"music/.*\+unknown"),
    "reverberation": (r"speech/.*reverb", r"music/.*(choir|classical|orchestr|chamber)"),
}
# Kinds that mix a tag's sounds with its counter-examples: (pattern of the file name, more specific kind).
_REFINED_KINDS = {
    "weather": ((r"wind(?!ow)", "wind-ambient"), (r"rain|thunder|drizzle", "weather-rain")),
    "machine": ((r"engine|airplane|helicopter|motorbike|(car|vehicle).motor", "machine-engine"),),
}


def refine_kind(kind: str, file_name: str) -> str:
    """Return `kind`, or the more specific kind that `file_name` states."""
    rules = _REFINED_KINDS.get(kind, ())
    return next((refined for pattern, refined in rules if re.search(pattern, file_name.casefold())), kind)


def get_class_augmentation(role: str) -> ClassAugmentation:
    return _AUGMENTATIONS.get(role, _OTHER_AUGMENTATION)


def get_sampling_weight(role: str, kind: str, is_event: bool) -> float:
    """Return how much more often than usual a recording is drawn, as a steady source or for short events."""
    table = _EVENT_WEIGHTS + _SAMPLING_WEIGHTS if is_event else _SAMPLING_WEIGHTS
    return next((weight for pattern, weight in table if re.match(pattern, f"{role}/{kind}")), 1.0)


def get_tag_targets(role: str, kind: str) -> Samples:
    """Return a value for each of TAGS: 1 if the recording has it, 0 if not, 0.5 if that is unknown."""
    name = f"{role}/{kind}"
    return np.array(
        [
            1.0 if re.match(present, name) else 0.5 if re.match(unknown, name) else 0.0
            for present, unknown in map(_TAG_PATTERNS.__getitem__, TAGS)
        ],
        np.float32,
    )


def is_unaccompanied(kind: str) -> bool:
    return kind.startswith(("acappella", "choir"))
