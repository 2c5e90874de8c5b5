"""The report beside a trained model: one HTML page that needs no other file."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import erf

from rtclf.atomic import replacing
from rtclf.chain.constants import RANGE_DB, RATE_HZ
from rtclf.classifier import Classifier
from rtclf.model.spec import Model

from ..bayes.history import History
from ..metrics import compute_coverage, compute_ranking_metrics, compute_rms
from .mixing import Mixture

_MAX_NAMED_TRACES = 8
_PAGE_START = '<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>Training report</title>'
_STYLE = (
    "body{font:15px sans-serif;max-width:64em;margin:2em auto;padding:0 1em}img{max-width:100%}"
    "table{border-collapse:collapse}td,th{padding:.2em .8em;border-bottom:1px solid #ccc;text-align:right}"
)


def is_report_file(path: Path) -> bool:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(len(_PAGE_START)) == _PAGE_START


def write_report(path: Path, model: Model, history: History, validation_examples: Iterable[Mixture]) -> None:
    """Describe the training, and how the model does on the mixtures when it runs as it will live."""
    sections = [
        f"<p>{html.escape(', '.join(model.classes))}; {model.design.replace('_', ' ')}.</p>",
        *_render_training_sections(history),
        *_render_validation_sections(model, validation_examples),
    ]
    write_page(path, sections)


def write_page(path: Path, sections: Iterable[str]) -> None:
    """Write a report of these HTML fragments."""
    page = (
        f"{_PAGE_START}<style>{_STYLE}</style>\n<h1>Training report</h1>\n"
        + "\n".join(sections)
        + "\n</html>\n"
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _render_training_sections(history: History) -> list[str]:
    sections = ["<h2>Error curves and hyperparameters</h2>", _render_traces(history)]
    if history.log_evidence_by_hidden:
        rows = history.log_evidence_by_hidden.items()
        sections += ["<h2>Choice of hidden units</h2>", render_table(["hidden units", "log evidence"], rows)]
    pruned = [(part, before, kept, before - kept) for part, (kept, before) in history.kept.items()]
    sections += ["<h2>What was pruned</h2>", render_table(["", "before", "kept", "pruned"], pruned)]
    if history.pruning_path:
        sections.append(_render_image(draw_pruning_path(history.pruning_path), "error against cost"))

    figure = Figure(figsize=(10, 2.8), layout="constrained")
    axes = figure.subplots()
    relevance = history.band_relevance
    axes.bar(range(len(relevance)), list(relevance.values()), tick_label=[f"{hz:.0f}" for hz in relevance])
    axes.set(xlabel="band centre (Hz)", title=history.relevance_name)
    return [*sections, "<h2>Each band's relevance</h2>", _render_image(figure, "relevance by band")]


def draw_pruning_path(path: Sequence[tuple[int, int, float]]) -> Figure:
    """Plot `History.pruning_path`."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([multiply_adds / 1e6 for _, multiply_adds, _ in path], [rmse_db for *_, rmse_db in path], "o-")
    for byte_count, multiply_adds, rmse_db in path:
        position = multiply_adds / 1e6, rmse_db
        axes.annotate(f"{byte_count / 1000:.0f} kB", position, (3, 6), textcoords="offset points", fontsize=8)
    axes.set(xlabel="multiply-adds per second (millions)", ylabel="validation RMSE, all frames (dB)")
    axes.margins(y=0.2)
    return figure


def _render_traces(history: History) -> str:
    cycles = history.cycles
    panels: dict[str, dict[str, Sequence[float | None]]] = {
        history.error_name: {
            "training": [cycle.training_error for cycle in cycles],
            "validation": [cycle.validation_error for cycle in cycles],
        },
        "α": {name: [cycle.alpha.get(name) for cycle in cycles] for each in cycles for name in each.alpha},
        "β": {"β": [cycle.beta for cycle in cycles]},
        "parameters": {
            "not zero": [cycle.weights for cycle in cycles],
            "well determined, γ": [cycle.gamma for cycle in cycles],
        },
    }
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    for axes, (title, traces) in zip(figure.subplots(2, 2).ravel(), panels.items(), strict=True):
        recorded = {name: trace for name, trace in traces.items() if any(each is not None for each in trace)}
        for name, trace in recorded.items():
            axes.plot(range(1, len(trace) + 1), np.array(trace, float), ".-", label=name, linewidth=1)
        axes.set(
            title=title, xlabel="cycle", yscale="log" if title == "α" else "linear", visible=bool(recorded)
        )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if 0 < len(recorded) <= _MAX_NAMED_TRACES:
            axes.legend()
    return _render_image(figure, "errors and hyperparameters by cycle")


def _render_validation_sections(model: Model, mixtures: Iterable[Mixture]) -> list[str]:
    classifier = Classifier(RATE_HZ, model=model)
    clips = []
    for mixture in mixtures:
        classifier.reset()
        estimates = classifier.process(mixture.samples)
        steady = estimates[len(estimates) // 2 :]
        target = np.broadcast_to(RANGE_DB * (mixture.targets - 1), steady.relative_db.shape)
        clips.append((steady.relative_db, steady.sigma_db, target))
    estimate_db, sigma_db, target_db = (np.concatenate(frames) for frames in zip(*clips, strict=True))
    error_db = estimate_db - target_db
    clip_estimate_db = np.array([estimate.mean(axis=0) for estimate, _, _ in clips])
    clip_target_db = np.array([target[0] for _, _, target in clips])

    ranking = compute_ranking_metrics(clip_estimate_db, clip_target_db)
    by_class = [
        (
            name,
            compute_rms(errors),
            compute_rms(sigmas),
            compute_coverage(errors, sigmas, 1.0),
            compute_coverage(errors, sigmas),
        )
        for name, errors, sigmas in zip(model.classes, error_db.T, sigma_db.T, strict=True)
    ]

    figure = Figure(figsize=(10, 4), layout="constrained")
    levels, intervals = figure.subplots(1, 2)
    levels.plot(clip_target_db.ravel(), clip_estimate_db.ravel(), ".", markersize=3, alpha=0.3)
    levels.plot([-30, 0], [-30, 0], "k--", linewidth=1)
    levels.set(xlabel="true level (dB)", ylabel="estimated level (dB)")
    widths = np.linspace(0, 3, 31)
    intervals.plot(
        widths, [compute_coverage(error_db, sigma_db, width) for width in widths], label="measured"
    )
    intervals.plot(widths, 100 * erf(widths / np.sqrt(2)), "k--", linewidth=1, label="Gaussian errors")
    intervals.set(xlabel="half width (σ)", ylabel="coverage (%)")
    intervals.legend()
    return [
        "<h2>Estimated against true level, and coverage</h2>",
        f"<p>From the second half of {len(clips)} mixtures of the validation recordings. These also "
        "calibrated the error bars, so measure on others with <code>rtclf-tools evaluate</code>.</p>",
        _render_image(figure, "estimated against true level; coverage against the width of the interval"),
        render_table([name.replace("_db", " (dB)") for name in ranking], [list(ranking.values())]),
        render_table(
            ["class", "rms error (dB)", "rms σ (dB)", "within σ (%)", "within 1.645 σ (%)"], by_class
        ),
    ]


def render_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def render_row(tag: str, cells: Sequence[object]) -> str:
        texts = (
            "–" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else cell for cell in cells
        )
        return "<tr>" + "".join(f"<{tag}>{html.escape(str(text))}</{tag}>" for text in texts) + "</tr>"

    return (
        "<table>"
        + "\n".join([render_row("th", header), *(render_row("td", row) for row in rows)])
        + "</table>"
    )


def _render_image(figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=90)
    return (
        f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
    )
