"""Making quantised ONNX models."""

import numpy as np
from onnx import helper

from tests.onnx.models import assemble


def codes(dtype, *shape, seed=0):
    info = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(info.min, info.max + 1, shape, dtype)


class Network:
    """A QDQ model with integer inputs and outputs, built a node at a time."""

    def __init__(self, dtype=np.int8):
        self.dtype, self.nodes, self.inputs, self.constants = np.dtype(dtype), [], {}, {}

    def node(self, op_type, *operands, **attributes):
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        self.nodes.append(helper.make_node(op_type, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, array):
        self.constants[f"c{len(self.constants)}"] = np.asarray(array)
        return f"c{len(self.constants) - 1}"

    def _grid(self, scale, zero):
        return np.float32(scale), self.dtype.type(zero + 128 * (self.dtype.kind == "u"))

    def input(self, *shape, scale=0.031, zero=-9):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = codes(self.dtype, *shape, seed=len(self.inputs))
        return self.node("DequantizeLinear", name, *self._grid(scale, zero))

    def weight(self, *shape, axis=0, zero_points=False):
        scales = np.linspace(0.001, 0.002, shape[axis], dtype=np.float32)
        zeros = np.arange(shape[axis], dtype=np.int8) * zero_points
        return self.node("DequantizeLinear", codes(np.int8, *shape), scales, zeros, axis=axis)

    def model(self, result, scale=0.043, zero=5):
        output = self.node("QuantizeLinear", result, *self._grid(scale, zero))
        return assemble(self.nodes, self.inputs, [output], self.constants)
