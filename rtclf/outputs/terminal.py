"""Terminal capabilities, and redrawing a few lines in place."""

import os
import sys
from dataclasses import dataclass

from .destination import write_stdout

BLOCK_CHARACTERS = "█▒│·±▁▂▃▄▅▆▇"


@dataclass
class Terminal:
    """Standard output, when it is a terminal that supports ANSI escapes."""

    has_unicode: bool
    has_color: bool
    _line_count: int = 0

    def get_size(self) -> tuple[int, int]:
        """Return the columns and rows that can be drawn on without wrapping or scrolling."""
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
        return (columns or 80) - 1, max(1, (rows or 24) - 1)  # a serial console reports 0

    def draw_lines(self, lines: list[str]) -> None:
        """Replace the lines drawn last, and leave the cursor below them."""
        cursor_up = f"\x1b[{self._line_count}A" if self._line_count else ""
        self._line_count = len(lines)
        write_stdout("\r" + cursor_up + "".join(f"{line}\x1b[K\r\n" for line in lines) + "\x1b[J")

    def erase_lines(self) -> None:
        if self._line_count:
            self.draw_lines([])


def find_terminal() -> Terminal | None:
    """Return None if standard output cannot be redrawn."""
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb" or not _enable_escapes():
        return None
    has_unicode = b"?" not in BLOCK_CHARACTERS.encode(sys.stdout.encoding, "replace")
    return Terminal(has_unicode, has_color=not os.environ.get("NO_COLOR"))


def _enable_escapes() -> bool:
    """A Windows console needs ANSI escapes enabled, and has none before Windows 10."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt
        from ctypes import wintypes

        enable_virtual_terminal_processing = 0x4
        kernel = ctypes.windll.kernel32
        console, mode = wintypes.HANDLE(msvcrt.get_osfhandle(sys.stdout.fileno())), wintypes.DWORD()
        return bool(
            kernel.GetConsoleMode(console, ctypes.byref(mode))
            and kernel.SetConsoleMode(console, mode.value | enable_virtual_terminal_processing)
        )
    return True
