"""Custom operators, whose functions the user supplies."""

from tosakit import symbolic as sym
from tosakit.importing import boundary
from tosakit.ir.types import Shape
from tosakit.symbolic import Refusal, Value, blocks, types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.integers import flip_sign_bit
from tosakit.symbolic.types import FLOAT32
from tosakit.tflite.invocation import Invocation
from tosakit.tflite.registry import FORMAT, lowers

_DETECTION = "TFLite_Detection_PostProcess"
_INTEGER_KINDS, _MAP_KIND = (1, 2), 9  # of FlexBuffers


@lowers("CUSTOM")
def custom(op: Invocation) -> list[Value]:
    operator, options = op.operator, op.operator.custom_options.tobytes()
    for tensor in operator.outputs:
        tensor.require_usable()
    declared = [(tensor.dtype, tensor.shape) for tensor in operator.outputs]
    if operator.custom_name == _DETECTION:  # files leave its outputs' shapes to its kernel
        declared = [(FLOAT32, shape) for shape in _detection_shapes(_whole_numbers(options))]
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


def _detection_shapes(options: dict[bytes, int]) -> list[Shape]:
    """Of the boxes, the classes, the scores and their number."""
    count = options.get(b"max_detections", 0) * options.get(b"max_classes_per_detection", 0)
    if not 0 < count < 1 << 31:
        raise Malformed("its options do not give max_detections and max_classes_per_detection")
    return [(1, count, 4), (1, count), (1, count), (1,)]


def _whole_numbers(data: bytes) -> dict[bytes, int]:
    """Those of a FlexBuffers map, whose root is at the end and whose offsets lead backwards."""

    def number(position: int, width: int) -> int:
        if width not in (1, 2, 4, 8) or not 0 <= position <= len(data) - width:
            raise Malformed("its options are not a FlexBuffers map")
        return int.from_bytes(data[position : position + width], "little")

    def target(position: int, width: int) -> int:
        return position - number(position, width)

    root_width, packed = number(len(data) - 1, 1), number(len(data) - 2, 1)
    values, width = target(len(data) - 2 - root_width, root_width), 1 << (packed & 3)
    count = number(values - width, width) if packed >> 2 == _MAP_KIND else 0
    keys, key_width = target(values - 3 * width, width), number(values - 2 * width, width)
    found = {}
    for at in range(count):
        if number(values + count * width + at, 1) >> 2 in _INTEGER_KINDS:
            start = target(keys + at * key_width, key_width)
            found[data[start : start + 64].partition(b"\0")[0]] = number(values + at * width, width)
    return found
