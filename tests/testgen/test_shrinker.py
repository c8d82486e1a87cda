"""The shrinker, on failures that are plain conditions."""

from itertools import pairwise

import numpy as np
import pytest

import tosakit
from tests.support.small_network import small_network
from tosakit.ops import operators_in
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.testgen.shrinker import shrink
from tosakit.versions import Version

# Their tests are whole graphs, or hold a table of a fixed length.
NOT_TO_ONE_ELEMENT = ("COND_IF", "CUSTOM", "TABLE", "VARIABLE", "WHILE_LOOP")


def smallest(example, fails):
    return [example, *(generated.example for generated in shrink(example, fails))][-1]


def operators(example):
    return [node.op for node in example.operations]


def test_any_operator_that_always_fails_shrinks_to_a_few_valid_elements():
    names = [
        it.name for it in operators_in(Version.V1_0) if not it.name.startswith(NOT_TO_ONE_ELEMENT)
    ]
    sizes = {}
    for generated in Generator(SuiteOptions(operators=tuple(names), small=True), 5).tests(
        len(names)
    ):
        small = smallest(generated.example, lambda candidate: True)
        assert tosakit.check(small.graph) == []
        sizes[generated.operator] = small.size
    assert len(sizes) == len(names)
    assert {name: size for name, size in sizes.items() if size > 24} == {}


def test_a_fault_of_two_fused_operators_keeps_both():
    def fails(generated):
        nodes = pairwise(generated.example.operations)
        return any(
            (a.op, b.op, a.outputs[0]) == ("CONV2D", "RESCALE", b.inputs[0]) for a, b in nodes
        )

    small = smallest(small_network(), fails)
    assert operators(small) == ["CONV2D", "RESCALE"] and small.size <= 12


def test_the_arguments_that_a_fault_needs_stay_and_the_others_go():
    def fails(generated):
        convolutions = (node for node in generated.example.operations if node.op == "CONV2D")
        return any(node.attrs["pad"][1] for node in convolutions)

    (node,) = smallest(small_network(), fails).operations
    assert node.attrs["pad"] == (0, 1, 0, 0)


@pytest.mark.parametrize("positions", [[40_000], [3, 65_000]])
def test_rare_values_are_found_in_a_long_axis(positions):
    selection = SuiteOptions(operators=("CLZ",))
    example = next(
        it.example for it in Generator(selection, 0).tests(20) if it.example.size > 65537
    )
    data = np.full(65537, 999, np.int32)
    data[positions] = 77

    def fails(generated):
        return np.count_nonzero(generated.example.inputs["input-0"] == 77) == len(positions)

    small = smallest(example.with_data({"input-0": data}).with_inferred_shapes(), fails)
    assert small.inputs["input-0"].tolist() == [77] * len(positions)


def test_no_candidate_needs_an_extension_that_the_test_did_not():
    modes = set()

    def fails(generated):
        own = {node.attrs.get("rounding_mode") for node in generated.example.operations}
        modes.update(own)
        return "DOUBLE_ROUND" in own

    smallest(small_network(), fails)
    assert modes - {None} == {"SINGLE_ROUND", "DOUBLE_ROUND"}


def test_no_candidate_is_run_twice():
    seen = []

    def fails(generated):
        example = generated.example
        attributes = repr([dict(node.attrs) for node in example.operations])
        seen.append((attributes, *((n, x.shape, x.tobytes()) for n, x in example.sources.items())))
        return "RESCALE" in operators(example) and example.size > 40

    smallest(small_network(), fails)
    assert len(set(seen)) == len(seen) > 20
