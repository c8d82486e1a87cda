"""Custom operators, whose functions the user supplies."""

from tosakit import symbolic as sym
from tosakit.importing import boundary
from tosakit.ir.types import Shape
from tosakit.symbolic import Refusal, Value, blocks, types
from tosakit.symbolic.integers import flip_sign_bit
from tosakit.symbolic.types import FLOAT32
from tosakit.tflite.invocation import Invocation
from tosakit.tflite.registry import FORMAT, lowers

_DETECTION = "TFLite_Detection_PostProcess"


@lowers("CUSTOM")
def custom(op: Invocation) -> list[Value]:
    operator, options = op.operator, op.operator.custom_options.tobytes()
    for tensor in operator.outputs:
        tensor.require_usable()
    declared = [(tensor.dtype, tensor.shape) for tensor in operator.outputs]
    if operator.custom_name == _DETECTION:  # files leave its outputs' shapes to its kernel
        declared = [(FLOAT32, shape) for shape in _detection_shapes(op)]
    inputs = [each for each in op.operands if each]
    if not all(each.size for each in inputs) or any(0 in shape for _, shape in declared):
        raise Refusal("it has an empty tensor, which TOSA does not have")
    results = blocks.custom(
        [boundary.leaving(each) for each in inputs],
        [boundary.entering(dtype, shape, True)[0] for dtype, shape in declared],
        operator_name=operator.custom_name,
        domain_name=FORMAT,
        implementation_attrs=options,
        unsigned=tuple(
            bool(types.offset(x)) for x in (*(x.dtype for x in inputs), *(x for x, _ in declared))
        ),
    )
    return [
        sym.reinterpret(flip_sign_bit(x), dtype) if types.offset(dtype) else x
        for x, (dtype, _) in zip(results, declared, strict=True)
    ]


def _detection_shapes(op: Invocation) -> list[Shape]:
    """Of the boxes, the classes, the scores and their number."""
    count = op.setting("max_detections", 1) * op.setting("max_classes_per_detection", 1)
    sym.affordable([count, 4])
    return [(1, count, 4), (1, count), (1, count), (1,)]
