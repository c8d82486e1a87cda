"""CUSTOM operators, which are Python functions that the user gives to a Session."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tosakit.errors import Kind, TosaError
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array
from tosakit.numerics.fixed_point import as_unsigned
from tosakit.ops.call import Call
from tosakit.ops.rules import Rule, Violation

CustomOperator = Callable[[list[Array], bytes], Array | Sequence[Array]]
"""From the input arrays and the node's `implementation_attrs` to the output or outputs."""

CUSTOM_MISSING = Rule("custom-missing", "Each CUSTOM operator has a function.", Kind.UNSUPPORTED)
CUSTOM_RESULT = Rule(
    "custom-result", "A CUSTOM function gives the outputs that its node declares.", Kind.MALFORMED
)


def call_custom(
    functions: Mapping[str, CustomOperator], op: Call, inputs: Sequence[Array]
) -> list[Array]:
    """Call the function registered as `domain::name`, or else as `name`."""
    name = op.attr("operator_name")
    full_name = f"{op.attr('domain_name')}::{name}"
    function = functions.get(full_name) or functions.get(name)
    if function is None:
        message = f"no function is registered; pass Session(custom={{{full_name!r}: function}})"
        raise Violation(CUSTOM_MISSING, message)
    # An importer marks the inputs, and then the outputs, that hold the bits of unsigned integers.
    is_unsigned = op.node.attrs.get("unsigned") or [False] * (len(inputs) + len(op.outputs))
    given = [as_unsigned(x) if is_unsigned[at] else x for at, x in enumerate(inputs)]
    results = function([x.copy() for x in given], bytes(op.attr("implementation_attrs")))
    listed = [results] if isinstance(results, np.ndarray | np.generic) else results
    if not isinstance(listed, Sequence) or len(listed) != len(op.outputs):
        message = f"{full_name} must return a list of {len(op.outputs)} arrays"
        raise Violation(CUSTOM_RESULT, message)
    try:
        pairs = zip(listed, is_unsigned[len(inputs) :], strict=True)
        listed = [_same_bits(x) if has_bits else x for x, has_bits in pairs]
        outputs = zip(listed, op.outputs, op.node.outputs, strict=True)
        return [to_natural(*each).copy() for each in outputs]
    except TosaError as error:
        raise Violation(
            CUSTOM_RESULT, f"from {full_name}, {error.diagnostics[0].message}"
        ) from None


def _same_bits(x: Array) -> Array:
    return x.view(f"i{x.itemsize}") if isinstance(x, np.ndarray) and x.dtype.kind == "u" else x
