"""Escaping of users' names for each text format, and formatting of times and levels."""

import re
from urllib.parse import quote

from ..messages import escape_unprintable

# pandas, and so pyannote's RTTM reader, parses these fields as missing values.
_MISSING_VALUE = re.compile(r"NA|N/A|n/a|NULL|null|None|<NA>|#NA|#N/A|-?(NaN|nan|1\.#IND|1\.#QNAN)")


def escape_csv_field(text: str) -> str:
    """Return a field of a comma- or tab-separated table that no spreadsheet evaluates as a formula."""
    text = escape_unprintable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    return quote_string(text) if re.search('[",;]', text) else text


def quote_string(text: str) -> str:
    """Return a quoted string in the syntax that CSV and Praat share."""
    return '"' + escape_unprintable(text).replace('"', '""') + '"'


def escape_rttm_field(text: str) -> str:
    """Percent-encode a field where needed: RTTM is split at spaces and has no quoting."""
    if _MISSING_VALUE.fullmatch(text):
        return f"%{ord(text[0]):02X}{text[1:]}"
    return re.sub(r"""[\s"'%]""", lambda match: quote(match[0]), escape_unprintable(text))


def format_time(time_s: float) -> str:
    """Return m:ss.s, or h:mm:ss.s from an hour on."""
    minutes, tenths = divmod(round(time_s * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def format_level(level_dbfs: float, full_scale_db_spl: float | None) -> str:
    """Return the level in dBFS and, with a calibration, in dB SPL."""
    calibrated = "" if full_scale_db_spl is None else f", {level_dbfs + full_scale_db_spl:z.0f} dB SPL"
    return f"{level_dbfs:z.0f} dBFS{calibrated}"
