"""Random graphs of many operators agree between the engines, errors included."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.chain_graphs import chain_graph
from tests.support.engines import assert_engines_agree, assert_same, outcome
from tests.support.random_graphs import BOOL, FP32, I8, I16, I32, GraphMaker, dot_product_graphs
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
    for case in dot_product_graphs():
        assert_engines_agree(*case)
    for seed in range(20):
        assert_engines_agree(*chain_graph(seed))


@pytest.mark.parametrize("dtype", [I8, I16, FP32])
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 9, 15), (2, 65, 7), (2, 130, 71)])
def test_transposition_in_squares(dtype, shape):
    maker = GraphMaker(0)
    turned = maker.builder.add("TRANSPOSE", [maker.input(dtype, shape)], perms=[0, 2, 1])
    others = maker.input(BOOL, turned.type.shape), turned, maker.input(dtype, (1, shape[2], 1))
    assert_engines_agree(*maker.finish(maker.builder.add("SELECT", others, dtype)), threads=2)


def test_offsets_beyond_32_bits(monkeypatch):
    monkeypatch.setenv("TOSAKIT_MAX_TENSOR_BYTES", str(2**33))
    maker, rows, width = GraphMaker(0), 2**17 + 3, 2**15
    b = maker.builder
    x = b.input(I8, (1, rows, width))
    data = maker.inputs[x.name] = np.zeros(x.type.shape, np.int8)  # its pages stay untouched
    data[0, -1, -40:], data[0, 2**16 + 1, :9] = range(40), 7
    gathered = b.add("GATHER", [x, maker.input(I32, (1, 9), [[rows - 1, 0, 2**16 + 1] * 3])])
    corner = b.add("SLICE", [x, b.shape([0, rows - 20, width - 3]), b.shape([1, 20, 3])])
    assert_engines_agree(*maker.finish(b.add("TRANSPOSE", [gathered], perms=[0, 2, 1]), corner))
