"""Adding one operator, with all that the user left out filled in from its definition."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosakit.building import arguments
from tosakit.building.scope import GraphValue, Scope
from tosakit.errors import malformed
from tosakit.ir.graph import Tensor
from tosakit.ir.types import type_named
from tosakit.numerics.containers import as_array
from tosakit.numerics.dtypes import DTYPES, Array
from tosakit.ops.definition import Operand, Operator, Trait, attributes_in
from tosakit.ops.type_rows import ABSENT
from tosakit.versions import NEWEST, Version

_Member = tuple[Operand, str, Tensor | Array | None]
"""One input, its type variable, and what was given for it. None is one that a list leaves out."""
_INDICES = "index_t"


def add_call(scope: Scope, operator: Operator, given: Mapping[str, Any]) -> list[Tensor]:
    """`given` has each argument under its name, and perhaps the result's `dtype` and `name`."""
    builder, members = scope.builder, list(_members(scope, operator, given))
    elements = arguments.choose_types(operator, builder.version, *_types(operator, members, given))
    rank = max((_rank(each) for _, _, each in members if each is not None), default=0)
    inputs = []
    for operand, variable, member in members:
        if isinstance(member, np.ndarray):
            is_broadcast = Trait.ELEMENTWISE in operator.traits and not operand.constant
            least_rank = rank if is_broadcast else bool(operand.dims)
            declared = type_named(elements.get(variable, variable))
            if declared.scale and operand.constant:  # the zero point of block-scaled data
                declared = type_named("fp32")
            array = arguments.converted(np.array(member, ndmin=least_rank), declared, operand.name)
            member = builder.const(array, replace(declared, shape=array.shape))
        if member is not None:
            inputs.append(member)
    outputs = [
        replace(type_named(element), ranked=False)
        for operand in operator.outputs
        for variable in _variables(operand)
        if (element := elements.get(variable, variable)) != ABSENT
    ]
    attrs = dict(_attributes(operator, builder.version, given, elements))
    names = [arguments.result_name(given.get("name"))] * len(outputs)
    return builder.add_checked(operator.name, inputs, outputs, names, **attrs)


def _members(scope: Scope, operator: Operator, given: Mapping[str, Any]) -> Iterator[_Member]:
    for operand in operator.inputs:
        listed, variables = given[operand.name], _variables(operand)
        listed = arguments.listed(listed, operand.name) if operand.many else [listed]
        for place, each in enumerate(listed):
            variable = variables[min(place, len(variables) - 1)]
            if isinstance(each, GraphValue):
                yield operand, variable, scope.read(each)
            else:
                yield operand, variable, as_array(each, operand.name)
        yield from ((operand, variable, None) for variable in variables[len(listed) or 1 :])


def _types(
    operator: Operator, members: Sequence[_Member], given: Mapping[str, Any]
) -> tuple[dict[str, str], dict[str, str]]:
    """The type variables that are settled, and the types that arrays would like for others.

    Python's numbers count only where no other data has a type. Conditions and indices are no data.
    """
    fixed: dict[str, str] = {}
    liked: dict[str, str] = {}
    guessed: dict[str, str] = {}
    has_typed_data = False
    stated = {each.name: each.binds for each in operator.attributes if each.binds}
    if operator.outputs:
        stated["dtype"] = _variables(operator.outputs[0])[0]
    for name, variable in stated.items():
        if given.get(name) is not None:
            fixed[variable] = arguments.element_type(given[name]).element
    for operand, variable, member in members:
        if variable not in operator.types.variables:
            continue
        if not isinstance(member, np.ndarray):
            fixed.setdefault(variable, ABSENT if member is None else member.type.element)
            has_typed_data |= member is not None and variable != _INDICES
        elif not operand.constant:
            element = arguments.natural_type(member, operand.name).label
            if arguments.says_its_type(member):
                liked.setdefault(variable, element)
                has_typed_data |= variable != _INDICES
            elif variable not in guessed or member.dtype.kind == "f":
                guessed[variable] = element
    liked = liked if has_typed_data else guessed | liked
    if given.get("mode") == "BILINEAR":  # RESIZE then gives its integers more bits
        source = fixed.get("in_t") or liked.get("in_t", "")
        liked["out_t"] = {"int8": "int32", "int16": "int48"}.get(source, source)
    return fixed, liked


def _attributes(
    operator: Operator, version: Version, given: Mapping[str, Any], elements: Mapping[str, str]
) -> Iterator[tuple[str, Any]]:
    for each in attributes_in(operator, NEWEST):
        if each.since > version:
            if given[each.name] != each.default:
                raise malformed("argument", f"{each.name} needs TOSA {each.since}")
        elif each.binds:
            yield each.name, DTYPES[elements[each.binds]]
        elif each.kind is float:
            dtype = type_named(elements["in_out_t"]).dtype
            yield each.name, arguments.bound(given[each.name], dtype, each.name)
        else:
            yield each.name, arguments.attribute_value(each, given[each.name])


def _variables(operand: Operand) -> list[str]:
    return (operand.element or "").split(",")


def _rank(member: Tensor | Array) -> int:
    return member.type.rank if isinstance(member, Tensor) else member.ndim
