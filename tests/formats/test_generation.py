"""Working out a file's version."""

import pytest

from tests.support.documents import as_binary, as_text, block, document, operator, tensor
from tosakit.errors import UnusableError
from tosakit.formats import tosa
from tosakit.versions import Version


def file_of(number, node, dtype="INT8", shapes=((1,), (1,)), **more):
    tensors = [tensor(name, shape, dtype) for name, shape in zip("xyw", shapes, strict=False)]
    return document(number, block([node], tensors), **more)


def transposed(number, height):
    attrs = {"out_pad": [1, 0, 0, 0], "stride": [1, 1], "output_shape": [1, height, 4, 1]}
    node = operator("TRANSPOSE_CONV2D", "x w w", "y", "TransposeConv", **attrs)
    return file_of(number, node, shapes=((1, 3, 3, 1), (1, height, 4, 1), (1, 2, 2, 1)))


ABS = operator("ABS", "x", "y")
NEGATE = operator("NEGATE", "x", "y") | {"quant_info_type": "UnaryQuantInfo", "quant_info": {}}
RESIZE = operator("RESIZE", "x", "y", "Resize", mode="NEAREST")
CLUES = [
    ("0.23", file_of("0.23.0", NEGATE)),
    ("0.23", file_of("0.23.0", operator("RESHAPE", "x", "y", "Reshape", shape=[-1]))),
    ("0.30", file_of("0.30.0", RESIZE)),
    ("0.30", transposed("0.30.0", 3)),
    ("0.40", transposed("0.40.0", 5)),
    ("0.40", file_of("0.40.0", operator("MATMUL", "x x", "y", "MatMul"))),
    ("0.50", file_of("0.50.0", operator("MATMUL", "x x", "y", "MatMul", accum_dtype="INT32"))),
    ("0.50", file_of("0.50.0", ABS, "FP16")),
    ("0.60", file_of("0.60.0", ABS)),
]


@pytest.mark.parametrize(("version", "fields"), CLUES, ids=range(len(CLUES)))
def test_the_layout_tells_the_version_of_an_old_binary(version, fields):
    graph = tosa.read(as_binary(fields, version))
    assert (str(graph.version), graph.stamp) == (version, None)


def test_only_0_23_lacks_the_identifier():
    data = as_binary(file_of("0.23.0", ABS), "0.23")
    graph = tosa.read(data[:4] + bytes(4) + data[8:])
    assert (graph.version, graph.notices) == (Version.V0_23, ())


def test_without_a_clue_the_choice_is_stated_and_can_be_overruled():
    data = as_binary(file_of("0.30.0", ABS), "0.30")
    (notice,) = tosa.read(data).notices
    assert "0.50" in notice
    assert "--tosa-version" in notice
    chosen = tosa.read(data, version=Version.V0_30)
    assert (chosen.version, chosen.notices) == (Version.V0_30, ())


def test_a_table_that_reads_two_ways_needs_the_users_word():
    table = list(range(-128, 128))
    data = as_binary(file_of("0.23.0", operator("TABLE", "x", "y", "Table", table=table)), "0.23")
    with pytest.raises(UnusableError, match="--tosa-version"):
        tosa.read(data)
    assert tosa.read(data, version=Version.V0_23).main.nodes[0].attrs["table"] == tuple(table)
    data = as_binary(file_of("0.30.0", operator("TABLE", "x", "y", "Table", table=table)), "0.30")
    assert tosa.read(data).main.nodes[0].attrs["table"] == tuple(table)


def test_text_printed_from_an_old_binary_has_no_number_either():
    graph = tosa.read(as_text(transposed("0.30.0", 3) | {"version": {}}))
    assert graph.version is Version.V0_30


@pytest.mark.parametrize(
    ("number", "draft", "node", "version"),
    [
        ("0.41.0", True, ABS, "0.50"),
        ("0.80.0", False, operator("CUSTOM", "x", "y", "Custom", identifier="old"), "0.80"),
        ("0.90.0", True, operator("RESHAPE", "x", "y", "Reshape", new_shape=[1]), "0.80"),
        ("0.90.0", True, operator("RESHAPE", "x x", "y"), "0.90"),
        ("0.100.0", True, operator("PAD", "x x", "y", "Pad", pad_const_int=1), "0.90"),
        ("0.100.0", True, operator("COS", "x", "y"), "1.0-rc"),
        ("1.0.0", True, operator("PAD", "x x", "y", "Pad", pad_const=[0]), "1.0-rc"),
        ("1.0.0", True, ABS, "1.0"),
        ("1.0.7", False, ABS, "1.0"),
        ("1.1.0", True, ABS, "1.1"),
    ],
)
def test_drafts_and_patch_releases(number, draft, node, version):
    assert str(tosa.read(as_text(file_of(number, node, draft=draft))).version) == version


@pytest.mark.parametrize(
    ("version", "node"),
    [
        ("1.0-rc", operator("ADD", "x x", "y")),
        ("1.0-rc", operator("CLAMP", "x", "y", "Clamp", min_val=[0], max_val=[1])),
        ("1.0", operator("TANH", "x", "y", "Tanh")),
        ("1.0", operator("ADD", "x x", "y", "Add")),
        ("1.0", operator("SUB", "x x", "y")),
    ],
)
def test_the_candidate_and_1_0_share_a_number_but_not_their_codes(version, node):
    graph = tosa.read(as_binary(file_of("1.0.0", node, draft=True), version))
    assert (str(graph.version), graph.main.nodes[0].op) == (version, node["op"])


@pytest.mark.parametrize("number", ["1.2.0", "2.0.0", "0.22.0"])
def test_an_unknown_version_is_refused_by_name(number):
    fields = file_of("1.0.0", ABS) | {"version": document(number)["version"]}
    for data in (as_binary(fields, "1.0"), as_text(fields | {"unheard_of": 1})):
        with pytest.raises(UnusableError, match=f"TOSA {number} is"):
            tosa.read(data)


def test_an_unknown_feature_is_refused():
    fields = file_of("1.1.0", ABS) | {"compatibility": {"features": 1 << 9}}
    with pytest.raises(UnusableError, match="0x200"):
        tosa.read(as_binary(fields, "1.1"))


def test_the_users_word_cannot_contradict_the_file():
    with pytest.raises(UnusableError, match=r"states that it is TOSA 0\.70\.0, not 0\.40"):
        tosa.read(as_text(file_of("0.70.0", ABS)), version=Version.V0_40)
