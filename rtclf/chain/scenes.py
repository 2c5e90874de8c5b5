"""Scene scores, and the causal tracker that turns them into a slow label.

A scene's score is the number of standard deviations by which an estimate lies inside its region. The tracker
is a CUSUM test: each scene sums its score's lead over the label's, less a drift, and the best one takes the
label when its sum reaches a threshold. A clear change is followed soon, and an uncertain one late or never.
"""

import math

import numpy as np

from ..jit.compiler import always_inline, keep_compact, kernel
from ..jit.memory import Pointer, Record
from ..jit.simd import ONE, ZERO
from .constants import MAX_CLASSES, SCENES, STEP_FRAMES, STEP_S
from .speech_ratio import compute_speech_ratio

# Score i is that of scene i + 1: quiet has none. Further classes follow the standard scenes.
SPEECH, SPEECH_IN_NOISE, NOISE, MUSIC, SPEECH_IN_MUSIC, FIRST_OTHER = range(len(SCENES))
MAX_SCORES = FIRST_OTHER + MAX_CLASSES - 3
MIN_SIGMA_DB = np.float32(3)

MAX_SCORE = np.float32(3.8)  # scores are clipped to this magnitude
DRIFT = np.float32(0.5)
LEVEL_HISTOGRAM_GAIN = np.float32(1.75)  # for the scores of such models, whose deviations are larger
# Estimates pass through mixed scenes on their way, and leave them in pauses, so those take the most evidence.
CLASS_THRESHOLD, MIXTURE_THRESHOLD = np.float32(57), np.float32(90)
CROSS_THRESHOLD = np.float32(28)  # between a mixed scene and the background that it lacks
THRESHOLD_PER_STEP = np.float32(0.67)  # a sound's first label rests on few steps, and so changes sooner
WARM_UP_STEPS = 11  # early uncertainty draws the levels together, which must not read as a mixture
# After quiet, the label waits until its score is clear, for between these numbers of steps.
MIN_ONSET_STEPS, MAX_ONSET_STEPS, CLEAR_SCORE = 28, 48, np.float32(2.5)
# Fractions of the recent past with a level above quiet_dbfs: quiet begins, quiet ends, and a pause begins.
QUIET_FRACTION, ACTIVE_FRACTION, PAUSE_FRACTION = np.float32(0.16), np.float32(0.2), np.float32(0.42)
QUIET_TIME_CONSTANT_S = 1.0
SWITCH_DELAY_S = STEP_S * math.ceil(CLASS_THRESHOLD / (2 * MAX_SCORE - DRIFT))  # between two clear classes

# All zeros is the initial state.
SCENE_TRACKER = np.dtype(
    [("lead_sums", "f4", (MAX_SCORES,))]
    + [(name, "f4") for name in ("level_normalizer", "above_fraction")]
    + [(name, "i4") for name in ("phase", "scene", "step_count", "is_active")]
)

_QUIET_DECAY = np.float32(math.exp(-STEP_S / QUIET_TIME_CONSTANT_S))
_EARLY_NORMALIZER = np.float32(0.8 / (1 - _QUIET_DECAY))  # level_normalizer 1.6 s into a stream
_MIN_FRACTION = np.float32(1e-12)
_MAX_STEP_COUNT = math.ceil(MIXTURE_THRESHOLD / THRESHOLD_PER_STEP)


@kernel
def _combine_sigmas(sigma_db: Pointer, first: int, second: int) -> np.float32:
    always_inline()
    return max(np.sqrt(sigma_db[first] * sigma_db[first] + sigma_db[second] * sigma_db[second]), MIN_SIGMA_DB)


@kernel
def _find_strongest(relative_db: Pointer, class_count: int, excluded: int, also_excluded: int) -> int:
    always_inline()
    strongest = -1
    for index in range(class_count):
        is_stronger = strongest < 0 or relative_db[index] > relative_db[strongest]
        if is_stronger and index != excluded and index != also_excluded:
            strongest = index
    return strongest


@kernel
def _score_class(layout: Record, row: Pointer, index: int, excluded: int) -> float:
    """Return a class's lead over the strongest other class but `excluded`, in standard deviations."""
    keep_compact()
    relative_db = row + layout.relative_db
    rival = _find_strongest(relative_db, layout.class_count, index, excluded)
    return (relative_db[index] - relative_db[rival]) / _combine_sigmas(row + layout.sigma_db, index, rival)


@kernel
def compute_scene_scores(layout: Record, row: Pointer, within_db: float, scores: Pointer) -> None:
    """Write `layout.score_count` scores for one row of estimates, which must not be silent."""
    keep_compact()
    if not layout.has_mixed_scenes:
        for index in range(layout.class_count):
            scores[index] = _score_class(layout, row, index, index)
        return
    speech, ratio_db = layout.speech_class, compute_speech_ratio(layout, row)[0]
    background = _find_strongest(row + layout.relative_db, layout.class_count, speech, speech)
    sigma_db = _combine_sigmas(row + layout.sigma_db, speech, background)
    speech_z, background_z = (ratio_db - within_db) / sigma_db, (-within_db - ratio_db) / sigma_db
    mixed_z, other = -max(speech_z, background_z), FIRST_OTHER
    scores[SPEECH] = speech_z
    for index in range(layout.class_count):
        if index == speech:
            continue
        class_z = _score_class(layout, row, index, speech)
        if index == layout.music_class:  # under speech, every other class counts as noise
            scores[SPEECH_IN_MUSIC], scores[SPEECH_IN_NOISE] = min(mixed_z, class_z), min(mixed_z, -class_z)
            scores[MUSIC] = min(background_z, class_z)
        elif index == layout.noise_class:
            scores[NOISE] = min(background_z, class_z)
        else:
            scores[other] = min(background_z, class_z)
            other += 1


@kernel
def _scale_score(layout: Record, score: np.float32) -> np.float32:
    always_inline()
    return min(
        max(score * (LEVEL_HISTOGRAM_GAIN if layout.is_level_histogram else ONE), -MAX_SCORE), MAX_SCORE
    )


@kernel
def _track_level(tracker: Record, score: np.float32, is_above: bool) -> None:
    always_inline()
    tracker.level_normalizer = _QUIET_DECAY * tracker.level_normalizer + ONE
    error = (ONE if is_above else _MIN_FRACTION) - tracker.above_fraction
    tracker.above_fraction += error / tracker.level_normalizer
    onset_steps = MIN_ONSET_STEPS if score > CLEAR_SCORE else MAX_ONSET_STEPS
    if tracker.is_active:
        tracker.is_active = tracker.above_fraction > QUIET_FRACTION
    elif tracker.step_count >= onset_steps or tracker.level_normalizer < _EARLY_NORMALIZER:
        # A new stream has no established quiet label to keep meanwhile.
        tracker.is_active = is_above and tracker.above_fraction > ACTIVE_FRACTION


@kernel
def _is_mixed(layout: Record, scene: int) -> bool:
    always_inline()
    return layout.has_mixed_scenes != 0 and (scene == SPEECH_IN_NOISE or scene == SPEECH_IN_MUSIC)  # noqa: SIM109


@kernel
def _get_threshold(layout: Record, first: int, second: int) -> np.float32:
    always_inline()
    if not (_is_mixed(layout, first) or _is_mixed(layout, second)):
        return CLASS_THRESHOLD
    low, high = min(first, second), max(first, second)
    is_cross = (low == SPEECH_IN_NOISE and high == MUSIC) or (low == NOISE and high == SPEECH_IN_MUSIC)
    return CROSS_THRESHOLD if is_cross else MIXTURE_THRESHOLD


@kernel
def _track_scores(tracker: Record, layout: Record, scores: Pointer) -> bool:
    """Advance the CUSUM test by one step, and return whether the scene has changed."""
    always_inline()
    scene, step_count, sums, best = tracker.scene, tracker.step_count, tracker.lead_sums, 0
    reference = _scale_score(layout, scores[scene]) + DRIFT
    for index in range(layout.score_count):
        sums[index] = max(sums[index] + _scale_score(layout, scores[index]) - reference, ZERO)
        if scores[index] > scores[best] and (step_count >= WARM_UP_STEPS or not _is_mixed(layout, index)):
            best = index
    threshold = min(_get_threshold(layout, scene, best), THRESHOLD_PER_STEP * np.float32(step_count))
    # The label is free while quiet hides it, and once after the warm-up.
    if sums[best] >= threshold or not tracker.is_active or step_count == 2 * WARM_UP_STEPS:
        tracker.scene = best
        for index in range(layout.score_count):
            sums[index] = ZERO
    tracker.step_count = min(step_count + 1, _MAX_STEP_COUNT)
    return tracker.scene != scene


@kernel
def needs_scene_scores(tracker: Record) -> bool:
    """Return whether the next `update_scene_tracker` reads its scores, which it does once a step."""
    always_inline()
    return tracker.phase == 0


@kernel
def update_scene_tracker(
    tracker: Record, layout: Record, scores: Pointer, is_silent: bool, is_above: bool
) -> int:
    """Advance a SCENE_TRACKER by one frame, and return the scene's index.

    is_above: whether the frame's level is at least quiet_dbfs.
    """
    keep_compact()
    if is_silent:
        tracker.level_normalizer = ZERO
        tracker.phase = tracker.scene = tracker.step_count = tracker.is_active = 0
        return 0
    if needs_scene_scores(tracker):
        _track_level(tracker, _scale_score(layout, scores[tracker.scene]), is_above)
        has_changed = _track_scores(tracker, layout, scores)
        # A label that loses in a pause gives way to quiet, and not to the class of the room's noise.
        if (
            not is_above
            and tracker.above_fraction <= PAUSE_FRACTION
            and (has_changed or not tracker.is_active)
        ):
            tracker.is_active = tracker.step_count = 0
    tracker.phase = (tracker.phase + 1) & (STEP_FRAMES - 1)
    return 1 + tracker.scene if tracker.is_active else 0
