"""`tosakit diff --against`: which tensor is wrong, which only inherits, and why."""

import json

import numpy as np
import pytest

import tosakit
from tests.support.faulty_npu import Npu
from tests.support.graphs import running_total
from tests.support.small_network import dump, small_network
from tosakit.conformance.descriptor import find_tests
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder

LAYERS = ("conv1", "scaled1", "relu1", "conv2", "scaled2", "relu2", "y")


def statuses(report):
    return [report["tensors"][name]["status"] for name in LAYERS if name in report["tensors"]]


def change(path, edit):
    array = np.load(path)
    np.save(path, np.asarray(edit(array), array.dtype))


@pytest.fixture
def dumps(cli, network, tmp_path):
    assert cli("run", network, "--dump", tmp_path / "dumps").status == 0
    return tmp_path / "dumps"


def test_our_own_dump_agrees(diff, network, dumps):
    report = diff(network, "--against", dumps)
    assert report["passed"] and report["first"] is None
    assert report["tensors"].keys() == small_network().graph.main.tensors.keys()


@pytest.mark.parametrize(
    ("fault", "layer", "cause"),
    [
        ("rounds-once", "scaled1", "single-rounding"),
        ("truncates", "scaled2", "truncation"),
        ("pads-with-0", "conv2", "zero-padding"),
        ("flips-kernel", "conv1", "flipped-kernel"),
        ("forgets-bias", "conv2", "missing-bias"),
        ("drops-zero-point", "conv1", "dropped-zero-point"),
        ("reads-nchw", "conv2", "swapped-layout"),
    ],
)
@pytest.mark.parametrize("names", [None, ("relu1", "relu2"), ("y",)], ids=["all", "some", "output"])
def test_the_layer_and_the_cause_are_named(diff, network, tmp_path, fault, layer, cause, names):
    dumps = dump(Npu(fault, only_in=layer), small_network(), tmp_path / "dumps", names)
    report = diff(network, "--against", dumps)
    after = LAYERS[LAYERS.index(layer) :]
    assert report["first"] == next(name for name in after if names is None or name in names)
    assert (report["causes"][0]["id"], report["causes"][0]["tensor"]) == (cause, layer)
    assert statuses(report).count("wrong") == 1


def test_a_second_fault_is_told_from_inherited_errors(diff, network, tmp_path):
    dumps = dump(Npu("rounds-once"), small_network(), tmp_path / "dumps")
    report = diff(network, "--against", dumps)
    assert statuses(report) == ["agrees", "wrong", *["inherited"] * 2, "wrong", *["inherited"] * 2]
    assert report["causes"][0]["reproduces"] == 2


def test_an_unknown_fault_gets_a_pattern_and_no_cause(cli, diff, network, dumps):
    change(dumps / "conv2.npy", lambda x: x + np.array([0, 0, 1, 0]))
    report = diff(network, "--against", dumps)
    assert (report["first"], report["causes"]) == ("conv2", [])
    found = report["tensors"]["conv2"]
    assert [each["id"] for each in found["patterns"]] == ["one-channel", "off-by-one"]
    text = cli("diff", network, "--against", dumps).out
    assert text.startswith("first wrong tensor: conv2 (int32[1,8,8,4]), from CONV2D")
    assert "only channel 2" in text


@pytest.mark.parametrize("name", ["x", "weight2"])
def test_another_input_or_weight_is_the_first_wrong_tensor(diff, network, tmp_path, name):
    example = small_network()
    other = example.with_data({name: example.sources[name] // 2})
    report = diff(network, "--against", dump(Npu(), other, tmp_path / "dumps"))
    assert report["first"] == name and "wrong" not in statuses(report)
    assert statuses(report)[-1] == "inherited"


def test_garbage_that_breaks_a_require_downstream_is_still_a_report(diff, network, dumps):
    change(dumps / "bias1.npy", lambda x: np.full_like(x, 2**31 - 1))
    change(dumps / "conv1.npy", lambda x: x + 1)
    report = diff(network, "--against", dumps)
    assert report["first"] == "bias1"
    assert "no defined result" in report["tensors"]["conv1"]["message"]


def test_inputs_come_from_the_dumps_if_none_are_given(diff, network, dumps):
    report = diff(network / "test.tosa", "--against", dumps)
    assert report["passed"] and "'x' is taken from the dumps" in report["notes"][0]


def float_graph(folder):
    builder = Builder()
    x = builder.input(DType.FP32, [50], "x")
    grown = builder.add("EXP", [x], name="grown")
    squared = builder.add("MUL", [grown, grown, builder.const([0], DType.INT8)], name="squared")
    tosakit.save(builder.graph([builder.add("FLOOR", [squared], name="y")]), folder / "model.tosa")
    return folder / "model.tosa"


@pytest.mark.parametrize(("ulps", "first"), [(2, None), (40, "grown")])
def test_floats_are_judged_by_each_operators_own_bound(diff, tmp_path, ulps, first):
    x = np.linspace(0, 1, 50, dtype=np.float32)
    grown = np.exp(x.astype(np.float64)).astype(np.float32)
    grown -= ulps * np.spacing(np.nextafter(grown, np.float32(0)))
    tensors = {"x": x, "grown": grown, "squared": grown * grown, "y": np.floor(grown * grown)}
    assert tensors["y"][0] == 0  # where ours is 1, through no fault of FLOOR
    np.savez(tmp_path / "dumps.npz", **tensors)
    report = diff(float_graph(tmp_path), "--against", tmp_path / "dumps.npz")
    assert report["first"] == first
    assert report["tensors"]["y"]["status"] == ("inherited" if first else "agrees")


def test_a_pass_by_a_tolerance_says_so(diff, tmp_path):
    x = np.linspace(0, 1, 50, dtype=np.float32)
    np.savez(tmp_path / "dumps.npz", x=x, squared=np.exp(2 * x) * 1.00005)
    report = diff(float_graph(tmp_path), "--against", tmp_path / "dumps.npz")
    assert report["passed"] and "a tolerance decided on 'squared'" in report["notes"][0]


def test_variables(cli, diff, tmp_path):
    model, dumps = tmp_path / "model.tosa", tmp_path / "dumps"
    tosakit.save(running_total(), model)
    cli("run", model, "--random-inputs", 1, "--dump", dumps)
    assert diff(model, "--against", dumps)["passed"]
    change(dumps / "sum.npy", lambda x: x + 1)
    assert diff(model, "--against", dumps)["first"] == "sum"


def test_a_tests_own_starting_value_of_a_variable_is_used(diff, tmp_path):
    tosakit.save(running_total(), tmp_path / "model.tosa")
    fields = {"tosa_file": "model.tosa", "variable_name": ["total"], "variable_file": ["total.npy"]}
    (tmp_path / "desc.json").write_text(json.dumps(fields))
    np.save(tmp_path / "total.npy", np.float32([100]))
    np.savez(tmp_path / "dumps.npz", x=np.float32([1]), sum=np.float32([101]))
    assert diff(tmp_path, "--against", tmp_path / "dumps.npz")["passed"]


@pytest.mark.parametrize("version", ["0.80", "1.1"])
def test_the_dump_of_any_generated_test_agrees_until_it_is_changed(cli, diff, tmp_path, version):
    options = ("--kind", "positive", "--kind", "graph", "--small", "--tosa-version", version)
    cli("generate", "--count", 40, *options, "-o", tmp_path / "suite")
    for number, test in enumerate(find_tests(tmp_path / "suite")):
        dumps = tmp_path / str(number)
        cli("run", test, "--dump", dumps, "--engine", "reference")
        assert diff(test, "--against", dumps)["passed"], test
        graph = tosakit.load(test.parent / "test.tosa").graph
        name = graph.main.outputs[0]
        if not graph.main.tensors[name].type.dtype.is_float:
            change(dumps / f"{name}.npy", lambda x: x == 0 if x.dtype == bool else x ^ 4)
            assert diff(test, "--against", dumps)["first"] == name, test


def test_an_old_graph_is_reported_in_its_own_words(cli, diff, corpus_0x, tmp_path):
    tests = sorted(corpus_0x.glob("v0.50/*/fully_connected*i8xi8*"))
    test = next(each for each in tests if "ERRORIF" not in each.name)
    cli("run", test, "--dump", tmp_path)
    graph = tosakit.load(next(test.glob("test.*"))).graph
    node = next(node for node in graph.main.nodes if node.inputs)
    assert diff(test, "--against", tmp_path)["passed"]
    bias = np.load(tmp_path / f"{node.inputs[2]}.npy")
    change(tmp_path / f"{node.outputs[0]}.npy", lambda x: x - bias)
    cause = diff(test, "--against", tmp_path)["causes"][0]
    assert (cause["id"], cause["operator"]) == ("missing-bias", "FULLY_CONNECTED")
    assert cause["tensor"] == node.outputs[0]


@pytest.mark.parametrize("size", ["4", "N"])
def test_an_onnx_model(cli, diff, tmp_path, size):
    pytest.importorskip("onnx")
    model, dumps = tmp_path / "model.onnxtxt", tmp_path / "dumps"
    model.write_text(
        f'<ir_version: 8, opset_import: ["" : 17]> g (uint8[{size}] x) => (float[{size}] y) '
        "{ wide = Cast <to = 1> (x) root = Sqrt(wide) y = Neg(root) }"
    )
    np.save(tmp_path / "x.npy", np.uint8([1, 4, 9, 200]))
    assert cli("run", model, "-i", tmp_path / "x.npy", "--dump", dumps).status == 0
    assert diff(model, "--against", dumps, "--shape", "x=4")["passed"]
    change(dumps / "root.npy", lambda x: x + 1)
    change(dumps / "y.npy", lambda x: x - 1)
    report = diff(model, "--against", dumps, "-i", tmp_path / "x.npy")
    assert (report["first"], report["tensors"]["root"]["operator"]) == ("root", "Sqrt")
    assert report["tensors"]["y"]["status"] == "inherited"


def test_dumps_under_onnx_names_go_with_tensors_that_are_held_in_another_form(diff, tmp_path):
    pytest.importorskip("onnx")
    model, dumps = tmp_path / "model.onnxtxt", tmp_path / "dumps.npz"
    model.write_text(
        '<ir_version: 8, opset_import: ["" : 17]> g (uint8[1,2,4,4] x) => (uint8[1,2,1,1] y) {'
        "pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x) "
        "y = MaxPool <kernel_shape = [2, 2]> (pooled) }"
    )
    x = np.random.default_rng(0).integers(0, 256, (1, 2, 4, 4), np.uint8)
    pooled = x.reshape(1, 2, 2, 2, 2, 2).max(axis=(3, 5))
    for error, first in ((0, None), (1, "pooled:nhwc:signed")):
        np.savez(dumps, x=x, pooled=pooled ^ np.uint8(error))
        report = diff(model, "--against", dumps)
        assert (report["first"], report["unknown"]) == (first, [])


def test_names_stay_text_in_the_page_and_the_terminal(cli, tmp_path):
    builder, name = Builder(), "<img src=x>\x1b[2J/../a"
    result = builder.add("ABS", [builder.input(DType.INT32, [4, 4], "x")], name=name)
    model, dumps, page = (tmp_path / each for each in ("model.tosa", "dumps", "report.html"))
    tosakit.save(builder.graph([result]), model)
    cli("run", model, "--random-inputs", 1, "--dump", dumps)
    change(next(dumps.glob("_img*")), lambda x: x + 7)
    outcome = cli("diff", model, "--against", dumps, "--html", page)
    assert outcome.status == 1 and "\x1b" not in outcome.out
    html = page.read_text()
    assert "<img src=x>" not in html and "&lt;img src=x&gt;" in html
    assert 'src="data:image/png;base64,' in html


def test_a_graph_without_a_defined_result_is_no_mismatch(cli, tmp_path):
    builder = Builder()
    x = builder.input(DType.INT32, [1], "x")
    tosakit.save(builder.graph([builder.add("INTDIV", [x, x], name="y")]), tmp_path / "model.tosa")
    np.savez(tmp_path / "dumps.npz", x=np.int32([0]), y=np.int32([1]))
    outcome = cli("diff", tmp_path / "model.tosa", "--against", tmp_path / "dumps.npz")
    assert outcome.status == 3 and "divided by 0" in outcome.err
