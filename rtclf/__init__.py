"""Real-time levels of speech, music and noise, with error bars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .classifier import Classifier as Classifier
    from .estimates import Estimates as Estimates
    from .front_end import Analysis as Analysis
    from .front_end import FrontEnd as FrontEnd
    from .live.microphone import listen as listen
    from .live.utterances import SpeechEvent as SpeechEvent
    from .live.utterances import Utterance as Utterance
    from .live.utterances import UtteranceDetector as UtteranceDetector
    from .live.utterances import iter_speech_events as iter_speech_events
    from .live.utterances import iter_utterances as iter_utterances
    from .model.serialization import load_model as load_model
    from .model.spec import Model as Model
    from .offline import classify as classify
    from .offline_plot import plot_recording as plot_recording
    from .offline_segments import segment_scenes as segment_scenes
    from .offline_segments import segment_speech as segment_speech
    from .scene_tracking import SceneTracker as SceneTracker
    from .segmentation.base import Segment as Segment
    from .warped_filter import WarpedFilter as WarpedFilter

__version__ = "0.2.0"

# Names load on first use, so that `rtclf --help` does not wait for Numba.
_MODULES = {
    "Analysis": "front_end",
    "Classifier": "classifier",
    "Estimates": "estimates",
    "FrontEnd": "front_end",
    "Model": "model.spec",
    "SceneTracker": "scene_tracking",
    "Segment": "segmentation.base",
    "SpeechEvent": "live.utterances",
    "Utterance": "live.utterances",
    "UtteranceDetector": "live.utterances",
    "WarpedFilter": "warped_filter",
    "classify": "offline",
    "iter_speech_events": "live.utterances",
    "iter_utterances": "live.utterances",
    "listen": "live.microphone",
    "load_model": "model.serialization",
    "plot_recording": "offline_plot",
    "segment_scenes": "offline_segments",
    "segment_speech": "offline_segments",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'rtclf' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
