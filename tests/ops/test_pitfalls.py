"""Cases that other implementations got wrong, on both engines."""

import numpy as np
import pytest

from tests.support.graphs import case, const, fed, rescale, zeros
from tosakit.numerics.dtypes import DType

pytestmark = pytest.mark.parametrize("engine", ["reference", "fast"])


def test_pairs_of_products_do_not_saturate(engine):
    a, b = fed("int8", [[[127, 127]]]), const("int8", [[[127], [127]]])
    matmul = case("MATMUL", [a, b, const("int8", [-128]), const("int8", [0])], "int32")
    assert matmul.run(engine).item() == 64770


@pytest.mark.parametrize(("mode", "right"), [("SINGLE_ROUND", [0, 0]), ("DOUBLE_ROUND", [1, -1])])
def test_rounding_modes_differ(engine, mode, right):
    scaled = rescale(fed("int32", [1, -2]), 1 << 30, 32, "int32", rounding_mode=mode)
    assert scaled.run(engine).tolist() == right


def test_unsigned_zero_point_is_not_sign_extended(engine):
    scaled = rescale(fed("int8", [0xC8]), 1 << 30, 30, "int8", input_zp=0x80, input_unsigned=True)
    assert scaled.run(engine).tolist() == [72]


def test_average_rounds_away_from_zero(engine):
    x = fed("int8", np.reshape([1, 0, -1, 0], (1, 1, 4, 1)))
    window = {"kernel": (1, 2), "stride": (1, 2), "pad": (0, 0, 0, 0), "acc_type": DType.INT32}
    assert case("AVG_POOL2D", [x, *zeros("int8")], "int8", **window).run(
        engine
    ).ravel().tolist() == [1, -1]


def test_product_is_rounded_as_it_is_shifted(engine):
    product = case("MUL", [fed("int32", [3, -3]), const("int32", [1]), const("int8", [1])], "int32")
    assert product.run(engine).tolist() == [2, -1]


def test_cast_rounds_to_even_and_saturates(engine):
    cast = case("CAST", [fed("fp32", [2.7, -2.7, 2.5, 2**31])], "int32")
    assert cast.run(engine).tolist() == [3, -3, 2, 2147483647]


@pytest.mark.parametrize(("mode", "right"), [("PROPAGATE", 1), ("IGNORE", 2)])
def test_argmax_stops_at_the_first_nan(engine, mode, right):
    x = fed("fp32", [1, np.nan, 5, np.nan])
    assert case("ARGMAX", [x], "int32", axis=0, nan_mode=mode).run(engine) == right


def test_a_window_of_any_size_takes_no_longer_than_its_input(engine):
    far = 1 << 30
    window = {"kernel": [far + 1] * 2, "stride": [far] * 2, "pad": [far] * 4}
    pooled = case("MAX_POOL2D", [fed("int8", [[[[7]]]])], "int8", **window).run(engine)
    assert pooled.tolist() == [[[[7], [7]], [[7], [7]]]]
