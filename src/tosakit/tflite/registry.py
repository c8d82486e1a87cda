"""The table of lowerings.

A lowering is a function from an `Invocation` to the operator's output, or a list of its outputs.
It raises `Refusal` for what TOSA cannot say, and `Malformed` for an operator that makes no sense.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from tosakit.symbolic import Value
from tosakit.tflite.invocation import Invocation
from tosakit.tflite.model import TfliteOperator

FORMAT = "tflite"

_Lower = Callable[[Invocation], Value | Sequence[Value]]
_Function = TypeVar("_Function", bound=_Lower)


class TfliteLowering(NamedTuple):
    function: _Lower
    is_elementwise: bool
    """Whether each element of a float result depends only on those at the same place."""


LOWERINGS: dict[str, TfliteLowering] = {}

_COMPILED = {
    "ethos-u": "the model was compiled by Vela, and holds commands for an Ethos-U NPU",
    "edgetpu-custom-op": "the model was compiled for an Edge TPU, and holds commands for that",
}
_REASONS = {
    "the shape of its result depends on data": "UNIQUE WHERE NON_MAX_SUPPRESSION_V4 "
    "NON_MAX_SUPPRESSION_V5 SEGMENT_SUM",
    "TOSA has no random numbers": "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL "
    "STABLEHLO_RNG_BIT_GENERATOR",
    "TOSA has no complex numbers": "RFFT2D IMAG REAL COMPLEX_ABS",
    "TOSA has no strings or hash tables": "HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT "
    "HASHTABLE_SIZE HASHTABLE_LOOKUP LSH_PROJECTION SKIP_GRAM",
}
_REFUSALS = {name: reason for reason, names in _REASONS.items() for name in names.split()}


def lowers(*operators: str, elementwise: bool = False) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(operators, TfliteLowering(function, elementwise)))
        return function

    return register


def refusal_of(operator: TfliteOperator) -> str | None:
    """Why it cannot be lowered, whatever its operands are."""
    if operator.custom_name in _COMPILED:
        return f"{_COMPILED[operator.custom_name]}; give the model from before it was compiled"
    if operator.name in LOWERINGS:
        return None
    return _REFUSALS.get(operator.name, "tosakit has no lowering of this operator")
