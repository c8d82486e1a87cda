"""How each operator becomes expressions and steps: a module for each family."""

from tosakit.compiler.lowering import (
    block_scaled,
    convolution,
    elementwise,
    fourier,
    movement,
    reduction,
    rescale,
    resize,
    run_time,
    transcendental,
)
from tosakit.compiler.lowering.context import Lowering
from tosakit.numerics.dtypes import DType
from tosakit.ops.call import Call
from tosakit.versions import Version

_NOT_PLAIN_NUMBERS = (DType.UINT8, DType.UINT16, DType.MXINT8, DType.SHAPE)

LOWERINGS: dict[str, Lowering] = {
    **block_scaled.LOWERINGS,
    **convolution.LOWERINGS,
    **elementwise.LOWERINGS,
    **fourier.LOWERINGS,
    **movement.LOWERINGS,
    **reduction.LOWERINGS,
    **rescale.LOWERINGS,
    **resize.LOWERINGS,
    **transcendental.LOWERINGS,
}


def lowering_for(op: Call, written_version: Version) -> Lowering | None:
    """The one that takes a call's types, and those of its arguments that only a run gives."""
    roles = list(zip(op.operands, op.node.inputs, op.inputs, strict=True))
    tensors = [*op.outputs, *(type for operand, _, type in roles if not operand.constant)]
    is_plain = not any(type.scale or type.dtype in _NOT_PLAIN_NUMBERS for type in tensors)
    if not (is_plain or op.node.op in block_scaled.LOWERINGS) or not all(x.size for x in tensors):
        return None
    unknown = {x.name for x, name, _ in roles if x.constant and op.lookup(name) is None}
    if not unknown:
        return LOWERINGS.get(op.node.op)
    is_dynamic = unknown <= run_time.ARGUMENTS and written_version >= Version.V1_0
    return run_time.LOWERINGS.get(op.node.op) if is_dynamic else None
