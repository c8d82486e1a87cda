"""The forms that dumps take. One that cannot be used is never agreement."""

import json

import numpy as np
import pytest

import tosakit
from tests.support.graphs import case, fed
from tests.support.small_network import small_network
from tosakit.numerics.dtypes import DType
from tosakit.testgen.cutting import values_of
from tosakit.transform.builder import Builder

VALUES = values_of(small_network())
NCHW = (0, 3, 1, 2)


@pytest.fixture
def dumps(tmp_path):
    (tmp_path / "dumps").mkdir()
    np.save(tmp_path / "dumps" / "y.npy", VALUES["y"])
    return tmp_path / "dumps"


def write(path, content):
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        np.save(path, content)


@pytest.mark.parametrize(
    ("file", "convert"),
    [
        ("relu1.bin", np.ndarray.tobytes),
        ("relu1.raw", np.ndarray.tobytes),
        ("relu1.npy", np.ravel),
        ("relu1.npy", np.squeeze),
        ("relu1.npy", lambda x: x.astype(">i4")),
        ("relu1.npy", lambda x: x.view(np.uint8)),
        ("relu1.npy", np.asfortranarray),
        ("relu1.json", lambda x: json.dumps({"type": "int8", "data": x.tolist()}).encode()),
    ],
)
def test_a_dump_is_read_in_any_container(diff, network, dumps, file, convert):
    for error, first in ((0, None), (1, "relu1")):
        write(dumps / file, convert(VALUES["relu1"] ^ np.int8(error)))
        report = diff(network, "--against", dumps)
        assert report["first"] == first and report["unknown"] == []


def test_raw_int4_may_be_packed(diff, tmp_path):
    subject = case("IDENTITY", [fed("int4", [1, -2, 3, -4])], "int4")
    tosakit.save(subject.graph, tmp_path / "model.tosa")
    (tmp_path / "input-0.bin").write_bytes(bytes([1, 0xFE, 3, 0xFC]))
    for content, causes in (([0xE1, 0xC3], []), ([0x1E, 0x3C], ["swapped-nibbles"])):
        (tmp_path / "result-0.bin").write_bytes(bytes(content))
        report = diff(tmp_path / "model.tosa", "--against", tmp_path)
        assert [each["id"] for each in report["causes"]] == causes
        assert report["passed"] == (not causes)


@pytest.mark.parametrize(
    ("file", "content", "says"),
    [
        (
            "relu1.bin",
            VALUES["relu1"].tobytes()[:-1],
            "it has 255 bytes, but int8[1,8,8,4] takes 256",
        ),
        ("relu1.bin", VALUES["relu1"].tobytes() * 2, "it has 512 bytes"),
        ("relu1.bin", b"", "it has 0 bytes"),
        ("relu1.npy", VALUES["relu1"][:, :7], "it has 224 elements, as [1,7,8,4]"),
        ("relu1.npy", VALUES["relu1"].reshape(1, 4, 16, 4), "its shape is [1,4,16,4]"),
        ("relu1.npy", VALUES["relu1"].astype(np.float32), "holds float32"),
        ("relu1.npy", VALUES["relu1"].astype(np.int32) + 256, "int8 runs from -128 to 127"),
        ("relu1.npy", b"\x93NUMPY\x01", "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_size_or_type_is_reported(diff, network, dumps, file, content, says):
    write(dumps / file, content)
    report = diff(network, "--against", dumps)
    assert not report["passed"] and report["first"] == "relu1"
    assert report["tensors"]["relu1"]["status"] == "unusable"
    assert says in report["tensors"]["relu1"]["message"]


@pytest.mark.parametrize("file", ["relu1.npy", "relu1.bin"])
def test_a_dump_in_nchw_is_recognised_and_a_mapping_mends_it(diff, network, dumps, file):
    nchw = VALUES["relu1"].transpose(NCHW)
    write(dumps / file, nchw if file.endswith("npy") else nchw.tobytes())
    (cause,) = diff(network, "--against", dumps)["causes"]
    assert cause["id"] == "swapped-layout" and "NCHW for NHWC" in cause["summary"]
    mapping = {"version": 1, "tensors": {"relu1": {"file": file, "axes": NCHW}}}
    (dumps / "map.json").write_text(json.dumps(mapping))
    report = diff(network, "--against", dumps, "--map", dumps / "map.json")
    assert report["passed"] and "relu1" in report["tensors"]


def test_an_unknown_name_fails_unless_it_is_to_be_ignored(cli, diff, network, dumps):
    np.save(dumps / "relu_1.npy", VALUES["relu1"])
    (dumps / "notes.txt").write_text("not a tensor")
    report = diff(network, "--against", dumps)
    assert not report["passed"] and report["first"] is None
    assert report["unknown"] == [
        "relu_1.npy: the graph has no tensor 'relu_1'; did you mean 'relu1'?"
    ]
    assert "1 unknown" in cli("diff", network, "--against", dumps).out
    assert diff(network, "--against", dumps, "--ignore-unknown")["passed"]


def test_a_json_tensor_with_an_unknown_name_is_not_passed_over(diff, network, dumps):
    (dumps / "other.json").write_text('{"type": "int8", "data": [1]}')
    (dumps / "settings.json").write_text('{"clock": 800}')
    report = diff(network, "--against", dumps)
    assert report["unknown"] == ["other.json: the graph has no tensor 'other'"]


def test_a_tensors_file_of_another_kind_is_mentioned(diff, network, dumps):
    (dumps / "relu1.csv").write_text("1,2,3")
    assert "'relu1.csv' is not read" in diff(network, "--against", dumps)["notes"][0]


@pytest.mark.parametrize("file", ["_net_层.1_0.npy", "net/层.1:0.npy"])
def test_a_name_with_slashes_may_lead_into_subfolders(diff, tmp_path, file):
    builder, dumps = Builder(), tmp_path / "my dumps"
    inner = builder.add("ABS", [builder.input(DType.INT32, [1], "x")], name="/net/层.1:0")
    tosakit.save(builder.graph([builder.add("ABS", [inner], name="y")]), tmp_path / "model.tosa")
    (dumps / "net").mkdir(parents=True)
    for name, value in (("x.npy", -1), (file, -1), ("y.npy", 1)):
        np.save(dumps / name, np.int32([value]))
    assert diff(tmp_path / "model.tosa", "--against", dumps)["first"] == "/net/层.1:0"


def test_a_second_file_for_one_tensor_is_not_passed_over(diff, network, dumps):
    (dumps / "y.bin").write_bytes(bytes(VALUES["y"].size))
    assert diff(network, "--against", dumps)["unknown"] == ["y.bin: another file holds this tensor"]


@pytest.mark.parametrize("names", [(), ("other",), ("x", "weight1")])
def test_no_match_is_an_error(cli, network, tmp_path, names):
    (tmp_path / "dumps").mkdir()
    for name in names:
        np.save(tmp_path / "dumps" / f"{name}.npy", VALUES.get(name, 0))
    outcome = cli("diff", network, "--against", tmp_path / "dumps", "--ignore-unknown", "--json")
    assert (outcome.status, outcome.out) == (3, "") and "no dump matches" in outcome.err


def test_an_output_that_is_not_dumped_is_mentioned(diff, network, tmp_path):
    np.savez(tmp_path / "dumps.npz", relu1=VALUES["relu1"])
    assert diff(network, "--against", tmp_path / "dumps.npz")["notes"] == [
        "there is no dump of the output 'y'"
    ]


def test_a_tests_own_result_files_are_dumps(cli, diff, network, tmp_path):
    cli("run", network, "-o", tmp_path / "out")
    assert list(diff(network, "--against", tmp_path / "out")["tensors"]) == ["y"]


@pytest.mark.parametrize(
    ("mapping", "status", "says"),
    [
        ({"relu1": "a.npy"}, 0, "2 compared: 2 agree"),
        ({"relu2": "a.npy"}, 1, "first wrong tensor: relu2"),
        ({"relu9": "a.npy"}, 1, "in the mapping: the graph has no tensor 'relu9'"),
        ({"relu1": "absent.npy"}, 1, "cannot read"),
        ({"relu1": {"file": "a.npy", "axes": [0, 1]}}, 1, "do not suit"),
        ({"relu1": {"name": "a.npy"}}, 3, "must be a file name"),
        ({"version": 2, "tensors": {}}, 3, "its version is 2"),
        (["a.npy"], 3, "a mapping is an object"),
    ],
)
def test_mappings(cli, network, dumps, tmp_path, mapping, status, says):
    np.save(dumps / "a.npy", VALUES["relu1"])
    (tmp_path / "map.json").write_text(json.dumps(mapping))
    outcome = cli("diff", network, "--against", dumps, "--map", tmp_path / "map.json")
    assert outcome.status == status and says in outcome.out + outcome.err


def test_a_mapped_name_that_is_unknown_fails_even_if_stray_files_are_ignored(diff, network, dumps):
    (dumps / "map.json").write_text('{"relu9": "y.npy", "y": "y.npy"}')
    assert not diff(network, "--against", dumps, "--map", dumps / "map.json", "--ignore-unknown")[
        "passed"
    ]


@pytest.mark.parametrize(
    "options", [(), ("--against", "absent"), ("--against", ".", "--sut", "true")]
)
def test_there_must_be_one_other_side(cli, network, options):
    assert cli("diff", network, *options).status == 3
