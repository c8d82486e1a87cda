"""Piper and Kokoro agree with onnxruntime about as far as that agrees with itself."""

import logging
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import tosakit
from tests.onnx.models import load, oracle
from tests.onnx.speech_models import FILES, distance, download, kokoro_inputs, piper_inputs
from tests.support.corpora import KEPT_VARIABLE

pytestmark = pytest.mark.slow

SLACK = 4
"""Both of onnxruntime's runs share most kernels, and so most of their rounding."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = Path(os.environ.get(KEPT_VARIABLE) or tmp_path_factory.mktemp("models"), "onnx-models")
    if not all((home / name).exists() for name in FILES):
        pytest.importorskip("huggingface_hub")
    return home


def assert_as_close_as_the_peer(model, session, calls, caplog):
    """Over all the calls, which must be lowered and planned once, with nothing left to NumPy."""
    peers = oracle(model), oracle(model, optimise=True)
    ours, its_own = [], []
    for inputs in calls:
        with caplog.at_level(logging.INFO, "tosakit"):
            results = session.run(inputs).values()
        plain, optimised = (peer.run(None, inputs) for peer in peers)
        ours.append(list(map(distance, results, plain)))
        its_own.append(list(map(distance, optimised, plain)))
    assert not caplog.records
    assert (np.max(ours, 0) <= SLACK * np.max(its_own, 0)).all(), (ours, its_own)


def test_piper(folder, caplog):
    path = download("piper", folder)
    session = tosakit.Session(tosakit.load(path))
    assert_as_close_as_the_peer(path, session, map(piper_inputs, (41, 51, 61)), caplog)


def test_kokoro_on_each_side_of_its_stft(folder, caplog):
    """It takes the phase of bins that hold only rounding noise, so both are given one spectrum."""
    model = onnx.load(download("kokoro", folder))
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    spectrum = onnx.helper.make_tensor_value_info(stft.output[0], onnx.TensorProto.FLOAT, None)
    model.graph.output.append(spectrum)
    peer, calls = oracle(model), [kokoro_inputs(length) for length in (18, 21)]
    calls = [x | {spectrum.name: peer.run([spectrum.name], x)[0]} for x in calls]
    model.graph.input.append(spectrum)
    stft.output[0] = model.graph.output[-1].name = "own spectrum"
    assert_as_close_as_the_peer(model, tosakit.Session(load(model)), calls, caplog)
