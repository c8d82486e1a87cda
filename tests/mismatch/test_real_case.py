"""LiteRT's reference kernels against TOSA on the anomaly detector of MLPerf Tiny."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def litert_python():
    if interpreter := os.environ.get("TOSAKIT_TEST_LITERT_PYTHON"):
        return interpreter
    if importlib.util.find_spec("ai_edge_litert") is None:
        pytest.skip(
            "ai-edge-litert is absent; TOSAKIT_TEST_LITERT_PYTHON may name a Python with it"
        )
    return sys.executable


def test_diff_finds_that_litert_rounds_once(diff, shared_data, litert_python, tmp_path):
    test, dumps = shared_data / "networks" / "tflite_ad01_int8", tmp_path / "litert"
    script = [EXAMPLES / "litert_dump.py", test / "model.tflite", test / "input_0.npy", dumps]
    subprocess.run([litert_python, *script], check=True, capture_output=True)

    (tmp_path / "output.json").write_text(json.dumps({"TosaOutput_0": "op9.npy"}))
    report = diff(test, "--against", dumps, "--map", tmp_path / "output.json", "--ignore-unknown")
    assert report["tensors"]["TosaOutput_0"]["message"] == "329 of 640 elements are wrong"
    assert (report["causes"][0]["id"], report["causes"][0]["tensor"]) == (
        "single-rounding",
        "layer_55",
    )

    report = diff(test, "--against", dumps, "--map", EXAMPLES / "ad01_litert_map.json")
    wrong = [each for each in report["tensors"].values() if each["status"] == "wrong"]
    assert report["first"] == "layer_57"
    assert (report["causes"][0]["id"], report["causes"][0]["reproduces"]) == (
        "single-rounding",
        len(wrong),
    )
