"""The other operators against onnxruntime, where ONNX's node tests leave gaps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from onnx import helper

import tosakit
from tests.onnx.models import (
    Fixed,
    assemble,
    assert_agrees,
    assert_same,
    floats,
    load,
    ours,
    single,
)
from tosakit.errors import UnpredictableError

ENDS = st.one_of(st.integers(-8, 8), st.sampled_from([-(2**63), 2**62]))


@given(ENDS, ENDS, st.integers(-4, 4).filter(bool), st.integers(-3, 2))
def test_slice(start, end, step, axis):
    assert_agrees(
        *single("Slice", floats(5, 6, 7), *(Fixed([x]) for x in (start, end, axis, step)))
    )


@given(
    st.sampled_from(["constant", "edge", "reflect", "wrap"]),
    st.lists(st.integers(-1, 2), min_size=4, max_size=4),
)
def test_pad(mode, pads):
    pads = [abs(each) for each in pads] if mode == "wrap" else pads
    assert_agrees(*single("Pad", floats(5, 6), Fixed(pads), np.float32(3), mode=mode))


LAYOUT_STEPS = st.sampled_from(
    [
        "Transpose",
        "Transpose",
        "Add",
        "Concat",
        "Slice",
        "Pad",
        "Tile",
        "ReduceMax",
        "Gather",
        "Softmax",
        "CumSum",
        "Reshape",
    ]
)


@given(
    array_shapes(min_dims=2, max_dims=4, max_side=3),
    st.lists(LAYOUT_STEPS, min_size=3, max_size=8),
    st.randoms(),
)
def test_transposes_may_be_put_off_past_any_operator(shape, steps, random):
    rank, nodes, constants = len(shape), [], {}
    for at, op_type in enumerate(steps):
        axis, x = random.randrange(rank), f"t{at}"
        inputs, operands, attributes = {
            "Transpose": ([x], [], {"perm": random.sample(range(rank), rank)}),
            "Add": ([x, x], [], {}),
            "Concat": ([x, x], [], {"axis": axis}),
            "Slice": ([x], [[-1], [-99], [axis], [-2]], {}),
            "Pad": ([x], [[random.randrange(2) for _ in range(2 * rank)]], {}),
            "Tile": ([x], [[1 + (each == axis) for each in range(rank)]], {}),
            "ReduceMax": ([x], [[axis]], {}),
            "Gather": ([x], [[0, -1, 0]], {"axis": axis}),
            "Softmax": ([x], [], {"axis": axis}),
            "CumSum": ([x], [axis], {}),
            "Reshape": ([x], [[-1] + [1] * (rank - 2) + [0]], {}),
        }[op_type]
        named = {f"c{at}_{number}": np.int64(each) for number, each in enumerate(operands)}
        nodes.append(helper.make_node(op_type, [*inputs, *named], [f"t{at + 1}"], **attributes))
        constants |= named
    inputs = {"t0": floats(*shape)}
    assert_agrees(assemble(nodes, inputs, [f"t{len(steps)}"], constants), inputs)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 5, 3), (3,)),
        ((2, 1, 5, 3), (4, 3, 2)),
        ((5, 0), (0, 2)),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_matmul(a, b, dtype):
    left, right = ((floats(*shape) * 9).astype(dtype) for shape in (a, b))
    for second in (right, Fixed(right)):
        assert_same(ours(*single("MatMul", left, second)), [np.asarray(left @ right)])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij, bjk -> bik", [(2, 3, 4), (2, 4, 5)]),
        ("...ii ->...i", [(2, 3, 3)]),
        ("iii->", [(3, 3, 3)]),
        ("i,i", [(4,), (4,)]),
        ("i,j", [(2,), (3,)]),
        ("Ba", [(2, 3)]),
        ("->", [()]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ab,bc,cd,a->da", [(2, 3), (3, 4), (4, 5), (2,)]),
        ("bhqd,bkhd->bhqk", [(1, 2, 3, 4), (1, 5, 2, 4)]),
        ("ij,ik->k", [(3, 2), (3, 4)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [floats(*shape) for shape in shapes]
    expected = np.asarray(np.einsum(equation, *operands))
    assert_same(ours(*single("Einsum", *operands, equation=equation)), [expected])


@pytest.mark.parametrize(("op_type", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("is_elaborate", [False, True])
def test_recurrent(op_type, gates, direction, is_elaborate):
    ways, states = 1 + (direction == "bidirectional"), 1 + (op_type == "LSTM")
    operands = [
        floats(4, 3, 2),
        Fixed(floats(ways, gates * 5, 2)),
        Fixed(floats(ways, gates * 5, 5)),
    ]
    attributes = {"direction": direction, "hidden_size": 5}
    if is_elaborate:
        initial = [floats(ways, 3, 5, seed=seed) for seed in range(states)]
        operands += [Fixed(floats(ways, gates * 10)), np.int32([4, 1, 3]), *initial]
        operands += [floats(ways, 15)] * (op_type == "LSTM")
        attributes |= {
            "RNN": {"activations": ["LeakyRelu"] * ways, "activation_alpha": [0.1] * ways},
            "GRU": {"linear_before_reset": 1, "clip": 1.5},
            "LSTM": {"input_forget": int(ways == 2)},
        }[op_type]
    assert_agrees(*single(op_type, *operands, outputs=1 + states, **attributes))


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatter_with_repeated_indices(dtype, reduction):
    x, updates = ((floats(*shape) * 4).astype(dtype) for shape in ((4, 5), (3, 6)))
    indices = np.random.default_rng(0).integers(-5, 5, (3, 6))
    assert_agrees(*single("ScatterElements", x, indices, updates, axis=1, reduction=reduction))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16"])
def test_gathers_of_each_kind_of_type(dtype):
    x, indices = (np.abs(floats(3, 4, 2)) * 2).round().astype(dtype), np.int64([[-1, 0], [2, 1]])
    assert_agrees(*single("Gather", x, indices, axis=1))
    assert_agrees(*single("GatherND", x, indices))
    assert_agrees(*single("GatherElements", x, indices[:, :, None], axis=1))


@pytest.mark.parametrize("indices", [[[0, 4]], [[1, -5]], [[0, 2**32]]])
def test_an_index_outside_its_axis_never_reads_a_neighbour(indices):
    with pytest.raises(UnpredictableError, match="index-range"):
        ours(*single("GatherND", floats(3, 4), np.int64(indices)))
    with pytest.raises(UnpredictableError, match="index-range"):
        ours(*single("Gather", floats(3, 4), np.int64(indices), axis=1))
    with pytest.raises(UnpredictableError, match="index-range"):
        ours(*single("ScatterElements", floats(1, 4), np.int64(indices), floats(1, 2), axis=1))


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_ties_go_to_the_first(dtype):
    x = np.array([[2, 7, 7, -1, 2, -1]], dtype)
    for largest in (0, 1):
        assert_agrees(*single("TopK", x, Fixed([5]), outputs=2, largest=largest))
    for op_type in ("ArgMax", "ArgMin"):
        for last in (0, 1):
            assert_agrees(*single(op_type, x, axis=1, select_last_index=last))


@pytest.mark.parametrize("op_type", ["ReduceProd", "ReduceMean", "ReduceL1", "ReduceSumSquare"])
def test_integer_reductions(op_type):
    assert_agrees(*single(op_type, (floats(3, 5) * 6).astype(np.int64), Fixed([1])))


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_before_opset_13_flattens(op_type):
    assert_agrees(*single(op_type, floats(2, 3, 4), opset=11))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(mode, padding_mode, align_corners):
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    grid = floats(2, 3, 7, 2) if mode != "cubic" else np.tanh(floats(2, 3, 7, 2))
    assert_agrees(*single("GridSample", floats(2, 3, 4, 5), grid, **attributes), rtol=1e-4)


def test_roi_align_over_a_batch():
    rois = np.float32([[0, 1, 4, 5], [-2, -2, 3, 9], [2, 2, 2.5, 2.5]])
    sizes = {"output_height": 2, "output_width": 3, "sampling_ratio": 2}
    assert_agrees(*single("RoiAlign", floats(2, 3, 6, 5), rois, np.int64([1, 0, 1]), **sizes))


def test_a_shuffle_of_high_rank_stays_within_level_8k():
    nodes = [
        helper.make_node("Reshape", ["x", "split"], ["a"]),
        helper.make_node("Transpose", ["a"], ["b"], perm=[0, 3, 4, 1, 2, 6, 5]),
        helper.make_node("Flatten", ["b"], ["y"]),
    ]
    inputs = {"x": floats(4, 36)}
    model = assemble(nodes, inputs, ["y"], {"split": np.int64([1, 2, 2, 3, 2, 3, 2])})
    assert tosakit.check(load(model), level="8k") == []
    assert_agrees(model, inputs)


def test_steps_along_an_empty_tensor():
    x = np.zeros((0, 4, 6), np.float32)
    assert_agrees(*single("Gather", x, Fixed([0, 2]), axis=1))
    assert_agrees(*single("ConvTranspose", x, Fixed(floats(4, 1, 3)), group=2, strides=[2]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_are_interpolated_to_the_nearest(dtype):
    x, scales = dtype([[[[1, 120], [77, 9]]]]), Fixed([1, 1, 2, 2], np.float32)
    (blend,) = ours(*single("Resize", np.float32(x), None, scales, mode="linear"))
    assert_same(ours(*single("Resize", x, None, scales, mode="linear")), [dtype(np.rint(blend))])


def test_attention_caps_its_scores_before_it_masks_them():
    mask = np.array([[True, False, True], [False, False, False]])
    operands = floats(1, 2, 2, 4), floats(1, 2, 3, 4), floats(1, 2, 3, 4, seed=1), mask
    assert_agrees(*single("Attention", *operands, opset=23, softcap=0.5))


def test_causal_attention_counts_back_from_the_last_real_key():
    operands = floats(2, 1, 2, 4), floats(2, 1, 5, 4), floats(2, 1, 5, 4, seed=1)
    lengths = np.int64([4, 3])
    assert_agrees(*single("Attention", *operands, None, None, None, lengths, opset=24, is_causal=1))
