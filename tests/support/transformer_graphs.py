"""Random graphs of the parts of transformers. Their floats are exact, so engines agree in full."""

import numpy as np

from tests.support.random_graphs import BF16, FP16, FP32, I8, GraphMaker
from tosakit.versions import Version

WEIGHT_FORMS = ("int4", "int2", "int8", "int8 blocks", "fp16", "bf16", "fp16 throughout")
_POINTWISE = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1), "local_bound": False}


class PartMaker(GraphMaker):
    def __init__(self, seed):
        super().__init__(seed, Version.V1_1)

    def apply(self, op, *operands, **attrs):
        b = self.builder
        tensors = [
            x if hasattr(x, "name") else b.const(x, operands[0].type.dtype) for x in operands
        ]
        return b.add(op, tensors + [b.const([0], I8)] * (op == "MUL"), **attrs)

    def cast(self, x, dtype):
        return self.builder.add("CAST", [x], dtype)

    def reshape(self, x, *shape):
        return self.builder.add("RESHAPE", [x, self.builder.shape(shape)])

    def transpose(self, x, *order):
        return self.apply("TRANSPOSE", x, perms=order)

    def matmul(self, a, b):
        zero = self.builder.const([0], a.type.dtype)
        return self.builder.add("MATMUL", [a, b, zero, zero], FP32)

    def weights(self, form, columns, blocks, block):
        """[column, depth], widened from a constant."""
        b, depth = self.builder, blocks * block
        if "16" in form:
            dtype = BF16 if form == "bf16" else FP16
            narrow = self.laid_out(self.data(dtype, (columns, depth)), dtype)
            return narrow if "throughout" in form else self.cast(narrow, FP32)
        if form == "int8":
            blocks, block = 1, depth
        if (bits := int(form[3])) == 8:
            codes = self.laid_out(self.data(I8, (columns, depth)), I8)
        else:
            pairs = b.const(self.data(I8, (columns, blocks, block * bits // 8, 1)), I8)
            shifted = self.apply("LOGICAL_RIGHT_SHIFT", pairs, [[[list(range(0, 8, bits))]]])
            codes = self.apply("BITWISE_AND", shifted, [[[[2**bits - 1]]]])
        wide = self.reshape(self.cast(codes, FP32), columns, blocks, block)
        zeros = self.data(FP32, self.pick((1, 1, 1), (columns, blocks, 1)))
        scales = np.exp2(self.rng.integers(-2, 1, (columns, blocks, 1)))
        return self.reshape(
            self.apply("MUL", self.apply("SUB", wide, zeros), scales), columns, depth
        )

    def laid_out(self, matrix, dtype):
        if self.pick(False, True):
            return self.builder.const(matrix, dtype)
        return self.transpose(self.builder.const(matrix.T.copy(), dtype), 1, 0)

    def linear(self, x, weights):
        """[1, row, depth] by [column, depth]."""
        b, (columns, depth), dtype = self.builder, weights.type.shape, x.type.dtype
        if dtype is FP16 or self.pick(False, True):
            return self.matmul(x, self.reshape(self.transpose(weights, 1, 0), 1, depth, columns))
        image, kernel = (
            self.reshape(x, 1, *x.type.shape),
            self.reshape(weights, columns, 1, 1, depth),
        )
        rest = b.const(self.data(dtype, [columns]), dtype), b.const([0], dtype), b.const([0], dtype)
        return b.add("CONV2D", [image, kernel, *rest], dtype, acc_type=FP32, **_POINTWISE)


def narrow_weights_graph(seed, form, rows=None):
    maker = PartMaker(seed)
    block = maker.pick(16, 32, 32, 24, 20, 128)
    blocks, columns = maker.number(100, 250) // block + 1, maker.pick(64, 67, 130, 171)
    weights = maker.weights(
        form, columns * (2 if form in ("int4", "int2") else 1) * 2, blocks, block
    )
    rows = rows or maker.pick(1, 1, 2, 5, 7, 16)
    x = maker.input(weights.type.dtype, (1, rows, blocks * block))
    return maker.finish(maker.linear(x, weights))


def transformer_graphs(rounds=1):
    return [narrow_weights_graph(seed, form) for seed, form in enumerate(WEIGHT_FORMS * rounds)]
