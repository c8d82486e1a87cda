"""A small network as a test, and `diff` with its report parsed."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.small_network import small_network
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.testgen.storing import write_files


@pytest.fixture
def network(tmp_path):
    write_files(GeneratedTest.solved(small_network()), tmp_path / "network")
    return tmp_path / "network"


@pytest.fixture
def diff(cli):
    """Gives the JSON report, with the tensors by name."""

    def run(*arguments):
        outcome = cli("diff", *arguments, "--json")
        assert outcome.status in (0, 1), outcome.err
        report = json.loads(outcome.out)
        assert report["passed"] == (outcome.status == 0)
        return report | {"tensors": {each["name"]: each for each in report["tensors"]}}

    return run


@pytest.fixture
def npu_command(monkeypatch):
    """Gives the `--sut` of the faulty implementation with these faults."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    words = [sys.executable, "-m", "tests.support.faulty_npu", "{desc}", "{out}"]
    return lambda *faults: shlex.join([*words, *faults])
