"""Runs the ```python blocks of every Markdown page, and checks the links between pages.

A page's blocks share one namespace and one empty working directory. Each audio or model file that they name
exists there, as does `DATA`, a small corpus; a page's `--add-tags` command is run on synthetic doorbells.
The microphone is simulated. A comment `# prints: TEXT` asserts that the block's output contains TEXT. Fence
a fragment that cannot run as ```py.
"""

import functools
import re
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import soundfile
from simulated_device import SimulatedDevice
from tag_sounds import write_tag_directories

import rtclf
from rtclf.sources.files import read_mono
from rtclf_tools.cli import main as run_tools

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("models/*.md"), *ROOT.glob("docs/**/*.md")])
RATE_HZ = 16_000
NOISE = np.random.default_rng(0).normal(0, 0.05, 6 * RATE_HZ).astype(np.float32)


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def read_python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


class DuplexStream:
    """Replaces sounddevice.Stream and InputStream: entering it runs the callback on 2 s of noise."""

    def __init__(self, *_, callback, blocksize=96, **__):
        self.callback, self.block_samples = callback, blocksize

    def __enter__(self):
        output_count = self.callback.__code__.co_argcount - 4
        for block in NOISE[: 2 * RATE_HZ - 2 * RATE_HZ % self.block_samples].reshape(
            -1, self.block_samples, 1
        ):
            self.callback(block, *np.empty((output_count, *block.shape), np.float32), len(block), None, None)
        return self

    def __exit__(self, *_):
        pass


@functools.cache
def read_demo_clip():
    return read_mono(ROOT / "rtclf/cli/demo.opus")[: 12 * RATE_HZ]


def create_named_files(code):
    for path in map(Path, re.findall(r'"([\w/-]+\.(?:wav|flac|ogg|mp3|npz))"', code)):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npz":
            shutil.copy(ROOT / "models/default.npz", path)
        else:
            soundfile.write(path, read_demo_clip(), RATE_HZ)
    if '"DATA"' in code:
        for index, name in enumerate(("speech", "music", "noise")):
            Path("DATA", name).mkdir(parents=True)
            modulation = np.sin(np.arange(len(NOISE)) * (index + 1) / 3000)
            soundfile.write(f"DATA/{name}/take.wav", np.roll(NOISE, 999 * index) * modulation, RATE_HZ)


def run_tag_training(page):
    for line in re.findall(
        r"^rtclf-tools (train sounds .*--add-tags --out doorbell.npz)", page.read_text("utf-8"), re.M
    )[:1]:
        write_tag_directories(Path("sounds"), ["doorbell"])
        assert run_tools(line.split()) == 0


def simulate_audio_devices(monkeypatch, code):
    if "listen(" in code:
        SimulatedDevice(monkeypatch, np.concatenate([read_demo_clip()[: 4 * RATE_HZ], NOISE]))
        monkeypatch.setattr(rtclf, "listen", functools.partial(rtclf.listen, duration_s=10))
    if "import sounddevice" in code:
        module = types.SimpleNamespace(Stream=DuplexStream, InputStream=DuplexStream, sleep=lambda _: None)
        monkeypatch.setitem(sys.modules, "sounddevice", module)


@pytest.mark.parametrize("page", [page for page in PAGES if read_python_blocks(page)], ids=get_page_id)
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks, namespace = read_python_blocks(page), {"__name__": "example"}
    create_named_files("".join(blocks))
    run_tag_training(page)
    for number, block in enumerate(blocks, 1):
        with pytest.MonkeyPatch.context() as patch:
            simulate_audio_devices(patch, block)
            exec(compile(block, f"{page.name}, example {number}", "exec"), namespace)
        output = capsys.readouterr().out
        for expected in re.findall(r"# prints: (.*)", block):
            assert expected in output


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_resolve(page):
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in read_anchors(target)):
            broken_links.append(f"{path}#{anchor}")
    assert broken_links == []
