"""Blocks that read the tensors of the blocks around them."""

from importlib.resources import files

import numpy as np
import pytest

import tosakit
from tests.support.documents import as_text, block, document, operator, tensor


def numbers(names):
    return [tensor(name, [1], "INT32") for name in names.split()]


def counting_in_steps(version):
    """Counts from x to 10. A branch within the loop's body adds the graph's input `step`."""
    loop = operator("WHILE_LOOP", "x", "y", "WhileLoop", cond_branch="cond", body_branch="body")
    main = block(
        [operator("CONST", "", "end"), loop],
        [*numbers("x step y"), tensor("end", [1], "INT32", np.int32([10]))],
        "x step",
    )
    flag = tensor("flag", [1], "BOOL")
    cond = block(
        [operator("GREATER", "end step", "flag")], [*numbers("step"), flag], "step", "flag", "cond"
    )
    branch = operator("COND_IF", "flag", "next", "CondIf", then_branch="add", else_branch="stay")
    body = block(
        [operator("EQUAL", "i i", "flag"), branch], [*numbers("i next"), flag], "i", "next", "body"
    )
    add = block([operator("ADD", "i step", "sum")], numbers("sum"), "", "sum", "add")
    return document(version, main, cond, body, add, block([], [], "", "i", "stay"))


def test_a_block_reads_tensors_from_any_depth_unless_its_own_hide_them():
    graph = tosakit.load(as_text(counting_in_steps("0.80.1"))).graph
    assert tosakit.Session(graph).run({"x": [1], "step": [4]})["y"].tolist() == [13]


def test_a_version_whose_model_had_no_captures_has_none():
    problems = tosakit.check(tosakit.load(as_text(counting_in_steps("0.50.0"))))
    assert "undeclared-tensor" in {problem.rule for problem in problems}


@pytest.mark.usefixtures("arm_tools")
def test_arms_stateful_lstm_gives_the_result_of_tflite():
    name = "test_lstm_stateful_13x21x3_f32"
    folder = files("tosa_tools") / "assets/reference_model/examples" / name
    session = tosakit.Session(tosakit.load(folder / f"flatbuffer-tflite/{name}.tosa"))
    (result,) = session.run({"TosaInput_0": np.load(folder / "placeholder_0.npy")}).values()
    np.testing.assert_allclose(result, np.load(folder / "tflite_result.npy"), atol=1e-5)
