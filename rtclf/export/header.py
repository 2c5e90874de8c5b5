"""The model-specific parts of rtclf.h, and the expansion of templates."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..chain.api import ERROR_INVALID_SAMPLE, ERROR_INVALID_SIZE
from ..chain.constants import BANDS, FRAME_SAMPLES, RATE_HZ
from ..chain.filterbank import compute_centres_hz
from ..chain.warped_filter import ERROR_INVALID_GAIN
from ..jit.memory import ALIGNMENT_BYTES
from ..model.schema import OutputSchema
from ..model.spec import Model
from .entries import ERROR_INVALID_STATE

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")

_ERRORS = {
    "INVALID_SAMPLE": (ERROR_INVALID_SAMPLE, "a sample is not finite, or its magnitude exceeds 1e12"),
    "INVALID_ARGUMENT": (ERROR_INVALID_SIZE, "a count or a setting is out of range, or a buffer is null"),
    "INVALID_GAIN": (ERROR_INVALID_GAIN, "a filter gain is out of range"),
    "INVALID_STATE": (ERROR_INVALID_STATE, "the state is null, or was not initialised"),
}

# The C type, the macro that holds an array's length, and the meaning of each member of rtclf_estimate.
_MEMBERS = {
    "frame": ("int32_t", "", "from 0; it wraps after 298 days"),
    "time_s": ("float", "", "the end of the frame, to 7 digits"),
    "level_dbfs": ("float", "", "the input's level, at least -120"),
    "scene": ("int32_t", "", "the slow label, as an index of the scene names"),
    "relative_db": ("float", "CLASS_COUNT", "level against the strongest class, -30 to 0"),
    "sigma_db": ("float", "CLASS_COUNT", "one standard deviation of relative_db"),
    "share": ("float", "CLASS_COUNT", "fractions of power; all 0 in silence"),
    "speech_probability": ("float", "", "that someone is speaking in this frame"),
    "tag_probability": ("float", "TAG_COUNT", "independent probabilities"),
    "band_dbfs": ("float", "BAND_COUNT", "the level in each warped band"),
    "band_speech_share": ("float", "BAND_COUNT", "the fraction of each band's power that is speech"),
    "speech_to_background_db": ("float", "", "speech against all other classes; 0 in silence"),
    "speech_to_background_sigma_db": ("float", "", "one standard deviation of that ratio"),
}
_OPTIONAL_MEMBERS = ("speech_probability", "tag_probability", "band_speech_share", "speech_to_background_db")


class Field(NamedTuple):
    name: str
    c_type: str
    length_macro: str  # empty for a scalar
    comment: str


def list_fields(model: Model) -> list[Field]:
    """Return the members of rtclf_estimate, in the order in which `entries.process` writes them."""
    schema = OutputSchema.from_model(model)
    names = ["frame", "time_s", *schema.stored_fields, "band_dbfs"]
    names += ["band_speech_share"] if model.band_shares else []
    names += filter(schema.has_field, ("speech_to_background_db", "speech_to_background_sigma_db"))
    return [Field(name, *_MEMBERS[name]) for name in names]


def expand_template(name: str, prefix: str, values: Mapping[str, object]) -> str:
    """Replace each @key@, and the symbol prefix. One pass does both, so that no value is expanded again."""
    replacements = {f"@{key}@": str(value) for key, value in values.items()}
    replacements |= {"rtclf_": f"{prefix}_", "RTCLF_": f"{prefix.upper()}_"}
    template = (_TEMPLATE_DIRECTORY / name).read_text("ascii")
    return re.sub(r"@\w+@|\brtclf_|\bRTCLF_", lambda match: replacements[match[0]], template)


def format_string(text: str) -> str:
    """Return an ASCII literal of the UTF-8 bytes. Octal escapes cannot form a trigraph or run on."""
    data = text.encode(errors="surrogateescape")
    return '"' + re.sub(rb"[^\w .+-]", lambda match: b"\\%03o" % match[0][0], data).decode() + '"'


def format_float(value: float) -> str:
    return f"{float(value):#.7g}f"


def format_list(items: Iterable[str]) -> str:
    """Return the lines of an array initialiser."""
    return textwrap.fill(", ".join(items), 110, initial_indent="    ", subsequent_indent="    ")


def format_macros(values: Mapping[str, object], prefix: str) -> str:
    return "\n".join(f"#define {prefix}_{name} {value}" for name, value in values.items())


def _format_names(kind: str, names: Sequence[str], prefix: str) -> str:
    """Return an array of the names, and an index macro for each that makes an identifier of its own."""
    counts = Counter(name.upper() for name in names)
    indices = {
        name.upper(): index
        for index, name in enumerate(names)
        if re.fullmatch(r"\w+", name, re.ASCII) and counts[name.upper()] == 1
    }
    macro_prefix, literals = f"{prefix}_{kind}".upper(), ", ".join(map(format_string, names))
    array = f"static const char *const {prefix}_{kind}_names[{macro_prefix}_COUNT] = {{{literals}}};"
    return f"{array}\n{format_macros(indices, f'{macro_prefix}_INDEX')}".rstrip()


def describe_header(model: Model, prefix: str, state_bytes: int, filter_state_bytes: int) -> dict[str, str]:
    """Return the values of the template rtclf.h."""
    schema, fields, macro_prefix = OutputSchema.from_model(model), list_fields(model), prefix.upper()
    names = {"class": schema.classes, "scene": schema.scene_names, "tag": schema.tags}
    constants = {
        "SAMPLE_RATE_HZ": RATE_HZ,
        "FRAME_SAMPLES": FRAME_SAMPLES,
        "BAND_COUNT": BANDS,
        **{f"{kind.upper()}_COUNT": len(values) for kind, values in names.items()},
        **{
            f"HAS_{name.upper()}": int(any(name == field.name for field in fields))
            for name in _OPTIONAL_MEMBERS
        },
        "STATE_SIZE": state_bytes,
        "FILTER_STATE_SIZE": filter_state_bytes,
        "STATE_ALIGNMENT": ALIGNMENT_BYTES,
        "DEFAULT_QUIET_DBFS": f"({schema.quiet_dbfs:.1f}f)",
        "DEFAULT_WITHIN_DB": f"{schema.within_db:.1f}f",
    }
    errors = {f"ERROR_{name}": f"({code}) /* {meaning} */" for name, (code, meaning) in _ERRORS.items()}
    members, float_members = [], []
    for name, c_type, length_macro, comment in fields:
        length = f"{macro_prefix}_{length_macro}" if length_macro else ""
        members.append(f"    {c_type} {name}{length and f'[{length}]'}; /* {comment} */")
        if c_type == "float":
            float_members.append(f"    X({name}, {length or 1})")
    return {
        "constants": format_macros(constants, macro_prefix),
        "errors": format_macros(errors, macro_prefix),
        "names": "\n\n".join(_format_names(kind, values, prefix) for kind, values in names.items() if values),
        "band_centres": format_list(f"{centre_hz:.1f}f" for centre_hz in compute_centres_hz()),
        "fields": "\n".join(members),
        "field_list": " \\\n".join(float_members),
    }
