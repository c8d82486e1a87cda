import json

import numpy as np
import pytest

from tests.support.documents import as_text, clamped_sum
from tosakit import load
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import load_descriptor
from tosakit.errors import UnusableError
from tosakit.runtime.model import TosaModel

FIELDS = {
    "tosa_file": "test.tosa",
    "ifm_name": ["x"],
    "ifm_file": ["x.npy"],
    "ofm_name": ["y"],
    "ofm_file": ["y.npy"],
}
OUTPUTS = {"y": np.float32([1, 2])}


def described(folder, **changes):
    (folder / "test.json").write_bytes(as_text(clamped_sum()))
    (folder / "desc.json").write_text(json.dumps(FIELDS | changes))
    return load_descriptor(folder)


def test_json_twins_stand_in_for_missing_files(tmp_path):
    test = described(tmp_path, meta={"compliance": {}}, tag=["kept"])
    (tmp_path / "x.json").write_text('{"type": "float32", "data": [0.5, 2]}')
    assert Case(test, load(test.graph_path)).inputs()["x"].tolist() == [0.5, 2]
    assert (test.meta, test.fields["tag"]) == ({"compliance": {}}, ["kept"])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"tosa_file": None}, "tosa_file must name"),
        ({"ifm_name": "x"}, "ifm_name must be a list"),
        ({"ofm_file": [3]}, "it holds 3"),
        ({"ifm_file": []}, "ifm_name has 1 entries, but ifm_file has 0"),
        ({"expected_failure": "false"}, "must be true or false"),
        ({"meta": []}, "meta must be an object"),
    ],
)
def test_a_wrong_descriptor_is_named_with_the_cause(changes, words, tmp_path):
    with pytest.raises(UnusableError, match=rf"desc\.json.*{words}"):
        described(tmp_path, **changes)


def test_a_folder_without_a_descriptor(tmp_path):
    with pytest.raises(UnusableError, match=r"no desc\.json"):
        load_descriptor(tmp_path)


def test_names_that_the_graph_lacks(tmp_path):
    test = described(tmp_path, ifm_name=["z"], ofm_name=["sum"])
    graph = load(test.graph_path).graph
    with pytest.raises(UnusableError, match="'z', which the graph does not have"):
        Case(test, TosaModel(graph)).inputs()
    with pytest.raises(UnusableError, match="outputs are 'y'"):
        test.write_outputs(graph, OUTPUTS, tmp_path / "out")


@pytest.mark.parametrize(
    "name", ["../escaped.npy", "{root}/escaped.npy", "link/escaped.npy", "", "\ud800"]
)
def test_results_stay_inside_the_output_folder(name, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "link").symlink_to(tmp_path)
    files = ["fine.npy", name.format(root=tmp_path)]
    test = described(tmp_path, ofm_name=["y", "y"], ofm_file=files)
    with pytest.raises(UnusableError, match="does not stay inside"):
        test.write_outputs(load(test.graph_path).graph, OUTPUTS, tmp_path / "out")
    assert not list(tmp_path.glob("*.npy")) + list(tmp_path.glob("out/*.npy"))
