import struct

import numpy as np
import pytest

import tosakit
from tests.support.documents import (
    as_binary,
    as_text,
    block,
    clamped_sum,
    content,
    document,
    operator,
    tensor,
)
from tosakit.errors import UnusableError
from tosakit.formats import tosa
from tosakit.numerics.dtypes import DType


def main_block(fields):
    return fields["regions"][0]["blocks"][0]


def only_attrs(number, node, dtype="INT8"):
    fields = document(number, block([node], [tensor(name, [1], dtype) for name in "xy"]))
    text, binary = tosa.read(as_text(fields)), tosa.read(as_binary(fields, number))
    assert binary.main.nodes[0].attrs == text.main.nodes[0].attrs
    return text.main.nodes[0].attrs


def test_old_names_and_zero_points_become_todays_attributes():
    node = operator("NEGATE", "x", "y") | {
        "quant_info_type": "UnaryQuantInfo",
        "quant_info": {"input_zp": -3},
    }
    assert only_attrs("0.23.0", node) == {"input1_zp": -3, "output_zp": 0}
    node = operator("MATMUL", "x x", "y", "MatMul", a_zp=1, accum_dtype="INT32")
    assert only_attrs("0.50.0", node) == {"A_zp": 1, "B_zp": 0, "acc_type": DType.INT32}


def test_leftover_fields_are_dropped():
    node = operator("MAX_POOL2D", "x", "y", "Pool", kernel=[1, 1], input_zp=3)
    assert only_attrs("0.70.0", node) == {"kernel": (1, 1)}
    node = operator("SLICE", "x x x", "y", "Slice", start=[0], size=[1])
    assert only_attrs("0.90.0", node) == {}


@pytest.mark.parametrize(
    ("number", "dtype", "fields", "bounds"),
    [
        ("0.40.0", "FLOAT", {"min_int": 5, "max_fp": 1.5}, (0.0, 1.5)),
        ("0.40.0", "INT8", {"min_int": -5, "max_fp": 1.5}, (-5, 0)),
        ("0.60.0", "FP16", {"min_fp": [0] * 8, "max_fp": [0, 0, 0xC0, 0x3F]}, (0.0, 1.5)),
        ("1.0.0", "FP16", {"min_val": [0] * 8, "max_val": [0, 0x3E]}, (0.0, 1.5)),
        ("1.0.0", "INT16", {"min_val": [0xFE, 0xFF], "max_val": [0, 1]}, (-2, 256)),
    ],
)
def test_clamp_bounds_are_numbers_in_every_version(number, dtype, fields, bounds):
    attrs = only_attrs(number, operator("CLAMP", "x", "y", "Clamp", **fields), dtype)
    assert (attrs["min_val"], attrs["max_val"]) == bounds


def test_constants_of_a_binary_are_views():
    data = as_binary(clamped_sum(), "1.0")
    array = tosa.read(data).main.constant("c")
    assert array.tolist() == [1.5, -2]
    assert np.shares_memory(array, np.frombuffer(data, np.uint8))


FAULTS = {
    "operator": lambda main: main["operators"][1].update(op=200),
    "operand-count": lambda main: main["operators"][1].update(inputs=["x"]),
    "attribute": lambda main: main["operators"][2].update(attribute_type=15, attribute={}),
    "undeclared-tensor": lambda main: main["operators"][1].update(inputs=["x", "nobody"]),
    "declared-twice": lambda main: main["tensors"].append(main["tensors"][0]),
    "tensor-type": lambda main: main["tensors"][0].update(type=99),
    "output-shape": lambda main: main["tensors"][2].update(shape=[3]),
}


@pytest.mark.parametrize("rule", FAULTS)
def test_a_wrong_graph_loads_and_is_then_invalid(rule, tmp_path, cli):
    fields = clamped_sum()
    FAULTS[rule](main_block(fields))
    for data in (as_text(fields), as_binary(fields, "1.0")):
        (tmp_path / "graph").write_bytes(data)
        outcome = cli("check", tmp_path / "graph")
        assert outcome.status == 2
        assert f"[{rule}]" in outcome.out


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda: as_binary(clamped_sum(), "1.0")[:200], "truncated"),
        (lambda: as_text(clamped_sum())[:200], "truncated"),
        (lambda: as_text(clamped_sum()).replace(b'"ADD",', b'"ADD"'), "line 26, column 15"),
        (lambda: as_text(clamped_sum()).replace(b'"ADD"', b'"ADDD"'), "did you mean 'ADD'"),
        (lambda: as_text(clamped_sum()).replace(b'"shape"', b'"shap"'), "tensors[0]"),
        (lambda: as_text(clamped_sum()).replace(b" 192,", b" 256,"), "attribute.max_val[2]"),
        (lambda: with_constant([0] * 7), "fp32[2] takes 8 bytes, but there are 7"),
    ],
    ids=range(7),
)
def test_an_unusable_file_gives_one_message_and_exit_3(damage, words, tmp_path, cli):
    (tmp_path / "graph").write_bytes(damage())
    outcome = cli("run", tmp_path / "graph", "--random-inputs", "0")
    assert outcome.status == 3
    (message,) = outcome.err.splitlines()
    assert message.startswith(str(tmp_path / "graph"))
    assert words in message


def with_constant(data):
    fields = clamped_sum()
    main_block(fields)["tensors"][3]["data"] = data
    return as_binary(fields, "1.0")


def test_a_constant_without_data_loads_for_a_generator_to_fill_but_cannot_run():
    graph = tosa.read(with_constant([]))
    with pytest.raises(UnusableError, match="'c' is too short: there is none"):
        tosakit.Session(graph)


def test_a_flag_of_1_1_in_a_file_of_1_0_is_not_ignored():
    node = operator("CAST", "x", "y", "Cast", input_unsigned=True)
    tensors = [tensor("x", [1], "INT8"), tensor("y", [1], "INT32")]
    graph = tosa.read(as_text(document("1.0.0", block([node], tensors))))
    assert [problem.rule for problem in tosakit.check(graph)] == ["attribute-version"]


def branching(number):
    """The branch `a` is both a block of the first region and a region."""
    tensors = [tensor("x", [], "BOOL"), tensor("y", [], "BOOL")]
    node = operator("COND_IF", "x x", "y", "CondIf", then_branch="a", else_branch="b")
    blocks = [block([operator("IDENTITY", "x", "y")], tensors, name=name) for name in "abc"]
    fields = document(number, *blocks, block([node], tensors))
    negation = block([operator("LOGICAL_NOT", "x", "y")], tensors, name="entry")
    fields["regions"].append({"name": "a", "blocks": [negation]})
    return tosa.read(as_text(fields))


@pytest.mark.parametrize(("number", "op"), [("0.60.0", "IDENTITY"), ("0.70.0", "LOGICAL_NOT")])
def test_regions_come_before_blocks_from_0_70(number, op):
    graph = branching(number)
    assert list(graph.blocks) == ["main", "a", "b"]
    assert graph.blocks["a"].nodes[0].op == op


def test_shared_offsets_cannot_blow_a_file_up():
    """Each of 3000 regions has the same 3000 blocks."""
    count = 3000

    def repeated(vtable_position, start):
        """A vector whose entries all lead to one table, whose second field leads past it."""
        offsets = [4 * (count - number) for number in range(count)]
        table = start + 4 + 4 * count
        return struct.pack(f"<{count + 1}IiI", count, *offsets, table - vtable_position, 4)

    data = struct.pack("<I4s4HiI", 16, b"TOSA", 8, 8, 0, 4, 8, 4)
    for _ in range(3):
        data += repeated(8, len(data))
    with pytest.raises(UnusableError, match="far more than the file holds"):
        tosa.read(data + bytes(4), version=tosakit.versions.Version.V0_70)


def test_text_and_binary_of_the_old_corpus_say_the_same(corpus_0x):
    # Floats up to 0.50 are rounded in the text, and a binary may pass for a later version.
    folders = sorted(corpus_0x.glob("v*/[!_]*/*/"))[::6]
    folders = [each for each in folders if each.parent.name not in ("clamp", "pad", "resize")]
    assert len(folders) > 500
    for folder in folders:
        text = tosa.read((folder / "test.json").read_bytes())
        assert f"v{text.version}" == folder.parts[-3]
        binary = tosa.read((folder / "test.tosa").read_bytes())
        assert content(binary)["blocks"] == content(text)["blocks"], folder


@pytest.mark.parametrize("limit", ["OPERATORS", "RANK", "TEXT_BYTES"])
@pytest.mark.parametrize("number", ["0.40.0", "0.70.0"])
def test_a_file_past_a_limit_is_refused_by_that_limits_name(limit, number, monkeypatch):
    nodes = [operator("ABS", "x", "t"), operator("ABS", "t", "y")]
    fields = document(number, block(nodes, [tensor(name, [1, 1], "INT32") for name in "xty"]))
    forms = [as_text(fields)] + [as_binary(fields, number)] * (limit != "TEXT_BYTES")
    monkeypatch.setenv(f"TOSAKIT_MAX_{limit}", "1")
    for data in forms:
        with pytest.raises(UnusableError, match=f"TOSAKIT_MAX_{limit}"):
            tosa.read(data)
