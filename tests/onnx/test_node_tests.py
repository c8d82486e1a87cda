"""Each of ONNX's node tests gives its stored result, or is on the list of refusals."""

from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import onnx
import pytest

import tosakit
from tests.onnx import node_tests
from tests.onnx.models import assert_same, theirs
from tests.onnx.mutations import names_by_operator
from tosakit.errors import Kind, UnusableError

NAMES = node_tests.names()
# Held to onnxruntime instead. The first wrap around where the definition says to saturate; the
# second align corners on a length that is not whole, which later releases of onnx correct.
STORED_WRONGLY = "qlinearmatmul_?D_int8_*", "resize_downsample_scales_*_align_corners"
DRAWN = "bernoulli_seed", "bernoulli_seed_expanded"
"""Their results are random. test_random.py holds the operators to their distributions."""


def read_refusals():
    """From each pattern of names to a part of the reason that must be given."""
    refusals, reason = {}, None
    for line in Path(__file__).with_name("refusals.txt").read_text().splitlines():
        if line.startswith("["):
            reason = line.strip("[]")
        elif not line.startswith("#"):
            refusals |= dict.fromkeys(line.split(), reason)
    return refusals


REFUSALS = read_refusals()


def reason_for(name):
    return next((why for pattern, why in REFUSALS.items() if fnmatchcase(name, pattern)), None)


PASSING = [name for name in NAMES if not reason_for(name) and name not in DRAWN]


def run(name, engine="reference", suite="node"):
    graph = tosakit.load(node_tests.model_path(name, suite))
    inputs = node_tests.stored_inputs(name, suite)
    return inputs, list(tosakit.Session(graph, 1, engine).run(inputs).values())


def check(name, engine, atol):
    inputs, results = run(name, engine)
    expected = node_tests.stored(name, "output")
    if any(fnmatchcase(name, pattern) for pattern in STORED_WRONGLY):
        model = onnx.load(node_tests.model_path(name.replace("float16", "float32")))
        inputs = {
            key: x.astype(np.float32) if x.dtype.kind == "f" else x for key, x in inputs.items()
        }
        stored, expected = expected, theirs(model, inputs)
        assert not np.array_equal(stored, expected)
    # The stored transforms hold rounding noise where the true value is 0; onnx allows for it too.
    assert_same(results, expected, rtol=1e-3, atol=10 * atol if name.startswith("dft") else atol)


@pytest.mark.parametrize("name", PASSING)
def test_passes(name):
    check(name, "reference", atol=1e-7)


def test_those_that_take_parameters_as_inputs_pass_in_stages():
    def takes_numbers(name):
        types = (x.type.tensor_type for x in onnx.load(node_tests.model_path(name)).graph.input)
        return any(x.elem_type == onnx.TensorProto.INT64 for x in types)

    names = [name for name in PASSING if "expanded" not in name and takes_numbers(name)]
    staged = [name for name in names if tosakit.load(node_tests.model_path(name)).awaits]
    assert len(staged) > 150
    for name in staged:
        check(name, "auto", atol=1e-4 if name.startswith(("dft", "stft")) else 1e-6)


def for_the_fast_engine():
    """Compiling is slow, so the default run takes the first test of each operator."""
    firsts = {names[0] for names in names_by_operator()}
    for name in PASSING:
        yield pytest.param(name, marks=() if name in firsts else pytest.mark.slow)


@pytest.mark.parametrize("name", list(for_the_fast_engine()))
def test_passes_on_the_fast_engine(name):
    check(name, "fast", atol=1e-4 if name.startswith(("dft", "stft")) else 1e-6)


@pytest.mark.parametrize("name", list(filter(reason_for, NAMES)))
def test_is_refused(name):
    with pytest.raises(UnusableError, match=reason_for(name)) as refusal:
        run(name)
    assert {problem.kind for problem in refusal.value.diagnostics} == {Kind.UNSUPPORTED}


def test_the_list_of_refusals_has_nothing_spare():
    assert [each for each in REFUSALS if not any(fnmatchcase(name, each) for name in NAMES)] == []


OTHER_REFUSALS = {
    "pytorch-converted": "AvgPool* BatchNorm* GLU* Linear PReLU_* PoissonNLLLLoss_* Softsign",
    "pytorch-operator": ("operator_add* operator_basic operator_mm operator_*params operator_pow"),
    "simple": "gradient_of_* sequence_model7 strnorm_*",
}
"""For operators older than opset 7, float64, strings and gradients."""


@pytest.mark.parametrize(
    ("suite", "name"), [(suite, x) for suite in OTHER_REFUSALS for x in node_tests.names(suite)]
)
def test_other_suites(suite, name):
    if any(fnmatchcase(name, pattern) for pattern in OTHER_REFUSALS[suite].split()):
        with pytest.raises(UnusableError) as refusal:
            run(name, suite=suite)
        assert {problem.kind for problem in refusal.value.diagnostics} == {Kind.UNSUPPORTED}
    else:
        assert_same(run(name, suite=suite)[1], node_tests.stored(name, "output", suite), rtol=1e-4)
