"""A broken REQUIRE is never missed on kernels, and is explained as the reference engine does."""

import numpy as np
import pytest

from tests.support.engines import assert_engines_agree, outcome, planned_steps, run_on_kernels
from tests.support.random_graphs import I8, I16, I32, GraphMaker

LEAST, GREATEST = I32.limits


def assert_flagged(graph, inputs, rule):
    assert run_on_kernels(graph, inputs) is None
    assert f"unpredictable [{rule}]" in outcome(graph, inputs, "fast")
    assert_engines_agree(graph, inputs)


def build(op, *values, **attrs):
    maker = GraphMaker(0)
    operands = [maker.input(I32, (37,), [1] * 36 + [value]) for value in values]
    extra = {"MUL": [([1], I8)], "NEGATE": [([0], I32)] * 2}.get(op, [])
    operands += [maker.builder.const(*each) for each in extra]
    return maker, maker.builder.add(op, operands, **attrs)


@pytest.mark.parametrize(
    ("op", "allowed", "broken", "rule"),
    [
        ("ADD", (GREATEST - 1, 1), (GREATEST, 1), "overflow"),
        ("SUB", (-1, GREATEST), (-2, GREATEST), "overflow"),
        ("MUL", (GREATEST, 2), (LEAST, -2), "overflow"),
        ("ABS", (LEAST + 1,), (LEAST,), "overflow"),
        ("NEGATE", (LEAST + 1,), (LEAST,), "overflow"),
        ("INTDIV", (LEAST, 1), (LEAST, -1), "overflow"),
        ("INTDIV", (0, -1), (0, 0), "division-by-zero"),
        ("LOGICAL_LEFT_SHIFT", (3, 31), (3, 32), "shift-amount"),
        ("LOGICAL_RIGHT_SHIFT", (-3, 0), (-3, -1), "shift-amount"),
        ("ARITHMETIC_RIGHT_SHIFT", (LEAST, 31), (LEAST, 32), "shift-amount"),
    ],
)
def test_each_side_of_a_limit(op, allowed, broken, rule):
    maker, result = build(op, *allowed)
    assert_engines_agree(*maker.finish(result))
    maker, result = build(op, *broken)
    assert_flagged(*maker.finish(result), rule)


def test_an_operator_that_nothing_reads_is_still_checked():
    maker, _ = build("ADD", GREATEST, 1)
    assert_flagged(*maker.finish(maker.input(I8, (1,))), "overflow")


def test_elements_that_a_slice_drops_are_still_checked():
    maker, total = build("ADD", GREATEST, 1)
    part = maker.builder.add("SLICE", [total, maker.builder.shape([0]), maker.builder.shape([3])])
    assert_flagged(*maker.finish(part), "overflow")


def test_the_first_fault_is_reported_though_fusion_puts_its_check_off():
    maker, total = build("ADD", GREATEST, 1)
    add, zero_point = maker.builder.add, maker.input(I16, (1,), [3])
    invalid = add("NEGATE", [maker.input(I16, (1,)), zero_point, zero_point])
    assert_flagged(*maker.finish(add("ADD", [total, add("CAST", [invalid], I32)])), "overflow")


def test_a_partial_sum_that_overflows():
    maker = GraphMaker(0)
    x = maker.input(I32, (3,), [GREATEST, 1, -5])
    assert_flagged(
        *maker.finish(maker.builder.add("REDUCE_SUM", [x], axis=0)), "accumulator-overflow"
    )


def test_a_flag_raised_in_vain_still_gives_the_answer():
    maker = GraphMaker(0)
    x = maker.input(I32, (4,), [GREATEST, -GREATEST, GREATEST, -7])
    graph, inputs = maker.finish(maker.builder.add("REDUCE_SUM", [x], axis=0))
    assert run_on_kernels(graph, inputs) is None
    assert [each.item() for each in outcome(graph, inputs, "fast").values()] == [GREATEST - 7]


@pytest.mark.parametrize("index", [-1, 5, GREATEST, LEAST])
def test_gather_follows_no_index_out_of_range(index):
    maker = GraphMaker(0)
    operands = maker.input(I8, (1, 5, 40)), maker.input(I32, (1, 2), [[0, index]])
    assert_flagged(*maker.finish(maker.builder.add("GATHER", operands)), "index-range")


def test_a_steep_table_is_an_error_only_where_it_is_read():
    for value in (0, -32768):
        maker, table = GraphMaker(0), np.array([-32768, 32767] + [0] * 511)
        operands = maker.input(I16, (1,), [value]), maker.builder.const(table, I16)
        case = maker.finish(maker.builder.add("TABLE", operands, I32))
        assert_engines_agree(*case)
    assert_flagged(*case, "table-slope")


def test_what_the_ranges_prove_costs_nothing():
    maker = GraphMaker(0)
    a, b = (maker.builder.add("CAST", [maker.input(I16, (9,))], I32) for _ in "ab")
    graph, _ = maker.finish(maker.builder.add("ADD", [a, b]))
    assert not any(step.is_checked for step in planned_steps(graph))
