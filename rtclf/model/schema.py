"""The output schema: one description of a row, for the kernel, `Estimates`, the writers and the C header."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ..chain.layout import ROW_LAYOUT
from .names import STANDARD_CLASSES, find_class, find_standard_classes
from .spec import Model

DEFAULT_QUIET_DBFS = -60.0
DEFAULT_WITHIN_DB = 15.0

_RATIO_FIELDS = ("speech_to_background_db", "speech_to_background_sigma_db")
# A class never takes these column names, whether or not the stream has those columns.
_RESERVED_COLUMNS = frozenset({"file", "time_s", "level_dbfs", "level_db_spl", "scene", *_RATIO_FIELDS})
_CLASS_SUFFIXES = ("", "_db", "_sigma_db")


class MissingFieldError(ValueError, AttributeError):
    """The stream's model or calibration does not provide this field."""


def make_missing_head_error(name: str) -> MissingFieldError:
    return MissingFieldError(f"this model has no {name}; the shipped model 'default' has it")


class Column(NamedTuple):
    """One column of the records: the field of `Estimates` that holds it, and its index in a 2-D field."""

    name: str
    field: str
    unit: Literal["s", "fraction", "dB", "name"]
    item: int | None = None


@dataclass(frozen=True)
class OutputSchema:
    """The fields of one stream's estimates, and the settings that they were computed with."""

    classes: tuple[str, ...]
    scene_names: tuple[str, ...]
    full_scale_db_spl: float | None = None
    has_speech_probability: bool = False
    tags: tuple[str, ...] = ()
    design: str = field(default="learned_bins", compare=False)
    quiet_dbfs: float = field(default=DEFAULT_QUIET_DBFS, compare=False)
    within_db: float = field(default=DEFAULT_WITHIN_DB, compare=False)

    @classmethod
    def from_model(cls, model: Model, **settings: Any) -> "OutputSchema":
        """settings: full_scale_db_spl, quiet_dbfs and within_db."""
        tags = model.tags.tags if model.tags else ()
        return cls(
            model.classes,
            model.scene_names,
            has_speech_probability=bool(model.activity),
            tags=tags,
            design=model.design,
            **settings,
        )

    @cached_property
    def stored_fields(self) -> dict[str, int | slice]:
        """The column, or columns, of each field that the kernel writes, in the row's order."""
        sizes: dict[str, int | None] = {"level_dbfs": None, "scene": None}
        sizes |= dict.fromkeys(("relative_db", "sigma_db", "share"), len(self.classes))
        if self.has_speech_probability:
            sizes["speech_probability"] = None
        if self.tags:
            sizes["tag_probability"] = len(self.tags)
        fields: dict[str, int | slice] = {}
        offset = 0
        for name, size in sizes.items():
            fields[name] = offset if size is None else slice(offset, offset + size)
            offset += size or 1
        return fields

    @cached_property
    def row_floats(self) -> int:
        *_, last = self.stored_fields.values()
        return last.stop if isinstance(last, slice) else last + 1

    @cached_property
    def row_layout(self) -> np.ndarray:
        """The same for kernels: one ROW_LAYOUT record, viewed as float32. A missing class has index −1."""
        layout = np.zeros(1, ROW_LAYOUT)
        for name, columns in self.stored_fields.items():
            layout[name] = columns.start if isinstance(columns, slice) else columns
        for name in STANDARD_CLASSES:
            index = find_class(self.classes, name)
            layout[f"{name}_class"] = -1 if index is None else index
        layout["is_level_histogram"] = self.design == "level_bins"
        has_mixed_scenes = bool(find_standard_classes(self.classes))
        layout["has_mixed_scenes"], layout["score_count"] = (
            has_mixed_scenes,
            len(self.classes) + 2 * has_mixed_scenes,
        )
        layout["size"], layout["class_count"], layout["tag_count"] = (
            self.row_floats,
            len(self.classes),
            len(self.tags),
        )
        return layout.view(np.float32)

    @cached_property
    def speech_index(self) -> int | None:
        """The index of the class `speech`, in any letter case."""
        return find_class(self.classes, "speech")

    def has_field(self, name: str) -> bool:
        """Return whether `Estimates` of this schema have the per-frame field `name`, or `tags`."""
        if name in _RATIO_FIELDS:
            return self.speech_index is not None
        if name == "level_db_spl":
            return self.full_scale_db_spl is not None
        if name == "tags":
            return bool(self.tags)
        return name in ("time_s", "scene_labels") or name in self.stored_fields

    def require_field(self, name: str) -> None:
        """Raise MissingFieldError, with what would provide the field, unless `has_field(name)`."""
        if self.has_field(name):
            return
        if name in _RATIO_FIELDS:
            raise MissingFieldError(f"{name} needs a speech class, got {', '.join(self.classes)}")
        if name == "level_db_spl":
            raise MissingFieldError(f"{name} needs a calibration: pass full_scale_db_spl to the classifier")
        raise make_missing_head_error(name)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The columns of the records, in order. A class whose name collides gets the prefix `class_`."""
        optional = [Column(name, name, "dB") for name in (*_RATIO_FIELDS, "level_db_spl")]
        optional.append(Column("speech_probability", "speech_probability", "fraction"))
        optional += [
            Column(f"tag_{tag}", "tag_probability", "fraction", i) for i, tag in enumerate(self.tags)
        ]
        optional = [column for column in optional if self.has_field(column.field)]
        taken = set(_RESERVED_COLUMNS).union(column.name for column in optional)
        shares, levels = [], []
        for index, name in enumerate(self.classes):
            while taken.intersection(name + suffix for suffix in _CLASS_SUFFIXES):
                name = f"class_{name}"
            taken.update(name + suffix for suffix in _CLASS_SUFFIXES)
            shares.append(Column(name, "share", "fraction", index))
            levels.append(Column(f"{name}_db", "relative_db", "dB", index))
            levels.append(Column(f"{name}_sigma_db", "sigma_db", "dB", index))
        level, scene = Column("level_dbfs", "level_dbfs", "dB"), Column("scene", "scene_labels", "name")
        return (Column("time_s", "time_s", "s"), *shares, level, scene, *levels, *optional)
