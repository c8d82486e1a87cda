"""The public names. Removing one breaks users' programs."""

import pytest

import tosakit
from tests.support.corpora import ROOT


def test_each_public_name_is_there():
    released = "Diagnostic Graph InvalidGraphError Session TosaError UnpredictableError"
    released += " UnusableError Verdict assert_conforms check compat load save verify"
    assert set(dir(tosakit)) >= set(released.split())
    assert all(getattr(tosakit, name) for name in dir(tosakit))
    assert not hasattr(tosakit, "Builder")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda graph: tosakit.Session(graph, "fast"), "threads is 'fast'"),
        (lambda graph: tosakit.Session(graph, loop_limit=0.5), "loop_limit is 0.5"),
        (lambda graph: tosakit.check(graph, level=8), "the levels are none and 8k"),
        (lambda graph: tosakit.save(graph, "unwritten", 0.8), "unknown TOSA version 0.8"),
        (lambda graph: tosakit.save(graph, "a\0/b"), "no file can have this name"),
        (lambda graph: tosakit.load("\ud800"), "no file can have this name"),
        (lambda graph: tosakit.load(graph.source, shapes={"image": (1, None)}), "must be like"),
    ],
)
def test_a_slip_in_a_call_is_named(call, cause):
    with pytest.raises(tosakit.UnusableError, match=cause):
        call(tosakit.load(ROOT / "examples" / "edges.json"))
