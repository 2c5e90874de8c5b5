"""Segments in the formats of Audacity, Praat, pyannote and inaSpeechSegmenter."""

from pathlib import PurePath

from ..estimates import Estimates
from ..messages import escape_unprintable
from ..segmentation.base import Segment, frames_to_seconds
from ..segmentation.factory import create_decoder
from .base import GapCounter, TextContext, Writer
from .text import escape_csv_field, escape_rttm_field, quote_string

INA_LABELS = {"quiet": "noEnergy", "speech_in_noise": "speech", "speech_in_music": "speech"}


class SegmentWriter(Writer):
    """Decodes each recording, and passes the segments to `_write_segments` as they complete."""

    def __init__(self, context: TextContext) -> None:
        self._context = context
        self._decoder = create_decoder(context.schema, context.segment_kind, **context.segment_options)

    def begin_recording(self, name: str) -> None:
        self._name, self._gaps = name, GapCounter()

    def write_estimates(self, estimates: Estimates) -> None:
        self._gaps.add_estimates(estimates)
        if segments := self._decoder.push(estimates):
            self._write_segments(segments)

    def end_recording(self, error: str | None = None) -> None:
        if self._gaps.end_frame:
            self._write_segments(self._decoder.flush(), is_last=True)

    def _write_segments(self, segments: list[Segment], is_last: bool = False) -> None:
        self._context.write("".join(map(self._format_segment, segments)))

    def _format_segment(self, segment: Segment) -> str:
        raise NotImplementedError


class AudacityWriter(SegmentWriter):
    def _format_segment(self, segment: Segment) -> str:
        label = f"{self._name}: {segment.label}" if self._context.is_batch else segment.label
        return f"{segment.start_s:.6f}\t{segment.end_s:.6f}\t{escape_unprintable(label)}\n"


class RttmWriter(SegmentWriter):
    def __init__(self, context: TextContext) -> None:
        super().__init__(context)
        names = context.recording_names
        self._has_unique_stems = len({PurePath(name).stem for name in names}) == len(names)

    def begin_recording(self, name: str) -> None:
        super().begin_recording(name)
        self._file_id = escape_rttm_field(PurePath(name).stem if self._has_unique_stems else name)

    def _format_segment(self, segment: Segment) -> str:
        times = f"{segment.start_s:.3f} {segment.end_s - segment.start_s:.3f}"
        return f"SPEAKER {self._file_id} 1 {times} <NA> <NA> {escape_rttm_field(segment.label)} <NA> <NA>\n"


class InaSegmentsWriter(SegmentWriter):
    """Several scenes share one of inaSpeechSegmenter's labels, so a segment waits for its successor."""

    def __init__(self, context: TextContext) -> None:
        super().__init__(context)
        self._header = "labels\tstart\tstop" + ("\tfile\n" if context.is_batch else "\n")
        self._pending: list[Segment] = []

    def _write_segments(self, segments: list[Segment], is_last: bool = False) -> None:
        if self._context.segment_kind == "scene":
            merged = self._pending
            for segment in segments:
                segment = segment._replace(label=INA_LABELS.get(segment.label, segment.label))
                if merged and (merged[-1].end_s, merged[-1].label) == (segment.start_s, segment.label):
                    segment = segment._replace(start_s=merged.pop().start_s)
                merged.append(segment)
            segments, self._pending = (merged, []) if is_last else (merged[:-1], merged[-1:])
        header, self._header = self._header, ""
        self._context.write(header + "".join(map(self._format_segment, segments)))

    def _format_segment(self, segment: Segment) -> str:
        file_field = f"\t{escape_csv_field(self._name)}" if self._context.is_batch else ""
        return f"{escape_csv_field(segment.label)}\t{segment.start_s:.3f}\t{segment.end_s:.3f}{file_field}\n"


class TextGridWriter(SegmentWriter):
    """Praat's long text form. Its header has the counts, so nothing can be written before `close`."""

    def __init__(self, context: TextContext) -> None:
        super().__init__(context)
        self._tiers: dict[str, list[Segment]] = {}
        self._end_s = 0.0

    def _write_segments(self, segments: list[Segment], is_last: bool = False) -> None:
        tier_name = self._name if self._context.is_batch else self._context.segment_kind
        self._tiers.setdefault(tier_name, []).extend(segments)
        self._end_s = max(self._end_s, frames_to_seconds(self._gaps.end_frame))

    def close(self) -> None:
        if not self._tiers:
            return
        lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
        lines += [*_format_extent(0, self._end_s, 0), "tiers? <exists>", f"size = {len(self._tiers)}"]
        lines.append("item []:")
        for tier_number, (name, segments) in enumerate(self._tiers.items(), 1):
            intervals = _fill_gaps(segments, self._end_s)
            lines += [f"    item [{tier_number}]:", '        class = "IntervalTier"']
            lines += [f"        name = {quote_string(name)}", *_format_extent(0, self._end_s, 8)]
            lines.append(f"        intervals: size = {len(intervals)}")
            for number, (start_s, end_s, label) in enumerate(intervals, 1):
                lines += [f"        intervals [{number}]:", *_format_extent(start_s, end_s, 12)]
                lines.append(f"            text = {quote_string(label)}")
        self._context.write("\n".join(lines) + "\n")


def _format_extent(start_s: float, end_s: float, indent: int) -> list[str]:
    return [" " * indent + line for line in (f"xmin = {start_s:.3f}", f"xmax = {end_s:.3f}")]


def _fill_gaps(segments: list[Segment], end_s: float) -> list[tuple[float, float, str]]:
    """Return intervals that cover the whole grid, as a tier requires."""
    intervals, covered_s = [], 0.0
    for segment in segments:
        intervals += [(covered_s, segment.start_s, ""), segment[:3]]
        covered_s = segment.end_s
    intervals.append((covered_s, end_s, ""))
    return [interval for interval in intervals if interval[1] > interval[0]]
