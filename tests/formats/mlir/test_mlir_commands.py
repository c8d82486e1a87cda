"""The commands that write MLIR."""

import numpy as np
import pytest

import tosakit
from tests.formats.mlir.test_old_forms import CASES
from tests.formats.mlir.test_reader import CONVERTED, load
from tests.support import llvm


def test_convert_says_old_forms_as_llvm_now_takes_them(cli, arm_tools, tmp_path):
    old, new, binary = (tmp_path / name for name in ("old.mlir", "new.mlir", "new.tosa"))
    old.write_text(CASES["rescale"][0])
    assert cli("convert", old, new).out.endswith("TOSA 1.0\n")
    assert llvm.translate("--serialize", new, binary) is None
    x = np.uint8([200, 0])
    for path in (new, binary):
        assert tosakit.Session(tosakit.load(path)).run([x])["result0"].tolist() == [37, -63]
    assert tosakit.load(new).inputs == tosakit.load(old).inputs


@pytest.mark.parametrize("name", ["tflite_kws_int8", "tflite_mobilenet_v1_025_uint8"])
def test_a_model_keeps_its_ports_and_results(cli, shared_data, tmp_path, name):
    folder = shared_data / "networks" / name
    assert cli("convert", folder / "model.tflite", tmp_path / "m.mlir").status == 0
    model, written = tosakit.load(folder / "model.tflite"), tosakit.load(tmp_path / "m.mlir")
    for mine, its in zip(*((*x.inputs, *x.outputs) for x in (written, model)), strict=True):
        fields = ("name", "dtype", "scale", "zero_point")
        assert [getattr(mine, each) for each in fields] == [getattr(its, each) for each in fields]
    inputs = [np.load(folder / "input_0.npy").view(model.inputs[0].dtype)]
    assert llvm.results(written, inputs) == llvm.results(model, inputs)


def test_extract_writes_one_file_with_its_data(cli, tmp_path):
    whole, part = tmp_path / "whole.mlir", tmp_path / "part.mlir"
    whole.write_text(CONVERTED)
    np.save(tmp_path / "x.npy", np.uint8([[200, 3]]))
    options = ("-i", tmp_path / "x.npy", "--from", "0", "--to", "1")
    assert cli("extract", whole, *options, "-o", part).status == 0
    assert [node.op for node in tosakit.load(part).graph.main.nodes] == ["REVERSE"]
    assert part.read_text().splitlines()[-2:] == [
        '// input "0": dense<[[72, -125]]> : tensor<1x2xi8>',
        '// expected "1": dense<[[-125, 72]]> : tensor<1x2xi8>',
    ]
    assert cli("extract", whole, *options, "-o", whole).status == 3
    assert whole.read_text() == CONVERTED


def test_shrink_writes_one_file(cli, tmp_path):
    tosakit.save(load(CONVERTED, shapes={"image:0": (1, 2)}), tmp_path / "g.tosa")
    options = ("--random-inputs", 0, "--sut", "false", "-o", tmp_path / "small.mlir")
    assert cli("shrink", tmp_path / "g.tosa", *options).status == 0
    nodes = tosakit.load(tmp_path / "small.mlir").graph.main.nodes
    assert len([node for node in nodes if node.op != "CONST"]) == 1
