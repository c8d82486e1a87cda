"""The corpus of TFLite models, against the results of both projects' reference kernels."""

import json

import numpy as np
import pytest

import tosakit
from tests.support import arm
from tests.support.corpora import SHARED_DATA, unpacked
from tests.support.tflite_results import assert_same, on_arms_model

pytestmark = pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs ../shared/data")

SHARES = 8
_SAMPLE = (
    "conv_2d-u8io-0 fully_connected-i16-0 softmax-i8-0 real_mnist_lstm_int8 "
    "squeeze_excite_block-floatio-0"
)


def folders(share=0, shares=1):
    return sorted(each for each in unpacked("tflite").iterdir() if each.is_dir())[share::shares]


def arrays(folder, stem):
    count = len(list(folder.glob(f"{stem}_*.npy")))
    return [np.load(folder / f"{stem}_{at}.npy") for at in range(count)]


def check(folder, run):
    peers = json.loads((folder / "peers.json").read_text())
    inputs, expected = arrays(folder, "input"), arrays(folder, "expected")
    for match in ("litert", "micro") if peers["micro"] != "fails" else ("litert",):
        model = tosakit.load(folder / "model.tflite", match=match)
        wanted = arrays(folder, "micro") if match == "micro" else []
        assert_same(run(model, inputs), wanted or expected, f"{folder.name} as {match}")
        assert all("a negative input" in each for each in model.notices), folder.name


def on_engine(engine):
    return lambda model, inputs: tosakit.Session(model, 1, engine).run(inputs).values()


@pytest.mark.parametrize("share", range(SHARES))
def test_the_reference_engine_is_exact(share):
    assert len(folders()) == 443
    for folder in folders(share, SHARES):
        check(folder, on_engine("reference"))


@pytest.mark.parametrize("name", _SAMPLE.split())
def test_the_fast_engine_is_exact_on_a_sample(name):
    check(unpacked("tflite") / name, on_engine("fast"))


@pytest.mark.slow
@pytest.mark.parametrize("share", range(SHARES))
def test_the_fast_engine_is_exact(share):
    for folder in folders(share, SHARES):
        check(folder, on_engine("fast"))


@pytest.mark.slow
@pytest.mark.skipif(not arm.PACKAGE, reason="needs tosa-tools")
@pytest.mark.parametrize("share", range(SHARES))
def test_arms_model_is_exact_on_what_is_written(share, tmp_path):
    for folder in folders(share, SHARES):
        check(folder, lambda model, inputs: on_arms_model(model, inputs, tmp_path))


def test_integer_models_stay_in_integer_operators():
    for folder in folders():
        if "-i8-" in folder.name or "-i16-" in folder.name:
            graph = tosakit.load(folder / "model.tflite").graph
            assert not any(x.type.dtype.is_float for x in graph.main.tensors.values()), folder.name
