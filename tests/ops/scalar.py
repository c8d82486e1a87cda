"""Operators as plain loops over Python numbers, independent of the NumPy ones."""

import itertools
from fractions import Fraction

import numpy as np


class Unpredictable(Exception):
    pass


def fit(value, bits):
    """`value`, if it fits a signed integer. Floats have no `bits`."""
    if bits and not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise Unpredictable
    return value


def numbers(array):
    return array.astype(object if array.dtype.kind == "i" else float)


def convolution(kind, x, weight, bias, zero_points, stride, dilation, pad, shape, bits):
    """CONV2D, CONV3D, DEPTHWISE_CONV2D or TRANSPOSE_CONV2D, whose `pad` is its `out_pad`."""
    x, weight, bias = numbers(x) - zero_points[0], numbers(weight) - zero_points[1], numbers(bias)
    kernel = weight.shape[:2] if kind == "DEPTHWISE_CONV2D" else weight.shape[1:-1]
    output = np.zeros(shape, object)
    for batch, *place, channel in np.ndindex(shape):
        total = 0
        for tap in np.ndindex(kernel):
            axes = zip(place, tap, stride, dilation, pad[::2], strict=True)
            if kind == "TRANSPOSE_CONV2D":
                source = [Fraction(at - before - k, step) for at, k, step, _, before in axes]
            else:
                source = [at * step - before + k * gap for at, k, step, gap, before in axes]
            if not all(at in range(size) for at, size in zip(source, x.shape[1:-1], strict=True)):
                continue
            pixel = x[batch, *map(int, source)]
            if kind == "DEPTHWISE_CONV2D":
                own, copy = divmod(channel, weight.shape[3])
                products = [pixel[own] * weight[*tap, own, copy]]
            else:
                products = pixel * weight[channel, *tap]
            for product in products:
                total = fit(total + product, bits)
        output[batch, *place, channel] = fit(total + bias[channel % len(bias)], bits)
    return output


def scale(value, multiplier, shift, scale32=True, double_round=False):
    rounding = 1 << shift - 1
    if scale32:
        fit(value, shift)
    if double_round and shift > 31:
        rounding += 1 << 30 if value >= 0 else -(1 << 30)
    return fit(value * multiplier + rounding >> shift, 32)


def window_cells(x, batch, row, column, channel, kernel, stride, pad):
    rows, columns = (
        range(max(0, at * step - before), min(size, at * step - before + extent))
        for at, step, before, extent, size in zip(
            (row, column), stride, pad[::2], kernel, x.shape[1:3], strict=True
        )
    )
    return [x[batch, y, at, channel].item() for y, at in itertools.product(rows, columns)]


def average(cells, input_zp, output_zp, bits):
    places = (len(cells) - 1).bit_length()
    multiplier = ((1 << 30) + 1 << places) // len(cells)
    mean = scale(sum(cells) - input_zp * len(cells), multiplier, 30 + places) + output_zp
    return max(-(1 << bits - 1), min((1 << bits - 1) - 1, mean))


def shift_right(value, amount, bits, rounded):
    if not 0 <= amount < bits:
        raise Unpredictable
    return value + (1 << amount >> 1) >> amount if rounded else value >> amount


def divide(a, b, bits):
    if b == 0:
        raise Unpredictable
    return fit(int(Fraction(a, b)), bits)
