import io
import logging
import re
import sys
import unicodedata

import pytest
from synthetic_estimates import make_estimates, set_levels

from rtclf.outputs.meter import MeterWriter
from rtclf.outputs.terminal import Terminal, find_terminal


class FakeTerminal(Terminal):
    def __init__(self, columns=79, rows=23, has_unicode=True, has_color=False):
        super().__init__(has_unicode, has_color)
        self.size, self.drawings = (columns, rows), []

    def get_size(self):
        return self.size

    def draw_lines(self, lines):
        self._line_count = len(lines)
        self.drawings.append(lines)


def render_meter(estimates, terminal, title="microphone"):
    meter = MeterWriter(terminal)
    meter.begin_recording(title)
    for row in range(len(estimates)):
        meter.write_estimates(estimates[row : row + 1])
    meter.end_recording()
    return terminal.drawings[-1]


def test_bar_marks_estimate_and_one_sigma_interval():
    estimates = make_estimates([("speech_in_noise", 0.012)], full_scale_db_spl=100.0)
    set_levels(estimates, [-9.9, 0, -30])
    estimates.sigma_db[0], estimates.level_dbfs[0] = [3, 2, 1.1], -40
    _, speech, music, noise, _, level, scene = render_meter(estimates, FakeTerminal(200))
    assert speech.startswith("speech " + "█" * 34 + "▒" * 6 + "│" + "▒" * 6 + "·" * 13 + " -10 ±  3.0 dB")
    assert music.startswith("music  " + "█" * 56 + "▒" * 3 + "│ ")
    assert noise.startswith("noise  │▒▒·")
    assert level == "level  " + "█" * 30 + "·" * 30 + " -40 dBFS, 60 dB SPL"
    sigma_db = estimates.speech_to_background_sigma_db[0]
    assert scene == f"scene  speech_in_noise   speech to background -10 ± {sigma_db:.1f} dB"


def test_meter_shows_speech_probability_tags_and_lost_audio():
    estimates = make_estimates([("speech", 2.4)], has_speech_probability=True, tags=("wind", "alarm"))
    estimates.speech_probability[:], estimates.tag_probability[:] = 0.75, [0.1, 0.9]
    title, *_, speaking, _, _, tags = render_meter(estimates[estimates.frames // 50 != 1], FakeTerminal(200))
    assert title == "0:02.4  microphone  (lost audio: 0.60 s)"
    assert speaking.split()[:3] == ["speaking", "█" * 45 + "·" * 15, "75%"]
    assert tags == "tags     alarm 90% wind 10%"


def test_history_scrolls_and_redraws_are_throttled():
    estimates, terminal = make_estimates([("speech", 168 * 0.012)]), FakeTerminal()
    estimates.share[:84], estimates.share[84:] = [1, 0, 0], [0, 1, 0]
    _, speech, music, *_ = render_meter(estimates, terminal)
    assert speech.endswith(" ▇▇  ") and music.endswith("   ▇▇")
    assert len(terminal.drawings) == 168 // 8 + 1


@pytest.mark.parametrize("classes", [("speech", "music", "noise"), ("鳥の鳴き声と風の音", "x" * 60)])
def test_lines_fit_any_terminal_size(classes):
    for columns in range(130):
        drawing = render_meter(
            make_estimates([(classes[0], 0.012)], classes, has_speech_probability=True, tags=classes),
            FakeTerminal(columns, 7, has_color=True),
            "\x1b[2J" + "音" * 99,
        )
        assert len(drawing) == 7
        for line in drawing:
            text = re.sub(r"\x1b\[\d+m", "", line)
            assert text.isprintable()
            assert len(text) + sum(unicodedata.east_asian_width(letter) == "W" for letter in text) <= columns


def test_terminal_without_unicode_gets_ascii():
    text = "".join(
        render_meter(make_estimates([("café", 0.6)], ("café", "rue")), FakeTerminal(has_unicode=False))
    )
    assert text.isascii() and text.isprintable() and "|" in text


def test_meter_is_erased_before_log_message():
    terminal = FakeTerminal()
    meter = MeterWriter(terminal)
    meter.begin_recording("microphone")
    meter.write_estimates(make_estimates([("speech", 0.012)]))
    logging.getLogger("rtclf").warning("lost audio")
    meter.end_recording()
    assert [len(drawing) for drawing in terminal.drawings] == [7, 0, 7]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a real console there")
@pytest.mark.parametrize(
    ("encoding", "environment", "expected"),
    [
        ("utf-8", {}, Terminal(True, True)),
        ("cp437", {}, Terminal(False, True)),
        ("ascii", {"NO_COLOR": "1"}, Terminal(False, False)),
        ("utf-8", {"TERM": "dumb"}, None),
    ],
)
def test_find_terminal_detects_capabilities(monkeypatch, encoding, environment, expected):
    console = io.TextIOWrapper(io.BytesIO(), encoding)
    console.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", console)
    for name, value in ({"TERM": "xterm", "NO_COLOR": ""} | environment).items():
        monkeypatch.setenv(name, value)
    assert find_terminal() == expected
