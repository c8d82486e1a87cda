"""`diff --peer`, on the real peers."""

import os
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import QuantType

from tests.onnx.models import oracle, quantize
from tests.support.onnx_network import classifier, images
from tosakit.mismatch.peers import onnx_heads

SPOILED = "b1_relu_QuantizeLinear_Output"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(classifier(), folder / "float.onnx")
    options = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
    quantize(folder / "float.onnx", folder / "uint8.onnx", images(8), **options)
    np.save(folder / "x.npy", images(1)[0]["x"])
    return folder


def spoil_for_the_peer(monkeypatch, when=lambda outputs: True):
    """One channel of a bias, in each model that the peer is given. Returns those models."""
    head, given = onnx_heads.head, []

    def spoiled(importer, path, outputs):
        model = onnx.load_from_string(head(importer, path, outputs))
        (bias,) = (x for x in model.graph.initializer if x.name == "b1_b_quantized")
        values = numpy_helper.to_array(bias).copy()
        values[5] += 30_000 * when(outputs)
        bias.CopyFrom(numpy_helper.from_array(values, bias.name))
        given.append(model)
        return model.SerializeToString()

    monkeypatch.setattr(onnx_heads, "head", spoiled)
    return given


def test_a_wrong_layer_is_named_in_the_source_s_terms(diff, models, monkeypatch):
    given = spoil_for_the_peer(monkeypatch)
    report = diff(models / "uint8.onnx", "-i", models / "x.npy", "--peer", "onnxruntime")
    found = report["tensors"][SPOILED]
    assert (report["first"], found["type"]) == (SPOILED, "uint8[1,12,12,12]")
    assert found["patterns"][0]["summary"] == "only channel 5 of axis 1 is wrong"
    (theirs,) = oracle(given[-1], optimise=True).run([SPOILED], images(1)[0])
    assert all(x["actual"] == str(theirs[tuple(x["index"])]) for x in found["worst"])
    assert set(report["tensors"]) <= {x for node in given[0].graph.node for x in node.output}


def test_a_peer_that_changes_when_it_is_watched_is_bisected(diff, models, monkeypatch):
    given = spoil_for_the_peer(monkeypatch, lambda outputs: len(outputs) <= 3)
    report = diff(models / "uint8.onnx", "--peer", "onnxruntime")
    assert report["first"] == SPOILED and report["tensors"][SPOILED]["span"] == [SPOILED]
    assert len(given) <= 6 and len(given[-1].graph.node) < len(given[0].graph.node)


def test_external_data_and_text_reach_onnxruntime(diff, tmp_path):
    onnx.save(classifier(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    onnx.save(classifier(), tmp_path / "m.textproto")
    for name in ("m.onnx", "m.textproto"):
        assert diff(tmp_path / name, "--peer", "onnxruntime")["passed"]


@pytest.mark.parametrize(("peer", "module"), [("arm", "tosa_tools"), ("iree", "iree.compiler")])
def test_peers_of_tosa_take_any_format(diff, models, network, peer, module):
    pytest.importorskip(module)
    for path, inner in ((models / "uint8.onnx", SPOILED), (network, "conv2")):
        report = diff(path, "--peer", peer)
        assert report["passed"] and inner in report["tensors"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("import os; os.kill(os.getpid(), 9)", "crash: killed by SIGKILL"),
        ("import time; time.sleep(60)", "timeout: stopped at the time limit"),
        ("raise RuntimeError('no such kernel')", "no such kernel"),
    ],
)
def test_a_peer_that_dies_hangs_or_refuses_is_reported(diff, tmp_path, monkeypatch, fault, words):
    (tmp_path / "onnxruntime.py").write_text(fault)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), os.pathsep)
    model = tmp_path / "m.onnxtxt"
    model.write_text('<opset_import: ["" : 21]> g (float[2] x) => (float[2] y) { y = Relu(x) }')
    seconds = 0.5 if "sleep" in fault else 60
    report = diff(model, "--peer", "onnxruntime", "--timeout", seconds)
    assert report["first"] == "y" and words in report["tensors"]["y"]["message"]


def test_a_missing_or_unsuitable_peer_is_explained(cli, models, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    missing = cli("diff", models / "float.onnx", "--peer", "onnxruntime")
    assert (missing.status, "pip install onnxruntime" in missing.err) == (3, True)
    unsuitable = cli("diff", models / "float.onnx", "--peer", "micro")
    assert (unsuitable.status, "onnxruntime, arm, iree" in unsuitable.err) == (3, True)
