"""Models whose shapes depend on data run in stages, each compiled once for every size."""

import json
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import tosakit
from tests.onnx.models import Fixed, assert_same, floats, load, oracle, single, written
from tosakit.importing import stages
from tosakit.runtime import fast

SPEECH = """
speech (float[1, n] x) => (float[frames] y, int64[1, n] counts)
<float five = {5}, float least = {1}, int64 zero = {0}, int64 one = {1}, int64[1] last = {1}>
{
    sizes = Abs (x)  long = Mul (sizes, five)  whole = Ceil (long)  some = Max (whole, least)
    counts = Cast <to = 7> (some)
    ends = CumSum (counts, one)
    total = ReduceMax <keepdims = 0> (ends)
    [ticks] steps = Range (zero, total, one)
    column = Unsqueeze (steps, last)
    passed = GreaterOrEqual (column, ends)
    numbers = Cast <to = 7> (passed)
    owners = ReduceSum <keepdims = 0> (numbers, last)
    row = Squeeze (x)
    spread = Gather (row, owners)
    y = Tanh (spread)
}"""

CASES = {
    "range": SPEECH,
    "masks in turn": """g (float[1, n] x) => (float[k] y) <float zero = {0}, float half = {0.5}> {
        is = Greater (x, zero)  places = NonZero (is)  rows = Transpose (places)
        some = GatherND (x, rows)  more = Exp (some)  bent = Sin (more)
        large = Greater (bent, half)  few = Compress (more, large)  y = Neg (few) }""",
    "unique": """g (float[1, n] x) => (float[k] y, int64[k] counts) {
        whole = Round (x)  kinds, firsts, places, counts = Unique (whole)  y = Exp (kinds) }""",
    "float length": """g (float[1, n] x) => (float[k] y) <float zero = {0}, float one = {1}> {
        is = Greater (x, zero)  ones = Cast <to = 7> (is)  count = ReduceSum <keepdims = 0> (ones)
        real = Cast <to = 1> (count)  y = Range (zero, real, one) }""",
    "resampled": """g (float[1, n] x) => (float[1, 1, k] y)
        <float[3] up = {1, 1, 30}, float[3] down = {1, 1, 0.033333335}, int64[1] front = {0},
         int64[6] pads = {0, 0, 1, 0, 0, 1}, float zero = {0}> {
        row = Squeeze (x)  is = Greater (row, zero)  kept = Compress <axis = 1> (x, is)
        line = Unsqueeze (kept, front)
        long = Resize <mode = "linear"> (line, "", up)
        padded = Pad <mode = "reflect"> (long, pads)
        y = Resize (padded, "", down) }""",
    "top k": """g (float[1, n] x) => (float[1, k] y) <float edge = {0.5}, int64[1] last = {1}> {
        is = Greater (x, edge)  ones = Cast <to = 7> (is)
        k = ReduceSum <keepdims = 0> (ones, last)  y, places = TopK (x, k) }""",
    "boxes": """g (float[1, n] x) => (float[k] y)
        <int64[3] wide = {1, -1, 1}, int64[3] flat = {1, 1, -1}, float[4] box = {0, 0, 1, 1},
         int64[1] most = {99}, float[1] overlap = {0.3}, int64 two = {2}> {
        starts = Reshape (x, wide)  boxes = Add (starts, box)
        row = Reshape (x, flat)  scores = Cos (row)
        chosen = NonMaxSuppression (boxes, scores, most, overlap)
        places = Gather <axis = 1> (chosen, two)  all = Squeeze (x)  y = Gather (all, places) }""",
}
OTHERS = {
    "branches": """g (float[1, n] x) => (y) <float zero = {0}> {
        sum = ReduceSum <keepdims = 0> (x)  is = Greater (sum, zero)
        y = If (is) <then_branch = a () => (u) { u = Concat <axis = 1> (x, x) },
                     else_branch = b () => (v) { v = Neg (x) }> }""",
    "axis": """g (float[1, n] x) => (y) <int64[1] zero = {0}, int64[1] two = {2}> {
        some = ReduceMax <keepdims = 0> (x)  whole = Cast <to = 7> (some)
        nothing = Mul (whole, zero)  axis = Add (nothing, two)
        deep = Unsqueeze (x, axis)  y = ReduceSum <keepdims = 0> (deep, axis) }""",
}
NESTED = """g (float[1, n] x) => (y) { a = Relu (x)  b = local.picked (a)  y = Neg (b) }
<domain: "local", opset_import: ["" : 21]>
picked (v) => (w) { places = NonZero (v)  rows = Transpose (places)  w = GatherND (v, rows) }"""
SEQUENCE = """g (float[1, n] x) => (y) <int64 zero = {0}> {
    a = Relu (x)  both = SequenceConstruct (a, x)  places = NonZero (a)  rows = Transpose (places)
    count = Size (rows)  first = Mul (count, zero)  again = SequenceAt (both, first)
    y = GatherND (again, rows) }"""


def given(length):
    return {"x": floats(1, length)}


@pytest.fixture
def made(monkeypatch):
    """An entry for each lowering and each plan."""
    seen = []
    for module, name in ((stages, "lower"), (stages, "lower_for_any_size"), (fast, "_compiled")):

        def counted(*arguments, original=getattr(module, name)):  # noqa: B008
            seen.append(original)
            return original(*arguments)

        monkeypatch.setattr(module, name, counted)
    return seen


@pytest.mark.parametrize("text", CASES.values(), ids=CASES)
def test_a_new_length_lowers_and_compiles_nothing(text, made):
    model = written(text)
    session, peer = tosakit.Session(load(model), 1, "fast"), oracle(model)
    session.run(given(40))
    made.clear()
    for length in (33, 61, 150):
        assert_same(session.run(given(length)).values(), peer.run(None, given(length)))
    assert not made


@pytest.mark.parametrize("engine", ["auto", "reference"])
@pytest.mark.parametrize("text", (CASES | OTHERS).values(), ids=list(CASES | OTHERS))
def test_results_are_onnxruntimes_down_to_few_elements(text, engine):
    model = written(text)
    session, peer = tosakit.Session(load(model), 1, engine), oracle(model)
    for row in ([0.4, 2], [-3, 1.5, -0.2], *floats(4, 9)):
        inputs = {"x": np.float32([row])}
        assert_same(session.run(inputs).values(), peer.run(None, inputs))


@pytest.mark.parametrize("engine", ["auto", "reference"])
def test_nothing_may_be_picked(engine):
    session = tosakit.Session(load(written(CASES["masks in turn"])), 1, engine)
    assert session.run({"x": -np.ones((1, 5), np.float32)})["y"].shape == (0,)


def test_static_inputs_are_not_taken_for_parameters(made):
    model = written(SPEECH)
    session, peer = tosakit.Session(load(model, shapes={"x": (1, 8)}), 1, "fast"), oracle(model)
    session.run(given(8))
    made.clear()
    for seed in range(1, 4):
        inputs = {"x": floats(1, 8, seed=seed)}
        assert_same(session.run(inputs).values(), peer.run(None, inputs))
    assert not made


def test_seeded_noise_of_a_computed_length_is_the_same_however_it_runs(made):
    text = """g (float[1, n] x) => (y) { a = Relu (x)  places = NonZero (a)
        noise = RandomNormalLike <dtype = 1> (places)  y = Neg (noise) }"""
    graph = load(written(text))
    staged, whole = (tosakit.Session(graph, 1, each) for each in ("auto", "reference"))
    expected = [whole.run(given(length))["y"] for length in (20, 30)]
    assert_same([staged.run(given(20))["y"]], expected[:1])
    made.clear()
    assert_same([staged.run(given(30))["y"]], expected[1:])
    assert not made


@pytest.mark.parametrize(
    ("text", "word"),
    [(NESTED, "NonZero #0 in 'picked' needs a value from inside"), (SEQUENCE, "'both' cannot")],
)
def test_work_left_to_numpy_is_mentioned_once(text, word, caplog):
    model = written(text)
    session, peer = tosakit.Session(load(model)), oracle(model)
    with caplog.at_level(logging.WARNING, "tosakit.stages"):
        for length in (9, 12):
            assert_same(session.run(given(length)).values(), peer.run(None, given(length)))
    assert caplog.text.count(word) == 1


def test_intermediates_hold_the_tensors_of_every_stage():
    graph = load(written(CASES["masks in turn"]))
    x = floats(1, 30)
    tensors = tosakit.Session(graph, intermediates=True).run({"x": x})
    np.testing.assert_array_equal(tensors["is"], x > 0)
    assert_same([tensors["more"]], [np.exp(x[x > 0])])
    assert_same([tensors["y"]], [tosakit.Session(graph).run({"x": x})["y"]])


def test_a_session_can_be_shared_by_threads_and_pickled():
    model = written(SPEECH)
    session, peer = tosakit.Session(load(model), 1, "fast"), oracle(model)
    calls = [given(length) for length in range(20, 36)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(session.run, calls))
    for inputs, result in zip(calls, results, strict=True):
        assert_same(result.values(), peer.run(None, inputs))
    assert_same(pickle.loads(pickle.dumps(session)).run(calls[0]).values(), results[0].values())


def test_a_fault_of_a_later_stage_is_explained_in_numbers():
    text = """g (float[1, n] x) => (y) <float[3] three = {1, 2, 3}> {
        a = Relu (x)  places = NonZero (a)  real = Cast <to = 1> (places)
        y = Add (real, three) }"""
    with pytest.raises(tosakit.UnusableError, match=r"Add #3.*\[2, 4\] and \[3\]"):
        tosakit.Session(load(written(text))).run({"x": np.ones((1, 4), np.float32)})


def test_commands_say_where_the_stages_are_cut(tmp_path, cli):
    path = tmp_path / "masks.onnx"
    onnx.save(written(CASES["masks in turn"]), path)
    shape = ("--shape", "x=1x30")
    cuts = ["NonZero #1 in 'g' ('places')", "Compress #7 in 'g' ('few')"]
    assert json.loads(cli("info", path, *shape, "--json").out)["cuts"] == cuts
    assert f"stage 2    ends at {cuts[1]}" in cli("info", path, *shape).out
    lines = cli("bench", path, *shape, "--seconds", "0.01").out.splitlines()
    assert [x for x in lines if "--" in x] == [f"  -- a stage ends at {cut}" for cut in cuts]
    refusal = cli("convert", path, tmp_path / "masks.tosa", *shape)
    assert refusal.status == 3
    assert f"{cuts[0]}: unsupported [onnx-constant]: the shape of its output" in refusal.err


def test_a_file_cannot_hold_a_computed_length(tmp_path):
    graph = load(written(SPEECH), shapes={"x": (1, 70_000)})
    with pytest.raises(tosakit.UnusableError, match=r"Range #7.*depends on the data of 'x'"):
        tosakit.save(graph, tmp_path / "speech.tosa")


def test_picked_data_is_judged_as_computed_and_not_as_a_constant():
    model, inputs = written(CASES["masks in turn"]), given(30)
    (y,) = oracle(model).run(None, inputs)
    assert tosakit.verify(load(model), {"y": np.nextafter(y, 0)}, inputs=inputs)
    assert not tosakit.verify(load(model), {"y": y * 1.01}, inputs=inputs)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    "row", [np.float32([1, np.nan, 3, 1, -0.0, 0, 3]), np.int32([2, -9, 2, 7, -9])]
)
def test_a_computed_k_picks_as_a_constant_one_does(row, largest):
    def top(k):
        model, inputs = single("TopK", row, k, outputs=2, largest=largest)
        return tosakit.Session(load(model)).run(inputs).values()

    assert_same(top(np.int64([5])), top(Fixed([5], np.int64)), rtol=0)


def test_a_model_that_is_specialised_to_its_data_says_so(caplog):
    text = """g (float[1, n] x) => (y) <double ten = {10}> {
        wide = Cast <to = 11> (x)  more = Mul (wide, ten)  y = Cast <to = 7> (more) }"""
    model = written(text)
    assert_same(
        tosakit.Session(load(model)).run(given(5)).values(), oracle(model).run(None, given(5))
    )
    assert "Cast #2 in 'g' needs the value of 'x', so all that follows from it is" in caplog.text


def test_the_first_cut_is_known_though_the_inputs_could_not_be_made_up():
    graph = load(written(CASES["masks in turn"]), shapes={"x": (1, 1 << 40)})
    assert graph.cuts() == ["NonZero #1 in 'g' ('places')"]
