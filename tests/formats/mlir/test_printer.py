"""What is written is MLIR to LLVM and IREE, and means the same."""

import numpy as np
import pytest

import tosakit
from tests.support import llvm
from tests.support.graphs import case, const, running_total
from tosakit.formats import mlir
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder

NAMES = ['a"b\\', "é/\n:0", "", "0", "1x", "%y", "_1x", "// -----"]


def awkwardly_named():
    builder = Builder()
    inputs = [builder.input(DType.FP32, [2], name) for name in NAMES if name]
    return builder.graph([builder.add("CONCAT", inputs, name="}) {", axis=0)])


def with_one_nan(results):
    """The serializer does not keep the payloads of NaNs."""

    def bits(dtype, data):
        if dtype.names or dtype.kind in "biu":
            return data
        with np.errstate(invalid="ignore"):
            values = np.frombuffer(data, dtype).astype(np.float32)
        return np.where(np.isnan(values), np.float32("nan"), values).tobytes()

    return [(name, dtype, shape, bits(dtype, data)) for name, dtype, shape, data in results]


@pytest.mark.parametrize("stride", llvm.STRIDES)
def test_llvm_serializes_the_corpus_to_the_same_results(corpus_1x, arm_tools, tmp_path, stride):
    text, binary, faults = tmp_path / "g.mlir", tmp_path / "g.tosa", {}
    for version in ("1.0", "1.1"):
        for test, graph, inputs in llvm.positive_tests(corpus_1x / f"v{version}", stride):
            tosakit.save(graph, text, version)
            if fault := llvm.translate("--serialize", text, binary):
                faults[test.folder.name] = fault
                continue
            # The serializer garbles block-scaled constants, even from the deserializer's own text.
            is_garbled = any(x.data and x.type.scale for x in graph.tensors.values())
            read = tosakit.load(text if is_garbled else binary)
            if with_one_nan(llvm.results(read, inputs)) != with_one_nan(
                llvm.results(graph, inputs)
            ):
                faults[test.folder.name] = "other results"
    assert faults == {}


@pytest.mark.parametrize("tool", ["tosa-opt", "iree-opt"])
@pytest.mark.parametrize("stride", llvm.STRIDES)
def test_compilers_accept_it(corpus_1x, arm_tools, tmp_path, tool, stride):
    tests = (each for v in ("v1.0", "v1.1") for each in llvm.positive_tests(corpus_1x / v, stride))
    graphs = [running_total(), *(graph.graph for _, graph, _ in tests)]
    printed = llvm.reprinted([mlir.to_text(each) for each in graphs], tmp_path, tool=tool)
    assert all("func.func @main" in each for each in printed)


def test_names_stay_text(arm_tools, tmp_path):
    tosakit.save(awkwardly_named(), tmp_path / "g.mlir")
    assert llvm.translate("--serialize", tmp_path / "g.mlir", tmp_path / "g.tosa") is None
    graph = tosakit.load(tmp_path / "g.tosa")
    assert [port.name for port in graph.inputs] == [name for name in NAMES if name]
    assert [port.name for port in graph.outputs] == ["}) {"]


def test_large_constants_can_be_elided():
    operands = [const("int32", np.arange(100)), const("int32", [7])]
    graph = case("ADD", operands, "int32").graph
    assert "dense_resource<__elided__> : tensor<100xi32>" in mlir.to_text(graph, elide=99)
    assert "dense<7> : tensor<1xi32>" in mlir.to_text(graph, elide=99)
    assert 'dense<"0x0000000001000000' in mlir.to_text(graph, elide=100)


def test_an_invalid_graph_can_be_shown(corpus_1x):
    paths = sorted(corpus_1x.glob("v1.0/*/*ERRORIF*/test.tosa"))[::5]
    assert len(paths) > 100
    assert all('"tosa.' in mlir.to_text(tosakit.load(path).graph, elide=8) for path in paths)


def test_a_version_before_1_0_is_refused(tmp_path):
    with pytest.raises(tosakit.UnusableError, match=r"MLIR for TOSA 1\.0 and 1\.1"):
        tosakit.save(awkwardly_named(), tmp_path / "g.mlir", "0.80")
    assert not list(tmp_path.iterdir())
