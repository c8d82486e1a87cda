"""`run --data` on each kind of set."""

import csv
import tracemalloc

import numpy as np
import onnx
import pytest

import tosakit
from tests.datasets.classifiers import dividing, passing, saved, scores
from tests.onnx.models import written
from tests.support import corpora
from tests.support.graphs import case
from tosakit.datasets.sets import open_set, ports_of
from tosakit.formats.tensor_files import write_tensor


@pytest.fixture
def run(cli, tmp_path):
    """Gives the outcome and the rows of the first output."""

    def run(model, data, *options):
        outcome = cli("run", model, "--data", data, "-o", tmp_path / "out", *options)
        files = sorted((tmp_path / "out").glob("*.npy"))
        return outcome, np.load(files[0]) if files else None

    return run


def onnx_file(folder, text):
    onnx.save(written(text), folder / "model.onnx")
    return folder / "model.onnx"


def table(folder):
    with (folder / "out" / "samples.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def as_files(path, x):
    for number, row in enumerate(x):
        saved(path / f"sample{number}.npy", row)


def as_mixed_files(path, x):
    path.mkdir()
    (path / ".DS_Store").write_text("")
    for number, row in enumerate(x):
        if number % 2:
            (path / f"{number}.BIN").write_bytes(row.tobytes())
        else:
            np.savez(path / f"{number}.npz", image=row, label=3)


SAVINGS = {
    "set.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big-endian-double.npy": lambda path, x: np.save(path, x.astype(">f8")),
    "plain.npz": lambda path, x: np.savez(path, labels=np.arange(len(x)), images=x),
    "compressed.npz": lambda path, x: np.savez_compressed(path, other=x[:1], **{"input-0": x}),
    "files": as_files,
    "mixed": as_mixed_files,
}


@pytest.mark.parametrize("name", SAVINGS)
def test_each_sample_gets_a_row(run, tmp_path, name):
    SAVINGS[name](tmp_path / name, x := scores(12))
    outcome, rows = run(passing(tmp_path), tmp_path / name)
    assert outcome == (0, "result-0: float32[12,10]\n", "")
    np.testing.assert_array_equal(rows, x)
    assert sorted(x.name for x in (tmp_path / "out").iterdir()) == ["result-0.npy", "samples.csv"]


@pytest.mark.parametrize(
    ("sample", "row"),
    [((1, 2, 5, 1), (1, 2, 5, 1)), ((2, 5, 1), (2, 5, 1)), ((2, 5), (2, 5, 1)), ((10,), (2, 5, 1))],
)
def test_rows_have_a_batch_axis_if_the_samples_do(run, tmp_path, sample, row):
    data = saved(tmp_path / "set.npy", scores(3).reshape(3, *sample))
    _, rows = run(passing(tmp_path, "fp32[1,2,5,1]"), data)
    np.testing.assert_array_equal(rows, scores(3).reshape(3, *row))


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (np.zeros((4, 5, 2), "f"), "transpose the samples"),
        (np.zeros((4, 2, 5), "u1"), "save floats"),
        (np.zeros((0, 2, 5), "f"), "no samples"),
        (np.float32(1), "a first axis of samples"),
        (np.array(["a"]), "a first axis of samples"),
        (np.array([None]), "pickled"),
        (b"1,2,3\n", "not a .npy or .npz file"),
        (b"PK\x03\x04", "damaged"),
        (None, "No such file"),
    ],
)
def test_a_set_that_cannot_be_used(run, tmp_path, content, says):
    path = tmp_path / "set.npy"
    if content is not None:
        path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    outcome, rows = run(passing(tmp_path, "fp32[1,2,5]"), path)
    assert (outcome.status, rows) == (3, None)
    assert says in outcome.err and "set.npy" in outcome.err


@pytest.mark.parametrize("name", ["set.npy", "plain.npz", "compressed.npz"])
def test_a_stack_is_not_held_in_memory(tmp_path, name):
    SAVINGS[name](tmp_path / name, np.zeros((400, 10000), "f"))
    ports = ports_of(tosakit.load(passing(tmp_path, "fp32[1,10000]")))
    tracemalloc.start()
    count = sum(len(x.inputs(ports)) for x in open_set(tmp_path / name, ports).samples())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 400 and peak < 2e6


def test_several_inputs(run, tmp_path):
    model = onnx_file(
        tmp_path, "g (float[n,10] a, float[n,10] b) => (float[n,10] y) {y = Sub(a,b)}"
    )
    a, b = scores(5), scores(5, seed=1)
    np.savez_compressed(tmp_path / "named.npz", b=b, a=a)
    np.savez(tmp_path / "ordered.npz", a, b)
    for name in ("named.npz", "ordered.npz"):
        np.testing.assert_array_equal(run(model, tmp_path / name)[1], a - b)
    alone, fixed = saved(tmp_path / "b.npy", b), saved(tmp_path / "a.npy", a[:1])
    np.testing.assert_array_equal(run(model, alone, "-i", f"a={fixed}")[1], a[0] - b)
    assert "give all but one with -i" in run(model, alone)[0].err
    np.savez(tmp_path / "uneven.npz", a=a, b=b[1:])
    assert "differ in their numbers" in run(model, tmp_path / "uneven.npz")[0].err
    np.savez(tmp_path / "unclear.npz", p=a, q=b)
    assert "the graph's inputs are 'a', 'b'" in run(model, tmp_path / "unclear.npz")[0].err


REALS = np.float32([[0.25, 0.75, -1, 1e30, -np.inf]])


def test_floats_are_quantised_with_the_models_scale(run, tmp_path):
    text = """g (uint8[1,5] x) => (float[1,5] y) <float s = {0.5}, uint8 z = {10}>
        {y = DequantizeLinear(x, s, z)}"""
    _, rows = run(onnx_file(tmp_path, text), saved(tmp_path / "set.npy", REALS))
    assert rows.tolist() == [[0, 1, -1, 122.5, -5]]


def test_floats_for_a_model_without_a_scale(run, tmp_path):
    model, data = passing(tmp_path, "int8[1,5]"), saved(tmp_path / "set.npy", REALS)
    assert "--input-scale" in run(model, data)[0].err
    assert run(model, data, "--input-scale", "1/2,-3")[1].tolist() == [[-3, -1, -5, 127, -128]]


def test_a_bad_file_costs_no_other_its_result(run, tmp_path):
    as_files(tmp_path / "set", x := scores(5))
    (tmp_path / "set" / "sample0.npy").write_bytes(b"\x93NUMPY")
    saved(tmp_path / "set" / "sample3.npy", x[3, 1:])
    labels = saved(tmp_path / "set" / "labels.npy", x.argmax(1))
    outcome, rows = run(passing(tmp_path), tmp_path / "set", "--labels", labels)
    x[[0, 3]] = np.nan
    np.testing.assert_array_equal(rows, x)
    assert outcome.status == 3 and "top-1: 100.0% (3 of 3)" in outcome.out
    assert all(each in outcome.err for each in ("sample0.npy", "sample3.npy", "2 of 5 samples"))
    assert [bool(row["error"]) for row in table(tmp_path)] == [True, False, False, True, False]


def test_an_unpredictable_sample_is_named(run, tmp_path):
    data = saved(tmp_path / "set.npy", np.int32([[1, 2, 4], [1, 0, 1], [5, 5, 5]]))
    outcome, rows = run(dividing(tmp_path), data)
    assert outcome.status == 1 and "set.npy, sample 1: INTDIV" in outcome.err
    assert rows.tolist() == [[1000, 500, 250], [0, 0, 0], [200, 200, 200]]


def test_a_set_of_only_bad_samples(run, tmp_path):
    outcome, rows = run(dividing(tmp_path), saved(tmp_path / "set.npy", np.zeros((30, 3), "i4")))
    assert (outcome.status, rows) == (1, None) and len(outcome.err.splitlines()) == 11


def test_an_output_whose_shape_varies(run, tmp_path):
    as_files(tmp_path / "set", [np.ones(2, "f"), np.ones(3, "f"), np.ones(2, "f")])
    model = onnx_file(tmp_path, "g (float[n] x) => (float[n] y) {y = Neg(x)}")
    outcome, rows = run(model, tmp_path / "set")
    assert "sample1.npy" in outcome.err and rows[::2].tolist() == [[-1, -1]] * 2


def test_names_stay_text_in_the_table(run, tmp_path):
    for name in ("=cmd()", 'a,"b', "line\nbreak"):
        saved(tmp_path / "set" / f"{name}.npy", scores(1)[0])
    run(passing(tmp_path), tmp_path / "set")
    names = [row["sample"] for row in table(tmp_path)]
    assert names == ["'=cmd().npy", 'a,"b.npy', "line\\nbreak.npy"]


def test_the_set_is_never_overwritten(run, tmp_path):
    data = saved(tmp_path / "out" / "result-0.npy", scores(2))
    for path in (data, data.parent):
        outcome, rows = run(passing(tmp_path, "fp32[10]"), path)
        assert outcome.status == 3
        np.testing.assert_array_equal(rows, scores(2))


def test_narrow_floats_are_saved_as_a_single_run_saves_them(run, tmp_path):
    graph = case("CAST", ["fp32[1,10]"], "fp8e5m2").graph
    tosakit.save(graph, tmp_path / "cast.tosa")
    _, rows = run(tmp_path / "cast.tosa", saved(tmp_path / "set.npy", scores(1)))
    (result,) = tosakit.Session(graph).run([scores(1)]).values()
    write_tensor(tmp_path / "one.npy", result, graph.main.tensors["result-0"].type)
    np.testing.assert_array_equal(rows, np.load(tmp_path / "one.npy"), strict=True)


@pytest.mark.parametrize(
    "options",
    [
        "--labels l.npy",
        "--mean 0.5",
        "--keep-state",
        "--data set.npy --dump d",
        "--data set.npy --mean 0.5",
        "--data set.npy --std 0",
        "--data set.npy --input-scale nan",
        "--data set.npy --classes c.txt",
    ],
)
def test_options_that_would_have_no_effect_are_refused(cli, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "set.npy", scores(1))
    (tmp_path / "c.txt").write_text("cat\n")
    model = passing(tmp_path)
    assert cli("run", model, "--data", "set.npy").status == 0
    given = () if "--data" in options else ("-i", "set.npy")
    assert cli("run", model, *given, *options.split()).status == 3


@pytest.mark.parametrize(("name", "share"), [("cnn_fp32", "91.6%"), ("cnn_int8", "92.0%")])
def test_executorchs_digit_classifiers(cli, shared_data, name, share):
    folder = corpora.unpacked("pte")
    data = "--data", folder / "digits.npy", "--labels", folder / "digit_labels.npy"
    assert f"top-1: {share}" in cli("run", folder / name / "model.pte", *data).out


@pytest.mark.parametrize(
    ("scale", "note"), [("1,-128", "keeps only 2 levels"), ("0.004", "clips 50%"), ("0.01", None)]
)
def test_samples_that_do_not_suit_the_scale_get_a_note(cli, tmp_path, scale, note):
    data = saved(tmp_path / "set.npy", np.linspace(0, 1, 10, dtype=np.float32)[None])
    outcome = cli("run", passing(tmp_path, "int8[1,10]"), "--data", data, "--input-scale", scale)
    assert outcome.status == 0 and (note in outcome.err if note else not outcome.err)
