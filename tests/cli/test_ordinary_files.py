"""Every command gives the same result for a test as people save it as for a clean one."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.command import invoke
from tests.support.documents import as_text, clamped_sum
from tests.support.savings import COPIED, FORMS
from tosakit.compat.command import main as reference_model

DESCRIPTOR = {
    "tosa_file": "граф 1.any",
    "ifm_name": ["x"],
    "ifm_file": ["x.npy"],
    "ofm_name": ["y"],
    "ofm_file": ["y.npy"],
}
RIGHT, WRONG = [6, 1], [6, 2]


def write_test(folder, form):
    """With a right and a wrong result in folders of those names."""
    for name, values in (("x", [5, 3]), ("right/y", RIGHT), ("wrong/y", WRONG)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / name, np.array(values, ">f4"))
    (folder / DESCRIPTOR["tosa_file"]).write_bytes(FORMS[form](as_text(clamped_sum()).decode()))
    descriptor = json.dumps(DESCRIPTOR, indent=2, ensure_ascii=False)
    (folder / "desc.json").write_bytes(FORMS[form](descriptor))


@pytest.fixture(params=FORMS)
def form(request, tmp_path, monkeypatch):
    """Works in the folder of a test that is saved in this form."""
    write_test(tmp_path / "мой тест 1", request.param)
    monkeypatch.chdir(tmp_path / "мой тест 1")
    return request.param


def test_the_commands_that_take_a_test(form, cli):
    test = Path("desc.json").rename("test.txt")
    for status, arguments in (
        (0, ["check", test]),
        (0, ["info", test]),
        (0, ["bench", test, "--seconds", 0]),
        (0, ["verify", test, "right"]),
        (1, ["verify", test, "wrong"]),
        (0, ["diff", test, "--against", "right"]),
        (1, ["diff", test, "--against", "wrong"]),
        (0, ["convert", test, "../converted"]),
        (0, ["extract", test, "--from", "sum", "-o", "../extracted"]),
    ):
        outcome = cli(*arguments)
        assert outcome.status == status, outcome
        assert ("source viewer" in outcome.err) == (form in COPIED), arguments
    for each in (test, "../converted" / test, "../extracted"):
        outcome = cli("run", each, "-o", "out")
        assert outcome.out == "y: float32[2]  6 1\n", outcome
    assert np.load("out/y.npy").tolist() == RIGHT


def test_the_stand_in(form, capsys):
    assert invoke(reference_model, ["--test_desc", "desc.json"], capsys).status == 0
    assert np.load("y.npy").tolist() == RIGHT


def test_a_suite_of_them_passes(tmp_path, cli):
    for form in FORMS:
        write_test(tmp_path / "наш набор" / form, form)
    outcome = cli("test", tmp_path / "наш набор", "-j", 1)
    assert outcome.status == 0 and f"{len(FORMS)} pass" in outcome.out, outcome
