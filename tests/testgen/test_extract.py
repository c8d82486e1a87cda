"""`tosakit extract`."""

import errno
from dataclasses import replace

import numpy as np
import pytest

import tosakit
from tests.support.graphs import case, fed, running_total
from tests.support.small_network import small_network
from tosakit.conformance.case import Case
from tosakit.testgen.cutting import example_of, extract
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.testgen.storing import SingleTestFolder, write_files
from tosakit.versions import Stamp, Version


@pytest.fixture
def network(tmp_path):
    write_files(GeneratedTest.solved(small_network()), tmp_path / "network")
    return tmp_path / "network"


def every_tensor(graph, inputs):
    return tosakit.Session(graph, engine="reference", intermediates=True).run(inputs)


def assert_holds_real_data(folder, whole):
    test = Case.open(folder)
    stored = {
        name: test.stored_result(name, test.graph.main.tensors[name].type)
        for name in test.graph.main.outputs
    }
    for name, array in (test.inputs() | stored).items():
        assert array.tobytes() == whole[name].tobytes()
    return test.graph.main


@pytest.mark.parametrize(
    ("options", "inputs", "operators"),
    [
        ("--from relu1 --to scaled2", ("relu1",), ["CONV2D", "RESCALE"]),
        ("--from weight2 --to conv2", ("relu1", "weight2"), ["CONV2D"]),
        ("--to scaled1", ("x",), ["CONV2D", "RESCALE"]),
        ("--from scaled2", ("scaled2", "scaled1"), ["CLAMP", "CONCAT"]),
        ("--from conv1 --to relu1 --to scaled1", ("conv1",), ["RESCALE", "CLAMP"]),
    ],
)
def test_a_part_is_a_test_with_the_data_of_the_whole(
    cli, network, tmp_path, options, inputs, operators
):
    assert cli("extract", network, *options.split(), "-o", tmp_path / "part").status == 0
    example = small_network()
    main = assert_holds_real_data(tmp_path / "part", every_tensor(example.graph, example.inputs))
    assert main.inputs == inputs
    assert [node.op for node in main.nodes if node.inputs] == operators


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("--to scaled", "did you mean 'scaled2'?"),
        ("--from relu2 --to conv1", "'relu2' does not lead to 'conv1'"),
        ("--to x", "no operator lies before 'x'"),
    ],
)
def test_wrong_ends_are_errors(cli, network, tmp_path, options, says):
    outcome = cli("extract", network, *options.split(), "-o", tmp_path / "part")
    assert outcome.status == 3 and says in outcome.err
    assert not (tmp_path / "part").exists()


def test_it_does_not_write_over_another_test(cli, network):
    outcome = cli("extract", network, "--to", "conv1", "-o", network)
    assert outcome.status == 3 and "not empty" in outcome.err


def test_a_full_disk_keeps_the_test_that_was_there(tmp_path, monkeypatch):
    folder, whole = SingleTestFolder(tmp_path), small_network()
    folder.store(GeneratedTest.solved(extract(whole, ["scaled2"], ["y"])))
    folder.store(GeneratedTest.solved(whole))
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert before.keys() == {"desc.json", "test.tosa", "input-0.npy", "expected-y.npy"}

    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tosakit.testgen.storing.write_tensor", refuse)
    with pytest.raises(OSError):
        folder.store(GeneratedTest.solved(extract(whole, [], ["conv1"])))
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_inputs_are_stored_as_the_new_files_version_wants_them(tmp_path):
    graph, inputs = case("IDENTITY", [fed("int8", [1])], "int8", version=Version.V0_80)
    old = replace(graph, stamp=Stamp(0, 80, 0))  # whose tools kept an int8 in an int32
    write_files(GeneratedTest.solved(example_of(old, inputs)), tmp_path)
    assert tosakit.load(tmp_path / "test.tosa").graph.stamp[:3] == (0, 80, 1)
    assert np.load(tmp_path / "input-0.npy").dtype == np.int8


def test_what_is_read_from_a_variable_becomes_an_input():
    part = extract(example_of(running_total(), {"x": np.float32([2])}), [], ["sum"])
    assert not part.graph.variables
    assert sorted(x.item() for x in part.inputs.values()) == [2, 10]


def test_a_graph_of_an_old_version_gives_a_test_of_1_0(cli, corpus_0x, tmp_path):
    folder = next(
        each for each in sorted(corpus_0x.glob("v0.40/*/conv2d*i8xi8*")) if "ERR" not in each.name
    )
    assert cli("extract", folder, "-o", tmp_path / "part").status == 0
    old = Case.open(folder)
    assert_holds_real_data(tmp_path / "part", every_tensor(old.graph, old.inputs()))
    assert str(Case.open(tmp_path / "part").graph.version) == "1.0"
