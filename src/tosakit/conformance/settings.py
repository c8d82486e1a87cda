"""Typed access to the objects of a descriptor, with errors that say which key is wrong."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tosakit.errors import UnusableError, malformed
from tosakit.formats.relaxed_json import describe

T = TypeVar("T")

_NOUNS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}


@dataclass(frozen=True, slots=True)
class Settings:
    """A JSON object and the path that leads to it."""

    values: Mapping[str, Any]
    path: str = ""

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        """The value of a key, which must be there unless there is a default."""
        if key not in self.values and default is None:
            raise self.error(key, "is missing")
        return self._checked(key, self.values.get(key, default), kind)

    def items(self, key: str, kind: type[T], default: list[T] | None = None) -> list[T]:
        """A list whose items are all of one kind."""
        return [self._checked(f"{key}[]", item, kind) for item in self.get(key, list, default)]

    def child(self, key: str) -> "Settings":
        """The object under a key, which is empty if the key is absent."""
        return Settings(self.get(key, dict, {}), f"{self.path}{key}.")

    def error(self, key: str, complaint: str) -> UnusableError:
        return malformed("descriptor", f"{self.path}{key} {complaint}")

    def _checked(self, key: str, value: Any, kind: type[T]) -> T:
        if kind is float and type(value) is int and abs(value) < 1 << 1023:
            value = float(value)
        if type(value) is not kind:
            raise self.error(key, f"must be {_NOUNS[kind]}, not {describe(value)}")
        return value
