"""Making .tflite files without TensorFlow, with our own FlatBuffers writer."""

import copy

import numpy as np

from tosakit.formats.flatbuffers.binary_writer import write_binary
from tosakit.tflite import layout

_OPTIONS = {name.upper(): name for name, _ in layout.OPTIONS.values()} | {
    "AVERAGEPOOL2D": "Pool2D",
    "MAXPOOL2D": "Pool2D",
    "L2POOL2D": "Pool2D",
    "L2NORMALIZATION": "L2Norm",
    "UNIDIRECTIONALSEQUENCELSTM": "SequenceLSTM",
    "UNIDIRECTIONALSEQUENCERNN": "SequenceRNN",
}


class ModelBuilder:
    """Tensors and operators go into the subgraph that was begun last. A tensor is its index."""

    def __init__(self):
        self.document = {"version": 3, "operator_codes": [], "subgraphs": [], "buffers": [{}]}
        self.begin_subgraph()

    def begin_subgraph(self):
        self.subgraph = {"tensors": [], "inputs": [], "outputs": [], "operators": []}
        self.document["subgraphs"].append(self.subgraph)

    def tensor(self, dtype, shape=(), scale=None, zero_point=0, axis=0, **fields):
        tensors = self.subgraph["tensors"]
        kind = dtype if dtype in ("RESOURCE", "STRING") else np.dtype(dtype).name.upper()
        tensor = {"shape": [int(n) for n in shape], "type": kind, "name": f"t{len(tensors)}"}
        if scale is not None:
            scales = np.ravel(scale).tolist()
            points = [int(zero_point)] * len(scales)
            tensor["quantization"] = {"scale": scales, "zero_point": points, "axis": axis}
        tensors.append(tensor | fields)
        return len(tensors) - 1

    def input(self, *arguments, **fields):
        self.subgraph["inputs"].append(self.tensor(*arguments, **fields))
        return self.subgraph["inputs"][-1]

    def output(self, *arguments, **fields):
        self.subgraph["outputs"].append(self.tensor(*arguments, **fields))
        return self.subgraph["outputs"][-1]

    def constant(self, array, *coding, **fields):
        """A list of Python's integers is int32."""
        array = array if hasattr(array, "dtype") else np.array(array, np.int32)
        self.document["buffers"].append({"data": array.tobytes()})
        fields = {"shape": array.shape, "buffer": len(self.document["buffers"]) - 1} | fields
        return self.tensor(array.dtype, fields.pop("shape"), *coding, **fields)

    def operator(self, name, inputs, outputs, fields=None, **options):
        """A name that is no builtin operator's makes a custom one."""
        code = layout.OPERATORS.index(name if name in layout.OPERATORS else "CUSTOM")
        codes = {
            "old_code": min(code, 127),
            "code": code,
            "version": 2 if name == "BROADCAST_TO" else 1,
        }
        codes |= {} if name in layout.OPERATORS else {"custom_code": name}
        if codes not in self.document["operator_codes"]:
            self.document["operator_codes"].append(codes)
        operator = {"opcode_index": self.document["operator_codes"].index(codes)}
        operator |= {"inputs": list(inputs), "outputs": list(outputs)} | (fields or {})
        if options:
            table = _OPTIONS.get(name.replace("_", ""), "Reducer")
            operator |= {"options_type": table, "options": options}
        self.subgraph["operators"].append(operator)

    def bytes(self):
        return b"".join(write_binary(self.document, layout.MODEL, layout.IDENTIFIER))

    def bytes_with_buffers_outside(self):
        """As a model of over 2 GB is stored."""
        twin, contents = copy.deepcopy(self), [x["data"] for x in self.document["buffers"][1:]]
        twin.document["buffers"][1:] = [{"offset": 1, "size": 1} for _ in contents]
        position = len(twin.bytes())
        for buffer, content in zip(twin.document["buffers"][1:], contents, strict=True):
            buffer.update(offset=position, size=len(content))
            position += len(content)
        return twin.bytes() + b"".join(contents)


def random_array(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.normal(0, 2, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    ends = (-99, 99) if dtype.itemsize > 2 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(rng.integers(*ends, shape, endpoint=True), dtype)
