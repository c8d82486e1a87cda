"""Where a reference kernel stops or gives nonsense, loading says so."""

import numpy as np
import pytest

import tosakit
from tests.support.tflite_models import ModelBuilder
from tests.tflite import movement_cases  # noqa: F401 (it registers makers)
from tests.tflite.cases import Case
from tosakit import UnusableError

BYTE, WORD, BARE = ("int8", [4], 0.5), ("int16", [4], 0.5), ("int16", [4])


def single(name, inputs, output, **options):
    """An input is a list of integers, or else a type, a shape and a coding."""
    model = ModelBuilder()
    operands = [model.constant(x) if isinstance(x, list) else model.input(*x) for x in inputs]
    model.operator(name, operands, [model.output(*output)], **options)
    return model.bytes()


def svdf_with_int8_state():
    model = ModelBuilder()
    x, weights = model.input("int8", [1, 2], 0.5), model.constant(np.ones((2, 2), "int8"), 0.5)
    inputs = x, weights, weights, -1, model.tensor("int8", [1, 4], 0.5, is_variable=True)
    model.operator("SVDF", inputs, [model.output("int8", [1, 2], 0.5)], rank=1)
    return model.bytes()


def linear_lstm(form):
    case = Case("UNIDIRECTIONAL_SEQUENCE_LSTM", form, 0)
    case.subgraph["operators"][0]["options"]["activation"] = "NONE"
    return case.bytes()


FAULTS = {
    "no activation": ("litert", linear_lstm("float32")),
    "but TANH": ("micro", linear_lstm("int16")),
    "int8 state": ("litert", svdf_with_int8_state()),
    "int16 slopes": ("litert", single("PRELU", [WORD, WORD], WORD)),
    "scale of 0": ("litert", single("NOT_EQUAL", [BARE, BARE], ["bool"])),
    "its lengths": ("litert", single("STRIDED_SLICE", [BYTE, [2], [3], [1]], BYTE, offset=True)),
    "new axes": ("micro", single("STRIDED_SLICE", [BYTE, [2], [3], [1]], BYTE, new_axis_mask=1)),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_announced_only_for_the_project_that_has_it(words):
    faulty, data = FAULTS[words]
    for match in ("litert", "micro"):
        notices = tosakit.load(data, match=match).notices
        assert [words in each for each in notices] == [True] * (match == faulty)


def test_an_ellipsis_for_no_axis_is_announced():
    data = single("STRIDED_SLICE", [BYTE, [0, 1], [0, 3], [1, 1]], BYTE, ellipsis_mask=1)
    model = tosakit.load(data)
    assert model.outputs[0].shape == (2,) and "at least one axis" in model.notices[0]


@pytest.mark.parametrize("name", ["SQRT", "RSQRT"])
def test_a_root_that_may_get_a_negative_input_is_announced(name):
    (notice,) = tosakit.load(single(name, [BYTE], BYTE)).notices
    assert "negative input" in notice
    assert not tosakit.load(single(name, [(*BYTE, -128)], BYTE)).notices


@pytest.mark.parametrize(("name", "second"), [("SUM", [0]), ("MEAN", [0]), ("DIV", BARE)])
def test_int16_needs_a_scale_where_the_kernels_divide_by_it(name, second):
    with pytest.raises(UnusableError, match="must have one positive, finite scale"):
        tosakit.load(single(name, [BARE, second], BARE))


def test_an_embedding_is_dequantised_only_to_floats():
    with pytest.raises(UnusableError, match="declared INT16"):
        tosakit.load(single("EMBEDDING_LOOKUP", [[0], ("int8", [2, 2], 0.5)], WORD))
