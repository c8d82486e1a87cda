"""What `load` gives for an ONNX model: its ports, and what it asks for or refuses."""

import pickle

import numpy as np
import pytest

import tosakit

DYNAMIC_ONNX = b"""<ir_version: 10, opset_import: ["" : 21]>
g (float[batch,n] a, float[batch,n] b, float[batch,?] c, float[1] k = {2}) => (float[batch,n] y) {
    d = Sub(a, b)
    e = Mul(d, k)
    y = Add(e, c)
}"""


def test_ports_name_their_symbolic_dimensions():
    graph = tosakit.load(DYNAMIC_ONNX)
    assert isinstance(graph, tosakit.Graph)
    assert [x.shape for x in graph.inputs] == [("batch", "n"), ("batch", "n"), ("batch", None)]
    assert graph.outputs[0].shape == ("batch", "n")
    bound = tosakit.load(DYNAMIC_ONNX, shapes={"a": (2, 3)})
    assert [x.shape for x in bound.inputs] == [(2, 3), (2, 3), (2, None)]


@pytest.mark.parametrize("revive", [lambda x: x, lambda x: pickle.loads(pickle.dumps(x))])
def test_inputs_in_order(revive):
    arrays = [np.float32([[each]]) for each in (5, 3, 10)]
    assert tosakit.Session(revive(tosakit.load(DYNAMIC_ONNX))).run(arrays)["y"].tolist() == [[14]]


def test_the_fewest_shapes_are_asked_for(tmp_path):
    with pytest.raises(tosakit.UnusableError) as caught:
        tosakit.save(tosakit.load(DYNAMIC_ONNX), tmp_path / "m.tosa")
    assert caught.value.diagnostics[0].kind == "unsupported"
    assert "with --shape a=1x1 --shape c=1x1," in str(caught.value)


def test_check_says_what_it_could_not_look_at(cli, tmp_path):
    (tmp_path / "m.onnxtxt").write_bytes(DYNAMIC_ONNX)
    outcome = cli("check", tmp_path / "m.onnxtxt")
    assert outcome.status == 0
    assert "the rest can be checked once the shapes or values of 'a', 'b', 'c'" in outcome.out


def test_like_refusals_share_a_line():
    nodes = "\n".join(f"n{at} = NonZero(x) d{at} = Det(x)" for at in range(5))
    outputs = ", ".join(f"n{at}, d{at}" for at in range(5))
    text = f'<ir_version: 10, opset_import: ["" : 21]> g (string[2] x) => ({outputs}) {{{nodes}}}'
    with pytest.raises(tosakit.UnusableError) as caught:
        tosakit.load(text.replace("NonZero", "StringNormalizer").encode())
    lines = [line for line in str(caught.value).splitlines() if "StringNormalizer" in line]
    assert len(lines) == 1 and lines[0].endswith("(and 4 more like it)")
    assert sum(each.operator == "StringNormalizer" for each in caught.value.diagnostics) == 5
