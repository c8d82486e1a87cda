"""Arithmetic on shape values, which 0.80, 0.90 and 1.1 have and 1.0 does not."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tosakit.ir.tracing import has_extents
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.ops import binary
from tosakit.ops.call import Call
from tosakit.ops.common import AXIS, axis_in_range, same_shape
from tosakit.ops.definition import Attribute, Operand, Operator, Trait, constant, shape_value
from tosakit.ops.layout import PLAIN, SLICE_BOUNDS, slice_faults, some_inputs
from tosakit.ops.rules import requirement, rule
from tosakit.ops.type_rows import BLOCK_SCALED, MX_VALUES, Rows, TypeTable
from tosakit.versions import OLDEST, Version

SHAPE_DOMAIN = requirement(
    "shape-domain", "Shape arithmetic is given values that it is defined on."
)

_TYPES = TypeTable("shape_t", Rows("shape", extension="EXT-SHAPE"))
_ONE = (shape_value("input", "L"),)
_TWO = (shape_value("input1", "L"), shape_value("input2", "L"))
_OUTPUTS = (Operand("output", "shape_t", "L"),)


def _also_before_1_0(operator: Operator, since: Version) -> None:
    replace(operator, since=since, until=Version.V1_0_RC)


def _elementwise(name: str, inputs: tuple[Operand, ...], compute: Callable[..., Array]) -> Operator:
    since, traits = Version.V1_1, Trait.SHAPE_ARITHMETIC
    return Operator(name, inputs, _OUTPUTS, _TYPES, same_shape, compute, traits=traits, since=since)


def _within(op: Call, x: Array, name: str, low: int, high: int | None = None) -> Array:
    bounds = f"at least {low}" if high is None else f"from {low} to {high}"
    holds = x >= low if high is None else (x >= low) & (x <= high)
    op.require(SHAPE_DOMAIN, holds, lambda index: f"{name} is {x[index]}; it must be {bounds}")
    return x


def _division(result: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda op, a, b: result(_within(op, a, "input1", 0), _within(op, b, "input2", 1))


def _have_extents(a: Array, b: Array) -> bool:
    return has_extents(a) or has_extents(b)


def _logarithm(of: Callable[[int], int]) -> Callable[..., Array]:
    return lambda op, x: np.array([of(n) for n in _within(op, x, "input", 1).tolist()], np.int64)


for _name, _compute in (
    ("ADD_SHAPE", lambda op, a, b: a + b if _have_extents(a, b) else binary.add(op, a, b)),
    ("SUB_SHAPE", lambda op, a, b: a - b if _have_extents(a, b) else binary.subtract(op, a, b)),
    ("MUL_SHAPE", lambda op, a, b: a * b),
):
    _also_before_1_0(_elementwise(_name, _TWO, _compute), Version.V0_90)

_elementwise("DIV_FLOOR_SHAPE", _TWO, _division(np.floor_divide))
_elementwise("DIV_CEIL_SHAPE", _TWO, _division(lambda a, b: -(-a // b)))
_elementwise("MOD_SHAPE", _TWO, _division(np.mod))
_elementwise("MAX_SHAPE", _TWO, lambda op, a, b: np.maximum(a, b))
_elementwise("MIN_SHAPE", _TWO, lambda op, a, b: np.minimum(a, b))
_elementwise("EXP2_SHAPE", _ONE, lambda op, x: np.int64(1) << _within(op, x, "input", 0, 62))
_elementwise("LOG2_FLOOR_SHAPE", _ONE, _logarithm(lambda n: n.bit_length() - 1))
_elementwise("LOG2_CEIL_SHAPE", _ONE, _logarithm(lambda n: (n - 1).bit_length()))

Operator(
    "DIV_SHAPE",
    inputs=_TWO,
    outputs=_OUTPUTS,
    types=_TYPES,
    infer=same_shape,
    compute=binary.divide,
    since=Version.V0_90,
    until=Version.V1_0_RC,
    traits=Trait.SHAPE_ARITHMETIC,
)


@rule("concat-shape-empty", since=Version.V1_1)
def _no_empty_part(op: Call) -> Iterator[str]:
    """CONCAT_SHAPE joins no empty shapes."""
    for number, part in enumerate(op.inputs):
        if not part.size:
            yield f"input {number} is empty; it must have at least one entry"


def _dim_shape(op: Call) -> list[Shape]:
    return [() if op.version == Version.V0_80 else (1,)]


_also_before_1_0(
    Operator(
        "CONCAT_SHAPE",
        inputs=(Operand("input", "shape", constant=True, many=True),),
        outputs=_OUTPUTS,
        types=_TYPES,
        checks=(_no_empty_part,),
        shape_checks=(some_inputs,),
        infer=lambda op: [(sum(part.size for part in op.inputs),)],
        compute=lambda op, *parts: np.concatenate([part.ravel() for part in parts]),
        since=Version.V1_1,
        traits=Trait.SHAPE_ARITHMETIC,
    ),
    Version.V0_90,
)

_also_before_1_0(
    Operator(
        "DIM",
        inputs=(Operand("input1", "in_t", min_rank=1),),
        outputs=(Operand("output", "shape"),),
        attributes=(AXIS,),
        types=TypeTable(
            "in_t", Rows(f"{PLAIN}|{MX_VALUES}|fp8ue8m0|{BLOCK_SCALED}", extension="EXT-SHAPE")
        ),
        checks=(axis_in_range,),
        infer=_dim_shape,
        compute=lambda op, *_: np.full(op.output.shape, op.shape("input1")[op.attr("axis")]),
        since=Version.V1_1,
        traits=Trait.SHAPE_ARITHMETIC,
    ),
    Version.V0_80,
)


@SLICE_BOUNDS.check()
def _slice_inside(op: Call) -> Iterator[str]:
    return slice_faults(op.shape("input"), op.ints("start"), op.ints("size"))


Operator(
    "SLICE_SHAPE",
    inputs=(
        *_ONE,
        *(constant(name, "int32", attribute_before=OLDEST) for name in ("start", "size")),
    ),
    outputs=_OUTPUTS,
    types=_TYPES,
    shape_checks=(_slice_inside,),
    infer=lambda op: [op.ints("size")],
    compute=lambda op, x, start, size: x[start.item() :][: size.item()],
    since=Version.V1_1,
    traits=Trait.SHAPE_ARITHMETIC,
)


@rule("shapes-differ")
def _shapes_agree(op: Call) -> Iterator[str]:
    """The shapes that ASSERT_EQUAL_SHAPE compares are equal, or broadcast if it allows that."""
    first, second = op.ints("input1"), op.ints("input2")
    may_broadcast = op.attr("allow_broadcast")
    pairs = zip(first, second, strict=True)
    if any(a != b and not (may_broadcast and 1 in (a, b)) for a, b in pairs):
        wanted = "equal or 1 in each entry" if may_broadcast else "equal"
        yield f"the shapes are {list(first)} and {list(second)}; they must be {wanted}"


Operator(
    "ASSERT_EQUAL_SHAPE",
    inputs=_TWO,
    outputs=(),
    attributes=(Attribute("allow_broadcast", default=False),),
    types=_TYPES,
    shape_checks=(_shapes_agree,),
    infer=lambda op: [],
    compute=lambda op, a, b: [],
    since=Version.V1_1,
    traits=Trait.SHAPE_ARITHMETIC,
)
