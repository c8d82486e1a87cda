"""Matrix products."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from tosakit import symbolic as sym
from tosakit.onnx.registry import floats_in_float32, in_float32, lowers, require_rank
from tosakit.symbolic import Value, types
from tosakit.symbolic.convolution import ZeroPoints, batched_product, bias_or_zero, dot_products
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.folding import affine
from tosakit.symbolic.narrow import kept_narrow
from tosakit.symbolic.types import INT8

_POINTWISE = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1)}
_MOST_ELIMINATED = 256
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


@lowers("MatMul")
def matmul(a: Value, b: Value, *, zero_points: ZeroPoints = (0, 0)) -> Value:
    """By a constant matrix it is a CONV2D of one pixel, which also takes the bias."""
    if a.rank == 0 or b.rank == 0 or a.shape[-1] != b.shape[-min(b.rank, 2)]:
        raise Malformed(f"{a} and {b} cannot be multiplied as matrices")
    if b.rank == 1:
        return sym.squeeze(matmul(a, sym.unsqueeze(b, 1), zero_points=zero_points), -1)
    if b.rank == 2:
        rows = sym.reshape(a, (1, math.prod(a.shape[:-1]), a.shape[-1]))
        if b.is_constant and (a.is_float or a.dtype == INT8):
            product = linear(rows, b, None, zero_points)
        else:
            product = _batched(rows, sym.unsqueeze(b, 0), zero_points)
        return sym.reshape(product, (*a.shape[:-1], b.shape[1]))
    if a.rank == 1:
        return sym.squeeze(matmul(sym.unsqueeze(a, 0), b, zero_points=zero_points), -2)
    return _batched(a, b, zero_points)


def _batched(a: Value, b: Value, zero_points: ZeroPoints) -> Value:
    if not a.is_float and a.dtype != INT8:  # MATMUL takes no wide integers
        return sym.squeeze(sym.total(sym.unsqueeze(a, -1) * sym.unsqueeze(b, -3), [-2]), -2)
    return batched_product(a, b, zero_points)


def linear(x: Value, weight: Value, bias: Value | None, zero_points: ZeroPoints = (0, 0)) -> Value:
    """`x @ weight + bias` for one matrix of weights."""
    (depth, width), count = weight.shape, math.prod(x.shape[:-1])
    operands = (
        sym.reshape(x, (1, 1, count, depth)),
        sym.reshape(sym.transpose(weight, (1, 0)), (width, 1, 1, depth)),
        bias_or_zero(bias, x, width),
    )
    product = dot_products("CONV2D", operands, (1, 1, count, width), zero_points, **_POINTWISE)
    return sym.reshape(product, (*x.shape[:-1], width))


@lowers("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if not a.is_float and (alpha % 1 or beta % 1):
        raise sym.Refusal("ONNX does not say how integers are scaled by a fraction")
    if not a.is_float and max(abs(alpha), abs(beta)) > types.limits(a.dtype)[1]:
        raise Malformed(f"alpha is {alpha} and beta is {beta}; they must fit {a.dtype}")
    require_rank(2, B=b)
    if a.is_float and a.dtype.itemsize < 4 and (c or alpha != 1):
        scales = {"alpha": alpha, "beta": beta, "transA": transA, "transB": transB}
        return in_float32(gemm)(a, kept_narrow(b), c, **scales)
    left = sym.move_axis(a, -1, -2) if transA and a.rank > 1 else a
    product = matmul(left, sym.transpose(b, (1, 0)) if transB else b)
    if c and sym.broadcast_shape(product.shape, c.shape) != product.shape:
        raise Malformed(f"C is {c}, which does not broadcast to the product {product}")
    return affine(product, sym.constant(alpha, a.dtype), c * beta if c and beta else None)


@lowers("Det")
@in_float32
def determinant(x: Value) -> Value:
    """By Gaussian elimination, unrolled, for up to 256 rows."""
    if x.rank < 2 or x.shape[-1] != x.shape[-2]:
        raise Malformed(f"the input is {x}; it must hold square matrices")
    if x.shape[-1] > _MOST_ELIMINATED:
        raise sym.Refusal(f"it has {x.shape[-1]} rows, and up to {_MOST_ELIMINATED} are unrolled")
    rest = sym.reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))
    result = sym.full((rest.shape[0], 1, 1), 1, x.dtype)
    for size in range(x.shape[-1], 0, -1):
        place = sym.argmax(abs(sym.section(rest, 2, 0, 1)), 1)
        top = sym.gather_rows(rest, sym.cast(sym.squeeze(place, 2), types.INT32))
        swapped = sym.where(
            sym.equal(sym.iota(size, 1, 3), place), sym.section(rest, 1, 0, 1), rest
        )
        pivot, below = sym.section(top, 2, 0, 1), sym.section(swapped, 1, 1, size)
        result *= sym.where(place > 0, -pivot, pivot)
        divisor = sym.where(sym.equal(pivot, 0), 1, pivot)
        factors = sym.divide_by_any(sym.section(below, 2, 0, 1), divisor)
        rest = sym.section(below - factors * top, 2, 1, size)
    return sym.reshape(result, x.shape[:-2])


@lowers("Einsum")
@floats_in_float32
def einsum(*operands: Value, equation: str) -> Value:
    """Operands are contracted from left to right."""
    terms, wanted = _subscripts(equation.replace(" ", ""), operands)
    labelled = [_without_repeats(*pair) for pair in zip(operands, terms, strict=True)]
    result, labels = labelled[0]
    for position, (x, own) in enumerate(labelled[1:], 2):
        kept = {*wanted, *(label for _, later in labelled[position:] for label in later)}
        result, labels = _contracted(result, labels, x, own, kept)
    result, labels = _summed(result, labels, set(wanted))
    return sym.transpose(result, map(labels.index, wanted))


def _subscripts(equation: str, operands: Sequence[Value]) -> tuple[list[list[str]], list[str]]:
    """A label for each axis. Those of an ellipsis are numbered from its end."""
    inputs, arrow, output = equation.partition("->")
    matches = [_TERM.fullmatch(term) for term in (*inputs.split(","), output)]
    parts = [match.groups("") for match in matches if match]
    if len(parts) != len(matches) or len(parts) != len(operands) + 1:
        raise Malformed(f"{equation!r} is not an equation for {len(operands)} operands")
    terms, widest = [], 0
    for (front, dots, back), x in zip(parts, operands, strict=False):
        spare = x.rank - len(front + back)
        if spare < 0 or (spare and not dots):
            raise Malformed(f"the term {front + dots + back!r} does not fit {x}")
        terms.append([*front, *map(str, range(-spare, 0)), *back])
        widest = max(widest, spare)
    uses = Counter(label for term in terms for label in term)
    single = sorted(label for label, count in uses.items() if count == 1 and label.isalpha())
    front, dots, back = parts[-1] if arrow else ("", "...", "".join(single))
    wanted = [*front, *map(str, range(-widest if dots else 0, 0)), *back]
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set(uses):
        raise Malformed(f"the output of {equation!r} repeats a label, or has one of its own")
    return terms, wanted


def _without_repeats(x: Value, labels: list[str]) -> tuple[Value, list[str]]:
    """A label that comes twice takes a diagonal."""
    for label in [each for each, count in Counter(labels).items() if count > 1]:
        axes = [at for at, each in enumerate(labels) if each == label]
        rest, size = [at for at in range(x.rank) if at not in axes], x.shape[axes[0]]
        if any(x.shape[at] != size for at in axes):
            raise Malformed(f"a label is repeated on axes of {x} that differ in length")
        sizes = *(x.shape[at] for at in rest), size ** len(axes)
        flat = sym.reshape(sym.transpose(x, rest + axes), sizes)
        x = sym.take(flat, sym.iota(size) * sum(size**at for at in range(len(axes))), -1)
        labels = [*(labels[at] for at in rest), label]
    return x, labels


def _summed(x: Value, labels: list[str], kept: set[str]) -> tuple[Value, list[str]]:
    axes = [at for at, label in enumerate(labels) if label not in kept]
    return sym.squeeze(sym.total(x, axes), *axes), [each for each in labels if each in kept]


def _contracted(
    a: Value, a_labels: list[str], b: Value, b_labels: list[str], kept: set[str]
) -> tuple[Value, list[str]]:
    a, a_labels = _summed(a, a_labels, {*kept, *b_labels})
    b, b_labels = _summed(b, b_labels, {*kept, *a_labels})
    sizes = dict(zip(a_labels, a.shape, strict=True))
    for label, size in zip(b_labels, b.shape, strict=True):
        (sizes[label],) = sym.broadcast_shape((sizes.get(label, 1),), (size,))
    shared = [label for label in a_labels if label in b_labels]
    batch, depth = [x for x in shared if x in kept], [x for x in shared if x not in kept]
    rows, columns = ([x for x in side if x not in shared] for side in (a_labels, b_labels))

    def arranged(x: Value, labels: list[str], *groups: list[str]) -> Value:
        x = sym.expand(x, (sizes[label] for label in labels))
        x = sym.transpose(x, (labels.index(label) for group in groups for label in group))
        return sym.reshape(x, (math.prod(sizes[label] for label in group) for group in groups))

    left, right = (
        arranged(a, a_labels, batch, rows, depth),
        arranged(b, b_labels, batch, depth, columns),
    )
    product = sym.cast(matmul(left, right), a.dtype) if depth else left * right
    labels = batch + rows + columns
    return sym.reshape(product, (sizes[label] for label in labels)), labels
