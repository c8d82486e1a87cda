"""Each form of file, external data, and files that are damaged."""

import random
import re
from collections import Counter

import numpy as np
import onnx
import onnx.printer
import pytest
from google.protobuf import json_format, text_format
from onnx import helper, numpy_helper

import tosakit
from tests.onnx import node_tests
from tests.onnx.models import Fixed, assemble, assert_same, floats, oracle, single, written
from tests.support.savings import COPIED, FORMS, JSON_ONLY
from tosakit.errors import Kind, TosaError, UnusableError

MODEL, INPUTS = single("Gemm", floats(2, 2), Fixed([[1, 2], [3, 4]], "f"), Fixed([5, 6], "f"))
MODEL.graph.output[0].CopyFrom(helper.make_tensor_value_info("y0", 1, [2, 2]))
EXPECTED = [INPUTS["x0"] @ np.float32([[1, 2], [3, 4]]) + np.float32([5, 6])]
TEXTS = {
    "protobuf": text_format.MessageToString(MODEL),
    "enum-names": text_format.MessageToString(MODEL).replace("_type: 1", "_type: FLOAT"),
    "syntax": onnx.printer.to_text(MODEL),
    "json": json_format.MessageToJson(MODEL),
    "json-enum-names": json_format.MessageToJson(MODEL).replace('Type": 1', 'Type": "FLOAT"'),
}


def results(source):
    return list(tosakit.Session(tosakit.load(source), engine="reference").run(INPUTS).values())


@pytest.mark.parametrize(
    ("form", "saving"),
    [(form, each) for form in TEXTS for each in FORMS if "json" in form or each not in JSON_ONLY],
)
def test_every_form_of_text(form, saving):
    data = FORMS[saving](TEXTS[form])
    assert_same(results(data), EXPECTED)
    assert len(tosakit.load(data).notices) == (saving in COPIED)


@pytest.mark.parametrize("name", ["elem_type: FLOAT", "a//b/*c*/"])
def test_what_is_inside_a_string_stays(name):
    text = TEXTS["enum-names"].replace('"y0"', f'"{name}"')
    assert tosakit.load(text.encode()).graph.main.outputs == (name,)


@pytest.mark.parametrize(
    ("form", "old", "new"),
    [("protobuf", "op_type", "op_typo"), ("syntax", "= Gemm", "Gemm"), ("json", '"Gemm"', "]")],
)
def test_a_syntax_error_names_its_line(form, old, new):
    line = TEXTS[form][: TEXTS[form].index(old)].count("\n") + 1
    with pytest.raises(UnusableError, match=rf"line {line}, column \d+"):
        tosakit.load(TEXTS[form].replace(old, new).encode())


def type_number(match):
    return f"{match[1]}{onnx.TensorProto.DataType.Value(match[2])}"


def made_up(model):
    """Inputs that are positive, and 0 or 1 if they are integers."""
    rng, inputs = np.random.default_rng(0), {}
    for each in model.graph.input:
        declared = each.type.tensor_type
        values = rng.uniform(0.1, 1.9, [dim.dim_value for dim in declared.shape.dim])
        inputs[each.name] = np.asarray(values, helper.tensor_dtype_to_np_dtype(declared.elem_type))
    stored = {each.name for each in model.graph.initializer}
    return {name: x for name, x in inputs.items() if name not in stored}


def test_pytorchs_expect_files_agree_with_onnxruntime_or_are_refused(corpus_onnx):
    outcomes = Counter()
    for path in sorted(corpus_onnx.iterdir()):
        text = re.sub(r"((?:elem|data)_type: )([A-Z]\w+)", type_number, path.read_text())
        model = text_format.Parse(text, onnx.ModelProto())
        inputs = made_up(model)
        try:
            outputs = tosakit.Session(tosakit.load(path), engine="reference").run(inputs)
        except UnusableError as refusal:
            if {each.kind for each in refusal.diagnostics} != {Kind.UNSUPPORTED}:
                with pytest.raises(Exception, match="ONNXRuntimeError"):
                    oracle(model).run(None, inputs)
            outcomes["refused"] += 1
            continue
        expected = oracle(model).run(list(outputs), inputs)
        is_random = any(port.name.endswith(":noise") for port in tosakit.load(path).all_inputs)
        assert_same(outputs.values(), expected, atol=np.inf if is_random else None)
        outcomes["random" if is_random else "agreed"] += 1
    assert outcomes == {"agreed": 118, "random": 3, "refused": 15}


@pytest.fixture
def external(tmp_path):
    """Saves the model with its weights in a file, and then changes what it says of that file."""

    def save(**changes):
        model, folder = onnx.ModelProto.FromString(MODEL.SerializeToString()), tmp_path / "model"
        folder.mkdir()
        path = folder / "m.onnx"
        onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
        for entry in model.graph.initializer[0].external_data:
            entry.value = changes.get(entry.key, entry.value)
        path.write_bytes(model.SerializeToString())
        (tmp_path / "outside.bin").write_bytes((folder / "w.bin").read_bytes())
        (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
        return path

    return save


def test_external_data(external):
    path = external()
    assert_same(results(path), EXPECTED)
    with pytest.raises(UnusableError, match="load the model from its path"):
        tosakit.load(path.read_bytes())


def test_external_data_is_never_written_over(external, cli):
    path = external()
    data = path.with_name("w.bin")
    before = data.read_bytes()
    path.with_name("y0.bin").symlink_to(data)
    for command in (
        ("convert", path, data),
        ("run", path, "--random-inputs", 0, "-o", path.parent, "--format", "bin"),
    ):
        outcome = cli(*command)
        assert outcome.status == 3 and "would replace a file that is read" in outcome.err
    assert data.read_bytes() == before


def test_external_data_in_a_download_cache(external, tmp_path):
    store, snapshot = external().parent, tmp_path / "snapshot"
    snapshot.mkdir()
    for name in ("m.onnx", "w.bin"):
        (snapshot / name).symlink_to(store / name)
    assert_same(results(snapshot / "m.onnx"), EXPECTED)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"location": "../outside.bin"}, "does not stay inside"),
        ({"location": "{root}/outside.bin"}, "does not stay inside"),
        ({"location": "link.bin"}, "does not stay inside"),
        ({"location": "absent.bin"}, "not a file beside the model"),
        ({"offset": "20"}, "'w.bin' has 24 bytes"),
        ({"length": "12"}, r"12 bytes of data, but float32\[2, 2\] takes 16"),
    ],
)
def test_bad_external_data(external, tmp_path, changes, message):
    with pytest.raises(UnusableError, match=message):
        tosakit.load(external(**{key: text.format(root=tmp_path) for key, text in changes.items()}))


def test_sparse_initializers_and_unsorted_nodes():
    nodes = [helper.make_node("Add", ["t", "w"], ["y"]), helper.make_node("Neg", ["x0"], ["t"])]
    model = assemble(nodes, INPUTS, ["y"])
    parts = numpy_helper.from_array(np.float32([7]), "w"), numpy_helper.from_array(np.int64([2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    assert_same(results(model.SerializeToString()), [np.float32([[0, 0], [7, 0]]) - INPUTS["x0"]])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, z)", "it reads 'z', which no input"),
        ("y = Add(x, t)  t = Neg(y)", "depends on itself"),
        ("y = Neg(x)  y = Abs(x)", "'y' is defined twice"),
        ("y = Add(x)", "it has 1 inputs; it must have at least 2"),
        ("y = Concat(x, x)", "the attribute axis is missing"),
        ("y = Concat<axis = 2>(x, x)", r"axis is 2; for float32\[2,3\] it must be from -2 to 1"),
        ("y = Relu<alpha = 1.0>(x)", "has no attribute 'alpha'"),
        ("y = Not(x)", r"its input X cannot be a tensor\(float\)"),
        ("y = MatMul(x, x)", "cannot be multiplied"),
    ],
)
def test_a_senseless_model_says_why(body, message):
    with pytest.raises(UnusableError, match=message):
        tosakit.load(written(f"g (float[2,3] x) => (y) {{ {body} }}").SerializeToString())


def damaged(data, rng):
    at = rng.randrange(len(data))
    if rng.random() < 0.1:
        return data[:at]
    byte = rng.choice([rng.randrange(256), data[at] ^ 1, rng.randrange(8), rng.choice(b"0129-{}")])
    return data[:at] + bytes([byte]) + data[at + 1 :]


def survives_damage(count, seed):
    """Anything but one of tosakit's own errors fails the test."""
    rng, names, outcomes = random.Random(seed), node_tests.names(), Counter()
    names = [name for name in names if "expanded" not in name]
    for _ in range(count):
        name = rng.choice(names)
        model = onnx.load(node_tests.model_path(name))
        writers = [text_format.MessageToString, onnx.printer.to_text, json_format.MessageToJson]
        is_text = rng.random() < 0.3
        data = rng.choice(writers)(model).encode() if is_text else model.SerializeToString()
        try:
            graph = tosakit.load(damaged(data, rng))
            tosakit.Session(graph, engine="reference").run(fitting_inputs(name, graph))
            outcomes["ran"] += 1
        except TosaError as error:
            assert error.exit_code != 2, f"{name} was lowered to invalid TOSA: {error}"
            outcomes["refused"] += 1
    assert min(outcomes["ran"], outcomes["refused"]) > count // 20


def fitting_inputs(name, graph):
    """The stored inputs, bent to what the damaged model declares."""
    if not all(port.dtype.kind in "biuf" for port in graph.inputs):
        return {}
    inputs = {}
    for port, x in zip(graph.inputs, node_tests.stored(name, "input"), strict=False):
        with np.errstate(all="ignore"):
            inputs[port.name] = (np.resize(x, port.shape) if port.is_static else x).astype(
                port.dtype
            )
    return inputs


def test_damaged_models():
    survives_damage(600, seed=1)


@pytest.mark.slow
def test_many_damaged_models():
    survives_damage(30_000, seed=2)
