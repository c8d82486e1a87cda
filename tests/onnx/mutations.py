"""Node tests with one or two things changed: models that parse, but seldom make sense."""

import copy
import random
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from tests.onnx import node_tests
from tests.onnx.contrib_cases import CASES, quantized_operators
from tests.onnx.models import declared

NUMBERS = [0, 0, 1, 1, -1, -1, 2, 3, 4, 5, -2, -7, 33, 2**31, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-40, 3e38, np.inf, -np.inf, np.nan]
TYPES = [np.float32, np.float16, np.float64, np.int8, np.uint8, np.int32, np.int64, np.uint64, bool]


@cache
def names_by_operator():
    """So that an operator with many tests is not chosen more often than one with few."""
    names = defaultdict(list)
    for name in node_tests.names():
        graph = onnx.load(node_tests.model_path(name)).graph
        takes_tensors = all(each.type.HasField("tensor_type") for each in graph.input)
        if "expanded" not in name and takes_tensors:
            names[graph.node[-1].op_type].append(name)
    return list(names.values())


@dataclass
class SingleNode:
    """A node test of one standard operator."""

    name: str
    model: onnx.ModelProto
    inputs: dict
    data: set
    """The inputs that must have the type of the first."""
    types: set
    """Those that the first may have."""

    @property
    def op_type(self):
        return self.model.graph.node[0].op_type

    def with_inputs(self, inputs):
        model = onnx.ModelProto.FromString(self.model.SerializeToString())
        del model.graph.input[:]
        model.graph.input.extend(declared(name, x) for name, x in inputs.items())
        for output in model.graph.output:
            output.ClearField("type")
        return model, inputs

    def with_data(self, change):
        inputs = {name: change(x) if name in self.data else x for name, x in self.inputs.items()}
        return self.with_inputs(inputs)


@cache
def single_nodes(most=1):
    """Up to `most` tests of each operator."""
    cases = []
    for name in (x for names in names_by_operator() for x in names[:: -(-len(names) // most)]):
        model = onnx.load(node_tests.model_path(name))
        graph, node = model.graph, model.graph.node[0]
        gives_tensors = all(each.type.HasField("tensor_type") for each in graph.output)
        if len(graph.node) > 1 or node.domain or not graph.input or not gives_tensors:
            continue
        given = dict(
            zip((x.name for x in graph.input), node_tests.stored(name, "input"), strict=True)
        )
        if any(x.dtype == object for x in given.values()) or any(x.g.node for x in node.attribute):
            continue
        formals = onnx.defs.get_schema(node.op_type, model.opset_import[0].version).inputs
        variables = [formals[min(at, len(formals) - 1)].type_str for at in range(len(node.input))]
        data = {x for x, each in zip(node.input, variables, strict=True) if each == variables[0]}
        cases.append(SingleNode(name, model, given, data, set(formals[0].types)))
    return cases


def mutated(seed):
    """The name of a node test, a changed copy of its model, and inputs that fit the copy."""
    rng = random.Random(seed)
    name = rng.choice(rng.choice(names_by_operator()))
    model = onnx.load(node_tests.model_path(name))
    graph = model.graph
    arrays = dict(zip((x.name for x in graph.input), node_tests.stored(name, "input"), strict=True))
    return name, *changed(model, arrays, rng)


@cache
def contrib_cases():
    return [list(family()) for family in (*CASES.values(), quantized_operators)]


def mutated_contrib(seed):
    """A changed node of onnxruntime's own, and its inputs."""
    rng = random.Random(seed)
    model, inputs = copy.deepcopy(rng.choice(rng.choice(contrib_cases())))
    stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    del model.graph.initializer[:]
    return changed(model, inputs | stored, rng)


def changed(model, arrays, rng):
    graph = model.graph
    for _ in range(rng.choice([1, 1, 2, 3])):
        change = rng.choice([shapes, shapes, shapes, values, attribute, attribute, types, wiring])
        with np.errstate(all="ignore"):
            change(model, arrays, rng)
    share = rng.choice([0, 0, 0.5, 1])
    for key in [key for key in arrays if rng.random() < share]:
        graph.initializer.append(numpy_helper.from_array(arrays.pop(key), key))
    del graph.input[:]
    graph.input.extend(declared(key, x) for key, x in arrays.items())
    return model, arrays


def some(arrays, rng):
    """One of the inputs, or all."""
    names = [name for name, x in arrays.items() if x.dtype != object]
    return rng.sample(names, 1) if names and rng.random() < 0.7 else names


def edited(items, new, rng):
    items, at = list(items), rng.randrange(len(items) + 1)
    edits = [[new], [new], [], [new, *items[at : at + 1]]]
    return items[:at] + rng.choice(edits) + items[at + 1 :] if rng.random() < 0.85 else items[:at]


def shapes(model, arrays, rng):
    size, seed = rng.choice([0, 0, 1, 2, 3]), rng.random()
    for name in some(arrays, rng):
        x = arrays[name]
        arrays[name] = np.resize(x, edited(x.shape, size, random.Random(seed)))


def values(model, arrays, rng):
    for name in some(arrays, rng):
        x = arrays[name] = arrays[name].copy()
        if x.size:
            new = np.array(rng.choice(FLOATS if x.dtype.kind == "f" else NUMBERS))
            x.flat[rng.randrange(x.size)] = new.astype(x.dtype)


def types(model, arrays, rng):
    dtype = rng.choice(TYPES)
    for name in some(arrays, rng):
        arrays[name] = arrays[name].astype(dtype)


def some_node(graph, rng):
    node = rng.choice(graph.node)
    bodies = [each.g for each in node.attribute if each.g.node]
    return some_node(rng.choice(bodies), rng) if bodies and rng.random() < 0.3 else node


def attribute(model, arrays, rng):
    node = some_node(model.graph, rng)
    known = {each.name: AttributeProto(type=each.type) for each in node.attribute}
    with suppress(onnx.defs.SchemaError):
        known = onnx.defs.get_schema(node.op_type, model.opset_import[0].version).attributes
    if not known:
        shapes(model, arrays, rng)
        return
    name = rng.choice(sorted(known))
    old = next((each for each in node.attribute if each.name == name), AttributeProto())
    if old.name:
        node.attribute.remove(old)
    kind, number, real = int(known[name].type), rng.choice(NUMBERS), rng.choice(FLOATS)
    new = {
        AttributeProto.INT: number,
        AttributeProto.FLOAT: real,
        AttributeProto.STRING: rng.choice(["", "linear", "reverse", "VALID", "SAME_LOWER", "i,i"]),
        AttributeProto.INTS: edited(old.ints, number, rng),
        AttributeProto.FLOATS: edited(old.floats, real, rng),
        AttributeProto.STRINGS: edited(old.strings, b"Elu", rng),
        AttributeProto.TENSOR: numpy_helper.from_array(np.ones(rng.randrange(3), np.float32)),
    }.get(kind)
    if node.domain and rng.random() < 0.1:
        node.attribute.append(helper.make_attribute(rng.choice([name, "other"]), [0.5]))
    elif new is not None and rng.random() < 0.9:
        node.attribute.append(helper.make_attribute(name, new, attr_type=kind))


def wiring(model, arrays, rng):
    node, draw = some_node(model.graph, rng), rng.random()
    bodies = [each.g for each in node.attribute if each.g.node]
    if bodies and draw < 0.5:
        side = getattr(rng.choice(bodies), rng.choice(["input", "output"]))
        if side:
            del side[rng.randrange(len(side))]
    elif draw < 0.6:
        node.input[:] = edited(node.input, rng.choice(["", *arrays]), rng)
    elif draw < 0.7:
        node.output.append("more")
    else:
        model.opset_import[0].version = rng.randrange(7, onnx.defs.onnx_opset_version() + 1)
