"""Reading NumPy .npz archives. `np.load` allocates whatever size a header claims; this checks it first."""

import io
import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

MAX_ARCHIVE_BYTES = 16 * 2**20
_MAX_ARRAYS = 256
# What zipfile and NumPy's header parser raise on corrupt bytes, besides ValueError.
CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
)


def read_limited_bytes(path: Path) -> bytes:
    """Return a file's content, cut off just past the size that `parse_archive` accepts."""
    with open(path, "rb") as file:
        return file.read(MAX_ARCHIVE_BYTES + 1)


def _parse_array(name: str, content: bytes) -> np.ndarray:
    data = io.BytesIO(content)
    np.lib.format.read_magic(data)
    shape, _, dtype = np.lib.format.read_array_header_1_0(data)
    if dtype.hasobject:
        raise ValueError(f"{name} is an array of Python objects")
    is_plausible = all(0 <= size <= MAX_ARCHIVE_BYTES for size in shape) and dtype.itemsize > 0
    if not is_plausible or math.prod(shape) * dtype.itemsize != len(content) - data.tell():
        raise ValueError(f"{name} does not hold the {shape} values that its header claims")
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def parse_archive(content: bytes) -> dict[str, np.ndarray]:
    """Return the arrays of an .npz file by name. Raises ValueError or one of CORRUPTION_ERRORS."""
    size_error = ValueError(
        f"it is larger than the limit of {MAX_ARCHIVE_BYTES // 2**20} MB or {_MAX_ARRAYS} arrays"
    )
    if len(content) > MAX_ARCHIVE_BYTES:
        raise size_error
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = archive.infolist()
    if len(members) > _MAX_ARRAYS or sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
        raise size_error
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is not a NumPy archive")
    arrays = {}
    for member in members:
        if member.filename.endswith(".npy"):
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                arrays[name] = _parse_array(ascii(name[:80]), file.read(member.file_size))
    return arrays
