"""TOSA's element types and the NumPy dtypes that hold them."""

from enum import Enum
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class DType(Enum):
    """An element type: its name in messages, its width, and its natural NumPy dtype."""

    BOOL = ("bool", 8, np.bool_)
    INT4 = ("int4", 4, np.int8)
    INT8 = ("int8", 8, np.int8)
    INT16 = ("int16", 16, np.int16)
    INT32 = ("int32", 32, np.int32)
    INT48 = ("int48", 48, np.int64)
    INT64 = ("int64", 64, np.int64)
    UINT8 = ("uint8", 8, np.uint8)
    UINT16 = ("uint16", 16, np.uint16)
    SHAPE = ("shape", 64, np.int64)
    FP16 = ("fp16", 16, np.float16)
    BF16 = ("bf16", 16, ml_dtypes.bfloat16)
    FP32 = ("fp32", 32, np.float32)
    FP8E4M3 = ("fp8e4m3", 8, ml_dtypes.float8_e4m3fn)
    FP8E5M2 = ("fp8e5m2", 8, ml_dtypes.float8_e5m2)
    FP6E2M3 = ("fp6e2m3", 6, ml_dtypes.float6_e2m3fn)
    FP6E3M2 = ("fp6e3m2", 6, ml_dtypes.float6_e3m2fn)
    FP4E2M1 = ("fp4e2m1", 4, ml_dtypes.float4_e2m1fn)
    FP8UE8M0 = ("fp8ue8m0", 8, ml_dtypes.float8_e8m0fnu)
    MXINT8 = ("mxint8", 8, np.int8)  # fixed point: the stored integer counts 64ths

    def __init__(self, label: str, bits: int, container: type) -> None:
        self.label = label
        self.bits = bits
        self.numpy: np.dtype[Any] = np.dtype(container)
        self.is_float = label.startswith(("fp", "bf"))
        self.is_integer = label.startswith(("int", "uint", "shape"))

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return f"DType.{self.name}"

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of a type that is not floating point."""
        if self is DType.BOOL:
            return 0, 1
        if self.numpy.kind == "u":
            return 0, (1 << self.bits) - 1
        return -(1 << self.bits - 1), (1 << self.bits - 1) - 1


DTYPES = {dtype.label: dtype for dtype in DType}
UNSIGNED = {DType.INT8: DType.UINT8, DType.INT16: DType.UINT16}
