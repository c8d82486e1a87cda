"""Every suspect can be the answer, and none is given without reproducing the values."""

from functools import cache

import numpy as np
import pytest

from tests.support.graphs import case, const, fed, rescale, type_of, zeros
from tosakit.ir.graph import Constant
from tosakit.judge.comparison import compare
from tosakit.mismatch.causes import find_causes
from tosakit.mismatch.suspects import SUSPECTS
from tosakit.numerics.dtypes import DType
from tosakit.testgen.example import Example
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.transform.builder import Builder

POOL = {"kernel": [1, 2], "stride": [1, 2], "pad": [0] * 4, "acc_type": DType.INT32}
PADDED_POOL = {**POOL, "pad": [0, 0, 1, 1]}
WINDOW = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1], "acc_type": DType.INT32}


def row(*values):
    return fed("int8", np.reshape(values, (1, 1, -1, 1)))


def matmul(a, b, a_zp=0):
    operands = [fed("int8", [[a]]), const("int8", np.reshape(b, (1, -1, 1)))]
    return case("MATMUL", [*operands, const("int8", [a_zp]), *zeros("int8", 1)], "int32")


def causes(graph, inputs, theirs):
    example = Example(graph, inputs)
    (expected,) = GeneratedTest.solved(example).run.expectations.values()
    theirs = np.asarray(theirs).astype(expected.type.numpy).reshape(expected.type.shape)
    assert not compare(expected, theirs).accepted.all()
    return [cause.id for cause in find_causes(example, "result-0", expected, theirs)]


# The wrong values are worked out from each fault's description, not by the code under test.
@pytest.mark.parametrize(
    ("subject", "theirs", "cause"),
    [
        (matmul([127, 127], [127, 127], -128), [32767], "saturation-16"),
        (matmul([127, 0, 127, 0, 127, 0, -1, 0], [127, 0] * 4), [32767 - 127], "saturation-16"),
        (matmul([100, 100], [127, 127]), [32767 - 128 * 254], "saturation-16"),
        (matmul([3, 4], [1, 2], -1), [11], "dropped-zero-point"),
        (matmul([3, 4], [1, 2], -1), [(3 - 255) + 2 * (4 - 255)], "zero-extended-zero-point"),
        (
            rescale(fed("int32", [1, -2]), 1 << 30, 32, "int8", rounding_mode="DOUBLE_ROUND"),
            [0, 0],
            "single-rounding",
        ),
        (rescale(fed("int32", [1, -2]), 1 << 30, 32, "int8"), [1, -1], "double-rounding"),
        (rescale(fed("int32", [1, 3, 5]), 1 << 30, 31, "int8"), [0, 2, 2], "float-requantisation"),
        (rescale(fed("int32", [3, -3]), 1 << 30, 31, "int8"), [1, -1], "truncation"),
        (
            case("AVG_POOL2D", [row(1, 0, -1, 0), *zeros("int8")], "int8", **POOL),
            [0, 0],
            "truncation",
        ),
        (
            case("AVG_POOL2D", [row(10, 20), *zeros("int8")], "int8", **PADDED_POOL),
            [5, 10],
            "padding-counted",
        ),
        (case("MAX_POOL2D", [row(-5, 7)], "int8", **PADDED_POOL), [0, 7], "zero-padding"),
        (
            case("MUL", [fed("int32", [3, -3]), const("int32", [1]), const("int8", [1])], "int32"),
            [1, -2],
            "truncation",
        ),
        (case("CAST", [fed("fp32", [2.7, -2.7, 2.5])], "int32"), [2, -2, 2], "truncation"),
        (case("CAST", [fed("fp32", [2.7, 2.0**31])], "int32"), [3, -(2**31)], "wrapping"),
        (case("NEGATE", [fed("int8", [-128, 5]), *zeros("int8")], "int8"), [-128, -5], "wrapping"),
        (
            case(
                "MUL", [fed("fp32", [1e-40, 3]), const("fp32", [1e30]), *zeros("int8", 1)], "fp32"
            ),
            [0, np.float32(3) * np.float32(1e30)],
            "flushed-subnormals",
        ),
        (case("IDENTITY", [fed("int4", [1, 2, 3, 4])], "int4"), [2, 1, 4, 3], "swapped-nibbles"),
    ],
)
def test_a_known_fault_is_named(subject, theirs, cause):
    assert causes(*subject, theirs)[0] == cause


def test_a_float_fault_is_named_through_the_noise_that_the_bounds_allow():
    rng = np.random.default_rng(0)
    x, weight = (rng.uniform(-1, 1, (1, 3, 3, 8)).astype(np.float32) for _ in range(2))
    operands = [fed("fp32", x), const("fp32", weight), const("fp32", [0]), *zeros("fp32")]
    subject = case("CONV2D", operands, "fp32", **WINDOW | {"acc_type": DType.FP32})
    flipped = (x * weight[:, ::-1, ::-1]).sum(dtype=np.float64)
    assert causes(*subject, flipped * (1 + 1e-6)) == ["flipped-kernel"]
    assert causes(*subject, flipped * 1.01) == []


def test_errors_that_are_too_large_only_together_get_no_cause_that_changes_nothing():
    operands = [fed("fp32", np.ones((1, 1, 8))), const("fp32", np.ones((1, 8, 20))), *zeros("fp32")]
    example = Example(*case("MATMUL", operands, "fp32"))
    (expected,) = GeneratedTest.solved(example).run.expectations.values()
    theirs = np.full((1, 1, 20), 8.00001, np.float32)
    comparison = compare(expected, theirs)
    assert comparison.accepted.all() and comparison.statistic
    assert find_causes(example, "result-0", expected, theirs) == []


def test_each_suspect_starts_from_the_variables_first_values():
    builder, start = Builder(), Constant.of(np.int8([0]))
    state = builder.declare(type_of("int8[1]"), "state", data=start, variable="state")
    x, zero = builder.input(DType.INT8, [1], "x"), builder.const([0], DType.INT8)
    y = builder.add("NEGATE", [x, zero, zero], name="y")
    both = [builder.add("VARIABLE_READ", [state]), y]
    result = builder.add("CONCAT", both, name="result-0", axis=0)
    builder.node("VARIABLE_WRITE", [y], [state])
    assert causes(builder.graph([result]), {"x": np.int8([-128])}, [0, -128]) == ["wrapping"]


def test_a_suspect_that_misses_one_element_is_not_reported():
    subject = rescale(fed("int32", [1, -2] * 50), 1 << 30, 32, "int8", rounding_mode="DOUBLE_ROUND")
    assert causes(*subject, [0] * 99 + [9]) == []


@cache
def sample_of(operator):
    return list(Generator(SuiteOptions(operators=(operator,), small=True), 0).tests(40))


@pytest.mark.parametrize(
    "suspect", [each for each in SUSPECTS if each.operators], ids=lambda it: it.summary
)
def test_a_suspect_can_be_computed_for_every_call_that_it_claims(suspect):
    """A crash in one would take the whole report with it."""
    tried = 0
    for operator in suspect.operators:
        for generated in () if operator.endswith(("_ADAPTIVE", "_T")) else sample_of(operator):
            example = generated.example
            op = example.call(example.operations[0])
            op.host = type("Host", (), {"written_version": op.version})
            if suspect.could_affect(op):
                with np.errstate(all="ignore"):
                    result = suspect.compute(op, [example.sources[name] for name in op.node.inputs])
                assert np.shape(result) == op.output.shape
                tried += 1
    assert tried
