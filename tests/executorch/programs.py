"""ExecuTorch programs made in code, laid out as ExecuTorch's emitter lays them out."""

import struct

import numpy as np

from tosakit.formats import tosa
from tosakit.formats.flatbuffers.binary_writer import write_binary
from tosakit.formats.pte.layout import IDENTIFIER, PROGRAM, SCALAR_TYPES

TYPE_NUMBERS = {name: number for number, name in SCALAR_TYPES.items()}
_HEADER = struct.Struct("<4sIQQ")


class Program:
    """Each method that adds a value gives its number. Tensors get memory of their own."""

    def __init__(self, inline=False):
        self.inline = inline
        self.methods = []
        self._blobs = {"constant": [b""], "mutable": [b""], "delegate": []}
        self._end = 0

    def method(self, name="forward"):
        lists = ("values", "inputs", "outputs", "operators", "delegates")
        self.now = {"name": name, "chains": [{"instructions": []}]} | {key: [] for key in lists}
        self.methods.append(self.now)
        return self

    def value(self, kind, **fields):
        self.now["values"].append({"value_type": kind, "value": fields})
        return len(self.now["values"]) - 1

    def fields(self, number):
        return self.now["values"][number]["value"]

    def number(self, x):
        if x is None:
            return self.value("Null")
        if isinstance(x, list):
            return self.value("IntList", items=[self.number(each) for each in x])
        return self.value({bool: "Bool", int: "Int", float: "Double"}[type(x)], value=x)

    def tensor(self, dtype, shape, order=None, at=None, **fields):
        """`at` is another tensor, whose memory this one shares."""
        place = self.fields(at)["allocation"] if at is not None else {"memory": 1, "low": self._end}
        self._end += np.dtype(dtype).itemsize * int(np.prod(shape))
        fields = {"allocation": place, "dim_order": order or range(len(shape))} | fields
        fields = {key: value for key, value in fields.items() if value is not None}
        return self.value("Tensor", type=TYPE_NUMBERS[np.dtype(dtype).name], sizes=shape, **fields)

    def constant(self, array, order=None, mutable=False, **fields):
        blobs = self._blobs["mutable" if mutable else "constant"]
        blobs.append(array.transpose(order).tobytes() if order else array.tobytes())
        fields |= {} if mutable else {"allocation": None}
        return self.tensor(array.dtype, array.shape, order, buffer=len(blobs) - 1, **fields)

    def input(self, *arguments, **fields):
        self.now["inputs"].append(self.tensor(*arguments, **fields))
        return self.now["inputs"][-1]

    def instruction(self, kind, **fields):
        self.now["chains"][0]["instructions"].append({"call_type": kind, "call": fields})

    def kernel(self, operator, *arguments):
        """The last argument is the result, which is listed again as what the call returns."""
        name, _, overload = operator.partition(".")
        self.now["operators"].append({"name": name, "overload": overload})
        index = len(self.now["operators"]) - 1
        self.instruction("KernelCall", index=index, arguments=[*arguments, arguments[-1]])
        return arguments[-1]

    def copy_(self, target, source):
        self.kernel("aten::copy_", target, source, self.number(False), target)
        self.now["chains"][0]["instructions"][-1]["call"]["arguments"].pop()

    def coded(self, direction, x, result, scale, zero_point, axis=None, limits=None):
        """Quantise or dequantise; with an axis, per channel."""
        integers = self.fields(result if direction == "quantize" else x)["type"]
        bounds = np.iinfo(SCALAR_TYPES[integers])
        tail = [*(limits or (bounds.min, bounds.max)), integers] + [None] * (
            direction != "quantize"
        )
        if axis is None:
            kind, head = "tensor", [self.number(scale), self.number(zero_point)]
        else:
            zeros = self.number(None) if zero_point is None else self.constant(np.int64(zero_point))
            kind, head = "channel", [self.constant(np.float64(scale)), zeros, self.number(axis)]
        operator = f"quantized_decomposed::{direction}_per_{kind}.out"
        return self.kernel(operator, x, *head, *map(self.number, tail), result)

    def delegate(self, graph, *arguments, backend="TOSABackend", **options):
        self._blobs["delegate"].append(graph if isinstance(graph, bytes) else tosa.to_bytes(graph))
        index = len(self._blobs["delegate"]) - 1 + 2 * (not self.inline)
        data = {"in_segment": not self.inline, "index": index}
        listed = [{"key": key, "value": value} for key, value in options.items()]
        self.now["delegates"].append({"backend": backend, "data": data, "options": listed})
        self.instruction("DelegateCall", index=len(self.now["delegates"]) - 1, arguments=arguments)
        return arguments[-1]

    def finish(self, *outputs):
        self.now["outputs"] = outputs
        constants, mutables, payloads = self._blobs.values()
        document = {"methods": self.methods}
        if self.inline:
            for key, blobs in (("constant_buffers", constants), ("delegate_data", payloads)):
                document[key] = [{"data": blob} for blob in blobs]
            return b"".join(write_binary(document, PROGRAM, IDENTIFIER))
        segments = [b"".join(constants), b"".join(mutables), *payloads]
        document |= {
            "segments": [
                {"offset": start, "size": len(each)}
                for start, each in zip(_starts(segments), segments, strict=True)
            ],
            "constant_segment": {"segment": 0, "offsets": _starts(constants)},
            "mutable_segments": [{"segment": 1, "offsets": _starts(mutables)}],
        }
        head = b"".join(write_binary(document, PROGRAM, IDENTIFIER + bytes(_HEADER.size)))
        header = _HEADER.pack(b"eh00", _HEADER.size, len(head), len(head))
        return b"".join([head[:8], header, head[8 + _HEADER.size :], *segments])


def _starts(blobs):
    return np.cumsum([0, *map(len, blobs)]).tolist()[:-1]
