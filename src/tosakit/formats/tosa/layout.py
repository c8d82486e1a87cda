"""How one generation of TOSA lays out its files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

from tosakit.formats.flatbuffers.schema import Declarations, Table
from tosakit.numerics.dtypes import DType
from tosakit.versions import Version

IDENTIFIER = b"TOSA"

_NOTHING: Mapping[str, Any] = MappingProxyType({})


def _enumeration(names: str) -> dict[int, str]:
    return dict(enumerate(["UNKNOWN", *names.split()]))


_ENUMS = {
    "ResizeMode": _enumeration("NEAREST BILINEAR"),
    "NanPropagationMode": _enumeration("PROPAGATE IGNORE"),
    "RoundingMode": _enumeration("SINGLE_ROUND INEXACT_ROUND DOUBLE_ROUND"),
    "BlockSize": {0: "UNKNOWN", 1: "BLOCK_SIZE_1", 32: "BLOCK_SIZE_32"},
    "BlockShape": {0: "UNKNOWN", 32: "BLOCK_SHAPE_32"},
}
VERSION_FIELDS = "_major:int32 _minor:int32 _patch:int32 _draft:bool"


@dataclass(frozen=True, eq=False)
class Layout:
    """A schema. Element types, operators and attribute tables are in the order of their codes."""

    version: Version
    dtypes: str
    operators: Mapping[str, str]
    """The attribute table of each operator, or the empty string."""
    attributes: Mapping[str, str]
    """The fields of each attribute table."""
    tables: Mapping[str, str]
    """The fields of the other tables."""

    def then(
        self,
        version: Version,
        *,
        dtypes: str | None = None,
        operators: Mapping[str, str] = _NOTHING,
        attributes: Mapping[str, str | None] = _NOTHING,
        tables: Mapping[str, str | None] = _NOTHING,
    ) -> "Layout":
        """The next layout. New entries go last, and None removes one.

        In a list of fields or element types, a leading `+` stands for the list so far.
        """
        return replace(
            self,
            version=version,
            dtypes=(dtypes or "+").replace("+", self.dtypes),
            operators={**self.operators, **operators},
            attributes=_changed(self.attributes, attributes),
            tables=_changed(self.tables, tables),
        )

    @cached_property
    def root(self) -> Table:
        return self._declarations.table("TosaGraph")

    @cached_property
    def attribute_tables(self) -> Mapping[str, Table]:
        """The attribute table of each operator that has one."""
        table = self._declarations.table
        return {op: table(f"{name}Attribute") for op, name in self.operators.items() if name}

    def stored_bits(self, dtype: DType) -> int:
        """The bits that one element of a constant takes."""
        if dtype is DType.BF16 and self.version < Version.V1_0_RC:
            return 32
        if dtype is DType.SHAPE and self.version < Version.V0_90:
            return 48
        return dtype.bits

    @cached_property
    def _declarations(self) -> Declarations:
        attributes = {f"{name}Attribute": fields for name, fields in self.attributes.items()}
        return Declarations(
            enums={
                **_ENUMS,
                "DType": _enumeration(self.dtypes),
                "Op": _enumeration(" ".join(self.operators)),
            },
            unions={
                "Attribute": tuple(attributes),
                "QuantInfo": tuple(name for name in self.tables if name.endswith("QuantInfo")),
            },
            tables={**self.tables, **attributes},
        )


def plain(operators: str) -> dict[str, str]:
    """Rows for operators that have no attributes."""
    return dict.fromkeys(operators.split(), "")


def _changed(tables: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {
        name: fields.replace("+", tables.get(name, ""))
        for name, fields in {**tables, **changes}.items()
        if fields is not None
    }
