"""What the traits promise, held against the operators' own results."""

from dataclasses import replace

import numpy as np
import pytest

from tosakit.ops import operators_in, operators_with
from tosakit.ops.definition import DEFINITIONS, Trait
from tosakit.ops.folding import fold
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.versions import Version


def calls_with(trait):
    names = [each.name for each in operators_in(Version.V1_0) if trait in each.traits]
    for name in names:
        for test in Generator(SuiteOptions(operators=(name,), small=True), 0).tests(2):
            example = test.example
            (node,) = example.operations
            yield example.call(node), [example.sources[each] for each in node.inputs]


def test_every_version_of_an_operator_has_the_same_traits():
    assert [name for name, each in DEFINITIONS.items() if len({it.traits for it in each}) > 1] == []


@pytest.mark.parametrize(
    ("trait", "names"),
    [
        (Trait.CONVOLUTION, "CONV2D CONV3D DEPTHWISE_CONV2D TRANSPOSE_CONV2D"),
        (Trait.COMPARISON, "EQUAL GREATER GREATER_EQUAL"),
        (Trait.OPAQUE | Trait.MATRIX_PRODUCT, "COND_IF CUSTOM MATMUL MATMUL_T WHILE_LOOP"),
    ],
)
def test_operators_are_listed_by_any_of_several_traits(trait, names):
    assert operators_with(trait) == tuple(names.split())


def test_an_elementwise_result_moves_with_its_operands():
    for op, inputs in calls_with(Trait.ELEMENTWISE):
        if op.output.rank > 1:  # the last axis may have a multiplier for each channel
            roles = zip(op.operands, op.node.inputs, inputs, strict=True)
            flipped = {name: x if operand.constant else x[::-1] for operand, name, x in roles}
            (result,) = fold(replace(op, lookup=flipped.get))
            assert result[::-1].tobytes() == fold(op)[0].tobytes(), op.node.op


def test_a_reduction_keeps_its_axis():
    for op, _ in calls_with(Trait.REDUCTION):
        sizes = np.array(op.inputs[0].shape)
        sizes[op.attr("axis")] = 1
        assert op.output.shape == tuple(sizes), op.node.op
