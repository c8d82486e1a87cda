"""Random operators: seeded by default, and taking their draws as input."""

import numpy as np
import pytest

import tosakit
from tests.onnx.models import Fixed, assert_same, floats, load, ours, single, written
from tosakit.errors import UnusableError

COUNT = 20_000


def drawn(*arguments, **attributes):
    return ours(*single(*arguments, **attributes))[0]


def test_distributions():
    normal = drawn("RandomNormal", shape=[COUNT], mean=3.0, scale=2.0)
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.05)
    uniform = drawn("RandomUniformLike", np.zeros(COUNT, np.float16), low=-1.0, high=3.0)
    assert uniform.dtype == np.float16
    assert np.quantile(uniform, [0, 0.25, 1]) == pytest.approx([-1, 0, 3], abs=0.05)
    shares = np.float32([0, 0.3, 0.7, 0])
    flags = drawn("Bernoulli", np.tile(shares, (COUNT, 1)), dtype=6)
    with np.errstate(divide="ignore"):
        classes = drawn("Multinomial", np.log(shares[None]) + 5, sample_size=COUNT)
    for found in (flags.mean(0), np.bincount(classes[0], minlength=4) / COUNT):
        assert found == pytest.approx(shares, rel=0.05)


def test_a_seed_decides_the_numbers():
    one, again, other = (drawn("RandomUniform", shape=[9], seed=x) for x in (1.0, 1.0, 1.5))
    assert one.tolist() == again.tolist() != other.tolist()


TWO_NODES = """g (float[n] x) => (float[n] a, float[n] b) {
    a = RandomNormalLike<scale = 2.0>(x)  b = RandomNormalLike<scale = 2.0>(x) }"""


def test_draws_are_optional_inputs():
    model, x = load(written(TWO_NODES)), floats(3)
    assert [port.name for port in model.inputs] == ["x"]
    assert "'a:noise', 'b:noise'" in model.notices[0]
    session = tosakit.Session(model, engine="reference")
    usual = session.run({"x": x})
    assert not np.any(usual["a"] == usual["b"])
    given = session.run({"x": x, "a:noise": floats(50)})
    assert_same([given["a"], given["b"]], [2 * floats(50)[:3], usual["b"]])
    with pytest.raises(UnusableError, match="at least 3 elements"):
        session.run({"x": x, "a:noise": floats(2)})


def test_draws_with_a_shape_are_inputs_of_a_written_file(tmp_path):
    tosakit.save(load(written(TWO_NODES), shapes={"x": (3,), "a:noise": (3,)}), tmp_path / "g.tosa")
    assert [port.name for port in tosakit.load(tmp_path / "g.tosa").inputs] == ["x", "a:noise"]


def test_dropout_for_inference_has_no_noise():
    model, _ = single("Dropout", floats(2), Fixed(0.5, np.float32), Fixed(False))
    assert load(model).notices == ()


def test_a_subgraph_may_not_draw():
    model = written("""g (bool c) => (float[2] y) { y = If(c)<
        then_branch = t () => (float[2] a) { a = RandomUniform<shape = [2]>() },
        else_branch = e () => (float[2] b) { b = RandomUniform<shape = [2]>() }> }""")
    with pytest.raises(UnusableError, match="only the main graph"):
        ours(model, {"c": np.array(True)})


@pytest.mark.parametrize("operator", ["RandomNormalLike", "RandomUniformLike"])
def test_draws_are_never_cut_to_integers(operator):
    assert drawn(operator, np.int32([1, 2]), dtype=1).dtype == np.float32
    with pytest.raises(UnusableError, match="a type of floats"):
        drawn(operator, np.int32([1, 2]))
