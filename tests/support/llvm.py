"""LLVM's tools as oracles for MLIR, and the graphs to try them on."""

import shutil
import subprocess

import pytest

import tosakit
from tests.support import arm
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import find_tests, load_descriptor

SEPARATOR = "\n// -----\n"
STRIDES = [101, pytest.param(1, marks=pytest.mark.slow)]
"""A sample of a corpus by default, and all of it with `-m slow`."""


def positive_tests(folder, stride):
    """Every `stride`-th test that is valid, with its graph and its inputs."""
    for path in find_tests(folder)[::stride]:
        test = load_descriptor(path)
        if not test.expected_failure:
            graph = tosakit.load(test.graph_path)
            yield test, graph, Case(test, graph).inputs()


def results(graph, inputs):
    """The outputs in order, in a form that compares bit for bit."""
    outputs = tosakit.Session(graph, engine="reference").run(inputs)
    return [(name, each.dtype, each.shape, each.tobytes()) for name, each in outputs.items()]


def reprinted(texts, scratch, *options, tool="tosa-opt"):
    """Each text as the tool prints it, from one call."""
    source = scratch / "all.mlir"
    source.write_text(SEPARATOR.join(texts))
    arguments = ["--split-input-file", *options, source]
    if tool == "tosa-opt":
        done = arm.run(tool, *arguments)
    elif shutil.which(tool):
        done = subprocess.run([tool, *arguments], capture_output=True, text=True)
    else:
        pytest.skip(f"{tool} is not on the PATH")
    assert done.returncode == 0, done.stderr[:2000]
    printed = done.stdout.split(SEPARATOR)
    assert len(printed) == len(texts)
    return printed


def translate(direction, source, target):
    """What `tosa-translate` says if it fails to `--serialize` or `--deserialize`."""
    names = ["--retain-graph-input-output-names"] * (direction == "--serialize")
    done = arm.run("tosa-translate", direction, *names, source, "-o", target)
    return (done.stderr + done.stdout)[:300] or "it failed" if done.returncode else None
