"""Every rule can be broken, and then says what is wrong."""

from dataclasses import replace

import numpy as np
import pytest

import tosakit
from tests.support.documents import as_text, block, document, operator, tensor
from tests.support.graphs import case, const, fed, running_total, shape, type_of
from tests.validate.breaches import DYNAMIC, STATIC, branching, conv, wired
from tosakit.errors import error_for
from tosakit.numerics.dtypes import DType
from tosakit.ops.rules import RULES
from tosakit.transform.builder import Builder
from tosakit.versions import Version


def test_every_rule_has_a_breach():
    assert tosakit.Session  # imports every module that declares a rule
    assert sorted(STATIC | DYNAMIC) == sorted(RULES)


@pytest.mark.parametrize("rule", STATIC)
def test_check_finds(rule):
    breach = STATIC[rule]
    problems = tosakit.check(breach.case.graph, **breach.options)
    assert {(each.rule, each.kind) for each in problems} == {(rule, RULES[rule].kind)}
    assert any(breach.says in each.message for each in problems), problems


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize("rule", DYNAMIC)
def test_only_a_run_finds(rule, engine):
    breach = DYNAMIC[rule]
    assert tosakit.check(breach.case.graph) == []
    with pytest.raises(tosakit.TosaError) as caught:
        breach.case.run(engine, **breach.options)
    (problem,) = caught.value.diagnostics
    assert (problem.rule, problem.kind) == (rule, RULES[rule].kind)
    assert breach.says in problem.message and problem.operator


@pytest.mark.parametrize("rule", [rule for rule in STATIC if STATIC[rule].options])
def test_a_limit_of_the_target_applies_only_when_asked_for(rule):
    assert tosakit.check(STATIC[rule].case.graph) == []


def test_nesting_up_to_the_limit_is_valid():
    assert tosakit.check(branching(6).graph, level="8k") == []


def test_every_problem_of_a_node_is_reported():
    broken = conv(bias="int32[2]", pad=[-1, 0, 0, 0], stride=[0, 1], dilation=[0, 0])
    rules = {problem.rule for problem in tosakit.check(broken.graph)}
    assert rules == {"bias-length", "pad", "stride", "dilation"}


def test_unpredictable_outranks_invalid():
    broken = conv("int8[1,3,3,2]", stride=[8193, 1])
    problems = tosakit.check(broken.graph, level="8k")
    assert {problem.rule for problem in problems} == {"output-shape", "level-stride"}
    assert error_for(problems).exit_code == 1


@pytest.mark.parametrize("engine", ["reference", "fast"])
def test_a_rule_on_a_dynamic_operand_waits_for_its_value(engine):
    negate = case("NEGATE", ["int16[2]", fed("int16", [3]), const("int16", [0])], "int16")
    assert tosakit.check(negate.graph) == []
    with pytest.raises(tosakit.InvalidGraphError, match="input1_zp is 3; for int16 it must be 0"):
        negate.run(engine)
    with pytest.raises(tosakit.InvalidGraphError, match=r"its shape must be \[4\]"):
        case("TILE", ["int8[2]", fed("shape", [2])], "int8[6]").run(engine)


@pytest.mark.parametrize(
    ("version", "is_valid"), [(Version.V0_23, True), (Version.V0_30, False), (Version.V0_80, True)]
)
def test_a_graph_is_checked_by_its_own_version(version, is_valid):
    reshape = case("RESHAPE", ["int8[6]"], "int8[2,3]", shape=[2, -1], version=version)
    assert (tosakit.check(reshape.graph) == []) is is_valid


def test_a_shape_value_is_worked_out_for_the_rules_that_need_it():
    builder = Builder(Version.V1_1)
    x = builder.input(DType.INT8, [2, 3])
    size = builder.add(
        "MUL_SHAPE", [builder.add("DIM", [x], DType.SHAPE, axis=1), builder.shape([3])]
    )
    graph = builder.graph([builder.add("RESHAPE", [x, size], type_of("int8[6]"))])
    (problem,) = tosakit.check(graph)
    assert "the new shape is [9]" in problem.message


def test_the_shape_of_a_scalar_can_be_computed_with():
    assert case("ADD_SHAPE", [shape(), shape()], "shape", version=Version.V1_1).run().size == 0


def rules_broken(graph):
    return [problem.rule for problem in tosakit.check(graph)]


def test_a_dynamic_size_holds_back_only_the_rules_that_need_it():
    assert rules_broken(conv("int8[?,?,4,?]", output="int32[?,?,2,3]").graph) == []
    broken = conv("int8[?,4,4,2]", "int32[2]", "int32[?,2,2,3]", stride=[0, 1])
    assert rules_broken(broken.graph) == ["stride", "bias-length"]


def test_each_separate_cycle_is_reported():
    assert rules_broken(wired(("c", "c"), ("b", "b")).graph) == ["cycle", "cycle"]


def test_a_variable_is_on_the_side_that_its_operator_names():
    backwards = running_total(read="VARIABLE_WRITE", write="VARIABLE_READ")
    assert rules_broken(backwards) == ["variable", "variable"]


def test_a_block_that_is_not_named_is_a_missing_attribute():
    loop = case("WHILE_LOOP", ["int8[1]"], "int8[1]")
    assert rules_broken(loop.graph) == ["attribute", "attribute"]


@pytest.mark.parametrize(
    ("declared", "rule"),
    [
        (tensor("y", [1], "UNKNOWN", np.int8([1])), "tensor-type"),
        (tensor("y", [], "INT8", np.int8([1, 2]), is_unranked=True), "constant-data"),
    ],
)
def test_a_wrong_declaration_is_reported_once(declared, rule):
    main = block([operator("CONST", "", "y", "Const")], [declared], inputs="")
    assert rules_broken(tosakit.load(as_text(document("1.1.0", main))).graph) == [rule]


def test_given_shapes_replace_the_size_that_a_reshape_infers(tmp_path):
    dynamic = case("RESHAPE", ["int8[?,4]", shape(-1, 2)], "int8[?,2]")
    tosakit.save(dynamic.graph, tmp_path / "graph.tosa")
    graph = tosakit.load(tmp_path / "graph.tosa", shapes={"input-0": (3, 4)}).graph
    assert tosakit.check(graph) == []
    assert graph.main.constant(graph.main.nodes[-1].inputs[1]).tolist() == [6, 2]


def test_a_fault_in_a_block_is_not_also_its_callers():
    graph = branching().graph
    blocks = {**graph.blocks, "depth-1": replace(graph.blocks["depth-1"], outputs=("stray",))}
    assert rules_broken(replace(graph, blocks=blocks)) == ["undeclared-tensor"]
