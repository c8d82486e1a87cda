"""TFLite's runtimes as peers, on the networks of MLPerf Tiny."""

import numpy as np
import pytest

import tosakit
from tosakit.mismatch.peers import tflite_heads

FIRST_LAYER = "functional_1/activation/Relu;functional_1/dense/BiasAdd"


@pytest.fixture
def anomaly_detector(shared_data):
    folder = shared_data / "networks" / "tflite_ad01_int8"
    return folder / "model.tflite", "-i", folder / "input_0.npy"


@pytest.mark.parametrize(
    ("peer", "module", "other", "cause"),
    [
        ("litert", "ai_edge_litert", "micro", "single-rounding"),
        ("micro", "tflite_micro", "litert", "double-rounding"),
    ],
)
def test_the_two_references_round_differently(diff, anomaly_detector, peer, module, other, cause):
    pytest.importorskip(module)
    same = diff(*anomaly_detector, "--peer", peer, "--match", peer)
    assert same["passed"] and len(same["tensors"]) == 10
    report = diff(*anomaly_detector, "--peer", peer, "--match", other)
    wrong = [each for each in report["tensors"].values() if each["status"] == "wrong"]
    assert (report["first"], wrong[0]["type"]) == (FIRST_LAYER, "int8[1,128]")
    assert wrong[0]["worst"][0]["index"] == [0, 94]
    assert (report["causes"][0]["id"], report["causes"][0]["reproduces"]) == (cause, len(wrong))


def test_xnnpack_does_not_round_a_convolution_twice(diff, shared_data):
    pytest.importorskip("ai_edge_litert")
    report = diff(
        shared_data / "networks" / "tflite_kws_int8" / "model.tflite", "--peer", "xnnpack"
    )
    assert report["causes"][0]["id"] in ("single-rounding", "float-requantisation")
    assert report["causes"][0]["operator"].endswith("CONV_2D")


def test_a_head_is_a_model_that_ends_at_an_inner_tensor(anomaly_detector):
    model = tosakit.load(anomaly_detector[0])
    head = tosakit.load(tflite_heads.head(model.importer, "", [FIRST_LAYER]))
    assert len(head.importer.model.subgraphs[0].operators) == 1
    inputs = [np.load(anomaly_detector[2])]
    inner = tosakit.Session(model, engine="reference", intermediates=True).run(inputs)
    result = tosakit.Session(head, engine="reference").run(inputs)[FIRST_LAYER]
    np.testing.assert_array_equal(result, inner[f"{FIRST_LAYER}:reshaped"].reshape(1, 128))
