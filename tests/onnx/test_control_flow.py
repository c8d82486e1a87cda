"""If, Loop, Scan, functions and sequences."""

import re

import numpy as np
import pytest

from tests.onnx.models import Fixed, assert_agrees, floats, load, operators, single, written
from tosakit.errors import UnusableError

BRANCHES = """g (bool c, float[2,3] x, int64[2] n) => (y, m) {
    twice = Add(x, x)
    y, m = If(c) <
        then_branch = t () => (float[2,3] a, int64[2] b) { a = Relu(twice)  b = Mul(n, n) },
        else_branch = e () => (float[2,3] a, int64[2] b) {
            a = Constant<value = float[2,3] {1,2,3,4,5,6}>()  k = Neg(n)  b = Div(n, k) }
    > }"""
COUNTED = """g (int64 turns, float[3] x, float[3] step) => (y) {
    y = Loop(turns, "", x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w) {
        d = Identity(c)  f = Cast<to = 1>(i)  s = Mul(step, f)  w = Add(v, s) }> }"""
NESTED = """g (bool go, int32 x) => (y, count)
    <int32 one = {1}, int32 two = {2}, int32 three = {3}> {
    y, count = Loop("", go, x, one) <
    body = b (int64 i, bool c, int32 v, int32 n) => (bool d, int32 w, int32 m) {
        r = Mod(v, two)  odd = Equal(r, one)
        w = If(odd) <then_branch = t () => (int32 p) { q = Mul(v, three)  p = Add(q, one) },
                     else_branch = e () => (int32 p) { p = Div(v, two) }>
        m = Add(n, one)  d = Greater(w, one) }> }"""
GROWING = """g (int64 turns, float[2] x) => (y, all) {
    y, all = Loop(turns, "", x) <
    body = b (int64 i, bool c, float[N] v) => (bool d, float[M] w, float[2] out) {
        d = Identity(c)  w = Concat<axis = 0>(v, x)  f = Cast<to = 1>(i)  out = Mul(x, f) }> }"""


@pytest.mark.parametrize("condition", [False, True])
def test_if_runs_only_its_branch(condition):
    model = written(BRANCHES)
    assert operators(load(model))["COND_IF"] == 1
    divisors = np.int64([0, 2**20] if condition else [3, -(2**40)])
    assert_agrees(model, {"c": np.array(condition), "x": floats(2, 3), "n": divisors})


@pytest.mark.parametrize("condition", [False, True])
def test_branches_of_different_shapes_specialise_the_model(condition):
    model = written(
        """g (bool c, float[2] x) => (y) { y = If(c) <
        then_branch = t () => (float[4] a) { a = Concat<axis = 0>(x, x) },
        else_branch = e () => (float[2] a) { a = Neg(x) }> }"""
    )
    assert load(model).awaits == ("c",)
    assert_agrees(model, {"c": np.array(condition), "x": floats(2)})


@pytest.mark.parametrize("turns", [-1, 0, 1, 30])
def test_counted_loop(turns):
    model = written(COUNTED)
    graph = load(model)
    assert (operators(graph)["WHILE_LOOP"], str(graph.graph.version)) == (1, "1.0")
    assert_agrees(model, {"turns": np.array(turns), "x": floats(3), "step": floats(3, seed=1)})


def test_an_if_inside_a_loop():
    assert_agrees(written(NESTED), {"go": np.array(True), "x": np.array(27, np.int32)})


@pytest.mark.parametrize("turns", [0, 3])
def test_a_loop_whose_state_grows_is_unrolled(turns):
    assert_agrees(written(GROWING), {"turns": np.array(turns), "x": floats(2)})


def test_scan_with_axes_and_directions():
    model = written(
        """g (float[2] s, float[2,4] x) => (last, all) {
        last, all = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] v, float[2] e) => (float[2] w, float[2] o) {
                w = Add(v, e)  o = Mul(w, e) }> }"""
    )
    assert_agrees(model, {"s": floats(2), "x": floats(2, 4)})


def test_local_functions_nest_and_take_attributes():
    model = written(
        """g (float[4] x) => (y, z) { y = local.Outer<slope = 0.5>(x)  z = local.Inner(x) }
        <domain: "local", opset_import: ["" : 21, "local" : 1]>
        Outer<slope>(a) => (b) { c = local.Inner<k : float = @slope>(a)  b = Add(c, a) }
        <domain: "local", opset_import: ["" : 21]>
        Inner<k : float = 0.25>(a) => (b) { b = LeakyRelu<alpha : float = @k>(a) }"""
    )
    assert_agrees(model, {"x": floats(4)})


def test_a_function_that_calls_itself_is_refused():
    model = written(
        """g (float[4] x) => (y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F(a) => (b) { b = local.F(a) }"""
    )
    with pytest.raises(UnusableError, match="nesting of functions"):
        load(model)


def test_sequences_inside_a_model():
    model = written(
        """g (float[5,2] x) => (y, z, n) <int64 two = {2}, int64 last = {-1}> {
        parts = SplitToSequence(x, two)  z = SequenceAt(parts, last)
        fewer = SequenceErase(parts)  more = SequenceInsert(fewer, x, last)
        mapped = SequenceMap(more) <body = b (float[N,2] e) => (float[N,2] r) { r = Relu(e) }>
        y = ConcatFromSequence<axis = 0>(mapped)  n = SequenceLength(mapped) }"""
    )
    assert_agrees(model, {"x": floats(5, 2)})


WEIGHTS = "{" + ", ".join(map(str, np.linspace(-1, 1, 144).round(3))) + "}"
SCANNED = """g (float[1,12] h, float[5,1,12] xs) => (y) OUTER {
    y = Scan(h, xs) <num_scan_inputs = 1, body = b (float[1,12] s, float[1,12] x)
        => (float[1,12] t) INNER { NODE p = MatMul(s, w)  t = Add(p, x) }> }"""


def weight_matrices(model):
    return [
        each
        for each in load(model).graph.main.tensors.values()
        if each.data and each.type.size > 99
    ]


@pytest.mark.parametrize("place", ["OUTER", "INNER", "NODE"])
def test_the_steps_of_a_scan_share_their_weights(place):
    is_node = place == "NODE"
    weights = "w = Constant<value = float[12,12] %s>()" if is_node else "<float[12,12] w = %s>"
    model = written(re.sub("OUTER|INNER|NODE", "", SCANNED.replace(place, weights % WEIGHTS)))
    assert len(weight_matrices(model)) == 1
    assert_agrees(model, {"h": floats(1, 12), "xs": floats(5, 1, 12)})


def test_the_steps_of_a_recurrent_cell_share_their_weights():
    weights = (Fixed(floats(1, 48, 12, seed=seed)) for seed in (1, 2))
    model, inputs = single("LSTM", floats(5, 1, 12), *weights, hidden_size=12)
    assert len(weight_matrices(model)) == 2
    assert_agrees(model, inputs)
