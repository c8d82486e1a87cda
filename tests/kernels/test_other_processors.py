"""The code for processors other than this one, executed under emulators."""

from dataclasses import replace

import pytest

import tosakit
from tests.support.chain_graphs import chain_graph
from tests.support.emulators import EMULATED_TARGETS, missing_tools, run_emulated
from tests.support.engines import assert_same, fallbacks, outcome, planned_steps
from tests.support.random_graphs import (
    BF16,
    FP16,
    FP32,
    I8,
    I32,
    GraphMaker,
    common_layer_graph,
    dot_product_graph,
    dot_product_graphs,
)
from tests.support.transformer_graphs import transformer_graphs
from tosakit.compiler.matrix_unit import MatrixUnitProduct
from tosakit.kernels.targets import TARGETS
from tosakit.runtime.random_inputs import random_inputs
from tosakit.versions import Version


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
    return [
        *dot_product_graphs(rounds),
        *transformer_graphs(rounds),
        *map(chain_graph, range(16 * rounds)),
    ]


@pytest.mark.parametrize("target", EMULATED_TARGETS)
def test_random_graphs(target, tmp_path):
    check(target, random_cases(1), tmp_path)


def takes_matrix_unit(graph):
    target = replace(TARGETS["amx"], triple="x86_64-unknown-linux-gnu")
    return any(isinstance(x.accumulation, MatrixUnitProduct) for x in planned_steps(graph, target))


@pytest.mark.parametrize(
    ("left", "right", "has_constant_zero_point", "fits"),
    [
        (I8, I8, True, True),
        (I8, I8, False, False),
        (BF16, BF16, True, True),
        (BF16, FP16, True, False),
        (BF16, FP32, True, False),
    ],
)
def test_the_matrix_unit_takes_only_what_it_holds(left, right, has_constant_zero_point, fits):
    maker = GraphMaker(0, Version.V1_1)
    const, shape = maker.builder.const, (1, 32, 64)
    operands = [maker.input(left, shape), const(maker.data(right, shape), right)]
    operands.append(const([0], left) if has_constant_zero_point else maker.input(left, (1,)))
    operands.append(const([0], right))
    graph, _ = maker.finish(maker.builder.add("MATMUL_T", operands, I32 if left is I8 else FP32))
    assert takes_matrix_unit(graph) == fits


@pytest.mark.slow
def test_the_matrix_unit(tmp_path):
    """Bochs 3.0 passes once its `DPBDSS`, which reads bytes as unsigned, is corrected."""
    kinds = [(op, types) for op in ("CONV2D", "MATMUL") for types in ("int8", "bf16")]
    cases = [dot_product_graph(seed, *kinds[seed % 4]) for seed in range(160)]
    cases += [common_layer_graph(seed, *kinds[seed % 2]) for seed in range(40)]
    on_the_unit = [case for case in cases if takes_matrix_unit(case[0])]
    assert {x.dtype.name for _, inputs in on_the_unit for x in inputs.values()} > {
        "int8",
        "bfloat16",
    }
    check("amx", on_the_unit, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("target", EMULATED_TARGETS)
def test_many_random_graphs_and_the_integer_networks(target, shared_data, tmp_path):
    models = map(tosakit.load, sorted(shared_data.glob("networks/*int8/model.tosa")))
    networks = [(model.graph, random_inputs(model, 0)) for model in models]
    check(target, [*networks, *random_cases(8)], tmp_path)


def test_a_target_is_on_by_default_only_if_its_code_is_executed():
    native = {"avx2", "avx-vnni", "portable"}
    assert {name for name, each in TARGETS.items() if each.is_tested} == {
        *native,
        *EMULATED_TARGETS,
    }
