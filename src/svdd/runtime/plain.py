"""Turn a tree of dataclasses into dicts and back, so that a saved model names no inner class."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

KIND = "plain kind"  # the key under which a dict holds the tag of its class


class Plain:
    """A dataclass that can be saved. Its ``tag`` and its fields are part of the saved format."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    kinds: ClassVar[dict[str, type[Plain]]] = {}  # every subclass, by its tag
    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str = "") -> None:
        if tag:
            cls.tag = tag
            Plain.kinds[tag] = cls


def to_plain(value: object) -> Any:
    """``value`` with a dict for each `Plain`, however deep it lies in others or in lists."""
    if isinstance(value, Plain):
        parts = {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
        return {KIND: value.tag, **parts}
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    return value


def from_plain(value: object) -> Any:
    """The reverse of `to_plain`."""
    if isinstance(value, dict) and KIND in value:
        kind = Plain.kinds[value[KIND]]
        parts = {name: from_plain(part) for name, part in value.items() if name != KIND}
        return kind(**parts)
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    return value


def check_positions(positions: np.ndarray, size: int) -> None:
    """Saved positions must rise, and lie within ``size``. NumPy would let negative ones wrap."""
    steps = np.diff(positions, prepend=-1, append=size)
    if not (steps > 0).all():
        raise IndexError(f"{positions} are not positions among {size} columns")


@contextmanager
def refusing_damage() -> Iterator[None]:
    """A block that only rebuilds and tries a saved model can fail for one reason."""
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"The model is damaged: its arrays do not fit ({error}).") from error
