import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tosakit.formats.packing import pack, unpack
from tosakit.numerics.dtypes import DType


@pytest.mark.parametrize(
    ("dtype", "bits", "data", "values"),
    [
        (DType.BOOL, None, [0, 1], [False, True]),
        (DType.INT4, None, [0x7F, 0x08], [-1, 7, -8]),
        (DType.INT16, None, [0xFE, 0xFF], [-2]),
        (DType.INT48, None, [0, 0, 0, 0, 0, 0x80, 1, 0, 0, 0, 0, 0], [-(2**47), 1]),
        (DType.SHAPE, 48, [0xFF] * 6, [-1]),
        (DType.BF16, None, [0xC0, 0x3F], [1.5]),
        (DType.BF16, 32, [0, 0, 0xC0, 0x3F], [1.5]),
        (DType.FP4E2M1, None, [0xF1], [0.5, -6]),
        (DType.FP6E2M3, None, [0b00_001000, 0b0000_1010, 0b011111_00], [1, -1, 0, 7.5]),
    ],
)
def test_known_bytes(dtype, bits, data, values):
    array = unpack(bytes(data), dtype, len(values), bits)
    assert array.dtype == dtype.numpy
    assert array.astype(float).tolist() == values
    assert pack(array, dtype, bits).tolist() == data


@given(st.sampled_from([each for each in DType if each is not DType.BOOL]), st.data())
def test_every_bit_pattern_survives(dtype, data):
    count = 4 * data.draw(st.integers(0, 5))
    size = count * dtype.bits // 8
    stored = data.draw(st.binary(min_size=size, max_size=size))
    assert pack(unpack(stored + b"surplus", dtype, count), dtype).tobytes() == stored


def test_aligned_data_is_not_copied_and_other_data_is_aligned():
    stored = np.arange(5, dtype=np.int32).view(np.uint8)
    assert np.shares_memory(unpack(stored, DType.INT32, 4), stored)
    assert unpack(stored[1:], DType.INT32, 4).flags.aligned
