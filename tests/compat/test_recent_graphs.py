"""`compat.run` keeps graphs prepared, and no call can tell."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tosakit
from tests.support.graphs import case, const, running_total, zeros
from tosakit import compat
from tosakit.compat import recent
from tosakit.formats import tosa


@pytest.fixture
def loads(monkeypatch):
    """The files that have been read, from an empty start."""
    seen = []
    monkeypatch.setattr(recent, "RECENT", recent.RecentGraphs())
    monkeypatch.setattr(recent, "load", lambda data: seen.append(data) or tosakit.load(data))
    return seen


def adding(number, size=1):
    graph = case("ADD", [f"int32[{size}]", const("int32", [number] * size)], "int32").graph
    return tosa.to_bytes(graph)


def test_a_graph_is_read_once_and_told_by_its_content(loads):
    binary = bytearray(adding(1))
    for number in (1, 2, 1, 2):
        binary[:] = adding(number)
        assert compat.run(binary, [np.int32([5])])[0][0] == 5 + number
    assert len(loads) == 2


def test_the_level_is_part_of_what_is_kept(loads):
    binary = tosa.to_bytes(case("ABS", ["fp32[1,1,1,1,1,1,1]"], "fp32").graph)
    x = np.ones([1] * 7, np.float32)
    assert [compat.run(binary, [x], tosa_level=each)[1] for each in ("NONE", "EIGHTK")] == [0, 2]


def test_the_least_recent_graphs_make_room(loads, monkeypatch):
    files = [adding(number, 10_000) for number in range(3)]
    monkeypatch.setenv("TOSAKIT_MAX_KEPT_BYTES", "700000")  # enough for two
    for number in (0, 1, 0, 2, 0, 1):
        compat.run(files[number], [np.zeros(10_000, np.int32)])
    assert list(map(files.index, loads)) == [0, 1, 2, 1]


def test_variables_start_afresh_in_every_call_and_thread(loads):
    binary = tosa.to_bytes(running_total())
    with ThreadPoolExecutor(3) as pool:
        sums = pool.map(lambda x: compat.run(binary, [np.float32([x])])[0][0].item(), range(30))
    assert list(sums) == list(range(10, 40))


@pytest.mark.parametrize(("label", "total"), [("int8", "int32"), ("fp32", "fp32")])
def test_later_calls_give_the_bits_of_the_first(loads, label, total):
    rng = np.random.default_rng(0)
    weights = const(label, rng.uniform(-99, 99, (1, 64, 64)))
    product = case("MATMUL", [f"{label}[1,32,64]", weights, *zeros(label)], total)
    binary, x = tosa.to_bytes(product.graph), const(label, rng.uniform(-99, 99, (1, 32, 64))).array
    results = []
    for _ in range(3):
        (result,), _ = compat.run(binary, [x])
        results.append(result.tobytes())
        result[...] = 0
    assert len(set(results)) == 1
