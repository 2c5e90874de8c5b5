"""The interface of the writers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..estimates import Estimates
from ..model.schema import OutputSchema

WriteText = Callable[[str], None]


class Writer:
    """Consumes one recording after another: `begin_recording`, `write_estimates`, `end_recording`."""

    def begin_recording(self, name: str) -> None:
        """Start the recording with this display name."""

    def write_estimates(self, estimates: Estimates) -> None:
        """Consume one or more consecutive frames. Audio that was lost is a jump between two calls."""
        raise NotImplementedError

    def end_recording(self, error: str | None = None) -> None:
        """End the recording, which may have had no frame. `error` says why it ended early."""

    def close(self) -> None:
        """End the output, after the last recording."""


@dataclass(frozen=True)
class TextContext:
    """What the writer of a text format knows about the run."""

    write: WriteText  # each call passes whole records
    schema: OutputSchema
    recording_names: Sequence[str] = ()
    is_batch: bool = False  # records name their recording; true for a directory even if it has one file
    segment_kind: str = "scene"  # "scene", "speech" or a tag
    segment_options: Mapping[str, float] = field(default_factory=dict)  # for SpeechDecoder or TagDecoder


class GapCounter:
    """Measures the audio that was lost between the chunks of one recording."""

    def __init__(self) -> None:
        self.end_frame = 0  # exclusive; 0 before the first chunk
        self.lost_frame_count = 0

    def add_estimates(self, estimates: Estimates) -> int:
        """Return the number of frames that are missing before these consecutive ones."""
        first_frame = int(estimates.frames[0])
        gap_frame_count = first_frame - self.end_frame if self.end_frame else 0
        self.end_frame = first_frame + len(estimates)
        self.lost_frame_count += gap_frame_count
        return gap_frame_count
