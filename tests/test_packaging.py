import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def test_pyproject_lists_every_package():
    setuptools = PYPROJECT["tool"]["setuptools"]
    packages = {
        ".".join([name, *module.parent.relative_to(ROOT / directory).parts])
        for name, directory in setuptools["package-dir"].items()
        for module in (ROOT / directory).rglob("*.py")
    }
    assert set(setuptools["packages"]) == packages


def test_documented_extras_exist():
    assert {"plot", "tools", "synthesis", "test"} <= set(PYPROJECT["project"]["optional-dependencies"])
