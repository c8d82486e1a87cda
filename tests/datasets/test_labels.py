"""Labels as people save them, and the accuracy that follows."""

import numpy as np
import pytest

import tosakit
from tests.datasets.classifiers import passing, saved, scores
from tests.support.graphs import case
from tosakit.datasets.accuracy import LabelAccuracy
from tosakit.datasets.labels import read_classes, read_labels
from tosakit.datasets.sets import open_set, ports_of

LABELS = [1, 2, 0, 2]
FILES = ["a/1.npy", "a/2.npy", "b/1.npy", "b/my cat.npy"]
CLASSES = "n01 tench\n\nn02 tabby cat\nn03 dog\n"


@pytest.fixture
def read(tmp_path):
    def read(content, files=None):
        for name in files or ():
            saved(tmp_path / "set" / name, scores(1))
        path = tmp_path / "set" if files else saved(tmp_path / "set.npy", scores(4))
        data = open_set(path, ports_of(tosakit.load(passing(tmp_path))))
        with (tmp_path / "labels").open("wb") as file:
            if isinstance(content, np.ndarray):
                np.save(file, content)
            elif isinstance(content, dict):
                np.savez(file, **content)
            else:
                file.write(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "classes").write_text(CLASSES)
        classes = read_classes(tmp_path / "classes")
        return read_labels(tmp_path / "labels", data, classes).values.tolist()

    return read


@pytest.mark.parametrize(
    "content",
    [
        np.uint8(LABELS),
        np.float32(LABELS)[:, None],
        np.eye(3)[LABELS],
        {"x": scores(4), "y": LABELS},
        "1\n2\n0\n2",
        "\ufeff1\r\n2\r\n\r\n0 \r\n2\r\n\r\n",
        "1\r2\r0\r2\r",
        "label\n1\n2\n0\n2\n".encode("utf-16"),
        "# made on Monday\n1.000000000000000000e+00\n2.0\n0.0e+00\n2.\n",
        "Test labels 2024\n\nlabel\n1\n2\n0\n2\n",
        "1 2 0 2\n",
        "```\nTest labels\nid label\n0 1\n1 2\n2 0\n3 2\n```\n",
        "labels\n1, 2, 0, 2,\n",
        "[1, 2,\n 0, 2]",
        ",0\n0,1\n1,2\n2,0\n3,2\n",
        "id,class\n4,2\n1,1\n3,0\n2,2\n",
        "sep=;\nExport;;\nLabel;Weight;\n1;7;\n2;0,5;\n;;\n0;3;\n2;1;\n",
        '"1"\t"x, y"\n"2"\t"z"\n"0"\t"u"\n"2"\t"v"\n',
        "0,1,0\n0,0,1\n1,0,0\n0,0,1\n",
        "N02\nn03 dog\nn01\nn03\n",
    ],
    ids=lambda content: ascii(content)[:30],
)
def test_labels_in_order(read, content):
    assert read(content) == LABELS


@pytest.mark.parametrize(
    "content",
    [
        "b/my cat.npy 2\na/1.npy 1\nb/1.npy 0\na/2.npy 2\nc/other.npy 5\n",
        "File,Label\nC:\\set\\B\\1.npy,0\na\\2.npy,2\nC:\\set\\a\\1.npy,1\nb\\my cat.npy,2",
        "2;a/2.npy\n1;a/1.npy\n0;b/1.npy\n2;b/my cat.npy\n",
        "1\n2\n0\n2\n",
    ],
)
def test_labels_by_file_name(read, content):
    assert read(content, FILES) == LABELS


def test_labels_by_stem(read):
    assert read("id,label\n10,0\n7,1\n", ["7.npy", "10.npy"]) == [1, 0]


@pytest.mark.parametrize(
    ("content", "files", "says"),
    [
        ("", None, "no labels"),
        ("1\n2\n0\n", None, "3 labels, but there are 4 samples"),
        ("1\n2\nbird\n2\n", None, "line 3.*'bird'"),
        ("1\n2.5\n0\n2\n", None, "line 2.*'2.5'"),
        ("cat\nbird\ncat\ncat\n", None, "--classes"),
        ("id,label\n0,\n1,2\n2,0\n3,2\n", None, "line 2"),
        ("id,label\n0,ant\n1,bee\n2,ant\n3,ant\n", None, "line 2.*'ant'"),
        ("7,1\n5,2\n7,0\n9,2\n", None, "which column"),
        (np.float32([1, 2, np.nan, 0]), None, "label 2 is nan"),
        (scores(4), None, "not one-hot"),
        ("a/1.npy 1\na/2.npy 1\nb/1.npy 1\nb/dog.npy 1\n", FILES, "'b/my cat.npy'"),
        ("1.npy 1\n2.npy 1\n1.npy 1\nmy cat.npy 1\n", FILES, "'a/1.npy'"),
        ("p.npy 1\nq.npy 1\np.npy 2\n", ["p.npy", "q.npy"], "two labels"),
    ],
)
def test_labels_that_are_unclear(read, content, files, says):
    with pytest.raises(tosakit.UnusableError, match=says):
        read(content, files)


def test_accuracy_ranks_as_a_stable_sort_does():
    random, accuracy = np.random.default_rng(0), LabelAccuracy()
    table, labels = random.integers(-128, -124, (300, 9), np.int8), random.integers(0, 9, 300)
    for row, label in zip(table, labels.tolist(), strict=True):
        accuracy.count(row, label)
    hits = np.argsort(-table.astype(int), kind="stable") == labels[:, None]
    assert (accuracy.top_1, accuracy.top_5) == (hits[:, 0].sum(), hits[:, :5].sum())
    accuracy = LabelAccuracy()
    accuracy.count(np.float32([np.nan] * 9), 0)
    assert str(accuracy) == "top-1: 0.0% (0 of 1)\ntop-5: 0.0% (0 of 1)"


def test_labels_outside_the_classes(cli, tmp_path):
    data = saved(tmp_path / "set.npy", np.eye(10, dtype="f"))
    labels = saved(tmp_path / "labels.npy", np.arange(1, 11))
    arguments = "run", passing(tmp_path), "--data", data, "--labels", labels
    outcome = cli(*arguments)
    assert outcome.status == 3 and "run from 1 to 10" in outcome.err
    assert "top-1: 100.0% (10 of 10)" in cli(*arguments, "--label-offset", -1).out


def test_a_model_that_gives_the_class_itself(cli, tmp_path):
    graph = case("ARGMAX", ["fp32[1,10]"], "int32", axis=1, nan_mode="PROPAGATE").graph
    tosakit.save(graph, tmp_path / "best.tosa")
    data = saved(tmp_path / "set.npy", np.eye(10, dtype="f")[:4])
    labels = saved(tmp_path / "labels.npy", [0, 1, 2, 9])
    outcome = cli("run", tmp_path / "best.tosa", "--data", data, "--labels", labels)
    assert outcome.out == "result-0: int32[4]\ntop-1: 75.0% (3 of 4)\n"


@pytest.mark.parametrize(
    ("folders", "classes", "is_scored"),
    [
        ("ant bee cat", None, True),
        ("0 1 2", None, True),
        ("n01 n02 n03", CLASSES, True),
        ("n01 n02", CLASSES, True),
        ("ant bee", None, False),
        ("2023 2024", None, False),
    ],
)
def test_class_folders(cli, tmp_path, folders, classes, is_scored):
    for name, row in zip(folders.split(), np.eye(3, dtype="f"), strict=False):
        saved(tmp_path / "set" / name / "x.npy", row)
    (tmp_path / "classes.txt").write_text(classes or "")
    options = ("--classes", tmp_path / "classes.txt") if classes else ()
    outcome = cli("run", passing(tmp_path, "fp32[1,3]"), "--data", tmp_path / "set", *options)
    assert outcome.status == 0
    assert ("top-1: 100.0%" in outcome.out) if is_scored else ("top-1" not in outcome.out)


def test_scores_that_a_rescale_writes_as_unsigned_are_ranked_so(cli, tmp_path):
    b = tosakit.GraphBuilder()
    shifted = b.rescale(
        b.input("x", (3,), "int8"), scale=1.0, dtype="int8", output_zp=128, output_unsigned=True
    )
    tosakit.save(b.finish({"y": b.reshape(shifted, (1, 3))}), model := tmp_path / "m.tosa")
    data = saved(tmp_path / "set.npy", np.int8([[100, -100, -5], [-9, -3, 4]]))
    labelled = ["--data", data, "--labels", saved(tmp_path / "labels.npy", [0, 2])]
    assert "top-1: 100.0%" in cli("run", model, *labelled).out
    assert "A 100.0%, B 100.0%" in cli("compare", model, model, *labelled).out


def test_numbers_name_files_without_their_leading_zeros(read):
    files = ["0010.npy", "0020.npy", "0300.npy"]
    assert read("id,label\n300,0\n10,1\n20,2\n", files) == [1, 2, 0]


def test_classes_may_be_named_by_numbers(cli, tmp_path):
    (classes := tmp_path / "classes.txt").write_text("1\n2\n0\n")
    (labels := tmp_path / "labels.txt").write_text("0\n1\n2\n")
    for name, row in zip("120", np.eye(3, dtype=np.float32), strict=True):
        saved(tmp_path / "set" / name / "x.npy", row)
    run = ["run", passing(tmp_path, "fp32[1,3]"), "--data", tmp_path / "set", "--classes", classes]
    assert "top-1: 100.0%" in cli(*run).out
    assert "top-1: 100.0%" in cli(*run, "--labels", labels).out


@pytest.mark.parametrize("command", ["run", "compare"])
@pytest.mark.parametrize(
    ("listed", "offset", "is_refused"),
    [
        ("ant bee cat", 0, False),
        ("Animals ant bee cat", 0, True),
        ("ant bee", 0, True),
        ("ant bee", 1, False),
        ("Animals ant bee", 1, True),
    ],
)
def test_there_is_a_class_for_each_score(cli, tmp_path, command, listed, offset, is_refused):
    (classes := tmp_path / "classes.txt").write_text("\n".join(listed.split()))
    for name, row in zip(["ant", "bee"], np.eye(3, dtype="f")[offset:], strict=False):
        saved(tmp_path / "set" / name / "x.npy", row)
    models = [passing(tmp_path, "fp32[1,3]")] * (1 if command == "run" else 2)
    options = "--data", tmp_path / "set", "--classes", classes, "--label-offset", offset
    outcome = cli(command, *models, *options)
    if is_refused:
        assert outcome.status == 3 and "classes.txt" in outcome.err and "3 scores" in outcome.err
    else:
        assert outcome.status == 0 and "100.0" in outcome.out
