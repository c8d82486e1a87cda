"""Every operator on data that is narrow, large or empty, where its steps could go wrong."""

import math

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as peer

from tests.onnx.models import Fixed, assert_agrees, assert_same, floats, ours, single, theirs
from tests.onnx.mutations import single_nodes
from tosakit.errors import Kind, UnpredictableError, UnusableError

PEER_REFUSES = peer.Fail, peer.InvalidArgument, peer.InvalidGraph, peer.NotImplemented
PEER_REFUSES += peer.RuntimeException, RuntimeError
RECURRENT = {"RNN": 1, "GRU": 3, "LSTM": 4}
"""With the number of their gates."""
NO_ORACLE_IF_EMPTY = {*RECURRENT, "Unique", "Compress", "NonMaxSuppression", "ReduceMean"}
"""onnxruntime aborts on the first four, and ONNX does not define the others."""


def disagreements(trials, compare=assert_same):
    """How many agree, and what is wrong with the others. A trial is a name, our case and theirs."""
    agreed, wrong = 0, {}
    for name, own, other in trials:
        try:
            expected = theirs(*other)
        except PEER_REFUSES:
            continue
        try:
            compare(ours(*own), expected)
            agreed += 1
        except UnusableError as error:
            if error.diagnostics[0].kind is not Kind.UNSUPPORTED:
                wrong[name] = str(error)
        except AssertionError as error:
            wrong[name] = str(error)
    return agreed, wrong


def assert_rounded(results, expected):
    for result, wide in zip(results, expected, strict=True):
        largest = np.abs(wide[np.isfinite(wide)].astype(float)).max(initial=0)
        with np.errstate(over="ignore"):
            assert_same([result], [wide.astype(result.dtype)], 1e-3, max(1e-5 * largest, 2**-24))


@pytest.mark.parametrize("scale", [250, pytest.param(1e-3, marks=pytest.mark.slow)])
def test_float16_is_rounded_once(scale):
    """So it is onnxruntime's float32 result, rounded. Squares of these vanish or overflow."""

    def narrow(x):
        return np.asarray(np.clip(x * np.float32(scale), -6e4, 6e4), np.float16)

    trials = [
        (case.name, case.with_data(narrow), case.with_data(lambda x: narrow(x).astype(x.dtype)))
        for case in single_nodes(2)
        if "tensor(float16)" in case.types
        and case.op_type not in ("BitCast", "Dropout")
        and all(case.inputs[name].dtype == np.float32 for name in case.data if name)
    ]
    agreed, wrong = disagreements(trials, assert_rounded)
    assert wrong == {}
    assert agreed > 200


def test_a_float16_product_is_scaled_before_it_is_rounded():
    x = np.float16([[300, 300]])
    assert ours(*single("Gemm", x, x, alpha=0.01, transB=1))[0].tolist() == [[1800]]


@pytest.mark.parametrize("axis", [0, -1])
def test_empty_tensors(axis):
    """The first input loses an axis, and so do the others that have as long a one there."""

    def trial(case):
        size = next(iter(case.inputs.values())).shape[axis]
        emptied = {
            name: x.take([], axis) if name in case.data and x.ndim and x.shape[axis] == size else x
            for name, x in case.inputs.items()
        }
        return case.name, *[case.with_inputs(emptied)] * 2

    cases = [
        case
        for case in single_nodes(2)
        if next(iter(case.inputs.values())).ndim and case.op_type not in NO_ORACLE_IF_EMPTY
    ]
    agreed, wrong = disagreements(map(trial, cases))
    assert wrong == {}
    assert agreed > 200


@pytest.mark.parametrize("op_type", RECURRENT)
def test_a_recurrence_over_no_steps(op_type):
    weights = floats(1, 2 * RECURRENT[op_type], 2)
    results = ours(*single(op_type, floats(0, 3, 2), weights, weights, outputs=2))
    assert_same(results, [np.zeros((0, 1, 3, 2), np.float32), np.zeros((1, 3, 2), np.float32)])


def truncated(numerator, denominator):
    return abs(numerator) // denominator * (1 if numerator > 0 else -1)


INTEGER_REDUCTIONS = {
    "ReduceSum": sum,
    "ReduceMean": lambda row: truncated(sum(row), len(row)),
    "ReduceL1": lambda row: sum(map(abs, row)),
    "ReduceL2": lambda row: math.isqrt(sum(each * each for each in row)),
}


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("op_type", INTEGER_REDUCTIONS)
def test_integer_reductions_are_exact_wherever_the_result_fits(op_type, dtype):
    """Against Python's integers, since onnxruntime's own steps overflow or round."""
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    x = rng.integers(info.min, info.max, (400, 5), dtype) >> rng.integers(
        0, info.bits, (400, 1), dtype
    )
    if op_type == "ReduceL2":  # its sum of squares is an int64
        x = x[(x.astype(float) ** 2).sum(1) < 2.0**62]
    wanted = np.array([INTEGER_REDUCTIONS[op_type](row) for row in x.tolist()], object)
    fits = (info.min <= wanted) & (wanted <= info.max)
    assert fits.sum() > 100
    results = ours(*single(op_type, x[fits], Fixed([1]), keepdims=0))
    assert_same(results, [wanted[fits].astype(dtype)])


@pytest.mark.parametrize("op_type", ["ReduceSum", "ReduceL2"])
def test_an_integer_result_that_does_not_fit_is_unpredictable(op_type):
    with pytest.raises(UnpredictableError, match="overflow"):
        ours(*single(op_type, np.int64([2**62] * 5)))


def test_a_running_sum_that_fits():
    x = np.int32([-(2**31), 2**31 - 1, 2**31 - 1, -(2**31) + 1, -7])
    assert_agrees(*single("CumSum", x, Fixed(0)))


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "expected"),
    [
        ("ReduceL2", [np.int32([30000003, 40000004])], {}, [50000005]),
        ("ReduceLogSum", [np.int32([65659969, 0])], {}, [17]),  # e**18 is 65659969.1
        ("ReduceLogSum", [np.int32([65659969, 1])], {}, [18]),
        ("ReduceLogSumExp", [np.int32([2**30 + 1] * 3 + [-(2**31)])], {}, [2**30 + 2]),
        ("Shrink", [np.int32([2**30 + 3, -(2**30) - 3, 1])], {"bias": 1.5, "lambd": 1.5},
         [2**30 + 1, -(2**30) - 1, 0]),
        ("Pow", [np.int64([(2**30 + 1) ** 2]), Fixed(0.5, np.float32)], {}, [2**30 + 1]),
        ("Pow", [np.float32([-1, -1]), np.int64([2**24 + 1, 2**24 + 2])], {}, [-1, 1]),
        ("Mod", [np.int64([-(2**31), -(2**63)]), np.int64([-1, -1])], {}, [0, 0]),
        ("Mod", [np.int64([-(2**31)]), np.int64([-1])], {}, [0]),
        ("Mod", [np.int32([-(2**31)]), np.int32([-1])], {"fmod": 1}, [0]),
        ("Div", [np.int64([-(2**31)]), np.int64([-1])], {}, [2**31]),
        ("Abs", [np.int64([-(2**31)])], {}, [2**31]),
        ("Neg", [np.int64([-(2**31)])], {}, [2**31]),
    ],
)  # fmt: skip
def test_integers_keep_their_digits(op_type, operands, attributes, expected):
    assert ours(*single(op_type, *operands, **attributes))[0].tolist() == expected
