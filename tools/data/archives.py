"""Read audio from downloaded files, including those in the archive formats of games."""

import re
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from rtclf.sources.files import read_mono

from .signal_ops import Samples

ZIP_SUFFIXES = {".pk3", ".wz"}
DRASCULA_RATE_HZ = 11_025
DRASCULA_MARGIN_BYTES = 64


def read_matching_files(root: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each match below `root`. An archive's member is named ARCHIVE:MEMBER."""
    for path in root.rglob("*"):  # unlike walk_files, this follows no link, which could leave the package
        name = path.relative_to(root).as_posix()
        if path.is_symlink() or not path.is_file():
            continue
        if path.suffix in ZIP_SUFFIXES:
            with zipfile.ZipFile(path) as archive:
                for member in archive.namelist():
                    if pattern.search(f"{name}:{member}"):
                        yield f"{name}:{member}", archive.read(member)
        elif path.name == "queen.1c":
            for member, content in _read_queen_archive(path.read_bytes()):
                if pattern.search(f"{name}:{member}"):
                    yield f"{name}:{member}", content
        elif pattern.search(name):
            yield name, path.read_bytes()


def _read_queen_archive(archive: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the members of Flight of the Amazon Queen's data file. Its voice lines are MP3."""
    header, entry = struct.Struct(">13xH"), struct.Struct(">12sxII")
    (entry_count,) = header.unpack_from(archive)
    for name, start, size in entry.iter_unpack(archive[header.size : header.size + entry_count * entry.size]):
        yield name.rstrip(b"\0").decode(), archive[start : start + size]


def decode_content(name: str, content: bytes) -> Samples:
    """Decode the `content` of the file `name` to mono at 16 kHz."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, Path(name).name)
        if path.suffix == ".ALS":  # Drascula's voice lines: raw 8-bit PCM, some with trailing non-audio bytes
            samples = np.frombuffer(content[DRASCULA_MARGIN_BYTES:-DRASCULA_MARGIN_BYTES], np.uint8) / 256
            soundfile.write(path, samples - samples.mean(), DRASCULA_RATE_HZ, format="WAV")
        else:
            path.write_bytes(content)
        return read_mono(path)
