"""float64 that depends on a model's inputs. It is held and computed in float32."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import onnx

from tosakit import symbolic as sym
from tosakit.onnx.model import Body, OnnxModel
from tosakit.symbolic import Value
from tosakit.symbolic.types import FLOAT32, FLOAT64
from tosakit.symbolic.value import NeedsValue


def is_computed_double(x: object) -> bool:
    return isinstance(x, Value) and x.dtype == FLOAT64 and not x.is_constant


def as_double(x: Value) -> Value:
    return sym.cast(x, FLOAT64) if x.is_constant else sym.reinterpret(sym.as_float32(x), FLOAT64)


def as_single(x: Value) -> Value:
    return sym.constant(x.value(), FLOAT32) if x.is_constant else sym.reinterpret(x, FLOAT32)


def in_singles(
    compute: Callable[[list[Any]], list[Any]], inputs: Sequence[Any], like: Sequence[int | None]
) -> list[Any]:
    """A node's outputs. `like` has, for each, the place of an input that has the same type."""
    doubles = [at for at, x in enumerate(inputs) if isinstance(x, Value) and x.dtype == FLOAT64]
    singles = list(inputs)
    for at in doubles:
        singles[at] = as_single(inputs[at])
        if inputs[at].is_constant and _leaves_the_range(inputs[at], singles[at]):
            raise NeedsValue(next(filter(is_computed_double, inputs)))
    results = compute(singles)
    return [
        as_double(x) if like[min(at, len(like) - 1)] in doubles else x
        for at, x in enumerate(results)
    ]


def _leaves_the_range(double: Value, single: Value) -> bool:
    wide, narrow = double.value(), single.value()
    return bool((abs(wide - narrow) > abs(wide) * 2.0**-23).any())


def notices(model: OnnxModel) -> tuple[str, ...]:
    bodies = model.main, *(each.body for each in model.functions.values())
    if not any(any(_casts_to_double(body)) for body in bodies):
        return ()
    return ("it casts to float64, which is computed in float32 where it depends on input data",)


def _casts_to_double(body: Body) -> Iterator[bool]:
    for node in body.nodes:
        if node.operator == "Cast" and "to" in node.attributes:
            yield node.attributes["to"].proto.i == onnx.TensorProto.DOUBLE
        for inner in node.bodies:
            yield from _casts_to_double(inner)
