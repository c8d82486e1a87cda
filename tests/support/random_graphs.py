"""Seeded graphs for comparing the engines: their data, and single dot products.

Floats are small whole numbers throughout, so that sums are exact in any order and the engines must
agree to the bit. Integers lean towards their extremes.
"""

from contextlib import suppress
from itertools import product

import numpy as np

from tosakit.errors import TosaError
from tosakit.ir.types import BlockScale, TensorType
from tosakit.numerics.block_scale import join
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder
from tosakit.versions import Version

I4, I8, I16, I32, I48 = DType.INT4, DType.INT8, DType.INT16, DType.INT32, DType.INT48
FP16, BF16, FP32, BOOL = DType.FP16, DType.BF16, DType.FP32, DType.BOOL
FP8, SCALE = (DType.FP8E4M3, DType.FP8E5M2), DType.FP8UE8M0
MX_VALUES = (DType.FP6E2M3, DType.FP6E3M2, DType.FP4E2M1, DType.MXINT8)

DOT_TYPES = {  # input, weight, output, accumulator
    "int8": (I8, I8, I32, I32),
    "int4": (I8, I4, I32, I32),
    "int16": (I16, I8, I48, I48),
    "fp16": (FP16, FP16, FP16, FP32),
    "bf16": (BF16, BF16, BF16, FP32),
    "fp32": (FP32, FP32, FP32, FP32),
}
DOT_OPERATORS = ("CONV2D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "CONV3D", "MATMUL")
DOT_CASES = [case for case in product(DOT_OPERATORS, DOT_TYPES) if case != ("MATMUL", "int4")]
AROUND_TILES = (1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 23, 24, 25, 31, 32, 33, 48, 63, 64, 65)
"""Below, at and above the widths of every target's vectors and tiles."""


class GraphMaker:
    """Adds random operators to a graph, and makes data for its inputs."""

    def __init__(self, seed, version=Version.V1_0):
        self.rng = np.random.default_rng(seed)
        self.builder = Builder(version)
        self.inputs = {}
        self.is_dynamic = False
        """Whether zero points, multipliers and shifts may be inputs."""

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def data(self, dtype, shape):
        if dtype.is_float:
            return self.rng.integers(-3, 4, shape).astype(dtype.numpy)
        low, high = (-7, 7) if dtype is I4 else dtype.limits
        if dtype.bits >= 32:
            low, high = low >> dtype.bits - 17, high >> dtype.bits - 17
        if self.number(0, 4) == 0:
            return self.rng.choice(self.pick([low, high], [low], [high]), shape).astype(dtype.numpy)
        return self.rng.integers(low, high, shape, endpoint=True).astype(dtype.numpy)

    def input(self, dtype, shape, data=None):
        tensor = self.builder.input(dtype, shape)
        data = self.data(dtype, shape) if data is None else data
        self.inputs[tensor.name] = np.asarray(data).astype(dtype.numpy)
        return tensor

    def operand(self, dtype, shape):
        """Usually a constant, sometimes an input."""
        if self.number(0, 3) == 0:
            return self.input(dtype, shape)
        return self.builder.const(self.data(dtype, shape), dtype)

    def argument(self, values, dtype):
        """What is usually a constant. As an input, it now and then breaks its rule."""
        if not (self.is_dynamic and self.number(0, 2)):
            return self.builder.const(values, dtype)
        values = np.array(values)
        values[-1] = self.pick(-1, 63) if self.number(0, 29) == 0 else values[-1]
        return self.input(dtype, values.shape, values)

    def zero_point(self, dtype):
        value = self.pick(0, -128, 127, self.number(-128, 127)) if dtype is I8 else 0
        return self.argument([value], dtype)

    def finish(self, *outputs):
        return self.builder.graph(dict.fromkeys(outputs)), self.inputs

    def convolve(self, op, x, types, columns):
        """A convolution of `x` with a random window."""
        _, weight_type, output_type, accumulator = types
        *_, channels = x.type.shape
        sides = x.type.shape[1:-1]
        kernel = [self.pick(1, 1, 2, 3, 3, 5) for _ in sides]
        stride = [self.pick(1, 1, 2, 3) for _ in sides]
        if op == "TRANSPOSE_CONV2D":
            geometry = {"out_pad": [self.number(1 - taps, 2) for taps in kernel for _ in "ab"]}
        else:
            dilation = [self.pick(1, 1, 1, 2, 7) for _ in sides]
            spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True)]
            pad = [
                each for axis in zip(sides, spans, stride, strict=True) for each in self.pads(*axis)
            ]
            geometry = {"pad": pad, "dilation": dilation}
        weight_shape = (columns, *kernel, channels)
        if op == "DEPTHWISE_CONV2D":
            weight_shape = (*kernel, channels, self.pick(1, 1, 1, 2, 3))
            columns = channels * weight_shape[-1]
        operands = [
            x,
            self.operand(weight_type, weight_shape),
            self.operand(output_type, (self.pick(columns, columns, 1),)),
            self.zero_point(x.type.dtype),
            self.zero_point(weight_type),
        ]
        return self.builder.add(
            op, operands, output_type, stride=stride, acc_type=accumulator, **geometry
        )

    def pads(self, size, span, stride):
        before = self.pick(0, 0, 1, span // 2, span + 1)
        after = max(self.pick(0, 0, 1), span - size - before)
        return before, after + (span - size - before - after) % stride

    def multiply(self, x, output_type, columns):
        batch, _, depth = x.type.shape
        dtype = x.type.dtype
        operands = [x, self.operand(dtype, (batch, depth, columns))]
        return self.builder.add(
            "MATMUL", [*operands, *(self.zero_point(dtype) for _ in "ab")], output_type
        )

    def rescale(self, x, dtype, least_shift=None):
        source, shape = x.type.dtype, x.type.shape
        per_channel = bool(shape) and self.pick(False, True)
        count, scale32 = (
            shape[-1] if per_channel else 1,
            source is not I48 and self.number(0, 5) > 0,
        )
        bits = 31 if scale32 else 15
        multiplier = self.rng.integers(1 << bits - 1, 1 << bits, count)
        multiplier = self.pick(
            multiplier, multiplier, multiplier >> 9 << 9, [1 << bits - 1] * count
        )
        if least_shift is None:
            least_shift = bits - 3 + min(source.bits, 18) - min(dtype.bits, 18)
        shift = np.minimum(
            self.rng.integers(least_shift, least_shift + self.pick(2, 5, 24), count), 62
        )
        operands = [
            self.argument(multiplier, I32 if scale32 else I16),
            self.argument(shift, I8),
        ]
        unsigned = (
            self.pick("input", "output", *[None] * 4)
            if max(source.bits, dtype.bits) <= 16
            else None
        )
        return self.builder.add(
            "RESCALE",
            [x, *operands, self.zero_point(source), self.zero_point(dtype)],
            dtype,
            scale32=scale32,
            per_channel=per_channel,
            rounding_mode=self.pick("SINGLE_ROUND", "DOUBLE_ROUND" if scale32 else "SINGLE_ROUND"),
            input_unsigned=unsigned == "input",
            output_unsigned=unsigned == "output",
        )


def dot_product_graph(seed, op, type_name, is_dynamic=False):
    """One convolution or MATMUL, for integers sometimes with its RESCALE."""
    maker, types = GraphMaker(seed), DOT_TYPES[type_name]
    maker.is_dynamic = is_dynamic
    while True:
        channels, columns = maker.pick(*AROUND_TILES), maker.pick(*AROUND_TILES)
        with suppress(TosaError):  # a transposed convolution may have cropped everything away
            maker.builder, maker.inputs = Builder(), {}
            if op == "MATMUL":
                x = maker.input(types[0], (maker.number(1, 3), maker.pick(*AROUND_TILES), channels))
                result = maker.multiply(x, FP32 if types[0] is BF16 else types[2], columns)
            else:
                sides = [
                    maker.number(1, 5 if op == "CONV3D" else 13)
                    for _ in range(2 + (op == "CONV3D"))
                ]
                x = maker.input(types[0], (maker.pick(1, 1, 2), *sides, channels))
                result = maker.convolve(op, x, types, columns)
            break
    if result.type.dtype.is_integer and maker.pick(False, True):
        result = maker.rescale(result, maker.pick(I8, I16))
    return maker.finish(result)


def common_layer_graph(seed, op, type_name):
    """A 3x3 convolution as networks have them, for which kernels take shorter ways."""
    maker = GraphMaker(seed)
    input_type, weight_type, output_type, accumulator = DOT_TYPES[type_name]
    channels, columns = (maker.pick(8, 16, 17, 24, 33, 48, 65) for _ in "ab")
    stride = 1 if op == "CONV2D" else maker.pick(1, 2)
    sides = [maker.number(7, 20) for _ in "ab"]
    shape = (columns, 3, 3, channels) if op == "CONV2D" else (3, 3, channels, 1)
    operands = [
        maker.input(input_type, (maker.pick(1, 1, 2), *sides, channels)),
        maker.builder.const(maker.data(weight_type, shape), weight_type),
        maker.operand(output_type, (columns if op == "CONV2D" else channels,)),
        maker.zero_point(input_type),
        maker.zero_point(weight_type),
    ]
    pad = [each for side in sides for each in maker.pads(side, 3, stride)]
    geometry = {"pad": pad, "stride": [stride] * 2, "dilation": [1, 1]}
    result = maker.builder.add(op, operands, output_type, acc_type=accumulator, **geometry)
    if output_type.is_integer and maker.pick(False, True):
        result = maker.rescale(result, I8)
    return maker.finish(result)


def narrow_product_graph(seed):
    """A matrix product of fp8 or of block-scaled data, as one tensor or as values and scales."""
    maker = GraphMaker(seed, Version.V1_1)
    b, depth, form = maker.builder, maker.pick(32, 64), ("fp8", "records", "pairs")[seed % 3]
    dtype, operands = maker.pick(*FP8, *MX_VALUES * (form != "fp8")), []
    for batch in (2, maker.pick(1, 2)):
        shape = batch, maker.pick(1, 7, 17), depth
        values = maker.rng.integers(-3, 4, shape).astype(dtype.numpy)
        scales = np.exp2(maker.rng.integers(-2, 3, (*shape[:2], depth // 32))).astype(SCALE.numpy)
        if form == "records":
            parts = [(TensorType(dtype, shape, BlockScale(SCALE)), join(values, scales))]
        else:
            parts = [(dtype, values), (SCALE, scales)][: 1 + (form == "pairs")]
        for type, data in parts:
            is_input = not operands or maker.pick(False, True)
            operands.append(
                maker.input(type, data.shape, data) if is_input else b.const(data, type)
            )
    if form == "pairs":
        return maker.finish(b.add("MATMUL_T_BLOCK_SCALED", operands, FP32, block_size=32))
    zeros = [b.const([0], dtype if form == "fp8" else FP32)] * 2
    return maker.finish(b.add("MATMUL_T", [*operands, *zeros], maker.pick(FP32, BF16)))


def dot_product_graphs(rounds=1):
    """One of every kind in each round, and more of those whose kernels differ most by target."""
    cases = [*DOT_CASES, *(case for case in DOT_CASES if case[1] == "int8")] * rounds
    layers = [*product(("CONV2D", "DEPTHWISE_CONV2D"), ("int8", "int8", "bf16", "fp32"))] * rounds
    return [
        *(dot_product_graph(seed, *case) for seed, case in enumerate(cases)),
        *(
            dot_product_graph(seed, op, "int8", True)
            for seed, op in enumerate(DOT_OPERATORS * rounds)
        ),
        *map(narrow_product_graph, range(3 * rounds)),
        *(common_layer_graph(seed, *case) for seed, case in enumerate(layers)),
    ]
