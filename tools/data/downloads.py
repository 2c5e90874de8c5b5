"""Download a Debian package, or files of a git repository at a pinned commit, without installing anything."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path


def is_repository(source: str) -> bool:
    """Return whether `source` is `URL@COMMIT`. Otherwise it names a Debian package."""
    return "@" in source


def check_programs(sources: Iterable[str]) -> None:
    """Raise OSError if a program that `sources` need is not on PATH."""
    for source in sources:
        for program in ("git",) if is_repository(source) else ("apt-get", "dpkg-deb"):
            if not shutil.which(program):
                raise OSError(f"{program} is needed to download {source}: run gather on Debian 12 with git")


def download_source(source: str, patterns: Sequence[re.Pattern[str]], directory: Path) -> tuple[Path, str]:
    """Download into the empty `directory`; return the root of the files, and the origin for the manifest.

    Of a repository, only the files whose path matches one of `patterns` are downloaded.
    """
    root = directory / "root"
    if not is_repository(source):
        _run_program(directory, "apt-get", "download", source)
        (archive,) = directory.glob("*.deb")
        _run_program(directory, "dpkg-deb", "--extract", archive.name, root.name)
        version = _run_program(directory, "dpkg-deb", "--field", archive.name, "Version").strip()
        return root, f"Debian {source} {version}"
    url, commit = source.rsplit("@", 1)
    _run_program(directory, "git", "init", root.name)
    _run_program(root, "git", "remote", "add", "origin", url)
    _run_program(root, "git", "fetch", "--depth=1", "--filter=blob:none", "origin", commit)
    names = _run_program(root, "git", "ls-tree", "-rz", "--name-only", commit).split("\0")
    if matches := [name for name in names if any(pattern.search(name) for pattern in patterns)]:
        _run_program(root, "git", "--literal-pathspecs", "checkout", commit, "--", *matches)
    (root / ".git").rename(directory / "git")
    return root, f"{url} at {commit[:12]}"


def _run_program(directory: Path, *command: str) -> str:
    result = subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8", errors="replace")
    if result.returncode:
        raise OSError(f"{' '.join(command[:6])} failed: {' '.join(result.stderr.split())}")
    return result.stdout
