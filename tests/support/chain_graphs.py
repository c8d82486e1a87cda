"""Seeded chains of many kinds of operator, for comparing the engines."""

import math
from contextlib import suppress

from tests.support.random_graphs import (
    BF16,
    BOOL,
    DOT_OPERATORS,
    DOT_TYPES,
    FP8,
    FP16,
    FP32,
    I8,
    I16,
    I32,
    GraphMaker,
)
from tosakit.errors import TosaError
from tosakit.versions import Version

_MAX_ELEMENTS = 20_000


class _Chain(GraphMaker):
    """Each `_add_` method puts one operator after `x`, or raises if none of its kind fits there."""

    def __init__(self, seed):
        super().__init__(seed, Version.V1_1)
        self.tensors = []
        self.is_dynamic = seed % 4 == 3

    def grow(self, count):
        adders = [getattr(self, name) for name in dir(self) if name.startswith("_add_")]
        while len(self.tensors) <= count:
            x = self.pick(self.tensors[-1], self.tensors[-1], self.pick(*self.tensors))
            with suppress(TosaError, ValueError):
                result = self.pick(*adders)(x)
                if result is not None and result.type.size <= _MAX_ELEMENTS:
                    self.tensors.append(result)

    def partner(self, x, dtype=None):
        """A tensor that broadcasts with `x`: an earlier one if there is one."""
        dtype = dtype or x.type.dtype
        earlier = [t for t in self.tensors if (t.type.dtype, t.type.shape) == (dtype, x.type.shape)]
        if earlier and self.pick(False, True):
            return self.pick(*earlier)
        return self.operand(dtype, tuple(self.pick(1, size) for size in x.type.shape))

    def axis(self, x):
        return self.number(0, x.type.rank - 1)

    def _add_arithmetic(self, x):
        op = self.pick(
            "ADD", "SUB", "MAXIMUM", "MINIMUM", "BITWISE_AND", "BITWISE_OR", "BITWISE_XOR"
        )
        op = self.pick(op, "ADD", "INTDIV", "LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR")
        return self.builder.add(op, [x, self.partner(x)])

    def _add_multiply(self, x):
        shift = self.argument([self.pick(0, 1, 15, 31) if x.type.dtype is I32 else 0], I8)
        other = (
            self.operand(x.type.dtype, (1,) * x.type.rank)
            if x.type.dtype.is_float
            else self.partner(x)
        )
        return self.builder.add("MUL", [x, other, shift], I32 if x.type.dtype.is_integer else None)

    def _add_shift(self, x):
        shape, dtype = tuple(self.pick(1, size) for size in x.type.shape), x.type.dtype
        places = self.rng.integers(0, dtype.bits, shape)
        amount = self.pick(self.builder.const(places, dtype), self.input(dtype, shape, places))
        if self.pick(False, True):
            return self.builder.add(
                "ARITHMETIC_RIGHT_SHIFT", [x, amount], round=self.pick(False, True)
            )
        return self.builder.add(self.pick("LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT"), [x, amount])

    def _add_unary(self, x):
        op = self.pick(
            "ABS", "CLZ", "BITWISE_NOT", "LOGICAL_NOT", "FLOOR", "CEIL", "NEGATE", "IDENTITY"
        )
        zero_points = [self.zero_point(x.type.dtype) for _ in "ab" if op == "NEGATE"]
        return self.builder.add(op, [x, *zero_points])

    def _add_clamp(self, x):
        low, high = sorted(self.data(x.type.dtype, 2).tolist())
        return self.builder.add("CLAMP", [x], min_val=low, max_val=high)

    def _add_compare(self, x):
        op = self.pick("EQUAL", "GREATER", "GREATER_EQUAL")
        condition = self.builder.add(op, [x, self.partner(x)], BOOL)
        choice = self.builder.add("SELECT", [condition, x, self.partner(x)], x.type.dtype)
        return self.pick(condition, choice)

    def _add_cast(self, x):
        whole = [I8, I16, I32, BOOL]
        return self.builder.add(
            "CAST",
            [x],
            self.pick(*whole, *[FP32, FP16, BF16] * (x.type.dtype.is_float or x.type.dtype is I8)),
        )

    def _add_rescale(self, x):
        return self.rescale(x, self.pick(I8, I8, I16, I32))

    _add_another_rescale = _add_rescale

    def _add_table(self, x):
        is_wide = x.type.dtype is I16
        table = self.builder.const(
            self.data(x.type.dtype, 513 if is_wide else 256) // (1 + is_wide), x.type.dtype
        )
        return self.builder.add("TABLE", [x, table], I32 if is_wide else I8)

    def _add_transpose(self, x):
        return self.builder.add("TRANSPOSE", [x], perms=self.rng.permutation(x.type.rank).tolist())

    def _add_reshape(self, x):
        shape, left = [], x.type.size
        for _ in range(self.pick(0, 1, 2, 2, 3, 3, 3)):
            shape.append(self.pick(*(size for size in range(1, left + 1) if left % size == 0)))
            left //= shape[-1]
        return self.builder.add("RESHAPE", [x, self.builder.shape([*shape, left])])

    def _add_slice(self, x):
        start = [self.pick(0, self.number(0, size - 1)) for size in x.type.shape]
        sizes = [
            self.pick(n - at, self.number(1, n - at))
            for n, at in zip(x.type.shape, start, strict=True)
        ]
        return self.builder.add("SLICE", [x, self.builder.shape(start), self.builder.shape(sizes)])

    def _add_reverse(self, x):
        return self.builder.add("REVERSE", [x], axis=self.axis(x))

    def _add_tile(self, x):
        return self.builder.add(
            "TILE", [x, self.builder.shape(self.pick(1, 1, 2, 3) for _ in x.type.shape)]
        )

    def _add_pad(self, x):
        padding = self.builder.shape(self.pick(0, 0, 1, 2) for _ in range(2 * x.type.rank))
        fill = self.builder.const(self.pick(0, 1) * self.data(x.type.dtype, 1), x.type.dtype)
        return self.builder.add("PAD", [x, padding, fill])

    def _add_concat(self, x):
        return self.builder.add(
            "CONCAT", [x, self.partner(x), x][: self.number(1, 3)], axis=self.axis(x)
        )

    def _add_reduce(self, x):
        op = self.pick(
            "REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY", "ARGMAX", "ARGMIN"
        )
        return self.builder.add(op, [x], I32 if op.startswith("ARG") else None, axis=self.axis(x))

    def _add_gather(self, x):
        batch, rows, _ = x.type.shape
        shape = batch, self.number(1, 12)
        indices = self.input(
            I32, shape, self.rng.integers(0, rows + (self.number(0, 9) == 0), shape)
        )
        if count := self.pick(0, 0, 1, 2):
            self.inputs[indices.name] //= count
            return self.builder.add("ROW_GATHER", [x, indices, self.builder.const([count], I32)])
        return self.builder.add("GATHER", [x, indices])

    def _add_pool(self, x):
        _, height, width, _ = x.type.shape
        kernel, stride = ([self.number(1, 3) for _ in "yx"] for _ in "ks")
        pad = [
            each
            for axis in zip((height, width), kernel, stride, strict=True)
            for each in self.pads(*axis)
        ]
        window = {"kernel": kernel, "stride": stride, "pad": pad}
        if x.type.dtype.is_float or self.pick(False, True):
            return self.builder.add("MAX_POOL2D", [x], **window)
        zero_points = [self.zero_point(x.type.dtype) for _ in "ab"]
        return self.builder.add("AVG_POOL2D", [x, *zero_points], acc_type=I32, **window)

    def _add_resize(self, x):
        _, *sides, _ = x.type.shape
        scale = [each for _ in "yx" for each in (self.pick(1, 2, 3, 4), self.pick(1, 2))]
        offset = [self.number(-scale[at], 1) for at in (0, 2)]
        axes = zip(sides, scale[::2], scale[1::2], offset, strict=True)
        border = [(start - (size - 1) * n) % d for size, n, d, start in axes]
        mode = self.pick("NEAREST", "BILINEAR") if x.type.dtype is I8 else "NEAREST"
        operands = [x, *map(self.builder.shape, (scale, offset, border))]
        return self.builder.add("RESIZE", operands, I32 if mode == "BILINEAR" else None, mode=mode)

    def _add_convolution(self, x):
        types = DOT_TYPES.get(x.type.dtype.label)
        if types is None or x.type.rank != 4 or x.type.dtype is I16:
            return None
        result = self.convolve(self.pick(*DOT_OPERATORS[:3]), x, types, self.pick(1, 5, 8, 20))
        return self.rescale(result, I8) if x.type.dtype is I8 else result

    _add_another_convolution = _add_convolution

    def _add_matmul(self, x):
        return self.multiply(x, I32 if x.type.dtype is I8 else FP32, self.pick(1, 5, 8, 20))

    def _add_scatter(self, x):
        batch, rows, width = x.type.shape
        shape, is_sound = (batch, self.number(1, rows)), self.number(0, 9) > 0
        places = [
            self.rng.choice(rows + 1 - is_sound, shape[1], not is_sound) for _ in range(batch)
        ]
        updates = self.operand(x.type.dtype, (*shape, width))
        return self.builder.add("SCATTER", [x, self.input(I32, shape, places), updates])

    def _add_wave(self, x):
        return self.builder.add("FLOOR", [self.builder.add(self.pick("SIN", "COS"), [x])])

    def _add_fp8(self, x):
        bounded = self.builder.add("CLAMP", [x], min_val=-400, max_val=400)
        return self.builder.add(
            "CAST", [self.builder.add("CAST", [bounded], self.pick(*FP8))], FP32
        )

    def _add_fourier(self, x):
        b, (batch, *sides) = self.builder, (1, 1, *x.type.shape)[-3:]
        # Up to 4 points the factors are whole, so the engines agree to the bit.
        sizes = [batch, *(min(1 << side.bit_length() - 1, 4) for side in sides)]
        x = b.add("RESHAPE", [x, b.shape([batch, *sides])])
        x = b.add(
            "CLAMP", [b.add("SLICE", [x, b.shape([0] * 3), b.shape(sizes)])], min_val=-9, max_val=9
        )
        if self.pick(False, True):
            parts = b.add_many("RFFT2D", [x], [FP32] * 2)
        else:
            operands = [x, self.operand(FP32, sizes)]
            parts = b.add_many("FFT2D", operands, [FP32] * 2, inverse=self.pick(False, True))
        return b.add("CAST", [self.pick(*parts)], I32)

    def _add_reference_operator(self, x):
        """It has no kernel, so the run has to return to Python here."""
        if self.number(0, 2):
            return None
        padding = self.builder.shape([0, 1] * x.type.rank)
        return self.builder.add("PAD", [x, padding, self.input(x.type.dtype, (1,))])


def chain_graph(seed, operators=10):
    """A graph of many kinds of operator, with shared tensors, dead ends and several outputs."""
    chain = _Chain(seed)
    shape = [chain.pick(1, 2, 3, 5, 8, 17) for _ in range(chain.pick(2, 3, 4, 4, 4))]
    shape[0] = 1 if math.prod(shape) > 2000 else shape[0]
    chain.tensors.append(
        chain.input(chain.pick(I8, I8, I8, I16, I32, FP32, FP32, FP16, BF16), tuple(shape))
    )
    chain.grow(operators)
    return chain.finish(chain.tensors[-1], chain.pick(*chain.tensors), chain.pick(*chain.tensors))
