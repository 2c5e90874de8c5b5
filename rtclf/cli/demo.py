"""`rtclf demo`: a bundled clip, paced like a microphone."""

import argparse
from pathlib import Path

from ..chain.constants import RATE_HZ
from ..classifier import Classifier
from ..offline import process_source
from ..outputs.terminal import find_terminal
from .arguments import get_classifier_options
from .pacing import iter_in_real_time
from .writers import open_writers, write_recording

CLIP_PATH = Path(__file__).with_name("demo.opus")


def run(arguments: argparse.Namespace) -> None:
    classifier = Classifier(RATE_HZ, model=arguments.model, **get_classifier_options(arguments))
    chunks = process_source(classifier, CLIP_PATH)
    terminal = find_terminal()
    if terminal or arguments.osc:
        chunks = iter_in_real_time(chunks)
    with open_writers(
        arguments, classifier.schema, "lines", paths=[str(CLIP_PATH)], terminal=terminal
    ) as writers:
        write_recording(writers, "demo", chunks, ends_on_interrupt=True)
