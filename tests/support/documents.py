"""TOSA files of any version, spelled out as their JSON."""

import json

import numpy as np

from tosakit.formats.flatbuffers.binary_writer import write_binary
from tosakit.formats.flatbuffers.text_reader import read_text
from tosakit.formats.tosa.generation import LAYOUTS
from tosakit.versions import Version


def tensor(name, shape, dtype, data=None, **more):
    """`data` is bytes, or an array whose bytes they are."""
    fields = {"name": name, "shape": list(shape), "type": dtype, **more}
    return fields if data is None else fields | {"data": list(np.asarray(data).tobytes())}


def operator(op, inputs, outputs, table=None, /, **attribute):
    fields = {"op": op, "inputs": inputs.split(), "outputs": outputs.split()}
    if table:
        fields |= {"attribute_type": f"{table}Attribute", "attribute": attribute}
    return fields


def block(operators, tensors, inputs="x", outputs="y", name="main", **more):
    return {
        "name": name,
        "operators": operators,
        "tensors": tensors,
        "inputs": inputs.split(),
        "outputs": outputs.split(),
        **more,
    }


def document(number, *blocks, draft=False):
    """A file that states the version `number`, such as "0.40.0"."""
    major, minor, patch = map(int, number.split("."))
    version = {"_major": major, "_minor": minor, "_patch": patch, "_draft": draft}
    if (major, minor) < (0, 60):
        return {"version": version, "blocks": list(blocks)}
    return {"version": version, "regions": [{"name": "main", "blocks": list(blocks)}]}


def as_text(fields):
    return json.dumps(fields, indent=2).encode()


def as_binary(fields, version):
    """As `flatc` compiles it with that version's schema: up to 0.60 the number is lost."""
    layout = LAYOUTS[Version.parse(version)]
    if layout.version <= Version.V0_60:
        fields = fields | {"version": {}}
    return b"".join(write_binary(read_text(fields, layout.root), layout.root, b"TOSA"))


def clamped_sum():
    """A small 1.0 graph with a constant and an attribute: min(max(x + [1.5, -2], 0), 6)."""
    bounds = {"min_val": [0] * 4, "max_val": [0, 0, 192, 64], "nan_mode": "PROPAGATE"}
    operators = [
        operator("CONST", "", "c", "Const"),
        operator("ADD", "x c", "sum", "Add"),
        operator("CLAMP", "sum", "y", "Clamp", **bounds),
    ]
    tensors = [tensor(name, [2], "FP32") for name in ("x", "sum", "y")]
    tensors.append(tensor("c", [2], "FP32", np.float32([1.5, -2])))
    return document("1.0.0", block(operators, tensors, shapes=[]))


def content(graph):
    """All that a graph says, in a form that can be compared."""
    return {
        "version": graph.version,
        "blocks": {key: _block_content(each) for key, each in graph.blocks.items()},
    }


def _block_content(each):
    nodes = [
        (node.op, node.inputs, node.outputs, repr(sorted(node.attrs.items())), node.origin.location)
        for node in each.nodes
    ]
    tensors = {
        name: (value.type, value.variable, value.data and value.data.array.tobytes())
        for name, value in each.tensors.items()
    }
    return nodes, tensors, each.inputs, each.outputs
