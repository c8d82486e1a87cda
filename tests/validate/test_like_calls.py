"""Like calls share a verdict, which must not hide the fault of one that only looks alike."""

import pytest

from tests.support.graphs import type_of
from tosakit.transform.builder import Builder
from tosakit.validate.analysis import analyze


@pytest.mark.parametrize(
    ("start", "axis", "result", "faulty"),
    [
        (0, 0, "int8[2]", []),
        (3, 0, "int8[2]", ["s1", "s2"]),
        (0, 1, "int8[2]", ["r1", "r2"]),
        (0, 0, "int8[3]", ["r1", "r2"]),
    ],
)
def test_each_call_that_differs_from_a_sound_one_is_judged(start, axis, result, faulty):
    builder, outputs = Builder(), []
    x, size = builder.input(type_of("int8[4]"), name="x"), builder.shape([2])
    later = builder.shape([start]), axis, result
    for at, (first, along, given) in enumerate([(builder.shape([0]), 0, "int8[2]"), later, later]):
        part = builder.declare(type_of("int8[2]"), f"s{at}")
        turned = builder.declare(type_of(given), f"r{at}")
        builder.node("SLICE", [x, first, size], [part])
        builder.node("REVERSE", [part], [turned], axis=along)
        outputs.append(turned)
    assert sorted({each.tensor for each in analyze(builder.graph(outputs)).problems}) == faulty
