"""Operators and types that few models have, beyond what their node tests show."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from tests.onnx.models import (
    Fixed,
    assert_agrees,
    assert_same,
    floats,
    load,
    ours,
    single,
    theirs,
    written,
)
from tosakit.onnx import backend

RNG = np.random.default_rng


def test_stft_of_a_signal_of_rank_two():
    assert_agrees(*single("STFT", floats(2, 40), Fixed(4), floats(8), Fixed(8)))


def test_a_cast_to_double_and_back():
    model = written("""g (float[9] x, int64[9] n) => (same, y) <double third = {0.333333333333}> {
        d = Cast<to = 11>(x)  same = Cast<to = 1>(d)
        m = Cast<to = 11>(n)  p = Mul(d, third)  q = Add(p, m)  above = Greater(q, d)
        r = Where(above, q, d)  s = Softmax(r)  y = Cast<to = 1>(s) }""")
    assert_agrees(model, {"x": floats(9), "n": np.arange(9) - 4})
    assert not load(model).awaits
    assert "computed in float32" in load(model).notices[0]


@pytest.mark.parametrize(
    "steps",
    [
        "h = Mul(d, half)  y = Cast<to = 7>(h)",
        "h = Mul(d, huge)  q = Div(h, huge)  y = Cast<to = 1>(q)",
    ],
)
def test_doubles_keep_their_digits_for_integers_and_their_range_for_constants(steps):
    constants = "<double half = {0.5}, double huge = {1e200}>"
    model = written(f"g (int64[2] n) => (y) {constants} {{ d = Cast<to = 11>(n)  {steps} }}")
    assert_agrees(model, {"n": np.int64([2**30 + 6, 7])})


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_casts_to_powers_of_two(mode):
    x = np.float32(np.outer(2.0 ** np.arange(-127, 128), [1, 1.001, 1.49, 1.5, 1.99]))
    raised = {"up": [0, 1, 1, 1, 1], "down": [0] * 5, "nearest": [0, 0, 0, 1, 1]}[mode]
    (result,) = ours(*single("Cast", x, to=onnx.TensorProto.FLOAT8E8M0, round_mode=mode, opset=24))
    assert result.dtype == ml_dtypes.float8_e8m0fnu
    assert (result.view(np.uint8) == np.add.outer(np.arange(255), raised).clip(0, 254)).all()


@pytest.mark.parametrize("size", [0, 1, 3, 7])
def test_determinants(size):
    x = floats(2, 3, size, size)
    x[0, 0, :, :1], x[0, 1, :1, :1] = 0, 0
    assert_same(ours(*single("Det", x)), [np.linalg.det(x)])


@pytest.mark.parametrize("seed", range(6))
def test_selections(seed):
    rng = RNG(seed)
    boxes, scores = rng.random((2, 30, 4), np.float32), rng.random((2, 3, 30), np.float32)
    limits = np.int64([4 + 5 * seed]), np.float32([0.2]), np.float32([0.3]) if seed % 3 else None
    assert_agrees(*single("NonMaxSuppression", boxes, scores, *limits, center_point_box=seed % 2))
    assert_agrees(*single("NonMaxSuppression", boxes[:, :0], scores[..., :0], *limits))
    x, axis = rng.integers(0, 2, (7, 2, 2)), [None, 0, -1][seed % 3]
    assert_agrees(*single("Unique", x, axis=axis, sorted=seed % 2, outputs=4))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_n_grams(mode):
    pool = {"pool_int64s": [0, 2, 0, 1, 2, 2, 1, 0, 1], "ngram_counts": [0, 2, 6]}
    pool |= {"ngram_indexes": [0, 1, 2, 3, 4], "weights": [0.5, 1.0, 2.0, 3.0, 4.0], "mode": mode}
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    assert_agrees(*single("TfIdfVectorizer", RNG(0).integers(0, 3, (4, 9)), **pool, **lengths))


def test_mel_weights():
    for sizes in ((8, 16, 8192), (40, 400, 16000)):
        assert_agrees(*single("MelWeightMatrix", *np.int64(sizes), *np.float32([20, 4000])))


@pytest.mark.parametrize("seed", range(6))
def test_trees(seed):
    """Two trees of three nodes and four leaves."""
    rng, tensor = RNG(seed), onnx.numpy_helper.from_array
    x = rng.choice(np.float32([0, 1, 2, np.nan]), (40, 3))
    model, inputs = single(
        "TreeEnsemble",
        x,
        domain="ai.onnx.ml",
        tree_roots=[0, 3],
        nodes_featureids=rng.integers(0, 3, 6).tolist(),
        nodes_modes=tensor(rng.permutation(6).astype(np.uint8)),
        nodes_splits=tensor(np.ones(6, np.float32)),
        nodes_truenodeids=[1, 0, 2, 4, 4, 6],
        nodes_falsenodeids=[2, 1, 3, 5, 5, 7],
        nodes_trueleafs=[0, 1, 1] * 2,
        nodes_falseleafs=[0, 1, 1] * 2,
        nodes_missing_value_tracks_true=rng.integers(0, 2, 6).tolist(),
        leaf_targetids=rng.integers(0, 2, 8).tolist(),
        leaf_weights=tensor(floats(8)),
        n_targets=2,
        aggregate_function=seed % 2,
    )
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 5))
    (scores,) = theirs(model, inputs)  # onnxruntime numbers the transforms otherwise than ONNX
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("post_transform", seed % 3))
    grown = np.exp(scores)
    expected = scores, grown / grown.sum(1, keepdims=True), grown / (1 + grown)
    assert_same(ours(model, inputs), [expected[seed % 3]])


def test_an_optional_tensor_may_be_left_out():
    prepared = backend.prepare(
        written("g (optional(float[2]) x) => (y) { y = OptionalHasElement(x) }")
    )
    assert [prepared.run([x])[0].item() for x in (floats(2), None)] == [True, False]


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(1, 2, 3, 4), (2, 1, 5, 2), (1, 1, 2, 3, 4)])
def test_an_affine_grid_takes_any_batch(size, align_corners):
    theta = floats(size[0], len(size) - 2, len(size) - 1)
    assert_agrees(*single("AffineGrid", theta, np.int64(size), align_corners=align_corners))


@pytest.mark.parametrize("transform", ["half_pixel", "half_pixel_symmetric", "align_corners"])
def test_an_empty_axis_stays_empty_when_it_is_scaled(transform):
    operands = floats(2, 0), None, Fixed([2, 3], "f")
    (result,) = ours(*single("Resize", *operands, coordinate_transformation_mode=transform))
    assert result.shape == (4, 0)
