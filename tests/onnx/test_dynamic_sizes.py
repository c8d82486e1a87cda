"""Models with dynamic dimensions are lowered and compiled once, for every size."""

import logging

import numpy as np
import onnx
import pytest

import tosakit
from tests.onnx import node_tests
from tests.onnx.models import assert_same, floats, load, oracle, with_weights, written
from tosakit.errors import TosaError
from tosakit.importing import any_size
from tosakit.runtime import fast

DECODER = """
decoder (int64[batch, length] ids, int64[batch, total] mask, float[batch, 2, past, 8] cache)
    => (float[batch, length, 4100] logits, float[batch, 2, total, 8] keys)
<int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[1] second = {1},
 int64[1] end = {9223372036854775807}, int64[2] middle = {1, 2}, int64[4] heads = {0, 0, 2, 8},
 int64[1] rest = {-1}, float nothing = {0}, float never = {-10000}>
{
    count = Shape <start = 1> (ids)
    seen = Shape <start = 2, end = 3> (cache)
    sums = CumSum (mask, one)
    places = Slice (sums, seen, end, second)
    words = Gather (embeddings, ids)
    wheres = Gather (positions, places)
    x = Add (words, wheres)
    split = Reshape (x, heads)
    query = Transpose <perm = [0, 2, 1, 3]> (split)
    keys = Concat <axis = 2> (cache, query)
    turned = Transpose <perm = [0, 1, 3, 2]> (keys)
    scores = MatMul (query, turned)
    all = Add (seen, count)
    first = Squeeze (seen)
    last = Squeeze (all)
    rows = Range (first, last, one)
    columns = Range (zero, last, one)
    upright = Unsqueeze (rows, second)
    causal = LessOrEqual (columns, upright)
    wide = Unsqueeze (mask, middle)
    present = Cast <to = 9> (wide)
    visible = And (causal, present)
    bias = Where (visible, nothing, never)
    masked = Add (scores, bias)
    shares = Softmax (masked)
    mixed = MatMul (shares, keys)
    joined = Transpose <perm = [0, 2, 1, 3]> (mixed)
    outer = Shape (ids)
    flat = Concat <axis = 0> (outer, rest)
    hidden = Reshape (joined, flat)
    tied = Transpose (embeddings)
    logits = MatMul (hidden, tied)
}
"""


def decoder():
    return with_weights(written(DECODER), embeddings=floats(4100, 16), positions=floats(99, 16))


def step(batch, length, past):
    rng = np.random.default_rng([batch, length, past])
    mask = np.ones((batch, past + length), np.int64)
    mask[1:, 1:2] = 0
    return {
        "ids": rng.integers(0, 4100, (batch, length)),
        "mask": mask,
        "cache": floats(batch, 2, past, 8),
    }


@pytest.fixture
def counts(monkeypatch):
    """The number of lowerings, then of plans."""
    seen = [0, 0]

    def counting(module, name, place):
        def counted(*arguments, original=getattr(module, name)):  # noqa: B008
            seen[place] += 1
            return original(*arguments)

        monkeypatch.setattr(module, name, counted)

    counting(any_size, "lower", 0)
    counting(fast, "_compiled", 1)
    return seen


@pytest.mark.parametrize(
    "calls",
    [
        [(1, 1, past) for past in (2, 3, 7, 8, 15, 16, 17, 70)],
        [(batch, length, 0) for batch, length in ((2, 2), (3, 5), (2, 8), (8, 16), (2, 50))],
        [(2, 2, 2), (3, 8, 2), (2, 3, 40), (2, 16, 16)],
    ],
)
def test_a_decoder_is_lowered_and_planned_once(calls, counts):
    model = decoder()
    session, peer = tosakit.Session(load(model), 2, "fast"), oracle(model)
    for call in calls:
        assert_same(session.run(step(*call)).values(), peer.run(None, step(*call)))
    assert counts == [1, 1]


def test_a_small_model_is_lowered_once_and_not_compiled(counts):
    model = decoder()
    session, peer = tosakit.Session(load(model)), oracle(model)
    for past in (2, 9, 4):
        assert_same(session.run(step(1, 1, past)).values(), peer.run(None, step(1, 1, past)))
    assert counts == [1, 0]


def test_faults_are_explained_in_the_sizes_of_the_call():
    session = tosakit.Session(load(decoder()), 1, "fast")
    session.run(step(1, 1, 5))
    with pytest.raises(tosakit.UnusableError, match=r"\[1, 6\]|\[7\]|\[1, 6, 16\]|\[1, 2, 1, 6\]"):
        session.run(step(1, 1, 5) | {"mask": np.ones((1, 7), np.int64)})
    with pytest.raises(tosakit.UnpredictableError, match="is 99; it must be from 0 to 98"):
        session.run(step(1, 1, 98))


def test_every_plan_reads_the_weights_where_the_file_had_them():
    model = load(decoder())
    session, embeddings = tosakit.Session(model, 1, "fast"), model.importer.model.main.constants
    for call in ((1, 1, 5), (2, 4, 0)):
        specialisation, _, sizes, _ = session._prepare(step(*call), observed=False)
        launches = specialisation.program.executable(sizes=sizes).schedule.launches
        arrays = [x.buffer.data for launch in launches for x in launch.reads]
        large = [each for each in arrays if each is not None and each.size > 10_000]
        assert len(large) == 2
        assert all(np.shares_memory(each, embeddings["embeddings"]) for each in large)


def test_tied_embeddings_are_written_once(tmp_path):
    inputs, path = step(1, 3, 2), tmp_path / "tied.tosa"
    model = load(decoder(), shapes={name: x.shape for name, x in inputs.items()})
    tosakit.save(model, path, version="1.1")
    assert path.stat().st_size < 1.5 * 4100 * 16 * 4
    results = tosakit.Session(tosakit.load(path), 1, "fast").run(inputs)
    assert_same(results.values(), oracle(decoder()).run(None, inputs))


def test_strided_convolutions_take_any_length(counts):
    text = """
    speech (float[1, 4, samples] x) => (float[1, 4, frames] y) {
        a = Conv <strides = [2], pads = [1, 1]> (x, w)
        b = Conv <strides = [3]> (a, w)
        c = Conv <strides = [2], auto_pad = "SAME_UPPER"> (b, w)
        mean = ReduceMean (c)
        y = Sub (c, mean)
    }"""
    model = with_weights(written(text), w=floats(4, 4, 3))
    session, peer = tosakit.Session(load(model), 1, "fast"), oracle(model)
    for length in (*range(100, 113), 999):
        inputs = {"x": floats(1, 4, length)}
        assert_same(session.run(inputs).values(), peer.run(None, inputs))
    assert counts == [1, 1]


def test_an_image_of_any_size_is_averaged_by_one_plan(counts):
    model = written("m (float[n, 5, h, w] x) => (float[n, 5, 1, 1] y) { y = GlobalAveragePool(x) }")
    session, peer = tosakit.Session(load(model), 1, "fast"), oracle(model)
    for height, width in ((7, 9), (20, 3), (4, 4)):
        inputs = {"x": floats(2, 5, height, width)}
        assert_same(session.run(inputs).values(), peer.run(None, inputs))
    assert counts == [1, 1]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("float", "n = Shape <end = 1> (x) m = Add (n, one) y = Slice (table, n, m)"),
        ("float", "n = Shape <end = 1> (x) m = Add (n, one) r = Slice (table, n, m) y = Mul(x, r)"),
        ("int64", "y = ArgMax (x)"),
        ("int64", "r = Round (x) y = ArgMin <select_last_index = 1> (r)"),
        (
            "float",
            "t = Transpose (x) u = Unsqueeze (t, one)"
            " p = AveragePool <kernel_shape = [3], strides = [2]> (u) y = Squeeze (p, one)",
        ),
    ],
)
def test_operators_that_count_along_a_dynamic_axis_are_planned_once(kind, body, counts):
    text = f"m (float[n, 4] x) => ({kind}[a, b] y) <int64[1] one = {{1}}> {{ {body} }}"
    model = with_weights(written(text), table=floats(50, 4))
    session, peer = tosakit.Session(load(model), 1, "fast"), oracle(model)
    for length in (9, 6, 48, 17):
        inputs = {"x": floats(length, 4)}
        assert_same(session.run(inputs).values(), peer.run(None, inputs))
    assert counts == [1, 1]


def test_the_greatest_is_found_beyond_the_lengths_that_came_before():
    model = written("m (float[n] x) => (int64[1] y) { y = ArgMax (x) }")
    session = tosakit.Session(load(model), 1, "fast")
    for length in (5, 4096, 4097, 70_000, 2**20 + 1):
        assert session.run({"x": np.arange(length, dtype=np.float32)})["y"] == [length - 1]


def test_a_size_may_be_divided_by_the_difference_of_two_others():
    text = """
    m (float[a] x, float[total] p, float[past] q) => (float[k, j] y) <int64[1] rest = {-1}> {
        all = Shape (p)
        seen = Shape (q)
        new = Sub (all, seen)
        shape = Concat <axis = 0> (rest, new)
        rows = Reshape (x, shape)
        y = Softmax (rows)
    }"""
    session, peer = tosakit.Session(load(written(text)), 1, "fast"), oracle(written(text))
    for sizes in ((12, 7, 3), (15, 9, 4), (6, 3, 2)):
        inputs = dict(zip("xpq", map(floats, sizes), strict=True))
        assert_same(session.run(inputs).values(), peer.run(None, inputs))


def test_a_model_that_needs_plain_sizes_says_so(caplog):
    text = """
    m (float[n] x) => (float[k] y) <float[1] half = {0.5}> {
        size = Shape (x)
        real = Cast <to = 1> (size)
        part = Mul (real, half)
        y = Resize (x, "", part)
    }"""
    session = tosakit.Session(load(written(text)))
    with caplog.at_level(logging.INFO, "tosakit.extents"):
        assert [len(session.run({"x": floats(n)})["y"]) for n in (4, 6)] == [8, 18]
    assert "lowered for each size" in caplog.text


def outcome(session, inputs):
    try:
        return list(session.run(inputs).values())
    except TosaError as error:
        return str(error)


def opened_node_test(name):
    """The model with every size dynamic, and its inputs."""
    model = onnx.load(node_tests.model_path(name))
    for port in (*model.graph.input, *model.graph.output):
        for dimension in port.type.tensor_type.shape.dim:
            dimension.Clear()
    graph = load(model)
    return graph, node_tests.stored_inputs(name)


@pytest.mark.parametrize(
    ("engine", "every"),
    [
        ("auto", 23),
        pytest.param("auto", 1, marks=pytest.mark.slow),
        pytest.param("fast", 5, marks=pytest.mark.slow),
    ],
)
def test_node_tests_give_at_any_size_what_a_static_lowering_gives(engine, every):
    compared = 0
    for name in node_tests.names()[::every]:
        try:
            graph, inputs = opened_node_test(name)
        except TosaError:
            continue
        general, static = (tosakit.Session(graph, 1, each) for each in (engine, "reference"))
        sizes = sorted({size for x in inputs.values() for size in x.shape} - {0, 1})
        for old in (None, *sizes[-2:]):
            shapes = {k: [n + 3 * (n == old) for n in x.shape] for k, x in inputs.items()}
            given = {key: np.resize(x, shapes[key]) for key, x in inputs.items()}
            results, expected = outcome(general, given), outcome(static, given)
            if isinstance(expected, str) or isinstance(results, str):
                assert type(results) is type(expected), name
            else:
                assert_same(results, expected, rtol=1e-5 if expected[0].itemsize > 2 else 1e-2)
                compared += 1
    assert compared > 1500 // every
