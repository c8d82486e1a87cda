"""Each operator in each format, over random scales, shapes and options, against both projects."""

import re

import numpy as np
import pytest

import tosakit
from tests.support import tflite_oracles
from tests.support.corpora import ROOT
from tests.support.tflite_models import ModelBuilder, random_array
from tests.support.tflite_results import assert_same
from tests.tflite import arithmetic_cases, micro_cases, movement_cases  # noqa: F401 (for makers)
from tests.tflite.cases import MAKERS, Case
from tosakit.tflite.registry import LOWERINGS


def compare(data, runs, match, engine="reference"):
    """Whether the project runs the model. If it does, we must give the same, run after run."""
    expected = tflite_oracles.results(match, data, runs)
    if expected is not None:
        session = tosakit.Session(tosakit.load(data, match=match), 1, engine)
        for inputs, wanted in zip(runs, expected, strict=True):
            assert_same(session.run(inputs).values(), wanted, match)
    return expected is not None


def check(name, form, seeds, engine="reference"):
    compared = 0
    for seed in seeds:
        case = Case(name, form, seed)
        compared += sum(compare(case.bytes(), case.runs, match, engine) for match in case.matches)
    assert compared


@pytest.mark.parametrize(("name", "form"), MAKERS)
def test_an_operator(name, form):
    check(name, form, range(2))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "form"), MAKERS)
def test_an_operator_at_length(name, form):
    check(name, form, range(2, 24))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "form"), MAKERS)
def test_an_operator_on_the_fast_engine(name, form):
    check(name, form, [0, 1], "fast")


def test_every_operator_has_a_maker_or_a_model_of_its_own():
    elsewhere = (
        "IF WHILE CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE STABLEHLO_COMPOSITE CUSTOM "
        "DENSIFY SHAPE RANK RANGE BROADCAST_ARGS SignalFilterBankSquareRoot"
    )
    assert set(LOWERINGS) - {name for name, _ in MAKERS} == set(elsewhere.split())


def test_the_manual_lists_every_operator():
    page = (ROOT / "docs" / "reference" / "tflite.md").read_text("utf-8")
    table = page.split("| Family |")[1].split("\n\n")[0]
    assert set(re.findall(r"\b(?:[A-Z][A-Z\d_]+|Signal\w+)\b", table)) == set(LOWERINGS)


def test_operators_on_shapes():
    model = ModelBuilder()
    x, shape, rank = model.input("float32", [2, 1, 3]), model.output("int32"), model.output("int32")
    model.operator("SHAPE", [x], [shape], out_type="INT32")
    model.operator("RANK", [x], [rank])
    model.operator("BROADCAST_ARGS", [shape, model.constant([4, 1])], [model.output("int32")])
    ends = [model.constant(np.int32(each)) for each in (-9, -5)]
    model.operator("RANGE", [rank, *ends], [model.output("int32")])
    assert compare(model.bytes(), [[np.zeros((2, 1, 3), "float32")]], "litert")


def dense_layer(scales, biases, output_scale):
    """Its sums are its input plus each bias."""
    model = ModelBuilder()
    x = model.input("int8", [256, 1], 1)
    weight = model.constant(np.ones((len(biases), 1), "int8"), scales)
    bias = model.constant(np.int32(biases), scales)
    y = model.output("int8", [256, len(biases)], output_scale)
    model.operator("FULLY_CONNECTED", [x, weight, bias], [y], activation="NONE")
    return model.bytes()


@pytest.mark.parametrize(("factor", "is_one_rescale"), [(1e-2, True), (1e-7, False)])
def test_litert_rounds_a_dense_layer_once_at_every_step(factor, is_one_rescale):
    rng = np.random.default_rng(0)
    scales = np.float32(rng.uniform(1, 2, 300) * factor)
    halves = (rng.integers(-127, 127, 300) + 0.5) * float(np.float32(0.7)) / scales
    data = dense_layer(scales, np.rint(halves), 0.7)
    assert compare(data, [[np.arange(-128, 128, dtype="int8")[:, None]]], "litert")
    operators = [node.op for node in tosakit.load(data).graph.main.nodes]
    assert ("MUL" not in operators) == is_one_rescale


def test_a_product_that_rounds_to_a_half_in_double_precision_goes_up():
    """Such as 49 times the double nearest to 1 / 98."""
    divisors = np.arange(3, 200) * 2
    for divisor in divisors[divisors / 2 * (1 / divisors) >= 0.5][::20]:
        model = ModelBuilder()
        inputs = [model.input("int16", [9000, 1], 1), model.constant(np.ones((1, 1), "int8"), 1)]
        y = model.output("int16", [9000, 1], divisor)
        model.operator("FULLY_CONNECTED", inputs, [y], activation="NONE")
        assert compare(model.bytes(), [[np.arange(-4500, 4500, dtype="int16")[:, None]]], "litert")


def floats_between_bytes(*names):
    model = ModelBuilder()
    x, reals = model.input("int8", [256], 0.02, -128), model.tensor("float32", [256])
    model.operator("DEQUANTIZE", [x], [reals])
    for name in names:
        source, reals = reals, model.tensor("float32", [256])
        more = {"MUL": [source], "ADD": [model.constant(np.float32([0.3]))]}.get(name, [])
        options = {"beta": 1} if name == "SOFTMAX" else {}
        model.operator(name, [source, *more], [reals], **options)
    model.operator("QUANTIZE", [reals], [model.output("int8", [256], 0.011, -9)])
    return model.bytes()


def test_floats_between_bytes_become_one_table():
    data = floats_between_bytes("SQRT", "MUL", "ADD", "SIN")
    model = tosakit.load(data)
    assert [x.op for x in model.graph.main.nodes if x.op != "CONST"] == ["TABLE"]
    assert not model.notices
    assert compare(data, [[np.arange(-128, 128, dtype="int8")]], "litert")


def test_quantising_what_floats_computed_is_announced():
    (notice,) = tosakit.load(floats_between_bytes("SOFTMAX")).notices
    assert notice.startswith("QUANTIZE #2: ") and "one step off" in notice


def test_a_table_of_floats_with_an_entry_at_a_half_is_announced():
    model = ModelBuilder()
    x, reals, powers = model.input("int8", [1], 1), *(model.tensor("float32", [1]) for _ in "xy")
    model.operator("DEQUANTIZE", [x], [reals])
    model.operator("EXP", [reals], [powers])
    model.operator("QUANTIZE", [powers], [model.output("int8", [1], 2 * np.e)])
    assert "one step off" in tosakit.load(model.bytes()).notices[0]


@pytest.mark.parametrize(("divisor", "is_exact"), [(255, False), (256, True)])
def test_quantising_a_quotient_is_announced(divisor, is_exact):
    model = ModelBuilder()
    x, quotient = model.input("float32", [3]), model.tensor("float32", [3])
    model.operator("DIV", [x, model.constant(np.float32([divisor]))], [quotient])
    model.operator("QUANTIZE", [quotient], [model.output("int8", [3], 0.01)])
    assert bool(tosakit.load(model.bytes()).notices) != is_exact


def test_a_long_lstm_is_a_loop():
    case = Case("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32", 0)
    shape, options = case.subgraph["tensors"][0]["shape"], case.subgraph["operators"][0]["options"]
    shape[0 if options["time_major"] else 1] = 300
    blocks = tosakit.load(case.bytes()).graph.blocks.values()
    assert sum(len(block.nodes) for block in blocks) < 300
    inputs = [random_array(case.rng, "float32", shape)]
    assert compare(case.bytes(), [inputs], "litert")
