"""`rtclf info`: a model and its cost sheet."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from ..audio.resampling import measure_resampler_delay_s
from ..messages import escape_unprintable
from ..model.cost import describe_model
from ..model.serialization import load_model
from ..outputs.destination import write_stdout

_INPUT_RATES_HZ = (8_000, 44_100, 48_000)


def run(arguments: argparse.Namespace) -> None:
    description = describe_model(load_model(arguments.model))
    for key, low_latency in (("resampler_delay_s", False), ("low_latency_resampler_delay_s", True)):
        delays_s = {rate_hz: measure_resampler_delay_s(rate_hz, low_latency) for rate_hz in _INPUT_RATES_HZ}
        description[key] = {f"{rate_hz}_hz": round(delay_s, 3) for rate_hz, delay_s in delays_s.items()}
    if arguments.format == "json":
        write_stdout(json.dumps(description, indent=2) + "\n")
        return
    rows = list(_list_rows(description))
    width = max(len(key) for key, _ in rows)
    write_stdout(
        "".join(escape_unprintable(f"{key:{width}}  {value}".rstrip()) + "\n" for key, value in rows)
    )


def _list_rows(description: dict[str, Any], indent: str = "") -> Iterator[tuple[str, str]]:
    for key, value in description.items():
        if isinstance(value, dict):
            yield indent + key, ""
            yield from _list_rows(value, indent + "  ")
        else:
            yield indent + key, _format_value(value)


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_value, value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)
