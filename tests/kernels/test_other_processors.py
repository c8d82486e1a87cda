"""The code for processors other than this one, executed under emulators."""

import pytest

import tosakit
from tests.support.emulators import EMULATED_TARGETS, missing_tools, run_emulated
from tests.support.engines import assert_same, fallbacks, outcome
from tests.support.random_graphs import chain_graph, dot_product_graphs
from tosakit.kernels.targets import TARGETS
from tosakit.runtime.random_inputs import random_inputs


def check(target, cases, folder):
    if missing := missing_tools(target):
        pytest.skip(f"{', '.join(missing)} not installed")
    cases = [case for case in cases if not fallbacks(case[0])]
    results = run_emulated(cases, target, folder)
    assert len(results) > 0.8 * len(cases)
    for (graph, inputs), outputs in results:
        expected = outcome(graph, inputs, "reference")
        if isinstance(expected, str):
            assert outputs is None
        else:
            assert_same(outputs, expected)


def random_cases(rounds):
    return [*dot_product_graphs(rounds), *map(chain_graph, range(16 * rounds))]


@pytest.mark.parametrize("target", EMULATED_TARGETS)
def test_random_graphs(target, tmp_path):
    check(target, random_cases(1), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("target", EMULATED_TARGETS)
def test_many_random_graphs_and_the_integer_networks(target, shared_data, tmp_path):
    graphs = map(tosakit.load, sorted(shared_data.glob("networks/*int8/model.tosa")))
    networks = [(graph, random_inputs(graph, 0)) for graph in graphs]
    check(target, [*networks, *random_cases(8)], tmp_path)


def test_a_target_is_on_by_default_only_if_its_code_is_executed():
    native = {"avx2", "avx-vnni", "portable"}
    assert {name for name, each in TARGETS.items() if each.is_tested} == {
        *native,
        *EMULATED_TARGETS,
    }
