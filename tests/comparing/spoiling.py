"""Faults to plant in a quantised TOSA graph."""

from dataclasses import replace

import numpy as np

from tosakit.ir.graph import Constant
from tosakit.runtime.model import TosaModel
from tosakit.transform.rewriter import retyped


def convolution_rescales(graph):
    makers = graph.main.producers
    rescales = (x for x in graph.main.nodes if x.op == "RESCALE" and x.inputs[0] in makers)
    return [node for node in rescales if makers[node.inputs[0]].op.endswith("CONV2D")]


def with_shift(graph, rescale, change):
    def spoiled(tensor):
        if tensor.name != rescale.inputs[2]:
            return tensor
        return replace(tensor, data=Constant.of(tensor.data.array + np.int8(change)))

    return TosaModel(retyped(graph, spoiled))
