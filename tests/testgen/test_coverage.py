"""The generator reaches every operator, type row and rule that the definitions have."""

from collections import defaultdict
from functools import cache

import numpy as np
import pytest

import tosakit
from tosakit.conformance.case import Case
from tosakit.errors import EXIT_INVALID, EXIT_UNPREDICTABLE, Kind
from tosakit.formats.tosa import WRITABLE
from tosakit.ops import operators_in
from tosakit.ops.accuracy import Tolerance
from tosakit.ops.rules import RULES
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.testgen.storing import write_files
from tosakit.validate.element_types import match_types
from tosakit.validate.target import Target
from tosakit.versions import Version

RULES_WITHOUT_TESTS = {
    # About what an implementation has, so no graph breaks them by itself.
    *("profile", "extension", "compile-time-constant"),
    # Of versions that cannot be written.
    *("mul-shift-type", "resize-shift", "resize-position"),
    # A file that breaks it cannot be read at all.
    "constant-data",
}


def subject(generated):
    """The call of the operator that a test is about."""
    example = generated.example
    nodes = [node for node in example.graph.main.nodes if node.op == generated.operator]
    return example.call((nodes or example.operations)[0 if nodes[1:] else -1])


def sample(count, *operators, seed=0, **choices):
    return list(Generator(SuiteOptions(operators=operators, **choices), seed).tests(count))


@cache
def negatives(version):
    """One pass. For the other versions, only of the operators that have rules of their own."""
    operators = {
        Version.V0_80: "PAD",
        Version.V1_1: "ADD_SHAPE ASSERT_EQUAL_SHAPE CAST CONCAT_SHAPE MOD_SHAPE "
        "CAST_TO_BLOCK_SCALED RESHAPE_BLOCK_SCALED ROW_GATHER",
    }
    return sample(None, *operators.get(version, "").split(), version=version, kinds=("negative",))


@pytest.mark.parametrize(
    ("version", "most_rows"),
    [
        (Version.V0_80, 1000),
        (Version.V1_0, 1000),
        (Version.V1_1, 150),  # the mixed convolutions and matrix products have hundreds
        pytest.param(Version.V1_1, 1000, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_one_pass_has_every_row_of_every_operator(version, most_rows):
    rows = {
        operator.name: {row.elements for row in operator.types.rows_in(version)}
        for operator in operators_in(version)
        if operator.name != "CUSTOM"
    }
    wanted = {name: each for name, each in rows.items() if len(each) <= most_rows}
    reached = defaultdict(set)
    for generated in sample(None, *wanted, version=version, small=True):
        row, findings = match_types(subject(generated))
        assert not findings
        reached[generated.operator].add(row.elements)
    assert reached == wanted


def test_every_rule_about_graphs_is_broken_by_some_test():
    kinds = (Kind.INVALID, Kind.UNPREDICTABLE)
    wanted = {rule.id for rule in RULES.values() if rule.kind in kinds} - RULES_WITHOUT_TESTS
    broken = {each.broken.id for version in WRITABLE for each in negatives(version)}
    assert broken == wanted


def test_every_check_that_an_operator_lists_is_broken_for_that_operator():
    listed = {
        (operator.name, check.rule.id)
        for operator in operators_in(Version.V1_0)
        for check in (*operator.checks, *operator.shape_checks)
        if check.since <= Version.V1_0 <= check.until
    }
    needs_the_draft = {
        ("CAST", "cast-unsigned"),
        ("SLICE", "block-size"),
        ("TRANSPOSE", "block-size"),
    }
    broken = {(each.operator, each.broken.id) for each in negatives(Version.V1_0)}
    assert listed - broken == needs_the_draft


@pytest.mark.parametrize("version", WRITABLE, ids=str)
def test_a_negative_test_still_breaks_its_one_rule_as_a_file(version, tmp_path):
    for rule, generated in {each.broken: each for each in negatives(version)}.items():
        write_files(generated, tmp_path / rule.id)
        case = Case.open(tmp_path / rule.id)
        with pytest.raises(tosakit.TosaError) as refusal:
            tosakit.Session(case.graph, engine="reference", level="8k").run(case.inputs())
        assert {each.rule for each in refusal.value.diagnostics} == {rule.id}
        status = EXIT_INVALID if rule.kind is Kind.INVALID else EXIT_UNPREDICTABLE
        assert refusal.value.exit_code == status and case.descriptor.expected_failure


def test_convolutions_have_the_edge_cases():
    calls = list(map(subject, sample(150, "CONV2D", target=Target.parse(["int"], None, "8k"))))
    assert any(65537 in op.shape("input") for op in calls)
    assert any(op.attr("pad")[0] > op.shape("weight")[1] * op.attr("dilation")[0] for op in calls)
    for name in ("input_zp", "weight_zp"):
        assert {-128, 0, 127} < {op.scalar(name) for op in calls}


def test_floating_point_dot_products_get_each_data_set_with_enough_results():
    sets = {}
    for generated in sample(40, "MATMUL", target=Target.parse(["fp"], None, "8k")):
        (expected,) = generated.run.expectations.values()
        if getattr(expected.criterion, "s", -1) >= 0:
            assert generated.place.name.endswith(f"_s{expected.criterion.s}")
            assert expected.type.size >= 1000
            sets[expected.criterion.s] = generated
    assert sets.keys() == set(range(6))
    left, *_ = (sets[2].example.sources[name] for name in sets[2].example.operations[0].inputs)
    assert (left[..., 0] == 1).all()  # as the specification defines set 2


def test_special_and_whole_range_data():
    tests = {each.place.name.rpartition("_")[2]: each for each in sample(30, "TANH")}
    special, full = (tests[style].example.inputs["input-0"] for style in ("fs", "full"))
    assert np.isnan(special).any() and np.isinf(special).any()
    assert len(np.unique(full.view(np.uint16))) > 63_000  # all but the subnormal ones


@pytest.mark.parametrize(
    ("profiles", "extensions"),
    [(["int"], None), (["fp"], ["bf16"]), (["int"], ["int16", "doubleround"])],
)
def test_tests_keep_to_the_target(profiles, extensions):
    target = Target.parse(profiles, extensions, "8k")
    tests = sample(150, kinds=("positive", "graph"), target=target, small=True)
    for generated in tests:
        graph = generated.example.graph
        assert tosakit.check(graph, profile=profiles, extensions=extensions, level="8k") == []
    assert {name for each in tests for needs in each.needs for name in needs.extensions} >= {
        f"EXT-{name.upper()}" for name in (extensions or ())[:1]
    }


def test_a_loop_is_never_left_to_a_tolerance():
    for generated in sample(40, "WHILE_LOOP"):
        assert not isinstance(generated.run.expectations["result-0"].criterion, Tolerance)


def test_graphs_are_connected_and_every_output_has_a_bound():
    graphs = sample(60, kinds=("graph",))
    for generated in graphs:
        first, *others = generated.example.operations
        made = set(first.outputs)
        assert others
        for node in others:
            assert made.intersection(node.inputs)
            made.update(node.outputs)
        expectations = generated.run.expectations.values()
        assert not any(isinstance(each.criterion, Tolerance) for each in expectations)
    assert len({node.op for each in graphs for node in each.example.operations}) > 30
