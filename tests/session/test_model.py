"""What `load` gives: its ports, and how it is copied and kept apart from its file."""

import copy
import pickle

import numpy as np
import pytest

import tosakit
from tests.support.corpora import ROOT
from tests.support.graphs import counter
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder

EDGES = ROOT / "examples" / "edges.json"


def test_ports_of_a_tosa_graph():
    graph = tosakit.load(EDGES)
    assert isinstance(graph, tosakit.Graph)
    ports = [(x.name, x.shape, x.dtype, x.scale) for x in (*graph.inputs, *graph.outputs)]
    assert ports == [("image", (1, 8, 8, 1), np.int8, None), ("edges", (1, 6, 6, 1), np.int8, None)]


@pytest.mark.parametrize("joint", ["\n", " "])
def test_text_in_place_of_a_path_is_not_echoed(joint):
    with pytest.raises(tosakit.UnusableError, match=r"^[^{]*text as bytes$"):
        tosakit.load(joint.join(EDGES.read_text().splitlines()))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copied_session_has_its_own_variables(clone):
    one = [np.int32([1])]
    original = tosakit.Session(counter(), variables={"total": [10]})
    assert original.run(one)["y"] == 11
    twin = clone(original)
    assert [twin.run(one)["y"], twin.run(one)["y"], original.run(one)["y"]] == [12, 13, 12]
    twin.reset()
    assert twin.run(one)["y"] == 11


def test_a_large_file_may_change_under_a_session(tmp_path):
    builder, size = Builder(), 65 << 20
    table = builder.const(np.full(size, 7, np.int8), DType.INT8)
    last = builder.add("SLICE", [table, builder.shape([size - 1]), builder.shape([1])], name="y")
    tosakit.save(builder.graph([last]), tmp_path / "m.tosa")
    session = tosakit.Session(tosakit.load(tmp_path / "m.tosa"), engine="reference")
    with (tmp_path / "m.tosa").open("r+b") as file:
        file.write(bytes(size + 1000))
    assert session.run()["y"].tolist() == [7]
