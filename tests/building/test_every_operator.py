"""Each operator's method, given the arguments of generated tests. Arm's model runs the result."""

import inspect

import numpy as np
import pytest

import tosakit
from tosakit.conformance.judging.oracle import Oracle
from tosakit.ops import operators_in
from tosakit.testgen.example import Example
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.testgen.storing import Suite
from tosakit.versions import Version

BY_HAND = ("COND_IF", "WHILE_LOOP", "CUSTOM", "VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE")
FIRST_VERSIONS = {
    operator.name: version
    for version in (Version.V1_1, Version.V1_0)
    for operator in operators_in(version)
    if operator.name not in BY_HAND
}


def run_by_arm(arm, graph, inputs, folder):
    """Arm's model accepts the graph, and its results meet the specification's bounds."""
    test = GeneratedTest.solved(Example(graph.graph, inputs))
    descriptor = Suite(folder).add(test) / "desc.json"
    run = arm.run("tosa_reference_model", "--test_desc", descriptor, "--output_dir", folder)
    assert run.returncode == 0, run.stdout + run.stderr
    files = {name: folder / file for name, file in test.output_files.items()}
    verdict = Oracle(test.run.expectations).judge_files(files, graph.graph.version)
    assert verdict, verdict


def rebuilt(example):
    b, main = tosakit.GraphBuilder(str(example.graph.version)), example.graph.main
    values = {
        name: b.input(name, x.shape, example.type(name).element)
        if name in example.inputs
        else b.const(x, example.type(name).element)
        for name, x in example.sources.items()
    }
    for node in example.operations:
        method, op = getattr(b, node.op.lower()), example.call(node)
        given = {key: getattr(value, "label", value) for key, value in node.attrs.items()}
        for operand, name in zip(op.operands, node.inputs, strict=True):
            if operand.many:
                given.setdefault(operand.name, []).append(values[name])
            else:
                given[operand.name] = values[name]
        given["dtype"] = op.outputs and op.output.element
        accepted = inspect.signature(method).parameters
        assert given.keys() - accepted.keys() <= {"dtype", "per_channel"}
        results = method(**{key: value for key, value in given.items() if key in accepted})
        listed = [results] if isinstance(results, tosakit.GraphValue) else results or ()
        values |= zip(node.outputs, listed, strict=True)
    return b.finish({name: values[name] for name in main.outputs})


@pytest.fixture(params=FIRST_VERSIONS)
def generated(request):
    options = SuiteOptions(FIRST_VERSIONS[request.param], (request.param,), small=True)
    return list(Generator(options, 0).tests(3))


def test_a_method_makes_the_graph_that_its_arguments_describe(generated):
    for test in generated:
        session = tosakit.Session(rebuilt(test.example), engine="reference")
        expected = tosakit.Session(test.example.graph, engine="reference").run(test.example.inputs)
        outputs = session.run(test.example.inputs)
        assert {name: (x.dtype, x.shape, x.tobytes()) for name, x in outputs.items()} == {
            name: (x.dtype, x.shape, x.tobytes()) for name, x in expected.items()
        }


def test_arms_model_runs_what_a_method_makes(arm_tools, generated, tmp_path):
    example = generated[0].example
    run_by_arm(arm_tools, rebuilt(example), example.inputs, tmp_path)


def test_arms_model_runs_branches_in_a_loop(arm_tools, tmp_path):
    b = tosakit.GraphBuilder()
    x, steps = b.input("x", (3,), "int32"), b.input("steps", (), "int32")

    def turn(count, total):
        is_odd = b.equal(b.bitwise_and(count, 1), 1)
        (total,) = b.cond_if(is_odd, lambda y: b.add(y, x), lambda y: y, total)
        return b.add(count, 1), total

    _, total = b.while_loop(lambda count, _: b.greater(steps, count), turn, 0, x)
    graph, inputs = b.finish({"total": total}), {"x": np.int32([1, 2, 3]), "steps": np.int32(5)}
    assert tosakit.Session(graph).run(inputs)["total"].tolist() == [3, 6, 9]
    run_by_arm(arm_tools, graph, {name: np.asarray(x) for name, x in inputs.items()}, tmp_path)


def test_arms_model_runs_a_variable(arm_tools, tmp_path):
    b = tosakit.GraphBuilder()
    state = b.variable("state", [1.0, 2.0])
    total = b.add(b.variable_read(state), b.input("x", (2,), "fp32"))
    b.variable_write(state, total)
    run_by_arm(arm_tools, b.finish({"y": total}), {"x": np.float32([3, 4])}, tmp_path)
