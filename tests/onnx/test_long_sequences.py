"""Recurrent layers over too many steps to unroll."""

import numpy as np
import pytest

import tosakit
from tests.onnx.models import Fixed, assert_same, floats, load, operators, ours, single, theirs

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(op_type, steps, lengths=None):
    weights = (Fixed(floats(2, GATES[op_type] * 5, size) / 3) for size in (4, 5))
    outputs, attributes = 2 + (op_type == "LSTM"), {"hidden_size": 5, "direction": "bidirectional"}
    return single(
        op_type, floats(steps, 3, 4), *weights, None, lengths, outputs=outputs, **attributes
    )


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize("lengths", [None, np.int32([20, 0, 7])])
@pytest.mark.parametrize("op_type", GATES)
def test_a_loop_gives_what_onnxruntime_does(op_type, lengths, engine):
    model, inputs = layer(op_type, 20, lengths)
    assert operators(load(model))["WHILE_LOOP"] == 2
    assert_same(ours(model, inputs, engine), theirs(model, inputs))


def test_the_graph_does_not_grow_with_the_steps():
    assert operators(load(layer("LSTM", 5000)[0])) == operators(load(layer("LSTM", 20)[0]))


def test_a_new_length_is_an_argument(caplog):
    model, _ = layer("LSTM", 20)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "steps"
    session = tosakit.Session(load(model), 1, "fast")
    with caplog.at_level("INFO", "tosakit.extents"):
        for steps in (20, 33, 5):
            inputs = {"x0": floats(steps, 3, 4)}
            assert_same(list(session.run(inputs).values()), theirs(model, inputs))
    assert caplog.messages == []
