"""Real networks on the fast engine."""

import numpy as np
import pytest

import tosakit
from tests.support.corpora import SHARED_DATA
from tests.support.engines import fallbacks
from tosakit.runtime.random_inputs import random_inputs

NETWORKS = sorted(path.parent.name for path in SHARED_DATA.glob("networks/*/model.tosa"))
_LARGE_INPUT = 100_000


def assert_matches(outputs, expected):
    """Integers bit for bit, floats within 1e-5 of the largest value."""
    (actual,) = outputs.values()
    tolerance = 1e-5 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def compare_on_random_inputs(graph, count):
    program = None
    for seed in range(count):
        inputs = random_inputs(graph, seed)
        program = program or tosakit.Session(graph, 2, "fast")._program_for(inputs)[0]
        (expected,) = tosakit.Session(graph, engine="reference").run(inputs).values()
        assert_matches(program.executable().run(inputs), expected)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_matches_arms_model_and_the_reference_engine(shared_data, name):
    folder = shared_data / "networks" / name
    graph, image = tosakit.load(folder / "model.tosa").graph, np.load(folder / "input_0.npy")
    assert not fallbacks(graph)
    outputs = tosakit.Session(graph, 1, "fast").run({graph.main.inputs[0]: image})
    assert_matches(outputs, np.load(folder / "golden_0.npy"))
    compare_on_random_inputs(graph, 1 if image.size > _LARGE_INPUT else 5)


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_on_many_random_inputs(shared_data, name):
    compare_on_random_inputs(tosakit.load(shared_data / "networks" / name / "model.tosa").graph, 40)


def test_observing_changes_no_float(shared_data):
    graph = tosakit.load(shared_data / "networks" / "tflite_resnet8_fp32" / "model.tosa").graph
    inputs = random_inputs(graph, 0)
    ((name, plain),) = tosakit.Session(graph, 1, "fast").run(inputs).items()
    observed = tosakit.Session(graph, 2, "fast", intermediates=True).run(inputs)
    assert observed.keys() == graph.main.tensors.keys()
    assert observed[name].tobytes() == plain.tobytes()
