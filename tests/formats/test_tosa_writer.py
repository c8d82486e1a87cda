import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tosakit
from tests.support.documents import as_text, block, clamped_sum, content, document, operator, tensor
from tosakit.errors import UnusableError
from tosakit.formats import tosa
from tosakit.formats.flatbuffers.schema import Bytes, Enum, Scalar, String
from tosakit.formats.packing import packed_size
from tosakit.formats.tosa.generation import LAYOUTS
from tosakit.formats.tosa.writer import pieces
from tosakit.numerics.dtypes import DType
from tosakit.versions import Version

NUMBERS = {Version.V0_80: "0.80.1", Version.V1_0: "1.0.2", Version.V1_1: "1.1.0"}
SMALL = st.integers(-100, 100)


def field_values(name, kind):
    if isinstance(kind, Enum):
        return st.sampled_from(list(kind.numbers))
    if isinstance(kind, Scalar):
        return st.booleans() if kind.name == "bool" else SMALL
    if isinstance(kind, Bytes):
        is_number = name != "implementation_attrs"
        return st.just([1, 0, 0, 0, 0, 0, 0, 0]) if is_number else st.binary().map(list)
    return st.text() if isinstance(kind, String) else st.lists(SMALL, max_size=5)


@st.composite
def tensors(draw, layout, name):
    dtype = DType[draw(st.sampled_from(layout.dtypes.replace("SHAPE", "").split()))]
    shape = draw(st.lists(st.integers(1, 4), max_size=3))
    size = packed_size(int(np.prod(shape)), layout.stored_bits(dtype))
    fields = tensor(name, shape, dtype.name)
    if draw(st.booleans()):
        fields["data"] = list(draw(st.binary(min_size=size, max_size=size)))
    if draw(st.booleans()):
        fields |= {"variable": True, "variable_name": draw(st.text())}
    return fields


@st.composite
def files(draw):
    """Any operators with any attributes, tensors and names, whether they make sense or not."""
    layout = LAYOUTS[draw(st.sampled_from(tosa.WRITABLE))]
    names = draw(st.lists(st.text(), min_size=1, max_size=4, unique=True))
    operands = st.lists(st.sampled_from(names), max_size=3)
    operators = []
    for op in draw(st.lists(st.sampled_from(list(layout.operators)), max_size=6)):
        node = {"op": op, "inputs": draw(operands), "outputs": draw(operands)}
        if table := layout.attribute_tables.get(op):
            fields = {name: draw(field_values(name, kind)) for name, kind in table.fields.items()}
            node |= {"attribute_type": table.name, "attribute": fields}
        if layout.version >= Version.V1_0:
            node["location"] = {"text": draw(st.text())}
        operators.append(node)
    declared = [draw(tensors(layout, name)) for name in names]
    main = block(operators, declared) | {"inputs": draw(operands), "outputs": draw(operands)}
    return as_text(document(NUMBERS[layout.version], main))


@given(files())
def test_text_to_binary_to_text_loses_nothing(text):
    graph = tosa.read(text)
    from_binary = tosa.read(tosa.to_bytes(graph))
    again = tosa.to_bytes(from_binary, text=True)
    assert content(tosa.read(again)) == content(from_binary) == content(graph)
    assert again == tosa.to_bytes(graph, text=True)
    assert from_binary.stamp == graph.stamp
    json.loads(again)


def samples(corpus):
    """A test of each operator, and some with block-scaled data."""
    firsts = [min(folder.glob("*/test.tosa")) for folder in sorted(corpus.glob("v*/*/"))]
    return firsts + sorted(corpus.glob("v1.1/*/*bs32*/test.tosa"))[::4]


def test_flatc_reads_our_binaries_and_compiles_our_text(corpus_1x, arm_tools, tmp_path):
    graphs = [tosakit.load(path).graph for path in samples(corpus_1x)]
    assert len(graphs) > 140
    for suffix, flags in ((".tosa", ["--json"]), (".json", ["--binary"])):
        ours = [tmp_path / f"{number}{suffix}" for number in range(len(graphs))]
        for graph, path in zip(graphs, ours, strict=True):
            tosa.write(graph, path)
        folder = tmp_path / f"from{suffix}"
        separator = ["--"] if suffix == ".tosa" else []
        outcome = arm_tools.run("flatc", *flags, "-o", folder, arm_tools.SCHEMA, *separator, *ours)
        assert outcome.returncode == 0, outcome.stderr
        for graph, path in zip(graphs, ours, strict=True):
            (theirs,) = folder.glob(f"{path.stem}.*")
            assert content(tosakit.load(theirs).graph) == content(graph), graph.source


def test_a_network_is_written_the_same_each_time(shared_data):
    graph = tosakit.load(shared_data / "networks" / "tflite_kws_int8" / "model.tosa").graph
    first = tosa.to_bytes(graph)
    assert tosa.to_bytes(tosa.read(tosa.to_bytes(tosa.read(first), text=True))) == first


def with_external_constants(graph):
    return b"".join(pieces(graph, text=False, limit=0))


def test_constants_behind_the_flatbuffer():
    scaled = {"scale_type": "FP8UE8M0", "block_shape": "BLOCK_SHAPE_32", "scale_data": [127, 130]}
    constant = tensor("y", [2, 32], "FP4E2M1", np.arange(32, dtype=np.uint8), **scaled)
    main = block([operator("CONST", "", "y", "Const")], [constant], inputs="")
    graph = tosa.read(as_text(document("1.1.0", main)))
    data = with_external_constants(graph)
    assert data.endswith(bytes([127, 130]))
    assert content(tosa.read(data)) == content(graph)
    with pytest.raises(UnusableError, match=r"truncated.*'y'"):
        tosa.read(data[:-1])
    with pytest.raises(UnusableError, match="at most 2 GB"):
        with_external_constants(replace(tosa.read(as_text(clamped_sum())), version=Version.V0_80))


def test_arms_model_reads_constants_behind_the_flatbuffer(arm_tools, tmp_path):
    (tmp_path / "g.tosa").write_bytes(with_external_constants(tosa.read(as_text(clamped_sum()))))
    np.save(tmp_path / "x.npy", np.float32([5, 3]))
    files = {"ifm_name": ["x"], "ifm_file": ["x.npy"], "ofm_name": ["y"], "ofm_file": ["y.npy"]}
    (tmp_path / "desc.json").write_text(json.dumps({"tosa_file": "g.tosa", **files}))
    outcome = arm_tools.run("tosa_reference_model", "--test_desc", tmp_path / "desc.json")
    assert outcome.returncode == 0, outcome.stderr
    assert np.load(tmp_path / "y.npy").tolist() == [6, 1]


def test_text_without_its_external_constants_is_refused():
    fields = clamped_sum()
    fields["regions"][0]["blocks"][0]["tensors"][3] |= {"data": [], "offset": 640, "size": 8}
    with pytest.raises(UnusableError, match="in the binary"):
        tosa.read(as_text(fields))
