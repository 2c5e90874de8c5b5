"""`rtclf listen`: a microphone, live."""

import argparse
from collections.abc import Iterable

from ..chain.constants import FRAME_S, RATE_HZ
from ..classifier import Classifier
from ..estimates import Estimates
from ..live.microphone import listen
from ..outputs.meter import DRAW_FRAMES, MeterWriter
from ..outputs.terminal import find_terminal
from .arguments import get_classifier_options
from .pacing import throttle_chunks
from .writers import open_writers, write_recording


def run(arguments: argparse.Namespace) -> None:
    classifier_options = get_classifier_options(arguments)
    classifier = Classifier(RATE_HZ, model=arguments.model, **classifier_options)
    options = {
        "reconnect": arguments.reconnect,
        "duration_s": arguments.duration,
        "channel": arguments.channel,
    }
    with (
        open_writers(arguments, classifier.schema, "lines", terminal=find_terminal()) as writers,
        listen(arguments.device, classifier.model, **options, **classifier_options) as microphone,
    ):
        chunks: Iterable[Estimates] = microphone
        if all(isinstance(writer, MeterWriter) for writer in writers):
            chunks = throttle_chunks(chunks, DRAW_FRAMES * FRAME_S)
        write_recording(writers, "microphone", chunks, ends_on_interrupt=True)
