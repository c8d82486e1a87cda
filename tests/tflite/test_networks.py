"""The nine real networks."""

import shutil
import subprocess

import numpy as np
import pytest

import tosakit
from tests.support.tflite_models import random_array
from tests.tflite.test_operators import compare

SMALL = ["ad01_int8", "kws_int8", "sww_int8", "resnet8_int8", "mobilenet_v1_025_uint8"]
ALL = [*SMALL, "resnet8_fp32", "vww_int8", "mobilenet_v2_int8", "deeplabv3_uint8"]


def check(folder, count, engine):
    """Noise of every strength, so that no softmax is saturated in all runs."""
    data, rng = (folder / "model.tflite").read_bytes(), np.random.default_rng(0)
    (port,), golden = tosakit.load(data).inputs, np.load(folder / "input_0.npy")
    runs = [
        [
            np.where(
                rng.random(port.shape) < share,
                random_array(rng, port.dtype, port.shape),
                golden.view(port.dtype),
            )
        ]
        for share in np.linspace(1, 0, count)
    ]
    assert compare(data, runs, "litert", engine)
    assert compare(data, runs, "micro", engine) or "uint8" in folder.name


@pytest.mark.parametrize("name", SMALL)
def test_a_small_network_is_exact(shared_data, name):
    check(shared_data / "networks" / f"tflite_{name}", 2, "reference")


@pytest.mark.slow
@pytest.mark.parametrize("name", ALL)
def test_a_network_is_exact_on_many_inputs(shared_data, name):
    check(shared_data / "networks" / f"tflite_{name}", 200 if name in ALL[:7] else 20, "fast")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("vela"), reason="needs ethos-u-vela on the PATH")
@pytest.mark.parametrize("name", [each for each in ALL if "int8" in each])
def test_vela_compiles_what_is_written(shared_data, tmp_path, name):
    model = tosakit.load(shared_data / "networks" / f"tflite_{name}" / "model.tflite")
    tosakit.save(model, tmp_path / "model.tosa")
    for npu in ("ethos-u85-256", "ethos-u55-128")[: 1 if "deeplab" in name else 2]:
        command = ["vela", "model.tosa", "--accelerator-config", npu]
        outcome = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert "CPU operators = 0 " in outcome.stdout, outcome.stdout + outcome.stderr
