"""Describing errors that have no known cause."""

import numpy as np
import pytest

from tests.support.graphs import type_of
from tosakit.judge.comparison import compare
from tosakit.mismatch.patterns import find_patterns
from tosakit.reference.expectation import Expectation

DECLARED = type_of("int32[1,10,10,20]")
RIGHT = np.random.default_rng(0).integers(-999, 999, DECLARED.shape).astype(np.int32)
NOISE = np.random.default_rng(1).integers(2, 99, DECLARED.shape).astype(np.int32)
FRAME = np.pad(
    np.zeros((1, 8, 8, 20), bool), [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=True
)
LAST_ELEMENTS = (np.arange(RIGHT.size) >= 1984).reshape(RIGHT.shape)


def patterns(where, values):
    theirs = RIGHT.copy()
    theirs[where] = values[where]
    found = find_patterns(compare(Expectation.of(DECLARED, RIGHT), theirs))
    return [each.id for each in found], " ".join(each.summary for each in found)


@pytest.mark.parametrize(
    ("where", "pattern", "says"),
    [
        (FRAME, "borders", "1 deep"),
        (np.s_[:, 0], "borders", "1 deep"),
        (np.s_[..., 7], "one-channel", "channel 7"),
        (np.s_[..., 16:], "last-tile", "axis 3 is wrong, from index 16"),
        (np.s_[:, 8:], "last-tile", "axis 1 is wrong, from index 8"),
        (LAST_ELEMENTS, "last-tile", "the elements is wrong, from index 1984"),
        (np.s_[:, 4], "one-slice", "index 4 of axis 1"),
        (np.s_[0, 4, 5, 6], "one-element", "[0, 4, 5, 6]"),
        (NOISE > 80, "scattered", "%"),
        (..., "everywhere", "every element"),
    ],
)
def test_where_the_errors_lie(where, pattern, says):
    found, text = patterns(where, RIGHT + NOISE)
    assert found == [pattern] and says in text


@pytest.mark.parametrize(
    ("values", "pattern", "says"),
    [
        (RIGHT + 1, "off-by-one", "too high"),
        (RIGHT + np.where(NOISE % 2, 1, -1), "off-by-one", "either way"),
        (RIGHT - 128, "offset", "-128"),
        (0 * RIGHT, "constant", "all 0"),
    ],
)
def test_what_the_errors_share(values, pattern, says):
    found, text = patterns(NOISE > 80, values)
    assert found == ["scattered", pattern] and says in text
