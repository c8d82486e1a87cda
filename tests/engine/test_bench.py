"""`tosakit bench`."""

import json

import numpy as np
import pytest

import tosakit
from tests.support.random_graphs import FP32, I32, GraphMaker


@pytest.fixture
def graph_file(tmp_path):
    maker = GraphMaker(0)
    add = maker.builder.add
    product = maker.multiply(maker.input(FP32, (1, 8, 16)), FP32, 32)
    margins = maker.builder.shape([0, 0, 0, 0, 0, 1])
    filler = maker.input(FP32, (1,))  # no kernel pads with a value that only a run gives
    graph, _ = maker.finish(add("PAD", [add("ABS", [product]), margins, filler]))
    tosakit.save(graph, tmp_path / "graph.tosa")
    return tmp_path / "graph.tosa"


def test_each_step_has_its_time_rate_and_engine(cli, graph_file):
    result = cli("bench", graph_file, "--seconds", "0", "--threads", "1")
    header, fused, plain, _, whole, setting = result.out.splitlines()
    assert result.status == 0
    assert header.split() == ["step", "ms", "share", "GMAC/s", "engine", "output", "operators"]
    assert fused.split()[4:] == ["fast", "fp32[1,8,32]", "MATMUL", "ABS"]
    assert plain.split()[3:] == ["reference", "fp32[1,8,33]", "PAD"]
    assert whole.startswith("whole graph: best") and "threads 1" in setting


def test_json(cli, graph_file):
    report = json.loads(cli("bench", graph_file, "--seconds", "0", "--json").out)
    assert [(step["engine"], step["macs"]) for step in report["steps"]] == [
        ("fast", 8 * 16 * 32),
        ("reference", 0),
    ]
    assert 0 < report["best_seconds"] <= report["median_seconds"]


def test_unpredictable_inputs_are_explained_rather_than_timed(cli, tmp_path):
    maker = GraphMaker(0)
    x = maker.input(I32, (1,))
    tosakit.save(maker.finish(maker.builder.add("INTDIV", [x, x]))[0], tmp_path / "graph.tosa")
    np.save(tmp_path / "zero.npy", np.zeros(1, np.int32))
    result = cli("bench", tmp_path / "graph.tosa", "-i", tmp_path / "zero.npy")
    assert result.status == 1 and "division-by-zero" in result.err
