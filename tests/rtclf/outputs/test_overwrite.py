"""The predicates that decide, from its content, whether an existing file may be replaced."""

import numpy as np
import pytest
import soundfile
from matplotlib.figure import Figure

from rtclf.outputs.destination import PROBE_BYTES, is_text_file
from rtclf.outputs.plot import is_plot_file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_recognised_in_unicode_encodings(tmp_path, encoding):
    path = tmp_path / "labels.wav"
    path.write_bytes(("0.0\t1.0\t音楽です\r\n" * (PROBE_BYTES // 10)).encode(encoding))
    assert is_text_file(path) and not is_plot_file(path)


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        ("NIST", "ULAW"),
        ("OGG", "OPUS"),
        ("RAW", "ALAW"),
        ("RAW", "ULAW"),
        ("RAW", "PCM_16"),
        ("RAW", "PCM_U8"),
    ],
)
@pytest.mark.parametrize("offset", [0.0, -1e-4])
def test_audio_is_neither_text_nor_plot(tmp_path, container, subtype, offset):
    path = tmp_path / "take.txt"
    soundfile.write(path, np.full(8000, offset), 8000, subtype, format=container)
    assert not is_text_file(path) and not is_plot_file(path)


@pytest.mark.parametrize("image_format", ["png", "svg", "pdf"])
def test_figure_is_plot_and_not_text(tmp_path, image_format):
    Figure(figsize=(1, 1)).savefig(tmp_path / "figure", format=image_format)
    assert is_plot_file(tmp_path / "figure") and not is_text_file(tmp_path / "figure")


def test_pdf_document_is_neither_text_nor_plot(tmp_path):
    (tmp_path / "thesis.pdf").write_bytes(b"%PDF-1.7\n1 0 obj << /Producer (pdfTeX) >> endobj\n%%EOF\n")
    assert not is_plot_file(tmp_path / "thesis.pdf") and not is_text_file(tmp_path / "thesis.pdf")
