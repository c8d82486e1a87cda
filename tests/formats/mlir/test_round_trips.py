"""Whatever LLVM prints of a graph, and whatever we print, reads back as that graph."""

import numpy as np
import pytest

import tosakit
from tests.formats.mlir.test_printer import awkwardly_named
from tests.support import llvm
from tests.support.chain_graphs import chain_graph
from tests.support.graphs import running_total
from tosakit.formats import mlir
from tosakit.ir.graph import CONSTANT_OPERATORS
from tosakit.numerics.dtypes import DType
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.transform.builder import Builder
from tosakit.versions import Version


def reread(graph):
    return tosakit.load(mlir.to_text(graph).encode())


def deserialized(path, scratch):
    assert llvm.translate("--deserialize", path, scratch / "one.mlir") is None
    return (scratch / "one.mlir").read_text()


def differences(tests, scratch):
    """The tests for which the custom or the generic form gives other results than the binary."""
    custom = [deserialized(test.graph_path, scratch) for test, _, _ in tests]
    generic = llvm.reprinted(custom, scratch, "--mlir-print-op-generic", "--mlir-print-debuginfo")
    faults = []
    for (test, graph, inputs), *texts in zip(tests, custom, generic, strict=True):
        expected = llvm.results(graph, inputs)
        for text in texts:
            read = tosakit.load(text.encode())
            if llvm.results(read, inputs) != expected or read.inputs != graph.inputs:
                faults.append(test.folder.name)
    return faults


@pytest.mark.parametrize("stride", llvm.STRIDES)
@pytest.mark.parametrize("version", ["v1.0", "v1.1"])
def test_the_corpus_as_llvm_prints_it(corpus_1x, arm_tools, tmp_path, version, stride):
    tests = list(llvm.positive_tests(corpus_1x / version, stride))
    assert tests
    assert differences(tests, tmp_path) == []


@pytest.mark.parametrize(
    ("name", "count"), [("tflite_kws_int8", 1), pytest.param("", 12, marks=pytest.mark.slow)]
)
def test_networks_as_llvm_prints_them(shared_data, arm_tools, tmp_path, name, count):
    tests = list(llvm.positive_tests(shared_data / "networks" / name, 1))
    assert len(tests) == count
    assert differences(tests, tmp_path) == []


@pytest.mark.parametrize("version", [Version.V1_0, Version.V1_1])
def test_generated_tests(version):
    options = SuiteOptions(version, kinds=("positive", "graph"), small=True)
    for test in Generator(options, seed=15).tests(120):
        graph, inputs = test.example.graph, test.example.inputs
        read = reread(graph)
        assert read.graph.version is version
        assert llvm.results(read, inputs) == llvm.results(graph, inputs), test.place


@pytest.mark.parametrize("seed", range(15))
def test_random_networks_keep_every_node(seed):
    graph, inputs = chain_graph(seed)
    read = reread(graph).graph.main
    assert [(x.op, x.inputs, x.outputs) for x in read.nodes] == [
        (x.op, x.inputs, x.outputs) for x in graph.main.nodes
    ]
    for node in graph.main.nodes:
        if node.op in CONSTANT_OPERATORS:
            (name,) = node.outputs
            assert read.constant(name).tobytes() == graph.main.constant(name).tobytes()
    assert (read.inputs, read.outputs) == (tuple(inputs), graph.main.outputs)


def test_names_of_ports_stay_as_they_are():
    graph = awkwardly_named()
    read = reread(graph).graph.main
    assert (read.inputs, read.outputs) == (graph.main.inputs, graph.main.outputs)


def test_a_variable_lasts_between_runs():
    session = tosakit.Session(reread(running_total()))
    assert [session.run([np.float32([2])])["sum"].item() for _ in range(3)] == [12, 14, 16]
    assert session.variables == {"total": [16]}


def test_bytecode_goes_through_tosa_opt(arm_tools, tmp_path):
    tosakit.save(running_total(), tmp_path / "g.mlir")
    arm_tools.run("tosa-opt", "--emit-bytecode", tmp_path / "g.mlir", "-o", tmp_path / "g.mlirbc")
    graph = tosakit.load(tmp_path / "g.mlirbc")
    assert tosakit.Session(graph).run([np.float32([2])])["sum"] == 12
    assert "tosa-opt" in graph.notices[0]


def test_without_tosa_opt_the_message_says_how_to_make_text(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(tosakit.UnusableError, match=r"mlir-opt FILE -o model\.mlir"):
        tosakit.load(b"ML\xefR\x0dMLIR")


@pytest.mark.parametrize("location", ["conv/1", 'a") é\n', 'loc("m.py":3:7)', "loc(fused[#gone])"])
def test_layers_keep_their_names_and_locations(arm_tools, tmp_path, location):
    builder = Builder()
    x = builder.input(DType.FP32, [2], "x")
    builder.location = location
    graph = builder.graph([builder.add("CEIL", [builder.add("ABS", [x], name="a/b:nhwc")])])
    text = mlir.to_text(graph)
    for each in (text, *llvm.reprinted([text], tmp_path, "--mlir-print-debuginfo")):
        node = tosakit.load(each.encode()).graph.main.nodes[0]
        assert (node.outputs, node.origin.location) == (("a/b:nhwc",), location)
