"""`graph.operators`, `print(graph)`, the notebook display and `info --operators`."""

import json
from dataclasses import FrozenInstanceError, replace
from xml.etree import ElementTree

import numpy as np
import pytest

import tosakit
from tests.support.corpora import ROOT
from tosakit.runtime.model import TosaModel

MARKUP = "<img src=x onerror=alert(1)>\x1b&"
WEIGHT = np.arange(54).reshape(2, 3, 3, 3) % 7


def layer(name="x"):
    b = tosakit.GraphBuilder()
    acc = b.conv2d(b.input(name, (1, 8, 8, 3), "int8"), b.const(WEIGHT, "int4"), name=f"{name}2")
    return b.finish({"y": b.rescale(acc, 0.5)})


def test_operators_show_constants_as_arrays():
    convolution, rescale = layer().operators
    assert (convolution.op, convolution.block, rescale.op) == ("CONV2D", "main", "RESCALE")
    x, weight, *_ = convolution.inputs
    assert (x.name, x.shape, x.dtype, x.value) == ("x", (1, 8, 8, 3), np.int8, None)
    assert np.array_equal(weight.value, WEIGHT)
    assert convolution.outputs == rescale.inputs[:1]
    assert (convolution.attributes["stride"], convolution.attributes["acc_type"]) == (
        (1, 1),
        "int32",
    )


def test_operators_are_read_only():
    convolution, _ = layer().operators
    with pytest.raises(FrozenInstanceError):
        convolution.op = "ADD"
    with pytest.raises(TypeError):
        convolution.attributes["stride"] = (2, 2)
    with pytest.raises(ValueError, match="read-only"):
        convolution.inputs[1].value[...] = 0


def test_a_broken_graph_can_be_inspected():
    graph = layer().graph
    tensors = {name: tensor for name, tensor in graph.main.tensors.items() if name != "x2"}
    broken = TosaModel(replace(graph, blocks={"main": replace(graph.main, tensors=tensors)}))
    assert broken.operators[0].outputs[0].shape is None
    assert "tosa.conv2d" in str(broken) and "CONV2D" in broken._repr_html_()


def test_print_gives_mlir_without_large_constants():
    text = str(layer())
    assert '"tosa.conv2d"(%x, ' in text and "tensor<1x6x6x2xi32>" in text
    assert "1073741824" in text
    assert text.count("elided") == 1


def test_names_stay_text_in_a_notebook():
    page = layer(MARKUP)._repr_html_().replace("<br>", "<br/>").replace(" open>", ">")
    root = ElementTree.fromstring(page)
    cells = [cell.text for cell in root.iter("td")]
    assert r"<img src=x onerror=alert(1)>\x1b&" in cells and "1,944" in cells
    assert not list(root.iter("img"))


def test_an_imported_model_says_where_each_operator_came_from():
    pytest.importorskip("onnx")
    text = '<ir_version: 8, opset_import: ["" : 17]> g (float[n] x) => (float[n] y) { y = Relu(x) }'
    waiting, fixed = tosakit.load(text.encode()), tosakit.load(text.encode(), shapes={"x": (2,)})
    assert {each.origin.operator for each in fixed.operators} == {"Relu"}
    assert str(waiting) == repr(waiting) and "--shape x=1" in waiting._repr_html_()
    with pytest.raises(tosakit.UnusableError, match="shape"):
        _ = waiting.operators


def test_info_lists_shapes_macs_and_bytes(cli, tmp_path):
    tosakit.save(layer(MARKUP), tmp_path / "layer.tosa")
    facts = json.loads(cli("info", tmp_path / "layer.tosa", "--operators", "--json").out)
    costs = [
        (it["macs"], it["constant_bytes"], it["output_bytes"]) for it in facts["operator_list"]
    ]
    assert costs == [(72 * 27, 27 + 4 + 1 + 1, 72 * 4), (0, 4 + 1 + 4 + 1, 72)]
    table = cli("info", tmp_path / "layer.tosa", "--operators").out
    assert "int8[1,8,8,3] int4[2,3,3,3]" in table and "1,944" in table and "\x1b" not in table


def test_info_lists_no_operators_unless_asked(cli):
    assert "operator_list" not in cli("info", ROOT / "examples" / "edges.json", "--json").out
