"""Turn a tree of dataclasses into dicts and back, so that a saved model names no inner class."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

KIND = "plain kind"


class Plain:
    """A dataclass that can be saved. Its ``tag`` and its fields are part of the saved format."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    kinds: ClassVar[dict[str, type[Plain]]] = {}
    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str = "") -> None:
        if tag:
            cls.tag, Plain.kinds[tag] = tag, cls


def to_plain(value: object) -> Any:
    if isinstance(value, Plain):
        parts = {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
        return {KIND: value.tag, **parts}
    return [to_plain(item) for item in value] if isinstance(value, list) else value


def from_plain(value: object) -> Any:
    if isinstance(value, dict) and KIND in value:
        parts = {name: from_plain(part) for name, part in value.items() if name != KIND}
        return Plain.kinds[value[KIND]](**parts)
    return [from_plain(item) for item in value] if isinstance(value, list) else value


def check_positions(positions: np.ndarray, size: int) -> None:
    """Saved positions must rise, and lie within ``size``. NumPy would let negative ones wrap."""
    if not (np.diff(positions, prepend=-1, append=size) > 0).all():
        raise IndexError(f"{positions} are not positions among {size} columns")


@contextmanager
def refusing_damage() -> Iterator[None]:
    """A block that only rebuilds and tries a saved model can fail for one reason."""
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"The model is damaged: its arrays do not fit ({error}).") from error
