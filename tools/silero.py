"""Silero VAD, the peer that `evaluate` and `benchmark` run on the same audio as rtclf.

Only the ONNX files of the package `silero-vad` are read. Importing the package would need PyTorch.
"""

from collections.abc import Iterable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rtclf.chain.constants import RATE_HZ

HOP_SAMPLES = 512
CONTEXT_SAMPLES = 64
STATE_SIZE = 128
BATCH_FRAMES = 512
_INSTALL_HINT = "install rtclf with its extra `silero`, then run: pip install --no-deps 'silero-vad>=6.3'"


def _open_session(file_name: str) -> Any:
    package = find_spec("silero_vad")
    path = Path(package.origin).parent / "data" / file_name if package and package.origin else None
    if path is None or not path.is_file() or not find_spec("onnxruntime"):
        raise OSError(f"Silero VAD is missing: {_INSTALL_HINT}")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _split_frames(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a view of each complete hop of `samples`, preceded by its context."""
    if len(samples) < CONTEXT_SAMPLES + HOP_SAMPLES:
        return np.empty((0, CONTEXT_SAMPLES + HOP_SAMPLES), np.float32)
    return sliding_window_view(samples, CONTEXT_SAMPLES + HOP_SAMPLES)[::HOP_SAMPLES]


class SileroVad:
    """Gives one causal speech probability per HOP_SAMPLES at 16 kHz. Raises OSError if not installed."""

    def __init__(self) -> None:
        self._batch_session = _open_session("silero_vad_16k_sequence.onnx")
        self._frame_session = _open_session("silero_vad.onnx")
        self.name = f"Silero VAD {version('silero-vad')}"

    def process_chunks(self, chunks: Iterable[NDArray[np.float32]]) -> NDArray[np.float32]:
        """Run a new stream through the graph that takes many frames per call."""
        hidden = cell = np.zeros((1, 1, STATE_SIZE), np.float32)
        pending, parts = np.zeros(CONTEXT_SAMPLES, np.float32), [np.empty(0, np.float32)]
        for chunk in chunks:
            pending = np.concatenate([pending, chunk])
            frames = _split_frames(pending)
            pending = pending[len(frames) * HOP_SAMPLES :]
            for start in range(0, len(frames), BATCH_FRAMES):
                inputs = {"input": frames[start : start + BATCH_FRAMES].copy(), "h": hidden, "c": cell}
                probability, hidden, cell = self._batch_session.run(["speech_probs", "hn", "cn"], inputs)
                parts.append(probability.ravel())
        return np.concatenate(parts)

    def process_frames(self, samples: NDArray[np.float32]) -> list[float]:
        """Run a new stream through the streaming graph, with one call per frame as for live input."""
        state, rate_hz = np.zeros((2, 1, STATE_SIZE), np.float32), np.array(RATE_HZ, np.int64)
        probabilities = []
        for frame in _split_frames(np.pad(samples, (CONTEXT_SAMPLES, 0))):
            output, state = self._frame_session.run(
                None, {"input": frame[None], "state": state, "sr": rate_hz}
            )
            probabilities.append(output.item())
        return probabilities
