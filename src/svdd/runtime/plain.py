"""Turn a tree of dataclasses into dicts and back, so that a saved model names no inner class."""

from dataclasses import fields
from typing import Any, ClassVar

KIND = "plain kind"


class Plain:
    """A dataclass that can be saved. Its name and its fields are part of the saved format."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    kinds: ClassVar[dict[str, type["Plain"]]] = {}

    def __init_subclass__(cls) -> None:
        Plain.kinds[cls.__name__] = cls


def to_plain(value: object) -> Any:
    if isinstance(value, Plain):
        parts = {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
        return {KIND: type(value).__name__, **parts}
    return [to_plain(item) for item in value] if isinstance(value, list) else value


def from_plain(value: object) -> Any:
    if isinstance(value, dict) and KIND in value:
        parts = {name: from_plain(part) for name, part in value.items() if name != KIND}
        return Plain.kinds[value[KIND]](**parts)
    return [from_plain(item) for item in value] if isinstance(value, list) else value
