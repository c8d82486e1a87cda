"""The type combinations that an operator supports, with the versions and profiles of each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product, repeat
from typing import Any

from tosakit.ops.profiles import ANY_PROFILE, FP, INT, Needs
from tosakit.versions import NEWEST, OLDEST, Version

ABSENT = "none"
"""Stands for the type of a tensor that a list may leave out."""
INTEGERS = "int8|int16|int32"
FLOATS = "fp16|bf16|fp32"
FP8 = "fp8e4m3|fp8e5m2"
MX_VALUES = "fp8e4m3|fp8e5m2|fp6e2m3|fp6e3m2|fp4e2m1|mxint8"
BLOCK_SCALED = "|".join(f"bs32-fp8ue8m0-{value}" for value in MX_VALUES.split("|"))

_MX_EXTENSIONS = {
    value: "EXT-MX-" + value.upper().removeprefix("MX") for value in MX_VALUES.split("|")
}
_EXTENSIONS = {
    **_MX_EXTENSIONS,
    "int4": "EXT-INT4",
    "int48": "EXT-INT16",
    "int64": "EXT-INT64",
    "bf16": "EXT-BF16",
    "fp8e4m3": "EXT-FP8E4M3",
    "fp8e5m2": "EXT-FP8E5M2",
    "fp8ue8m0": "EXT-MX-COMMON",
}
# A type that is not listed came with the 1.1 draft.
_LIFETIMES = {
    **dict.fromkeys(("bool", "int4", "int8", "int16", "int32", "int48", "fp32"), (OLDEST, NEWEST)),
    **dict.fromkeys(("fp16", "bf16"), (Version.V0_50, NEWEST)),
    **dict.fromkeys(FP8.split("|"), (Version.V1_0_RC, NEWEST)),
    "uint8": (OLDEST, Version.V1_0_RC),
    "uint16": (Version.V0_30, Version.V1_0_RC),
    "shape": (Version.V0_80, NEWEST),
}


@dataclass(frozen=True, slots=True)
class Row:
    """One element type for each of an operator's type variables."""

    elements: tuple[str, ...]
    needs: Needs
    since: Version
    until: Version


@dataclass(frozen=True, slots=True)
class Rows:
    """Shorthand for rows: a column per type variable, each with alternatives joined by `|`.

    What the types themselves imply is left unsaid: the version that brought them, their extension,
    and their profile (PRO-FP for any float, either for bool or int64 alone, otherwise PRO-INT).
    """

    columns: str
    profiles: frozenset[str] | None = None
    extension: str | None = None
    since: Version = OLDEST
    until: Version = NEWEST

    def __iter__(self) -> Iterator[Row]:
        return self.with_elements(repeat(None))

    def with_elements(self, wanted: Iterable[str | None]) -> Iterator[Row]:
        """The rows with these elements, where None stands for any."""
        columns = (
            [each for each in column.split("|") if element in (None, each)]
            for column, element in zip(self.columns.split(), wanted, strict=False)
        )
        for elements in product(*columns):
            lifetimes = [_LIFETIMES.get(each, (Version.V1_1, NEWEST)) for each in elements]
            firsts, lasts = zip((self.since, self.until), *lifetimes, strict=True)
            needs = Needs(self.profiles or _profiles(elements), _extensions(elements))
            if self.extension:
                needs = needs.plus(self.extension)
            yield Row(elements, needs, max(firsts), min(lasts))


def alike(template: str, alternatives: str, **where: Any) -> Iterator[Rows]:
    """Rows in which each `T` of the template stands for the same type."""
    for element in alternatives.split("|"):
        yield Rows(template.replace("T", element), **where)


class TypeTable:
    """An operator's type variables and its rows. A later row replaces an earlier one like it."""

    def __init__(self, variables: str, *rows: Rows) -> None:
        self.variables = tuple(variables.split())
        self.shorthand = rows
        self._matches: dict[tuple[Version, tuple[str | None, ...]], Row | None] = {}

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        return tuple(row for rows in self.shorthand for row in rows)

    def rows_in(self, version: Version) -> list[Row]:
        return _current(self.rows, version)

    def match(self, version: Version, elements: tuple[str | None, ...]) -> Row | None:
        """The first row with these elements, where None stands for any."""
        if (version, elements) not in self._matches:
            fitting = (row for rows in self.shorthand for row in rows.with_elements(elements))
            self._matches[version, elements] = next(iter(_current(fitting, version)), None)
        return self._matches[version, elements]


def _current(rows: Iterable[Row], version: Version) -> list[Row]:
    return list({row.elements: row for row in rows if row.since <= version <= row.until}.values())


def distance(row: Row, elements: tuple[str | None, ...]) -> int:
    """In how many columns the elements differ from a row."""
    return sum(mine not in (None, its) for mine, its in zip(elements, row.elements, strict=True))


def _profiles(elements: tuple[str, ...]) -> frozenset[str]:
    if any(each.startswith(("fp", "bf", "bs", "mx")) for each in elements):
        return FP
    return ANY_PROFILE if {"bool", "int64", "shape", ABSENT}.issuperset(elements) else INT


def _extensions(elements: tuple[str, ...]) -> frozenset[str]:
    extensions = set()
    for element in elements:
        *scaling, value = element.split("-")
        if scaling or (value in _MX_EXTENSIONS and "fp8ue8m0" in elements):
            extensions |= {"EXT-MX-COMMON", _MX_EXTENSIONS[value]}
        elif value in _EXTENSIONS:
            extensions.add(_EXTENSIONS[value])
    return frozenset(extensions)
