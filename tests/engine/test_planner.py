"""What the planner fuses, folds, absorbs and shares."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support.engines import assert_engines_agree, fallbacks, planned_steps
from tests.support.graphs import case, fed
from tests.support.random_graphs import FP32, I8, I32, GraphMaker
from tosakit import Session
from tosakit.compiler.memory import place_buffers
from tosakit.compiler.views import Buffer, NeedsCopy, View
from tosakit.ir.types import TensorType
from tosakit.kernels import types
from tosakit.numerics.dtypes import DType
from tosakit.versions import Version


def layer(maker, x, pad=1, input_zp=0):
    """A 3x3 convolution that keeps the channels, with its activation or requantisation."""
    b, dtype, channels = maker.builder, x.type.dtype, x.type.shape[-1]
    total = I32 if dtype is I8 else dtype
    weights = b.const(maker.rng.integers(-2, 3, (channels, 3, 3, channels)), dtype)
    bias = b.const(maker.rng.integers(1, 9, channels), total)
    operands = [x, weights, bias, b.const([input_zp], dtype), b.const([0], dtype)]
    y = b.add(
        "CONV2D", operands, total, pad=[pad] * 4, stride=[1, 1], dilation=[1, 1], acc_type=total
    )
    if dtype is FP32:
        return b.add("CLAMP", [y], min_val=0.0, max_val=6.0)
    scale = b.const([maker.number(2**30, 2**31 - 1)], I32), b.const([maker.number(35, 38)], I8)
    zero_points = b.const([0], I32), b.const([maker.number(-99, 99)], I8)
    return b.add(
        "RESCALE", [y, *scale, *zero_points], I8, scale32=True, rounding_mode="DOUBLE_ROUND"
    )


def fused_operators(graph, inputs):
    assert_engines_agree(graph, inputs)
    return [" ".join(node.op for node in step.nodes) for step in planned_steps(graph)]


def schedule_of(graph, inputs):
    return Session(graph, 1, "fast")._program_for(inputs)[0].executable().schedule


def test_a_residual_block_is_one_step():
    maker = GraphMaker(0)
    x, add = maker.input(I8, (1, 6, 6, 8)), maker.builder.add
    looked_up = add("TABLE", [layer(maker, x), maker.builder.const(maker.data(I8, 256), I8)])
    total = add("ADD", [add("CAST", [each], I32) for each in (looked_up, x)])
    graph, inputs = maker.finish(add("CAST", [total], I8))
    assert fused_operators(graph, inputs) == ["CONV2D RESCALE TABLE CAST CAST ADD CAST"]


def test_transposes_around_channels_first_layers_cancel():
    maker = GraphMaker(0)
    add = maker.builder.add
    x = maker.input(FP32, (1, 8, 6, 5))
    for index in range(4):
        y = add(
            "TRANSPOSE",
            [layer(maker, add("TRANSPOSE", [x], perms=[0, 2, 3, 1]))],
            perms=[0, 3, 1, 2],
        )
        x = add("ADD", [x, y]) if index else y
    steps = fused_operators(*maker.finish(x))
    assert ["CONV2D" in step for step in steps] == [True] * 4 + [False]


def test_a_pad_with_the_zero_point_is_absorbed():
    for fill, steps in ((7, 1), (8, 6)):
        maker = GraphMaker(0)
        b = maker.builder
        operands = (
            maker.input(I8, (1, 4, 5, 5)),
            b.shape([0, 0, 0, 0, 1, 2, 2, 1]),
            b.const([fill], I8),
        )
        padded = b.add("TRANSPOSE", [b.add("PAD", operands)], perms=[0, 2, 3, 1])
        assert len(fused_operators(*maker.finish(layer(maker, padded, 0, input_zp=7)))) == steps


def test_layers_write_straight_into_a_concatenation():
    maker = GraphMaker(0)
    x = maker.input(I8, (1, 4, 4, 8))
    joined = maker.builder.add("CONCAT", [layer(maker, x), layer(maker, x)], axis=3)
    assert len(fused_operators(*maker.finish(layer(maker, joined)))) == 3


def test_constants_are_folded_even_without_a_kernel():
    maker = GraphMaker(0)
    add = maker.builder.add
    one = add("COS", [maker.builder.const([0, 0], FP32)])
    assert fused_operators(*maker.finish(add("ADD", [maker.input(FP32, (2,)), one]))) == ["ADD"]


def test_only_the_operator_without_a_kernel_falls_back():
    maker = GraphMaker(0)
    add = maker.builder.add
    x, fill = add("ABS", [maker.input(FP32, (9,))]), maker.input(FP32, (1,))
    graph, inputs = maker.finish(add("ABS", [add("PAD", [x, maker.builder.shape([1, 0]), fill])]))
    assert fused_operators(graph, inputs)[::2] == ["ABS", "ABS"]
    assert fallbacks(graph) == ["PAD"]


def test_a_very_long_chain_with_many_operands():
    maker = GraphMaker(0)
    x = maker.input(FP32, (9,))
    for _ in range(700):
        x = maker.builder.add("ADD", [x, maker.operand(FP32, (9,))])
    assert len(fused_operators(*maker.finish(x))) < 10


def test_like_layers_share_a_kernel_and_two_buffers():
    maker = GraphMaker(0)
    x = maker.input(I8, (1, 8, 8, 16))
    for _ in range(8):
        x = layer(maker, x, input_zp=maker.number(-99, 99))
    schedule = schedule_of(*maker.finish(x))
    assert (len(schedule.kernels), len(set(schedule.kernels))) == (8, 1)
    assert schedule.arena_bytes == 2 * x.type.size


def test_readers_of_one_constant_share_its_packed_copy_if_they_pack_alike():
    maker = GraphMaker(0)
    b = maker.builder
    weights = b.const(maker.rng.integers(-9, 9, (1, 8, 8)), I8)
    products = [
        b.add("MATMUL", [maker.input(I8, (1, 2, 8)), weights, *zero_points], I32)
        for zero_points in ((b.const([0], I8), b.const([zp], I8)) for zp in (1, 1, 2))
    ]
    graph, inputs = maker.finish(*products)
    assert_engines_agree(graph, inputs)
    first, second, third = (launch.reads[2] for launch in schedule_of(graph, inputs).launches)
    assert first == second != third


def test_the_empty_shape_of_a_scalar_is_given_out_without_a_kernel():
    maker = GraphMaker(0)
    shapes = maker.builder.shape([]), maker.input(DType.SHAPE, (0,), [])
    x, scalar = maker.input(I32, (1,)), TensorType(I32, ())
    scalars = [maker.builder.add("RESHAPE", [x, shape], scalar) for shape in shapes]
    graph, inputs = maker.finish(*scalars, *shapes)
    assert_engines_agree(graph, inputs)
    assert all(launch.output.size for launch in schedule_of(graph, inputs).launches)


def test_a_shift_that_0_23_leaves_unchecked():
    operands = fed("int32", [5, -7]), fed("int32", [9, 3])
    graph, inputs = case("MUL", operands, "int32[2]", version=Version.V0_23, shift=-1)
    assert_engines_agree(graph, inputs)


STEPS = st.integers(0, 9).map(lambda step: 50 * step)
"""Far enough apart that some lives are too long to share their memory."""


@given(st.lists(st.tuples(st.integers(1, 999), STEPS, STEPS)))
def test_buffers_that_live_together_never_overlap(lives):
    buffers = {Buffer(types.I8, size): sorted(ends) for size, *ends in lives}
    uses = [[buffer for buffer, ends in buffers.items() if time in ends] for time in range(451)]
    offsets, size = place_buffers(uses)
    assert all(offsets[buffer] + buffer.bytes <= size for buffer in buffers)
    for a, b in combinations(buffers, 2):
        if buffers[a][0] <= buffers[b][1] and buffers[b][0] <= buffers[a][1]:
            assert offsets[a] + a.bytes <= offsets[b] or offsets[b] + b.bytes <= offsets[a]


@given(st.permutations(range(4)), st.permutations([1, 2, 2, 3, 4]), st.integers(1, 4))
def test_a_view_reshapes_exactly_when_numpy_needs_no_copy(order, factors, cut):
    array = np.arange(48, dtype=np.int32).reshape(2, 4, 1, 6)
    shape = (*factors[:cut], int(np.prod(factors[cut:])))
    expected = array.transpose(order).reshape(shape)
    try:
        actual = View.constant(array, types.I32).permute(order).reshape(shape).array()
    except NeedsCopy:
        assert not np.shares_memory(expected, array)
    else:
        np.testing.assert_array_equal(actual, expected)
