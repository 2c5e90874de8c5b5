"""Names of classes, tags and scenes. speech, music and noise are recognised in any letter case."""

from collections.abc import Iterable, Sequence

from ..chain.constants import MAX_CLASSES, MAX_TAGS, SCENES
from .layers import check_range

STANDARD_CLASSES = ("speech", "music", "noise")
MAX_NAME_CHARACTERS = 64


def find_class(classes: Sequence[str], name: str) -> int | None:
    """Return the index of the lower-case `name` in `classes`, or None. An exact match takes precedence."""
    candidates = list(classes) if name in classes else [candidate.casefold() for candidate in classes]
    return candidates.index(name) if name in candidates else None


def order_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Return speech, music and noise first, then the other names alphabetically."""
    names = sorted(set(names), key=lambda name: (name.casefold(), name))
    standard = [names[index] for name in STANDARD_CLASSES if (index := find_class(names, name)) is not None]
    return (*standard, *(name for name in names if name not in standard))


def find_standard_classes(classes: Sequence[str]) -> tuple[int, ...]:
    """Return the indices of speech, music and noise, or () if these classes cannot have mixed scenes."""
    indices = tuple(index for name in STANDARD_CLASSES if (index := find_class(classes, name)) is not None)
    has_name_collision = any(name in SCENES for index, name in enumerate(classes) if index not in indices)
    return indices if len(indices) == len(STANDARD_CLASSES) and not has_name_collision else ()


def list_scene_names(classes: Sequence[str]) -> tuple[str, ...]:
    """Return the six standard scenes and then any further classes; without those three, quiet and all."""
    standard = find_standard_classes(classes)
    others = (name for index, name in enumerate(classes) if index not in standard)
    return (*(SCENES if standard else SCENES[:1]), *others)


def _check_names(kind: str, names: Sequence[str], min_count: int, max_count: int) -> None:
    check_range(f"the number of {kind} names", len(names), min_count, max_count)
    for name in names:
        if not name.strip() or len(name) > MAX_NAME_CHARACTERS or not name.isprintable():
            raise ValueError(
                f"a {kind} name must have 1 to {MAX_NAME_CHARACTERS} printable characters, got {name[:80]!r}"
            )
    if len(set(names)) < len(names):
        raise ValueError(f"{kind} names must differ, got {', '.join(names)}")


def check_class_names(names: Sequence[str]) -> None:
    _check_names("class", names, 2, MAX_CLASSES)
    if SCENES[0] in names:
        raise ValueError(f"a class cannot be called {SCENES[0]!r}: that scene is set by the input level")


def check_tag_names(names: Sequence[str]) -> None:
    _check_names("tag", names, 1, MAX_TAGS)
