"""The generator draws again after bad luck, and never after a fault of tosakit's."""

import pytest

from tosakit.errors import EXIT_INTERNAL
from tosakit.ops.call import Call
from tosakit.ops.rules import RULES, Violation
from tosakit.testgen.random_call import RECIPES


def wrong_axis(call):
    call.give("axis", 7)


@pytest.mark.parametrize("kind", ["positive", "negative", "graph"])
def test_a_recipe_that_makes_an_invalid_graph_is_our_bug(cli, tmp_path, monkeypatch, kind):
    monkeypatch.setitem(RECIPES, "REVERSE", wrong_axis)
    run = cli("generate", "--op", "reverse,abs", "--kind", kind, "--count", 20, "-o", tmp_path)
    assert run.status == EXIT_INTERNAL


def test_a_requirement_that_no_data_meets_is_our_bug(cli, tmp_path, monkeypatch):
    def never(op, *_):
        raise Violation(RULES["overflow"], "planted")

    monkeypatch.setattr(Call, "evaluate", never)
    assert cli("generate", "--op", "add", "-o", tmp_path).status == EXIT_INTERNAL
