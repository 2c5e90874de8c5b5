"""The results of an evaluation as Markdown tables."""

from collections.abc import Sequence

from ..tables import format_markdown_table
from .scoring import Metrics

Column = tuple[str, str, str]  # key, label, format string

SUMMARY = (
    ("single", "single: top-1 accuracy on single-class clips", "{:.1f} %"),
    ("strongest", "strongest: top-1 accuracy on mixtures", "{:.1f} %"),
    ("weaker", "weaker: the weak class ranks second", "{:.1f} %"),
    ("absent", "absent: the absent classes rank last", "{:.1f} %"),
    ("rms_db", "RMSE on mixtures", "{:.2f} dB"),
    ("speech_auc", "speech AUC", "{:.4f}"),
    ("speech_auc_mixtures", "speech AUC on mixtures alone", "{:.4f}"),
    ("coverage", "coverage of the 90 % interval", "{:.1f} %"),
    ("coverage_99", "coverage of the 99 % interval", "{:.1f} %"),
    ("width_ratio", "RMSE, top quartile of sigma over bottom quartile", "{:.1f}"),
    ("reaction_median_s", "reaction, median", "{:.2f} s"),
    ("reaction_p90_s", "reaction, 90th percentile", "{:.2f} s"),
    ("reaction_followed", "changes followed within 4 s", "{:.1f} %"),
    ("music_against_speech", "music and speech told apart", "{:.1f} %"),
    ("top_tag", "files whose top label is correct", "{:.1f} %"),
)
SEGMENT_SUMMARY = (
    ("boundary_f1", "boundary F1 within 0.5 s", "{:.3f}"),
    ("frame_f1", "frame F1", "{:.3f}"),
    ("jingles", "1.5 s jingles between talks that are a music segment", "{:.0f} %"),
    ("songs_without_speech", "15 s excerpts of songs with no speech in any segment", "{:.0f} %"),
    ("words_in_room_70", "words that are one tight speech segment, room at -70 dBFS", "{:.0f} %"),
    ("words_in_room_50", "words that are one tight speech segment, room at -50 dBFS", "{:.0f} %"),
    ("words", "words tested", "{}"),
)
SIGMA = ("sigma_db", "RMS sigma (dB)", "{:.2f}")
CALIBRATION = (
    SIGMA,
    ("error_db", "RMSE (dB)", "{:.2f}"),
    ("coverage", "90 % coverage", "{:.1f}"),
    ("coverage_99", "99 % coverage", "{:.1f}"),
)
RATIO = (("ratio_db", "true ratio (dB)", "{:+g}"), ("bias_db", "mean error (dB)", "{:+.2f}"), *CALIBRATION)
DETECTOR = ("detector", "detector", "{}")
AUC = ("auc", "AUC", "{:.3f}")
DETECTION = (
    ("recall", "recall (%)", "{:.1f}"),
    ("false_alarm", "false alarms (%)", "{:.1f}"),
    ("best_threshold", "best threshold", "{:.2f}"),
    ("calibration_error", "ECE", "{:.3f}"),
)
TABLES: dict[str, tuple[str, *tuple[Column, ...]]] = {
    "gain": (
        "Gain: how far a clip's estimates move from those at -26 dBFS",
        ("level_dbfs", "level (dBFS)", "{:g}"),
        ("mean_db", "mean (dB)", "{:.3f}"),
        ("most_db", "largest (dB)", "{:.3f}"),
    ),
    "conditions": (
        "Robustness",
        ("condition", "condition", "{}"),
        ("single", "single (%)", "{:.1f}"),
        ("lost", "points lost", "{:.1f}"),
    ),
    "bars_by_age": (
        "Calibration by elapsed time",
        ("from_s", "from (s)", "{:g}"),
        ("to_s", "to (s)", "{:g}"),
        *CALIBRATION,
    ),
    "bars_by_sound": (
        "Sigma on out-of-distribution sound",
        ("sound", "sound", "{}"),
        SIGMA,
        ("ratio", "ratio", "{:.2f}"),
    ),
    "speech_to_background": ("Speech-to-background ratio, frame by frame", *RATIO),
    "babble": ("Speech-to-background ratio in babble", ("babble", "babble", "{}"), *RATIO[:-1]),
    "day": (
        "Causal scene over a sequence of scenes",
        ("scene", "scene", "{}"),
        ("minutes", "minutes", "{:.0f}"),
        ("right", "correct after 4 s (%)", "{:.1f}"),
        ("needless_per_minute", "false switches / min", "{:.2f}"),
        ("late_per_minute", "switches after 4 s / min", "{:.2f}"),
        ("median_s", "median delay (s)", "{:.2f}"),
        ("p90_s", "90th percentile (s)", "{:.2f}"),
    ),
    "hard_cases": (
        "Causal scene on hard cases",
        ("case", "case", "{}"),
        ("clips", "clips", "{}"),
        ("correct", "correct (%)", "{:.0f}"),
    ),
    "activity": (
        "Speech activity",
        ("set", "set", "{}"),
        DETECTOR,
        AUC,
        ("auc_in_music", "in music", "{:.3f}"),
        ("auc_in_noise", "in noise", "{:.3f}"),
        ("onset_delay_s", "onset delay (s)", "{:.2f}"),
        *DETECTION,
    ),
    "rejection": (
        "Other sound that is not called speech",
        DETECTOR,
        ("events", "events", "{}"),
        ("events_rejected", "events rejected (%)", "{:.1f}"),
        ("song_groups", "artists", "{}"),
        ("song_time_rejected", "song time rejected (%)", "{:.1f}"),
    ),
    "band_shares": (
        "Band speech shares as gains, speech in noise at 0 dB",
        ("shares", "shares", "{}"),
        ("clips", "clips", "{}"),
        ("stoi_gain", "STOI gain", "{:+.3f}"),
        ("si_sdr_gain_db", "SI-SDR gain (dB)", "{:+.2f}"),
    ),
    "tags": (
        "Tags",
        ("tag", "tag", "{}"),
        ("groups", "test groups", "{}"),
        AUC,
        ("auc_under_speech", "under speech", "{:.3f}"),
        ("precision", "precision (%)", "{:.1f}"),
        *DETECTION,
    ),
}


def _format_cell(value: object, pattern: str) -> str:
    return "-" if value is None else pattern.format(value)


def _format_summary(results: Metrics, columns: Sequence[Column]) -> list[str]:
    rows = [(label, _format_cell(results[key], pattern)) for key, label, pattern in columns if key in results]
    return [format_markdown_table(("metric", "value"), rows)] if rows else []


def format_text_report(results: Metrics) -> str:
    """Return a table for each study in `results` that has rows."""
    parts = []
    if "mixtures" in results:
        parts.append(f"{results['mixtures']} mixtures and {results['single_clips']} single-class clips")
    parts += _format_summary(results, SUMMARY)
    for name, (title, *columns) in TABLES.items():
        if rows := results.get(name):
            columns = [column for column in columns if any(column[0] in row for row in rows)]
            cells = [[_format_cell(row.get(key), pattern) for key, _, pattern in columns] for row in rows]
            parts += [title, format_markdown_table([label for _, label, _ in columns], cells)]
    if results.get("segments"):
        parts += ["Segments", *_format_summary(results["segments"], SEGMENT_SUMMARY)]
    if skipped := [name for name, result in results.items() if result in ([], {})]:
        parts.append(f"Not measured, for lack of a head, class, kind or speech times: {', '.join(skipped)}")
    return "\n\n".join(parts)
