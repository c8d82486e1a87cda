"""Inputs in the containers that users and Arm's tools have."""

import ml_dtypes
import numpy as np
import pytest

from tests.support.graphs import type_of
from tosakit import UnusableError
from tosakit.numerics.containers import to_natural

BF16 = np.array([1.5, -2], ml_dtypes.bfloat16)


@pytest.mark.parametrize(
    ("given", "declared", "values"),
    [
        (np.array([-128, 127], np.int32), "int8[2]", [-128, 127]),
        (np.array([1, -2], ">i2"), "int16[2]", [1, -2]),
        (np.array([200, 1], np.uint8), "int8[2]", [-56, 1]),
        (np.array([[1, 2], [3, 4]], np.int8, order="F"), "int8[2,2]", [[1, 2], [3, 4]]),
        (np.array([5], np.int64), "int32[]", 5),
        ([0, 1], "bool[2]", [False, True]),
        (np.array([0, 7], np.uint8).view(bool), "bool[2]", [False, True]),
        (BF16.view(np.uint16), "bf16[2]", [1.5, -2]),
        (BF16.view("V2"), "bf16[2]", [1.5, -2]),
        (BF16.astype(np.float32), "bf16[2]", [1.5, -2]),
        (np.array([0x38], np.uint8), "fp8e4m3[1]", [1]),
        ([0.5, np.inf], "fp16[2]", [0.5, np.inf]),
    ],
)
def test_container_is_taken(given, declared, values):
    result = to_natural(given, type_of(declared), "x")
    assert result.dtype == type_of(declared).numpy and result.flags.c_contiguous
    assert result.tobytes() == np.array(values, result.dtype).tobytes()


@pytest.mark.parametrize(
    ("given", "declared", "message"),
    [
        ([1, 300], "int8[2]", r"holds 300 at \[1\], but int8 runs from -128 to 127"),
        (np.array([8], np.int8), "int4[1]", "int4 runs from"),
        ([1 << 47], "int48[1]", "int48 runs from"),
        (np.array([1 << 31], np.uint32), "int32[1]", "int32 runs from"),
        ([2], "bool[1]", "bool runs from 0 to 1"),
        ([1e6], "fp16[1]", "beyond the range of fp16"),
        (np.zeros((3, 2), np.int8), "int8[2,3]", r"has shape \[3, 2\], but .* \[2, 3\]"),
        ([1.0], "int8[1]", "holds float64, but the graph declares int8"),
        (np.ones(1, np.uint8), "fp32[1]", "holds uint8"),
        (["a"], "fp32[1]", "holds <U1"),
        ([[1], [1, 2]], "int8[2]", "is not an array"),
    ],
)
def test_container_is_refused(given, declared, message):
    with pytest.raises(UnusableError, match=message):
        to_natural(given, type_of(declared), "x")
