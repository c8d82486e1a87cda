"""The names and the quantisation of a function's inputs and outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tosakit.formats.mlir import dialect
from tosakit.formats.mlir.syntax import Operation, ValueType, as_text

_NAMING_ATTRIBUTES = (
    dialect.TENSOR_NAME,
    "iree.abi.name",
    "ml_program.identifier",
    "iree.identifier",
    "tf_saved_model.index_path",
)
_SIDES = {"inputs": "arg_attrs", "outputs": "res_attrs"}


class Port(NamedTuple):
    name: str | None
    type: ValueType


def ports(function: Operation, side: str, types: Sequence[ValueType]) -> list[Port]:
    """`side` is `inputs` or `outputs`."""
    each_own = function.attributes.get(_SIDES[side])
    if not isinstance(each_own, list) or len(each_own) != len(types):
        each_own = [{}] * len(types)
    entry = function.attributes.get("tf.entry_function")
    names = (isinstance(entry, dict) and as_text(entry.get(side))) or ""
    listed = names.split(",") if names.count(",") + 1 == len(types) else [""] * len(types)
    return [
        _port(own if isinstance(own, dict) else {}, name.strip(), of)
        for own, name, of in zip(each_own, listed, types, strict=True)
    ]


def _port(attributes: Mapping[str, Any], listed_name: str, of: ValueType) -> Port:
    values = (attributes.get(key) for key in _NAMING_ATTRIBUTES)
    first, *others = (as_text(x[0] if isinstance(x, list) and x else x) for x in values)
    scale, zero_point = attributes.get(dialect.SCALE), attributes.get(dialect.ZERO_POINT, 0)
    if isinstance(scale, float) and isinstance(zero_point, int):
        of = replace(of, scale=scale, zero_point=zero_point)
    return Port(next(filter(None, (first, listed_name, *others)), None), of)
