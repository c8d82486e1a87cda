"""Whose fault it is: a model's is named, and tosakit's own is never put on the model."""

import numpy as np
import onnx
import pytest

import tosakit
from tests.onnx.models import Fixed, floats, load, ours, single, written
from tests.onnx.mutations import mutated
from tosakit.errors import EXIT_INTERNAL, Kind, UnpredictableError, UnusableError
from tosakit.onnx.registry import LOWERINGS, Lowering

TYPOS = [
    lambda x: x.shpae,
    lambda x: x.shape[9],
    lambda x: x.attrs["axis"],
    lambda x: x.axis(),
    lambda x: int("x"),
    lambda x: x.size // 0,
]


@pytest.mark.parametrize("typo", TYPOS)
def test_a_typo_in_a_lowering_is_an_internal_error(cli, monkeypatch, tmp_path, typo):
    monkeypatch.setitem(LOWERINGS, "Relu", Lowering(typo))
    onnx.save(single("Relu", floats(2))[0], tmp_path / "model.onnx")
    outcome = cli("run", tmp_path / "model.onnx", "--random-inputs", 1)
    assert outcome.status == EXIT_INTERNAL
    assert "malformed" not in outcome.err


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (single("Conv", floats(1, 1, 4), floats(1, 1, 2), strides=[1, 1]), "strides is"),
        (single("DepthToSpace", floats(4, 2, 2), blocksize=2), "must have rank 4"),
        (single("Add", floats(2), np.int32([1, 2])), "must be a tensor.float"),
        (single("Add", floats(2)), "it has 1 inputs"),
        (single("LSTM", floats(2, 1, 3), floats(1, 8, 2), floats(1, 8, 2)), "W is"),
        (
            single("LSTM", floats(2, 1, 2), *[floats(1, 8, 2)] * 2, *[None] * 4, floats(1, 3)),
            "P is",
        ),
        (single("Slice", floats(4), *(Fixed([n]) for n in (0, 4, 0, 0))), "a step is 0"),
        (single("Gemm", floats(1, 2), floats(2, 1), floats(1, 3)), "C is"),
        (single("Einsum", floats(2, 4, 1), equation="iii"), "differ in length"),
        (single("QuantizeLinear", floats(1, 4), floats(1, 3), block_size=2), "has 2 blocks"),
        (single("STFT", floats(1, 8, 1), Fixed(2), floats(1), Fixed(4)), "window is"),
        (single("Resize", floats(1, 3), None, Fixed([2, 2], "f"), axes=[1, -1]), "axis twice"),
        (single("Resize", floats(1, 3), None, Fixed([1, 3e38], "f")), "cannot resize by"),
        (single("Resize", floats(2, 0), None, None, Fixed([2, 4])), "an empty axis"),
        (
            single(
                "Resize",
                *(floats(3), Fixed([np.nan, 1], "f"), None, Fixed([2])),
                coordinate_transformation_mode="tf_crop_and_resize",
            ),
            "roi is",
        ),
    ],
)
def test_a_malformed_node_is_named(case, message):
    case[0].graph.node[0].name = "culprit"
    with pytest.raises(UnusableError, match=f"malformed .*{message}.*from culprit"):
        load(case[0])


@pytest.mark.parametrize("first", [0, pytest.param(500, marks=pytest.mark.slow)])
def test_changed_node_tests_run_or_are_refused(monkeypatch, first):
    monkeypatch.setenv("TOSAKIT_MAX_TENSOR_BYTES", str(1 << 26))
    malformed = 0
    for seed in range(first, 500 + 40 * first):
        try:
            ours(*mutated(seed)[1:])
        except (UnusableError, UnpredictableError) as error:
            malformed += error.diagnostics[0].kind is Kind.MALFORMED
    assert malformed > 100


def test_overflow_in_a_folded_node_is_unpredictable():
    model = written("g () => (y) <int32 a = {2147483647}> { [sum] y = Add(a, a) }")
    with pytest.raises(UnpredictableError, match=r"Add.*overflow.*from sum"):
        load(model)


def test_a_large_constant_is_held_to_the_limit_by_its_own_size():
    def filled(count):
        return single("ConstantOfShape", Fixed([count]))[0]

    assert load(filled(900_000_000)).outputs[0].shape == (900_000_000,)
    with pytest.raises(UnusableError, match="takes 4,400,000,000 bytes"):
        load(filled(1_100_000_000))


@pytest.mark.parametrize("dtype", [onnx.TensorProto.FLOAT, onnx.TensorProto.INT4])
def test_external_data_needs_no_length(tmp_path, dtype):
    array = np.arange(3).astype(onnx.helper.tensor_dtype_to_np_dtype(dtype))
    model, _ = single("Cast", Fixed(array), to=onnx.TensorProto.FLOAT)
    tensor = model.graph.initializer[0]
    (tmp_path / "data").write_bytes(b"head" + tensor.raw_data + b"the next tensor")
    onnx.external_data_helper.set_external_data(tensor, "data", offset=4)
    tensor.ClearField("raw_data")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert tosakit.Session(tosakit.load(tmp_path / "model.onnx")).run({})["y0"].tolist() == [
        0,
        1,
        2,
    ]
