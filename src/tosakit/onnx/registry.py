"""The table of lowerings.

A lowering is a function from an ONNX operator's inputs to its outputs, with its attributes as
keywords. An absent input is None. It may also take `opset`, `noise` for random numbers, and
`outputs`, the number that the node has. Its docstring is its note in the docs' operator table.

It raises `Refusal` for what TOSA cannot say, and `Malformed` for a node that makes no sense.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from tosakit import symbolic as sym
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed

OLDEST_OPSET, NEWEST_OPSET = 7, 29
"""A version of an operator that none of these opsets has may mean something else: it is refused."""

Ints = Value | Iterable[int]
"""An argument that is an attribute in old opsets and an input in new ones."""

# The operands of an operator that onnx has no schema of are held to these annotations.
Real = Annotated[Value, lambda x: x.is_float and x.dtype.itemsize in (2, 4)]
Whole = Annotated[Value, lambda x: x.dtype.kind == "i" and x.dtype.itemsize >= 4]
Byte = Annotated[Value, lambda x: x.dtype.kind in "iu" and x.dtype.itemsize == 1]

IN_EVERY_OPSET = ("LayerNormalization", "SimplifiedLayerNormalization")
"""onnxruntime puts these in the standard domain, whatever its version."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def check(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> None:
        """For an operator that onnx has no schema of: whether a node fits the function."""
        parameters = self.signature.parameters.values()
        kinds = {each.kind for each in parameters}
        places = [each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        keywords = [each for each in parameters if each.kind is each.KEYWORD_ONLY]
        if len(inputs) > len(places) and inspect.Parameter.VAR_POSITIONAL not in kinds:
            raise Refusal(
                f"it has {len(inputs)} inputs, and only the first {len(places)} are known"
            )
        if any(isinstance(each, list) for each in inputs):
            raise Malformed("an input is a sequence; it must be a tensor")
        for at, (wanted, x) in enumerate(zip_longest(places, inputs[: len(places)])):
            if not _fits(x, wanted.annotation):
                raise Malformed(f"its input {at} ({wanted.name}) {_fault(x)}")
        known = {each.name: each.annotation for each in keywords}
        if inspect.Parameter.VAR_KEYWORD in kinds:  # the lowering checks the others
            known = dict.fromkeys(attributes, Any) | known
        missing = {each.name: None for each in keywords if each.default is each.empty}
        require_attributes({**missing, **attributes}, known)


def require_attributes(attributes: Mapping[str, Any], annotations: Mapping[str, Any]) -> None:
    for name, value in attributes.items():
        if name not in annotations:
            raise Refusal(f"its attribute {name!r} is not known")
        if not _fits(value, annotations[name]):
            raise Malformed(f"its attribute {name} {_fault(value)}")


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return isinstance(value, Value) and bool(arguments[1](value))
    if origin is Sequence:
        return isinstance(value, tuple) and all(_fits(each, arguments[0]) for each in value)
    if origin in (Union, UnionType):
        return any(_fits(value, each) for each in arguments)
    return annotation is Any or isinstance(value, annotation)


def _fault(value: Any) -> str:
    if value is None:
        return "is missing"
    return f"cannot be {value}" if isinstance(value, Value) else "has the wrong type"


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
    if len(inputs) > count:
        raise Malformed(f"it has {len(inputs)} inputs; it must have at most {count}")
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
