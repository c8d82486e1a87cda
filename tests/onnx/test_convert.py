"""Writing ONNX models as TOSA files."""

import json

import numpy as np
import onnx
import pytest

import tosakit
from tests.onnx import node_tests
from tests.onnx.models import (
    Fixed,
    assert_same,
    floats,
    load,
    on_arms_model,
    single,
    theirs,
    written,
)
from tests.onnx.test_control_flow import NESTED
from tests.onnx.test_node_tests import NAMES, reason_for
from tosakit.cli import onnx_conversion
from tosakit.errors import UnusableError
from tosakit.onnx import comparison
from tosakit.versions import Version

EMBEDDING = """g (int64[1,T] ids) => (float[1,T,2] y) <float[3,2] table = {1,2,3,4,5,6}> {
    y = Gather(table, ids) }"""
SQUARE = "g (int64[2] x) => (int64[2] y) { y = Mul(x, x) }"


@pytest.fixture
def convert(cli, tmp_path):
    def run(model, *options):
        onnx.save(written(model) if isinstance(model, str) else model, tmp_path / "m.onnx")
        return cli("convert", tmp_path / "m.onnx", tmp_path / "m.tosa", *options)

    return run


def saved(tmp_path, **inputs):
    graph = tosakit.load(tmp_path / "m.tosa").graph
    types = {name: str(graph.main.tensors[name].type) for name in graph.main.inputs}
    return str(graph.version), types, tosakit.Session(graph).run(inputs)["y"].tolist()


def test_open_shapes_must_be_given(convert, tmp_path):
    outcome = convert(EMBEDDING)
    assert (outcome.status, (tmp_path / "m.tosa").exists()) == (3, False)
    assert "--shape ids=1x1" in outcome.err
    assert "declares int64[1,T]" in convert(EMBEDDING, "--shape", "ids=2x2").err


def test_values_that_are_awaited_cannot_be_written(convert):
    outcome = convert(single("Reshape", floats(4), np.int64([2, 2]))[0])
    assert outcome.status == 3
    assert "the inputs 'x1'; make each a constant" in outcome.err


def test_indices_are_narrowed_for_1_0_and_not_for_1_1(convert, tmp_path):
    outcome = convert(EMBEDDING, "--shape", "ids=1x2", "--check")
    assert "input 'ids' is int32, with the values of the int64" in outcome.out
    assert "y: agrees with onnxruntime" in outcome.out
    assert saved(tmp_path, ids=[[2, -3]]) == ("1.0", {"ids": "int32[1,2]"}, [[[5, 6], [1, 2]]])
    assert convert(EMBEDDING, "--shape", "ids=1x2", "--to", "1.1").status == 0
    assert saved(tmp_path, ids=[[2, -3]]) == ("1.1", {"ids": "int64[1,2]"}, [[[5, 6], [1, 2]]])


@pytest.mark.parametrize("text", [SQUARE, SQUARE.replace("Mul", "Max")])
def test_int64_data_is_narrowed_only_on_request(convert, tmp_path, text):
    assert convert(text).status == 0
    version, types, result = saved(tmp_path, x=[2**31, 1])
    assert (version, types, min(result), max(result) >= 2**31) == (
        "1.1",
        {"x": "int64[2]"},
        1,
        True,
    )
    refused = convert(text, "--to", "1.0")
    assert (refused.status, "--narrow-int64" in refused.err) == (3, True)
    with pytest.raises(UnusableError, match="int64"):
        tosakit.save(tosakit.load(tmp_path / "m.onnx"), tmp_path / "n.tosa")
    assert convert(text, "--narrow-int64").status == 0
    assert saved(tmp_path, x=[1, 0]) == ("1.0", {"x": "int32[2]"}, [1, 0])


def test_text_and_the_old_version(convert, cli, tmp_path):
    model, _ = single("Conv", floats(1, 2, 5, 5), Fixed(floats(3, 2, 2, 2)), strides=[2, 2])
    assert convert(model, "--to", "0.80", "--check").status == 0
    assert cli("convert", tmp_path / "m.onnx", tmp_path / "m.json").status == 0
    block = json.loads((tmp_path / "m.json").read_text())["regions"][0]["blocks"][0]
    assert (block["inputs"], block["outputs"]) == (["x0"], ["y0"])


def test_check_fails_where_results_differ(convert, tmp_path):
    np.save(tmp_path / "x.npy", np.int64([2**20, 1]))
    outcome = convert(SQUARE, "--narrow-int64", "--check", "-i", tmp_path / "x.npy")
    assert outcome.status == 1
    assert "y: DIFFERS from onnxruntime; the largest difference is 1.1e+12" in outcome.out


def test_check_without_onnxruntime(convert, monkeypatch):
    monkeypatch.setattr(onnx_conversion.comparison, "find_spec", lambda name: None)
    assert "agrees with onnx.reference" in convert(SQUARE, "--check").out


@pytest.mark.parametrize(
    ("result", "is_acceptable"),
    [([100.001, np.nan], True), ([100.1, np.nan], False), ([100, 0], False), ([100], False)],
)
def test_differences(result, is_acceptable):
    found = comparison.difference(np.float32(result), np.float32([100, np.nan]), is_quantized=False)
    assert found.is_acceptable == is_acceptable


def test_options_for_onnx_are_refused_elsewhere(convert, cli, tmp_path):
    assert "needs an input or output" in convert(SQUARE, "--integer-io").err
    convert(SQUARE)
    outcome = cli("convert", tmp_path / "m.tosa", tmp_path / "n.tosa", "--check")
    assert (outcome.status, "apply to an ONNX model" in outcome.err) == (3, True)


def runs_on_arms_model(name, folder):
    """A node test as a file, with any inputs that it waits for made initializers."""
    model = onnx.load(node_tests.model_path(name))
    inputs = node_tests.stored_inputs(name)
    shapes = {key: x.shape for key, x in inputs.items()}
    graph = load(model, shapes=shapes)
    while awaited := graph.awaits:
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(inputs.pop(k), k) for k in awaited
        )
        graph = load(model, shapes=shapes)
    inputs = {x.name: inputs[x.name] for x in graph.inputs}  # a file has no optional ones
    expected = tosakit.Session(graph, engine="reference").run(inputs)
    for x in (*inputs.values(), *expected.values()):
        if not x.size or x.ndim > 6 or x.dtype.type.__module__ != "numpy" or x.dtype == np.uint64:
            pytest.skip("Arm's model takes no such tensor")
    version = Version.V1_1 if graph.needs_int64() else Version.V1_0
    lowered = graph.lowered_for(version)
    tosakit.save(graph, folder / "m.tosa", str(version))
    results = lowered.model_outputs(on_arms_model(folder / "m.tosa", lowered.graph_inputs(inputs)))
    assert_same(results.values(), expected.values(), rtol=2e-3)


@pytest.mark.parametrize(
    "name",
    [
        *("convtranspose_pads", "maxpool_2d_uint8", "averagepool_2d_ceil", "qlinearconv", "if"),
        *("resize_upsample_scales_linear", "gather_negative_indices", "argmax_keepdims_random"),
        *("attention_4d_gqa_causal", "lstm_defaults", "mod_mixed_sign_int64", "quantizelinear"),
        *("shape", "eyelike_without_dtype", "top_k_same_values"),
    ],
)
def test_a_written_model_runs_on_arms_model(arm_tools, tmp_path, name):
    runs_on_arms_model(name, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in NAMES if not reason_for(x) and "expanded" not in x])
def test_every_written_node_test_runs_on_arms_model(arm_tools, tmp_path, name):
    runs_on_arms_model(name, tmp_path)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        (NESTED, {"go": np.array(True), "x": np.array(27, np.int32)}),
        (
            "g (float[2] x, float[2] idle) => (x, y) { y = Neg(x) }",
            {"x": floats(2), "idle": floats(2)},
        ),
    ],
)
def test_loops_and_odd_interfaces_run_on_arms_model(arm_tools, convert, tmp_path, text, inputs):
    assert convert(text).status == 0
    assert_same(on_arms_model(tmp_path / "m.tosa", inputs).values(), theirs(written(text), inputs))


def test_check_keeps_onnxruntime_from_saturating(convert):
    model = """g (float[1,4] x) => (int32[1,1] y)
        <float s = {1e-9}, int8[4,1] w = {127,127,127,127}> {
        size = Abs(x)
        codes = QuantizeLinear(size, s)
        y = MatMulInteger(codes, w) }"""
    assert "y: agrees with onnxruntime" in convert(model, "--check").out


def test_a_tests_inputs_take_the_types_of_the_tosa_graph(tmp_path, cli):
    model, inputs = single("Greater", np.int64([1, -2]), Fixed(0, np.int64))
    (source := tmp_path / "old").mkdir()
    (source / "m.onnx").write_bytes(model.SerializeToString())
    np.save(source / "x.npy", inputs["x0"])
    (source / "desc.json").write_text(
        '{tosa_file: "m.onnx", ifm_name: ["x0"], ifm_file: ["x.npy"]}'
    )
    assert cli("convert", source, tmp_path / "new").status == 0
    assert cli("run", tmp_path / "new").out == "y0: bool[2]  True False\n"
