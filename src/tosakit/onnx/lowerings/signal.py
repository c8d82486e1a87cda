"""Fourier transforms, as products with a matrix, so that any length will do."""

import numpy as np

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.matrices import matmul
from tosakit.onnx.registry import in_float32, lowers, require_positive, require_rank, require_shape
from tosakit.onnx.tensors import element_type
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed


def _transform(x: Value, length: int, inverse: bool, onesided: bool) -> Value:
    """Along the last axis but one. The last holds the real part, and perhaps the imaginary."""
    if x.rank < 2 or x.shape[-1] not in (1, 2) or length < 1:
        raise Malformed(f"it cannot take a transform of length {length} of {x}")
    half = length // 2 + 1
    given = min(x.shape[-2], half if inverse and onesided else length)
    count = half if onesided and not inverse else length
    sym.affordable([given, count, 4])
    turns = np.outer(np.arange(given), np.arange(count)) % length / length
    factors = np.exp(2j * np.pi * turns) / length if inverse else np.exp(-2j * np.pi * turns)
    by_part = np.stack([factors, 1j * factors][: x.shape[-1]], 1)
    matrix = np.stack([by_part.real, by_part.imag], -1)
    if inverse and onesided:  # each frequency between the ends stands for its mirror image too
        is_inner = (np.arange(given) > 0) & (2 * np.arange(given) != length)
        matrix = matrix[..., :1] * (1 + is_inner)[:, None, None, None]
    rows = sym.reshape(sym.section(x, -2, 0, given), (*x.shape[:-2], given * x.shape[-1]))
    product = matmul(
        rows, sym.constant(matrix.reshape(rows.shape[-1], count * matrix.shape[3]), x.dtype)
    )
    return sym.reshape(product, (*x.shape[:-2], *matrix.shape[2:]))


@lowers("DFT")
@in_float32
def dft(
    x: Value,
    length: Value | None = None,
    axis: Value | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Value:
    """A product with a matrix, whose size is the square of the length."""
    given = axis.item() if isinstance(axis, Value) else axis
    along = x.axis((-2 if opset >= 20 else 1) if given is None else given)
    usual = 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along]
    signal = sym.move_axis(x, along, -2)
    result = _transform(signal, length.item() if length else usual, bool(inverse), bool(onesided))
    return sym.move_axis(result, -2, along)


@lowers("STFT")
@in_float32
def stft(
    signal: Value,
    step: Value,
    window: Value | None = None,
    length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    """As DFT. A real signal may also have rank 2, as in onnxruntime."""
    signal = sym.unsqueeze(signal, 2) if signal.rank == 2 else signal
    require_rank(3, signal=signal)
    if not (window or length):
        raise Malformed("it needs a window or a frame_length")
    size = length.item() if length else window.size if window else 0
    require_positive(frame_step=step.item(), frame_length=size)
    require_shape([size], window=window)
    starts = sym.iota((signal.shape[1] - size) // step.item() + 1, 0, 2) * step.item()
    frames = sym.take(signal, starts + sym.iota(size), 1)
    frames = frames * sym.along(window, 2, 4) if window else frames
    return _transform(frames, size, False, bool(onesided))


@lowers("MelWeightMatrix")
def mel_weight_matrix(*parameters: Value, output_datatype: int = 1) -> Value:
    """Its inputs must be constants, or the model is specialised to them."""
    count, length, rate, *edges = (each.item() for each in parameters)
    count, length, rate = map(int, (count, length, rate))  # NumPy must not be given extents
    require_positive(num_mel_bins=count, dft_length=length, sample_rate=rate)
    if not all(0 <= each <= rate / 2 for each in edges):
        raise Malformed(f"its edges are {edges}; they must be from 0 to half the sample rate")
    bins = np.arange(sym.affordable([length // 2 + 1, count])[0])[:, None]
    first, last = np.log10(1 + np.array(edges, float) / 700)
    mels = np.linspace(first, last, count + 2, endpoint=False)
    corners = (length + 1) * 700 * (10**mels - 1) // rate
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    slopes = np.where(bins < peak, (bins - low) / (peak - low), (high - bins) / (high - peak))
    return sym.constant(np.where(bins == peak, 1, slopes.clip(0)), element_type(output_datatype))
