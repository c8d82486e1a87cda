"""Small graphs of one operator, for tests."""

from typing import NamedTuple

import numpy as np

import tosakit
from tosakit.ir.graph import Constant
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import DTYPES, DType
from tosakit.transform.builder import Builder
from tosakit.versions import Version


def type_of(text):
    """The type that messages write as `int8[1,?,3]`."""
    label, _, sizes = text.rstrip("]").partition("[")
    shape = tuple(-1 if size == "?" else int(size) for size in sizes.split(",") if size)
    return TensorType(DTYPES[label], shape)


class Given(NamedTuple):
    """An operand with data: a constant, or a graph input that is fed."""

    label: str
    values: object
    is_input: bool = False

    @property
    def array(self):
        return np.asarray(self.values).astype(DTYPES[self.label].numpy)


def const(label, values):
    return Given(label, values)


def fed(label, values):
    return Given(label, values, is_input=True)


def shape(*values):
    return Given("shape", values)


class Case(NamedTuple):
    graph: tosakit.Graph
    inputs: dict

    def run(self, engine="reference", **options):
        """The outputs, or the only one."""
        outputs = list(
            tosakit.Session(self.graph, engine=engine, **options).run(self.inputs).values()
        )
        return outputs[0] if len(outputs) == 1 else outputs


def case(op, operands, *outputs, version=Version.V1_0, **attrs):
    """One node. An operand is a `Given`, or a type's text for an input of zeros.

    An output is a type's text, which is taken as it is, or an element type's to infer the shape.
    """
    builder, inputs, tensors = Builder(version), {}, []
    for operand in operands:
        if isinstance(operand, str):
            declared = type_of(operand)
            zeros = np.zeros([max(size, 1) for size in declared.shape], declared.numpy)
            tensors.append(builder.input(declared))
            inputs[tensors[-1].name] = zeros
        elif operand.is_input:
            tensors.append(builder.input(DTYPES[operand.label], operand.array.shape))
            inputs[tensors[-1].name] = operand.array
        else:
            tensors.append(builder.const(operand.array, DTYPES[operand.label]))
    types = [type_of(text) if "[" in text else DTYPES[text] for text in outputs]
    names = [f"result-{number}" for number in range(len(types))]
    return Case(builder.graph(builder.add_many(op, tensors, types, names, **attrs)), inputs)


def zeros(label, count=2):
    """Zero points of 0."""
    return [const(label, [0])] * count


def rescale(x, multiplier, shift, output, input_zp=0, output_zp=0, **attrs):
    """A RESCALE of the operand `x`, by default with a 32-bit scale and single rounding."""
    attrs = {"scale32": True, "rounding_mode": "SINGLE_ROUND", **attrs}
    operands = [
        x,
        const("int32" if attrs["scale32"] else "int16", np.atleast_1d(multiplier)),
        const("int8", np.atleast_1d(shift)),
        const(x.label, [input_zp]),
        const(output.partition("[")[0], [output_zp]),
    ]
    return case("RESCALE", operands, output, **attrs)


def running_total(read="VARIABLE_READ", write="VARIABLE_WRITE"):
    """Adds its input to a variable that starts at 10, and gives the input cast to int8 as well."""
    builder = Builder()
    start = Constant.of(np.full(1, 10, np.float32))
    state = builder.declare(type_of("fp32[1]"), "state", data=start, variable="total")
    x = builder.input(DType.FP32, [1], "x")
    total = builder.add("ADD", [builder.add(read, [state]), x], name="sum")
    builder.node(write, [total], [state])
    return builder.graph([total, builder.add("CAST", [x], DType.INT8)])


def counter():
    """It adds `x` to the variable `total`, which has no initial value, and gives that as `y`."""
    builder = Builder()
    x = builder.input(DType.INT32, [1], "x")
    total = builder.declare(x.type, "total", variable="total")
    result = builder.add("ADD", [x, total], name="y")
    builder.node("IDENTITY", [result], [total])
    return builder.graph([result])
