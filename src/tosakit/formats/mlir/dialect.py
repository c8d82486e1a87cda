"""How MLIR spells what the operator definitions say. Only exceptions are listed."""

from tosakit.numerics.dtypes import DType

ELEMENTS = {
    DType.BOOL: "i1",
    DType.INT4: "i4",
    DType.INT8: "i8",
    DType.INT16: "i16",
    DType.INT32: "i32",
    DType.INT48: "i48",
    DType.INT64: "i64",
    DType.UINT8: "ui8",
    DType.UINT16: "ui16",
    DType.SHAPE: "index",
    DType.FP16: "f16",
    DType.BF16: "bf16",
    DType.FP32: "f32",
    DType.FP8E4M3: "f8E4M3FN",
    DType.FP8E5M2: "f8E5M2",
    DType.FP6E2M3: "f6E2M3FN",
    DType.FP6E3M2: "f6E3M2FN",
    DType.FP4E2M1: "f4E2M1FN",
    DType.FP8UE8M0: "f8E8M0FNU",
    DType.MXINT8: "!tosa.mxint8",
}

ENUM_NAMES = {"mode": "resize_mode"}
"""An enumeration is named after its attribute, but for these."""
ENUMERATORS: dict[str | int, str] = {
    "NEAREST": "NEAREST_NEIGHBOR",
    1: "BLOCK_SIZE_1",
    32: "BLOCK_SIZE_32",
}
NARROW_ARRAYS = ("perms",)
"""The lists of 32-bit integers. All others have 64 bits."""

TENSOR_NAME = "tosa.tensor_name"
VERSION = "tosa.fbs_version"
ELEMENT, SCALE, ZERO_POINT = "tosakit.element", "tosakit.scale", "tosakit.zero_point"
"""Of a port. They cannot be in its type, as `tosa-translate` takes only signless integers."""
NAME = "tosakit.name"
"""Of an operation's first result, where a value cannot have that name."""
ELIDED = "__elided__"

MODULES = ("module", "builtin.module")
FUNCTIONS = ("func.func", "func", "builtin.func", "util.func")
CALLS = ("call", "func.call", "std.call", "util.call")
TERMINATORS = ("return", "func.return", "std.return", "util.return", "tosa.yield")
