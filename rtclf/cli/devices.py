"""`rtclf devices`: the audio inputs."""

import argparse
import json
from dataclasses import asdict

from ..messages import escape_unprintable
from ..outputs.destination import write_stdout
from ..sources.devices import list_inputs


def run(arguments: argparse.Namespace) -> None:
    inputs = list_inputs()
    if arguments.format == "json":
        write_stdout(json.dumps([asdict(device) for device in inputs], indent=2) + "\n")
        return
    if not inputs:
        raise OSError("no audio input was found; `rtclf demo` and `rtclf classify` need none")
    write_stdout("index  channels  rate (Hz)  name\n")
    for device in inputs:
        name = escape_unprintable(f"{device.name} ({device.host_api})") + "  [default]" * device.is_default
        write_stdout(f"{device.index:5}  {device.channels:8}  {device.rate_hz:9.0f}  {name}\n")
