"""Cases in which generated tests and Arm's model showed a definition to be wrong."""

import numpy as np
import pytest

import tosakit
from tests.support.graphs import case, const, fed, zeros
from tosakit.numerics.dtypes import DTYPES
from tosakit.versions import Version


def convolution(x, weight, output, accumulator, pad=(0, 0, 0, 0), version=Version.V1_1):
    operands = [x, weight, const(output, [0]), *zeros(x.label, 1), *zeros(weight.label, 1)]
    geometry = {"pad": pad, "stride": [1, 1], "dilation": [1, 1], "local_bound": True}
    result = f"{output}[1,1,1,{len(weight.array)}]"
    return case(
        "CONV2D", operands, result, acc_type=DTYPES[accumulator], version=version, **geometry
    )


def test_padding_may_be_multiplied_by_an_infinite_weight():
    x, weight = fed("fp32", np.ones((1, 1, 1, 1))), const("fp32", [[[[np.inf], [1]]], [[[2], [1]]]])
    graph, inputs = convolution(x, weight, "fp32", "fp32", (0, 0, 1, 0), Version.V1_0)

    def passes(*results):
        result = np.array(results, np.float32).reshape(1, 1, 1, 2)
        return bool(tosakit.verify(graph, {"result-0": result}, inputs=inputs))

    assert passes(1, 1) and passes(np.nan, 1)
    assert not passes(1, np.nan)


@pytest.mark.parametrize(
    ("types", "is_valid"),
    [
        ("bf16 fp16 fp16 fp32", True),
        ("fp8e4m3 bf16 fp16 bf16", True),
        ("fp8e4m3 bf16 bf16 bf16", True),
        ("bf16 fp16 fp16 fp16", False),
        ("fp16 fp8e5m2 bf16 fp32", False),
    ],
)
def test_mixed_convolutions_of_the_draft(types, is_valid):
    x, weight, output, accumulator = types.split()
    ones = np.ones((1, 1, 1, 1))
    graph = convolution(fed(x, ones), const(weight, ones), output, accumulator).graph
    assert [problem.rule for problem in tosakit.check(graph)] == ([] if is_valid else ["type-row"])


def test_only_a_row_gather_takes_int32_indices_into_int64():
    operands, result = ["int64[1,2,1]", "int32[1,1]"], "int64[1,1,1]"
    gather = case("GATHER", operands, result, version=Version.V1_1)
    rows = case("ROW_GATHER", [*operands, const("int32", [1])], result, version=Version.V1_1)
    assert [problem.rule for problem in tosakit.check(gather.graph)] == ["type-row"]
    assert tosakit.check(rows.graph) == []
