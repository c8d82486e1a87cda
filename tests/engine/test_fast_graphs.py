"""Random graphs of many operators agree between the engines, errors included."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.engines import assert_engines_agree, assert_same, outcome
from tests.support.random_graphs import (
    BOOL,
    DOT_CASES,
    FP32,
    I8,
    I16,
    GraphMaker,
    chain_graph,
    dot_product_graph,
)
from tosakit.kernels.targets import TARGET_VARIABLE, runnable_targets

pytestmark = pytest.mark.usefixtures("eager_threads")
SEEDS = st.integers(0, 2**32)


@settings(max_examples=120)
@given(seed=SEEDS, threads=st.sampled_from([1, 2]))
def test_the_engines_agree(seed, threads):
    assert_engines_agree(*chain_graph(seed), threads)


@pytest.mark.slow
@settings(max_examples=3000)
@given(seed=SEEDS, operators=st.integers(1, 30))
def test_the_engines_agree_on_many_more(seed, operators):
    assert_engines_agree(*chain_graph(seed, operators), threads=2)


@settings(max_examples=20)
@given(seed=SEEDS)
def test_every_tensor_can_be_observed(seed):
    graph, inputs = chain_graph(seed)
    seen = (outcome(graph, inputs, engine, intermediates=True) for engine in ("fast", "reference"))
    assert_same(*seen)


@pytest.mark.parametrize("target", list(runnable_targets()))
def test_every_target_of_this_processor(target, monkeypatch):
    monkeypatch.setenv(TARGET_VARIABLE, target)
    for seed, case in enumerate(DOT_CASES):
        assert_engines_agree(*dot_product_graph(seed, *case))
    for seed in range(20):
        assert_engines_agree(*chain_graph(seed))


@pytest.mark.parametrize("dtype", [I8, I16, FP32])
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 9, 15), (2, 65, 7), (2, 130, 71)])
def test_transposition_in_squares(dtype, shape):
    maker = GraphMaker(0)
    turned = maker.builder.add("TRANSPOSE", [maker.input(dtype, shape)], perms=[0, 2, 1])
    others = maker.input(BOOL, turned.type.shape), turned, maker.input(dtype, (1, shape[2], 1))
    assert_engines_agree(*maker.finish(maker.builder.add("SELECT", others, dtype)), threads=2)
