"""Describing errors that no known fault explains."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tosakit.judge.comparison import Comparison
from tosakit.numerics.block_scale import real
from tosakit.numerics.containers import first_index
from tosakit.numerics.dtypes import Array

_TILES = (64, 32, 16, 8, 4)
_WIDEST_BORDER = 3
_LEAST_EVIDENCE = 3  # fewer wrong elements would fit many patterns by chance


@dataclass(frozen=True, slots=True)
class Pattern:
    id: str
    summary: str

    def __str__(self) -> str:
        return f"[{self.id}] {self.summary}"


def find_patterns(comparison: Comparison, channel_axis: int = -1) -> list[Pattern]:
    """Where the wrong elements lie, and what their errors have in common."""
    wrong = ~np.asarray(comparison.accepted)
    if not wrong.any():
        return [Pattern("statistical", "each element is within its bound, but not all together")]
    return [next(_places(wrong, channel_axis)), *_errors(comparison, wrong)]


def _places(wrong: Array, channel_axis: int) -> Iterator[Pattern]:
    """Every description that fits, the most telling first."""
    count = int(np.count_nonzero(wrong))
    if count == 1:
        yield Pattern("one-element", f"only the element {list(first_index(wrong))} is wrong")
    # For each axis, the indices at which some element is wrong.
    hit = [
        np.flatnonzero(np.moveaxis(wrong, axis, 0).reshape(size, -1).any(axis=1))
        for axis, size in enumerate(wrong.shape)
    ]
    if wrong.ndim > 1 and wrong.shape[channel_axis] > 1 and len(hit[channel_axis]) == 1:
        where = "the last axis" if channel_axis == -1 else f"axis {channel_axis}"
        yield Pattern("one-channel", f"only channel {hit[channel_axis][0]} of {where} is wrong")
    if count >= _LEAST_EVIDENCE:
        yield from _tiles(wrong, hit)
        yield from _tiles(wrong.ravel(), [np.flatnonzero(wrong)])
        yield from _borders(np.moveaxis(wrong, channel_axis, -1))
        for axis, indices in enumerate(hit):
            if len(indices) == 1 and wrong.shape[axis] > 1:
                yield Pattern("one-slice", f"only index {indices[0]} of axis {axis} is wrong")
    if count == wrong.size:
        yield Pattern("everywhere", "every element is wrong")
    yield Pattern(
        "scattered", f"{count / wrong.size:.2%} of the elements are wrong, in no one place"
    )


def _tiles(wrong: Array, hit: list[Array]) -> Iterator[Pattern]:
    """The errors fill most of what is left over after whole tiles."""
    for axis, (size, indices) in enumerate(zip(wrong.shape, hit, strict=True)):
        for tile in _TILES:
            start = (size - 1) // tile * tile
            if 0 < start <= indices[0] and 2 * len(indices) > size - start:
                where = f"axis {axis}" if wrong.ndim > 1 else "the elements"
                yield Pattern(
                    "last-tile", f"only the last tile of {where} is wrong, from index {start} on"
                )


def _borders(wrong: Array) -> Iterator[Pattern]:
    if wrong.ndim < 4:
        return
    for width in range(1, _WIDEST_BORDER + 1):
        inside = wrong[:, *[slice(width, -width)] * (wrong.ndim - 2)]
        if inside.size and not inside.any():
            yield Pattern("borders", f"only the borders are wrong, {width} deep at most")


def _errors(comparison: Comparison, wrong: Array) -> Iterator[Pattern]:
    theirs, error = real(comparison.actual)[wrong], comparison.error[wrong]
    if np.isnan(theirs).all():
        yield Pattern("nan", "the wrong elements are NaN")
    elif theirs.size >= _LEAST_EVIDENCE and (theirs == theirs[0]).all():
        yield Pattern("constant", f"the wrong elements are all {theirs[0]:.9g}")
    if comparison.actual.dtype.kind in "iu" and (np.abs(error) == 1).all():
        way = "too high" if error.min() > 0 else "too low" if error.max() < 0 else "either way"
        yield Pattern("off-by-one", f"every error is 1, {way}")
    elif error.size >= _LEAST_EVIDENCE and np.isfinite(error[0]) and (error == error[0]).all():
        yield Pattern("offset", f"every error is {error[0]:+.9g}")
