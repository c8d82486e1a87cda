"""ResNet-18 and MiniLM. These download the models, and need the packages named below."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import tosakit
from tests.onnx import real_models
from tests.onnx.models import assert_same, on_arms_model, oracle, ours, theirs
from tests.support.corpora import KEPT_VARIABLE

pytestmark = pytest.mark.slow

IMAGE = {"image": real_models.image(100)}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    for package in ("torch", "safetensors", "huggingface_hub"):
        pytest.importorskip(package)
    home = os.environ.get(KEPT_VARIABLE) or tmp_path_factory.mktemp("models")
    return real_models.make(Path(home, "onnx-models"))


def run(path, inputs, engine="fast"):
    return list(tosakit.Session(tosakit.load(path), engine=engine).run(inputs).values())


def similarity(a, b):
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize(
    ("name", "inputs"), [("resnet18", IMAGE), ("minilm", real_models.sentence(0, 24))]
)
def test_float_models_agree_with_onnxruntime(paths, name, inputs, engine):
    assert_same(run(paths[name], inputs, engine), oracle(paths[name]).run(None, inputs))


def test_the_int8_resnet_agrees_with_onnxruntime(paths):
    """One value rounded the other way moves many, so only early layers all but match."""
    model = onnx.load(paths["resnet18-int8"])
    early = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"][:5]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, early))
    results, expected = ours(model, IMAGE, "fast"), theirs(model, IMAGE)
    assert np.abs(results[0] - expected[0]).max() <= 0.02 * np.abs(expected[0]).max()
    assert max(np.mean(a != b) for a, b in zip(results[1:], expected[1:], strict=True)) < 1e-4
    assert_same(results, ours(model, IMAGE, "reference"), rtol=0)


def test_the_dynamically_quantised_minilm_agrees_with_onnxruntime(paths):
    path, inputs = paths["minilm-dynamic-int8"], real_models.sentence(0, 24)
    assert similarity(run(path, inputs)[0], oracle(path).run(None, inputs)[0]) > 0.99


def test_minilm_converts_to_1_0(paths, cli, tmp_path):
    outcome = cli(
        "convert", paths["minilm"], tmp_path / "m.tosa", "--shape", "input_ids=1x16", "--check"
    )
    assert (outcome.status, "TOSA 1.0" in outcome.out) == (0, True)
    assert cli("check", tmp_path / "m.tosa", "--level", "8k").status == 0


@pytest.mark.parametrize(("name", "sums"), [("resnet18", "fp32"), ("resnet18-int8", "int32")])
def test_converted_resnets_are_valid_and_run_on_arms_model(
    paths, cli, arm_tools, tmp_path, name, sums
):
    target = tmp_path / "m.tosa"
    assert cli("convert", paths[name], target, "--check").status == 0
    assert cli("check", target, "--level", "8k").status == 0
    main = tosakit.load(target).graph.main
    convolutions = [node for node in main.nodes if node.op == "CONV2D"]
    assert [str(main.tensors[node.outputs[0]].type.dtype) for node in convolutions] == [sums] * 21
    tolerance = 1e-5 if sums == "fp32" else 0
    assert_same(on_arms_model(target, IMAGE).values(), run(target, IMAGE), rtol=tolerance)


@pytest.mark.parametrize("npu", ["ethos-u55-256", "ethos-u65-256", "ethos-u85-512"])
def test_the_int8_resnet_compiles_with_vela(paths, cli, tmp_path, npu):
    pytest.importorskip("ethosu.vela")
    assert cli("convert", paths["resnet18-int8"], tmp_path / "m.tosa", "--integer-io").status == 0
    command = [sys.executable, "-m", "ethosu.vela", "m.tosa", "--accelerator-config", npu]
    outcome = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
    assert "CPU operators = 0 " in outcome.stdout


def test_the_dynamically_quantised_minilm_passes_its_check_layer_by_layer(paths, cli, tmp_path):
    files = paths["minilm-dynamic-int8"], tmp_path / "m.tosa"
    outcome = cli("convert", *files, "--shape", "input_ids=1x128", "--check")
    assert outcome.status == 0, outcome.out
