"""Past a limit there is a quick, clear refusal, even under a cap on memory and CPU time."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tosakit
from tests.support.corpora import ROOT
from tests.support.graphs import case, const, shape
from tests.validate.breaches import branching, counting
from tosakit.formats import tosa
from tosakit.versions import Version

resource = pytest.importorskip("resource")

EDGES = ROOT / "examples" / "edges.json"
MEMORY_CAP = 2 << 30
CPU_SECONDS_CAP = 30


def capped(*arguments, **variables):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))

    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
    command = [sys.executable, "-m", "tosakit", *map(str, arguments)]
    return subprocess.run(command, env=environment, preexec_fn=cap, capture_output=True, text=True)


def assert_refused(outcome, variable):
    assert outcome.returncode == 3, outcome.stderr
    assert outcome.stderr.count("\n") == 1 and variable in outcome.stderr, outcome.stderr


def saved(tmp_path, graph):
    tosa.write(graph, tmp_path / "graph.tosa")
    return tmp_path / "graph.tosa"


@pytest.mark.parametrize(
    ("start", "size", "variable"),
    [
        (b"\0\0\0\0TOSA", 65 << 30, "TOSAKIT_MAX_FILE_BYTES"),
        (EDGES.read_bytes(), 2 * MEMORY_CAP, "TOSAKIT_MAX_TEXT_BYTES"),
    ],
    ids=["binary", "text"],
)
def test_huge_file(tmp_path, start, size, variable):
    with (tmp_path / "sparse").open("wb") as file:
        file.write(start)
        file.truncate(size)
    assert_refused(capped("info", tmp_path / "sparse"), variable)


def test_endless_stream():
    outcome = capped("info", "/dev/zero", TOSAKIT_MAX_TEXT_BYTES=str(100 << 20))
    assert_refused(outcome, "TOSAKIT_MAX_TEXT_BYTES")


def test_huge_tensor(tmp_path):
    huge = case("TILE", [const("int8", [[1]]), shape(1 << 20, 1 << 20)], "int8")
    path = saved(tmp_path, huge.graph)
    assert capped("check", path).returncode == 0
    assert_refused(capped("run", path), "TOSAKIT_MAX_TENSOR_BYTES")


def test_huge_made_up_input(tmp_path):
    path = saved(tmp_path, case("REDUCE_MAX", ["int8[?,1]"], "int8[1,1]", axis=0).graph)
    outcome = capped("run", path, "--random-inputs", 0, "--shape", f"input-0={1 << 40}x1")
    assert_refused(outcome, "TOSAKIT_MAX_TENSOR_BYTES")


def test_archive_that_swells(tmp_path):
    np.savez_compressed(tmp_path / "bomb.npz", image=np.zeros(1 << 24, np.int8))
    outcome = capped("run", EDGES, "-i", tmp_path / "bomb.npz", TOSAKIT_MAX_TENSOR_BYTES="1000000")
    assert_refused(outcome, "TOSAKIT_MAX_TENSOR_BYTES")


def test_memory_that_runs_out_below_the_limit(tmp_path):
    large = case("TILE", [const("int8", [[1]]), shape(1 << 16, 3 << 14)], "int8")
    outcome = capped("run", saved(tmp_path, large.graph))
    assert_refused(outcome, "not enough memory")


def test_deep_nesting_of_brackets(tmp_path):
    (tmp_path / "deep.json").write_text('{"version": {}, "regions": ' + "[" * 1_000_000)
    assert_refused(capped("check", tmp_path / "deep.json"), "deep")


@pytest.mark.parametrize(
    ("variable", "needed", "graph"),
    [
        ("TOSAKIT_MAX_NESTING", 60, branching(60).graph),
        ("TOSAKIT_MAX_RANK", 7, case("ABS", ["int32[1,1,1,1,1,1,1]"], "int32").graph),
        ("TOSAKIT_MAX_OPERATORS", 3, case("ADD", [const("int32", 1)] * 2, "int32").graph),
        (
            "TOSAKIT_MAX_TENSOR_BYTES",
            400,
            case("TILE", [const("int32", [1]), shape(100)], "int32").graph,
        ),
    ],
)
def test_a_limit_can_be_moved(cli, monkeypatch, tmp_path, variable, needed, graph):
    path = saved(tmp_path, graph)
    monkeypatch.setenv(variable, str(needed - 1))
    refused = cli("run", path, "--random-inputs", 0)
    assert refused.status == 3 and variable in refused.err
    monkeypatch.setenv(variable, str(needed))
    assert cli("run", path, "--random-inputs", 0).status == 0


def test_loop_turns(cli, monkeypatch, tmp_path):
    np.save(tmp_path / "start.npy", 0)
    arguments = ("run", saved(tmp_path, counting(9).graph), "-i", tmp_path / "start.npy")
    monkeypatch.setenv("TOSAKIT_MAX_LOOP_TURNS", "8")
    assert "after 8 turns" in cli(*arguments).err
    assert cli(*arguments, "--loop-limit", 9).out == "end: int32[]  9\n"


def test_a_limit_must_be_a_number(cli, monkeypatch):
    monkeypatch.setenv("TOSAKIT_MAX_FILE_BYTES", "lots")
    outcome = cli("info", EDGES)
    assert outcome.status == 3 and "must be a positive integer" in outcome.err


def test_huge_tensor_that_only_the_upgrade_makes():
    geometry = {"out_pad": [1 << 30, 0], "stride": [1, 1], "dilation": [1, 1]}
    attrs = {"output_shape": [1, 1, 1, 2], "input_zp": 0, "weight_zp": 0, **geometry}
    operands = ["int8[1,1,1,1]", "int8[2,1,1,1]", "int32[2]"]
    cropped = case("TRANSPOSE_CONV2D", operands, "int32", version=Version.V0_23, **attrs)
    with pytest.raises(tosakit.UnusableError, match="TOSAKIT_MAX_TENSOR_BYTES"):
        tosakit.Session(cropped.graph)
