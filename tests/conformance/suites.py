"""Small suites, and a system under test that does what each test's name tells it to."""

import json
import shlex
import sys
import time
from pathlib import Path

import numpy as np

import tosakit
from tests.support.graphs import case, fed
from tosakit.formats import tosa

DEVICE = Path(__file__).with_name("device.py")


def write_test(folder, built=None, stored=True, **fields):
    """A test of a graph with its inputs, by default the sum of two small int32 matrices."""
    values = np.arange(12).reshape(3, 4)
    built = built or case("ADD", [fed("int32", values), fed("int32", 10 * values)], "int32")
    folder.mkdir(parents=True)
    tosa.write(built.graph, folder / "test.tosa")
    outputs = built.graph.main.outputs
    descriptor = {
        "tosa_file": "test.tosa",
        "ifm_name": list(built.inputs),
        "ifm_file": [f"{name}.npy" for name in built.inputs],
        "ofm_name": outputs,
        "ofm_file": [f"{name}.npy" for name in outputs],
        "expected_failure": False,
    } | fields
    for name, array in built.inputs.items():
        np.save(folder / f"{name}.npy", array)
    if stored and not descriptor["expected_failure"]:
        descriptor["expected_result_file"] = [f"expected-{name}.npy" for name in outputs]
        results = tosakit.Session(built.graph, engine="reference").run(built.inputs)
        for name, array in results.items():
            np.save(folder / f"expected-{name}.npy", array)
    (folder / "desc.json").write_text(json.dumps(descriptor))
    return folder


def write_negative_test(folder):
    mismatched = case("ADD", ["int32[2]", "int32[3]"], "int32[3]")
    return write_test(folder, mismatched, expected_failure=True, expected_failure_desc="sizes")


def device(notes):
    """The command of the system under test, which leaves notes of its runs in a folder."""
    notes.mkdir(exist_ok=True)
    return shlex.join([sys.executable, "-S", str(DEVICE), "{desc}", "{out}", str(notes)])


def records(report):
    """The entries of a JSON report, by the tests' own names."""
    return {Path(each["test"]).name: each for each in json.loads(report.read_text())["tests"]}


def outcomes(report):
    return {name: each["outcome"] for name, each in records(report).items()}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def pids(notes):
    return [int(word) for path in notes.glob("*.pids") for word in path.read_text().split()]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
