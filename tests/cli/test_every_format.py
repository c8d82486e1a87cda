"""Every command that takes a GRAPH takes every format."""

import json
import shlex
import sys
from pathlib import Path

import click
import numpy as np
import onnx
import pytest

import tosakit
from tests.executorch.test_programs import quantised
from tests.onnx.models import written
from tests.support.tflite_models import ModelBuilder
from tosakit.cli.main import tosakit as commands


def built(path):
    b = tosakit.GraphBuilder(version="1.0")
    tosakit.save(b.finish({"y": b.exp(b.abs(b.input("x", (2, 3), "fp32")))}), path)


def onnx_model(path):
    text = """g (uint8[2,3] x) => (float[2,3] y, uint8[2,3] flipped, int64[2,1] best) {
        flipped = BitwiseNot (x)  real = Cast <to = 1> (x)  y = Sqrt (real)
        best = ArgMax <axis = 1> (y) }"""
    onnx.save(written(text), path)


def tflite_model(path):
    model = ModelBuilder()
    x, codes = model.input("float32", [2, 3]), model.output("uint8", [2, 3], 0.01, 128)
    model.operator("QUANTIZE", [x], [codes])
    model.operator("DEQUANTIZE", [codes], [model.output("float32", [2, 3])])
    path.write_bytes(model.bytes())


WRITERS = {
    "tosa": built,
    "mlir": built,
    "onnx": onnx_model,
    "tflite": tflite_model,
    "pte": lambda path: path.write_bytes(quantised()),
}
CRASHING = shlex.join([sys.executable, "-S", "-c", "raise SystemExit(9)", "{desc}", "{out}"])
USES = {
    "run": ("run G -i x.npy -o again --dump vectors --format hex", "float32[2,3]"),
    "run --data": ("run G --data set.npy -o rows", "float32[2,2,3]"),
    "check": ("check G", "valid TOSA"),
    "info": ("info G --operators", "operators"),
    "view": ("view G -o view.json", '"nodes"'),
    "convert": ("convert G converted.tosa", "converted.tosa: TOSA"),
    "convert to MLIR": ("convert G converted.mlir", "converted.mlir: TOSA"),
    "verify": ("verify G out -i x.npy", ": pass"),
    "bench": ("bench G -i x.npy --seconds 0", "whole graph"),
    "diff": ("diff G -i x.npy --against dump", "agree"),
    "compare": ("compare G G -i x.npy --json", '"passed": true'),
    "extract": ("extract G -i x.npy -o part", "part"),
    "shrink": (f"shrink G -i x.npy --sut {shlex.quote(CRASHING)} --budget 0.2 -o small", "small"),
}


@pytest.fixture(params=WRITERS)
def graph_file(request, cli, tmp_path, monkeypatch):
    """In the current folder, with an input, a data set, and the outputs and tensors of a run."""
    monkeypatch.chdir(tmp_path)
    path = tmp_path / f"model.{request.param}"
    WRITERS[request.param](path)
    (port,) = tosakit.load(path).inputs
    x = np.array([[0, 1, 200], [3, 0.25, 1]]).astype(port.dtype)
    np.save("x.npy", x)
    np.save("set.npy", [x, x[::-1]])
    assert cli("run", path, "-i", "x.npy", "-o", "out", "--dump", "dump").status == 0
    return path


@pytest.mark.parametrize(("line", "says"), USES.values(), ids=USES)
def test_a_command_takes_the_format(cli, graph_file, line, says):
    outcome = cli(*(graph_file if word == "G" else word for word in shlex.split(line)))
    assert outcome.status == 0, outcome
    assert says in (Path("view.json").read_text() if "view" in line else outcome.out)


def test_verify_fails_each_output_that_is_wrong(cli, graph_file, tmp_path):
    for path in (tmp_path / "out").iterdir():
        right = np.load(path)
        np.save(path, right ^ 1 if right.dtype.kind in "iu" else right + 0.5)
    outcome = cli("verify", graph_file, "out", "-i", "x.npy", "--json")
    assert outcome.status == 1
    passed = [each["passed"] for each in json.loads(outcome.out)["outputs"]]
    assert passed == [False] * len(tosakit.load(graph_file).outputs)


def test_no_command_with_a_graph_is_left_out():
    context = click.Context(commands)
    names = commands.list_commands(context)
    reading = {
        x for x in names if any(p.name == "shapes" for p in commands.get_command(context, x).params)
    }
    assert reading == {line.split()[0] for line, _ in USES.values()}
