"""Models whose results are plain to see."""

import numpy as np

import tosakit
from tests.support.graphs import case, const


def passing(folder, declared="fp32[1,10]"):
    """A graph that gives its input, `input-0`, back as `result-0`."""
    tosakit.save(case("IDENTITY", [declared], declared).graph, folder / "same.tosa")
    return folder / "same.tosa"


def dividing(folder):
    """1000 over each of three integers, which is unpredictable for 0."""
    graph = case("INTDIV", [const("int32", [[1000]]), "int32[1,3]"], "int32").graph
    tosakit.save(graph, folder / "divide.tosa")
    return folder / "divide.tosa"


def saved(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
    return path


def scores(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 10)).astype(np.float32)
