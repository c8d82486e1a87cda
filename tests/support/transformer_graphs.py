"""Random graphs of the parts of transformers. Their floats are exact, so engines agree in full."""

import numpy as np

from tests.support.random_graphs import BF16, FP16, FP32, I8, I32, GraphMaker
from tosakit.versions import Version

WEIGHT_FORMS = ("int4", "int2", "int8", "int8 blocks", "fp16", "bf16", "fp16 throughout")
PATTERNS = ("attention", "softmax", "layer norm", "RMS norm", "rotary embedding")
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
        if form == "fp32":
            return b.const(self.data(FP32, (columns, depth)), FP32)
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

    def reduce(self, op, x):
        attrs = {"nan_mode": "PROPAGATE"} if op == "REDUCE_MAX" else {}
        return self.apply(op, x, axis=x.type.rank - 1, **attrs)

    def times(self, x, number):
        return self.apply("MUL", x, np.full([1] * x.type.rank, number))

    def softmax(self, x, is_exact):
        """An exact one has a ramp for its exponential, and multiplies by its sum."""
        below = self.apply("SUB", x, self.reduce("REDUCE_MAX", x))
        if is_exact:
            grown = self.apply("CLAMP", below, min_val=-3.0, max_val=0.0, nan_mode="PROPAGATE")
            return self.apply("MUL", grown, self.reduce("REDUCE_SUM", grown))
        grown = self.apply("EXP", below)
        return self.apply("MUL", grown, self.apply("RECIPROCAL", self.reduce("REDUCE_SUM", grown)))

    def norm(self, x, is_exact, centres):
        """An exact one divides by 4 for its mean, and has the greatest square for its scale."""
        if centres:
            x = self.apply("SUB", x, self.times(self.reduce("REDUCE_SUM", x), 0.25))
        total = self.reduce("REDUCE_MAX" if is_exact else "REDUCE_SUM", self.apply("MUL", x, x))
        scaled = self.apply("MUL", x, total if is_exact else self.apply("RSQRT", total))
        gains = self.rng.choice([-1, 0.5, 2], [*[1] * (x.type.rank - 1), x.type.shape[-1]])
        return self.apply("MUL", scaled, gains)

    def rotated(self, x):
        """[head, position, width], by tables for each position."""
        b, (heads, count, width) = self.builder, x.type.shape
        size = b.shape([heads, count, width // 2])
        low, high = (b.add("SLICE", [x, b.shape([0, 0, at]), size]) for at in (0, width // 2))
        turned = self.apply("CONCAT", self.times(high, -1), low, axis=2)
        cosines, sines = (self.input(FP32, (1, count, width)) for _ in range(2))
        return self.apply("ADD", self.apply("MUL", x, cosines), self.apply("MUL", turned, sines))

    def attention(self, queries, keys, values, mask, is_exact):
        scores = self.apply("ADD", self.matmul(queries, self.transpose(keys, 0, 2, 1)), mask)
        return self.matmul(self.softmax(scores, is_exact), values)

    def shared_heads(self, groups, each, count, width):
        """Keys or values that several heads have in common."""
        own = self.reshape(self.input(FP32, (groups, count, width)), groups, 1, count, width)
        tiled = self.builder.add("TILE", [own, self.builder.shape([1, each, 1, 1])])
        return self.reshape(tiled, groups * each, count, width)


def pattern_graph(seed, pattern, is_exact=True):
    """Its sizes differ from each other, so that a test can change each by itself."""
    maker = PartMaker(seed)
    rows, length = (1, 5, 101, 13)[seed % 4], maker.pick(3, 17, 70)
    if pattern == "attention":
        queries = maker.input(FP32, (6, rows, 8))
        keys, values = (maker.shared_heads(2, 3, length, 8) for _ in range(2))
        mask = maker.input(FP32, (1, rows, length))
        result = maker.attention(maker.rotated(queries), keys, values, mask, is_exact)
    elif pattern == "rotary embedding":
        result = maker.rotated(maker.input(FP32, (6, rows, 2 * length)))
    else:
        x = maker.input(FP32, (rows, 6, length))
        x = maker.transpose(x, 1, 0, 2) if seed % 8 >= 4 else x
        if pattern == "softmax":
            result = maker.softmax(x, is_exact)
        else:
            result = maker.norm(x, is_exact, pattern == "layer norm")
    return maker.finish(result)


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


def embedding_graph(seed, form):
    """A table that is gathered from, and then serves as a product's weights."""
    maker = PartMaker(seed)
    weights = maker.weights(form, 260, 2, 32)
    indices = maker.input(I32, (1, 3), [[259, 0, maker.number(0, 259)]])
    rows = maker.apply("GATHER", maker.reshape(weights, 1, 260, 64), indices)
    return maker.finish(rows, maker.linear(maker.input(rows.type.dtype, (1, 1, 64)), weights))


def transformer_graphs(rounds=1):
    return [
        *(narrow_weights_graph(seed, form) for seed, form in enumerate(WEIGHT_FORMS * rounds)),
        *(embedding_graph(seed, form) for seed, form in enumerate(("int4", "int8") * rounds)),
        *(pattern_graph(seed, name) for seed, name in enumerate((*PATTERNS, "attention") * rounds)),
    ]
