"""The table of lowerings.

A lowering is a function from an ONNX operator's inputs to its outputs, with its attributes as
keywords. An absent input is None. It may also take `opset`, and `outputs`, the number that the node
has. Its docstring is its note in the operator table of the docs.

It raises `Refusal` for what TOSA cannot say, and `Malformed` for a node that makes no sense.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tosakit import symbolic as sym
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed

OLDEST_OPSET, NEWEST_OPSET = 7, 29
"""A version of an operator that none of these opsets has may mean something else: it is refused."""

Ints = Value | Iterable[int]
"""An argument that is an attribute in old opsets and an input in new ones."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def check(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> None:
        """For an operator that onnx has no schema of: whether a node fits the function."""
        try:
            given = self.signature.bind(*inputs, **attributes).arguments
        except TypeError as error:
            raise Malformed(f"its inputs and attributes do not fit the operator: {error}") from None
        if any(isinstance(each, list) for each in inputs):
            raise Malformed("an input is a sequence; it must be a tensor")
        for name, value in given.items():
            wanted = self.signature.parameters[name]
            is_single = wanted.kind not in (wanted.VAR_POSITIONAL, wanted.VAR_KEYWORD)
            is_plain = is_single and wanted.annotation in (Value, int, float, str)
            if is_plain and not isinstance(value, wanted.annotation):
                raise Malformed(f"{name} is missing, or has the wrong type")


LOWERINGS: dict[str, Lowering] = {}
"""By the operator's name, which outside the standard domain is `domain::name`."""

REFUSALS: dict[str, str] = {}
"""Why there is no lowering of an operator, where that is not merely a matter of writing one."""


def lowers(*operators: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(operators, Lowering(function)))
        return function

    return register


def in_float32(function: Callable[..., Value]) -> Callable[..., Value]:
    """Compute a formula of several steps in float32, and round once to the first input's type."""

    @functools.wraps(function)
    def widened(x: Value, *others: Value | None, **attributes: Any) -> Value:
        wide = [sym.promoted(each) if each and each.is_float else each for each in others]
        if x.is_float:
            return sym.demoted(function(sym.promoted(x), *wide, **attributes), x)
        return sym.cast(function(sym.as_float32(x), *wide, **attributes), x.dtype)

    return widened


def floats_in_float32(function: Callable[..., Value]) -> Callable[..., Value]:
    """As `in_float32`, but integers stay integers, since float32 would lose their digits."""
    for_floats = in_float32(function)

    @functools.wraps(function)
    def chosen(x: Value, *others: Value | None, **attributes: Any) -> Value:
        return (for_floats if x.is_float else function)(x, *others, **attributes)

    return chosen


def ints(argument: Ints | None, default: Iterable[int] = ()) -> list[int]:
    if isinstance(argument, Value):
        return argument.ints()
    return list(default if argument is None else argument)


def padded(inputs: Sequence[Any], count: int) -> list[Any]:
    """A node's inputs, with None for those that it leaves off the end."""
    return [*inputs, *[None] * (count - len(inputs))]


def require_rank(rank: int, or_more: bool = False, **operands: Value | None) -> None:
    """Of the operands that are present, by their names in the standard."""
    for name, x in operands.items():
        if x and (x.rank < rank if or_more else x.rank != rank):
            raise Malformed(f"{name} is {x}; it must have rank {rank}{' or more' * or_more}")


def require_shape(shape: Iterable[int], **operands: Value | None) -> None:
    sizes = tuple(shape)
    for name, x in operands.items():
        if x and x.shape != sizes:
            raise Malformed(f"{name} is {x}; it must have the shape {list(sizes)}")


def require_positive(**numbers: int) -> None:
    for name, number in numbers.items():
        if number < 1:
            raise Malformed(f"{name} is {number}; it must be at least 1")


def choice(name: str, given: str, *options: str) -> str:
    """An attribute that must be one of several words."""
    if given not in options:
        raise Malformed(f"{name} is {given!r}; it must be one of {', '.join(options)}")
    return given
