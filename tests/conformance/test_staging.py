"""The copy that a command is given is the same, whatever ordinary form the test's files have."""

import json

import numpy as np
import pytest

from tests.conformance.suites import write_test
from tosakit.conformance.case import Case
from tosakit.conformance.running.staging import clear_results, stage
from tosakit.conformance.running.trial import Trial
from tosakit.formats import tosa


def staged_files(test, scratch):
    """The bytes of the graph and of each input that the copy's descriptor names."""
    descriptor = stage(Case.open(test), scratch)["desc"]
    fields = json.loads(descriptor.read_text(encoding="utf-8"))
    assert all(name.endswith(".npy") for name in fields["ifm_file"])
    names = (fields["tosa_file"], *fields["ifm_file"])
    return [(descriptor.parent / name).read_bytes() for name in names]


def text_test(folder, **fields):
    test = write_test(folder, tosa_file="test.json", **fields)
    tosa.write(tosa.read((test / "test.tosa").read_bytes()), test / "test.json")
    return test


@pytest.fixture
def clean(tmp_path):
    return staged_files(text_test(tmp_path / "clean"), tmp_path / "clean copy")


@pytest.mark.parametrize(
    "change", [np.asfortranarray, lambda x: x.astype(">i4"), lambda x: x.astype(np.int64)]
)
def test_an_input_in_another_layout_or_container(clean, tmp_path, change):
    test = text_test(tmp_path / "試験 1")
    with (test / "input-0.npy").open("r+b") as file:
        array = change(np.load(file))
        file.seek(0)
        np.lib.format.write_array(file, array, version=(2, 0))
    assert staged_files(test, tmp_path / "copy") == clean


def test_inputs_in_one_archive(clean, tmp_path):
    test = text_test(tmp_path / "t", ifm_file=["all.npz"] * 2)
    np.savez(test / "all.npz", **{path.stem: np.load(path) for path in test.glob("input-*")})
    assert staged_files(test, tmp_path / "copy") == clean


def test_a_graph_and_a_descriptor_in_utf_16_with_crlf(clean, tmp_path):
    test = text_test(tmp_path / "t")
    for path in (test / "test.json", test / "desc.json"):
        path.write_text(path.read_text(), encoding="utf-16", newline="\r\n")
    assert staged_files(test, tmp_path / "copy") == clean


def test_a_graph_from_a_source_viewer_passes_with_a_notice(clean, tmp_path):
    graph = text_test(tmp_path / "t") / "test.json"
    graph.write_text(f"tests/add/test.json\n{graph.read_text()}")
    assert staged_files(graph.parent, tmp_path / "copy")[0].lstrip() == clean[0]
    assert "ignored a title" in Trial()(graph.parent).message


def test_no_form_of_an_earlier_result_is_left(tmp_path):
    for name in ("y.npy", "y.json", "y_scale.npy", "x.npy"):
        (tmp_path / name).touch()
    clear_results([tmp_path / "y.npy", tmp_path / "deeper" / "z.npy"])
    assert {path.name for path in tmp_path.iterdir()} == {"x.npy", "deeper"}
