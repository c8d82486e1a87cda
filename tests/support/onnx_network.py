"""A small residual classifier in ONNX, with random weights."""

import numpy as np
from onnx import helper

from tests.onnx.models import assemble, declared


def images(count, seed=0):
    rng = np.random.default_rng(seed)
    return [{"x": rng.normal(size=(1, 3, 12, 12)).astype(np.float32)} for _ in range(count)]


def classifier():
    rng, nodes, constants = np.random.default_rng(0), [], {}

    def add(op, inputs, name, **attributes):
        nodes.append(helper.make_node(op, inputs, [name], f"{name}_node", **attributes))
        return name

    def weighted(op, x, name, shape, **attributes):
        spread = np.sqrt(2 / np.prod(shape[1:]))
        constants[f"{name}_w"] = rng.normal(0, spread, shape).astype(np.float32)
        constants[f"{name}_b"] = rng.normal(0, 0.3, shape[0]).astype(np.float32)
        return add(op, [x, f"{name}_w", f"{name}_b"], name, **attributes)

    def conv(x, name, depth, **attributes):
        return weighted("Conv", x, name, (12, depth, 3, 3), pads=[1] * 4, **attributes)

    x = add("Relu", [conv("x", "stem", 3)], "stem_relu")
    for block in "ab":
        inner = add("Relu", [conv(x, f"{block}1", 12)], f"{block}1_relu")
        total = add("Add", [conv(inner, f"{block}2", 12), x], f"{block}_sum")
        x = add("Relu", [total], f"{block}_relu")
    x = add("MaxPool", [x], "pool", kernel_shape=[2, 2], strides=[2, 2])
    x = add("Relu", [conv(x, "depthwise", 1, group=12)], "depthwise_relu")
    x = add("Flatten", [add("GlobalAveragePool", [x], "mean")], "flat")
    weighted("Gemm", x, "y", (10, 12), transB=1)
    model = assemble(nodes, images(1)[0], ["y"], constants)
    model.graph.output[0].CopyFrom(declared("y", np.zeros((1, 10), np.float32)))
    return model
