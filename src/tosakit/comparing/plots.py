"""The geometry of the page's plots. Places are shares of a plot's width and height."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosakit.comparing.measures import Histogram
from tosakit.comparing.results import TensorComparison

_MOST_TICKS = 8


class PlotPoint(NamedTuple):
    x: float
    y: float
    number: int
    sqnr: float


class ErrorPlot(NamedTuple):
    ticks: list[tuple[float, int]]
    own: list[PlotPoint]
    accumulated: list[PlotPoint]


def error_plot(tensors: Sequence[TensorComparison]) -> ErrorPlot | None:
    """SQNR along the network. A tensor without error has no point."""
    series = [
        {at: x.sqnr for at, x in enumerate(measures) if x and x.sqnr is not None}
        for measures in ([x.own for x in tensors], [x.accumulated for x in tensors])
    ]
    levels = [level for each in series for level in each.values()]
    if not levels:
        return None
    step = 10 * math.ceil((max(levels) - min(levels) + 1) / _MOST_TICKS / 10)
    low, high = step * math.floor(min(levels) / step), step * (math.floor(max(levels) / step) + 1)

    def height(level: float) -> float:
        return (high - level) / (high - low)

    own, accumulated = (
        [PlotPoint((at + 0.5) / len(tensors), height(x), at, x) for at, x in each.items()]
        for each in series
    )
    return ErrorPlot([(height(x), x) for x in range(low, high + 1, step)], own, accumulated)


def outlines(histogram: Histogram) -> list[str]:
    """The corners of A's and of B's bars. Heights are logarithmic, so that outliers show."""
    heights = np.log1p(histogram.counts) / np.log1p(max(histogram.counts.max(), 1))
    edges = np.linspace(0, 1, heights.shape[1] + 1).repeat(2)
    return [
        " ".join(f"{x:.3f},{1 - y:.3f}" for x, y in zip(edges, [0, *row.repeat(2), 0], strict=True))
        for row in heights
    ]


def place(histogram: Histogram, value: float) -> float:
    return (value - histogram.low) / (histogram.high - histogram.low)
