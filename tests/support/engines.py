"""Comparing the fast engine with the reference engine."""

import numpy as np

import tosakit
from tosakit.compiler.planner import make_plan
from tosakit.compiler.steps import Control, Fallback
from tosakit.errors import TosaError
from tosakit.kernels.targets import host_target
from tosakit.reference.interpreter import Interpreter
from tosakit.transform.variables import without_variables


def outcome(graph, inputs, engine, threads=1, **options):
    """The outputs of a run, or the text of its error."""
    try:
        return tosakit.Session(graph, threads, engine, **options).run(inputs)
    except TosaError as error:
        return str(error)


def assert_same(actual, expected):
    """The same error, or equal tensors. NaNs are alike, and so are the two zeros."""
    if isinstance(actual, str) or isinstance(expected, str):
        assert actual == expected
        return
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        exact = wanted.dtype if wanted.dtype.kind in "biu" else np.float32
        np.testing.assert_array_equal(actual[name].astype(exact), wanted.astype(exact), name)


def run_on_kernels(graph, inputs, threads=1):
    """The outputs of the generated code alone: None if it flags the run."""
    session = tosakit.Session(graph, threads, "fast")
    specialisation, given, sizes, _ = session._prepare(inputs, observed=False)
    executable = specialisation.program.executable(sizes=sizes)
    return executable.run(specialisation.program_inputs(given), sizes=sizes)


def assert_engines_agree(graph, inputs, threads=1):
    """Also that no flag is raised in vain, which would have the reference engine answer twice."""
    expected = outcome(graph, inputs, "reference")
    assert_same(outcome(graph, inputs, "fast", threads), expected)
    if not isinstance(expected, str):
        assert_same(run_on_kernels(graph, inputs, threads), expected)


def planned_steps(graph, target=None):
    graph = without_variables(graph).graph if graph.variables else graph
    return make_plan(graph, Interpreter(graph), target or host_target(), observed=False).steps


def fallbacks(graph):
    """The operators that the plan leaves to the reference engine."""
    steps = planned_steps(graph)
    for step in steps:  # it grows by the steps of blocks
        if isinstance(step, Control):
            steps += [*step.test, *step.taken, *(step.otherwise or ())]
    return [step.node.op for step in steps if isinstance(step, Fallback)]
