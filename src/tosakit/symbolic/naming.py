"""Giving values the names of the source's tensors."""

import operator
from dataclasses import replace

from tosakit.ir.source import SourceTensor
from tosakit.symbolic import types
from tosakit.symbolic.value import Value


def name_after(
    value: Value, name: str, scale: float | None = None, zero_point: int | None = None
) -> None:
    """Name a value that is a source's tensor, and the one behind it that may stand in for it.

    A TRANSPOSE often cancels against its reader's, and then only its operand is written. So does
    a RESHAPE.
    """
    source = SourceTensor(name, (), bool(types.offset(value.dtype)), scale, zero_point)
    is_stand_in = value.source is not None and value.source.name != value.name
    if not source.is_offset and (is_stand_in or not value.name):
        value.name, value.source = name, source
    while value.op in ("TRANSPOSE", "ALIAS"):
        if value.op == "TRANSPOSE":
            perms = value.attrs["perms"]
            source = replace(source, axes=tuple(perms[at] for at in source.axes) or perms)
        value = value.inputs[0]
    if not value.name:
        value.name, value.source = source.label, source
    if value.op == "RESHAPE" and not source.axes:
        inner, source = value.inputs[0], replace(source, shape=value.shape)
        sizes = ([size for size in each.shape if size != 1] for each in (inner, value))
        is_static = all(type(size) is int for size in (*inner.shape, *value.shape))
        if not inner.name and is_static and operator.eq(*sizes):
            inner.name, inner.source = source.label, source
