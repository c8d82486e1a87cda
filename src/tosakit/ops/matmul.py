"""MATMUL, and MATMUL_T, whose second matrix is transposed."""

from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.ops.call import Call
from tosakit.ops.common import DIMENSION, broadcast, zero_point_of
from tosakit.ops.definition import Operand, Operator, Trait, constant
from tosakit.ops.dot_product import accumulate, dot_product_accuracy, factors
from tosakit.ops.rules import Violation
from tosakit.ops.type_rows import BLOCK_SCALED, FLOATS, FP8, Rows, TypeTable, alike
from tosakit.versions import Version

_VARIABLES = "A_t B_t out_t"
_SHARED_ROWS = (Rows("int8 int8 int32"), Rows("int16 int16 int48"), Rows("fp16 fp16 fp16"))
_TYPES = TypeTable(
    _VARIABLES,
    *_SHARED_ROWS,
    *alike("T T fp32", FLOATS),
    *alike("T T fp16", FP8),
    Rows(f"{FP8} {FP8} fp16|fp32", since=Version.V1_1),
)
_NARROW = f"{FP8}|bf16|{BLOCK_SCALED}"
_ANY_FLOAT = f"{FP8}|{FLOATS}|{BLOCK_SCALED}"
_TRANSPOSED_TYPES = TypeTable(
    _VARIABLES,
    *_SHARED_ROWS,
    Rows(f"{_NARROW} {_NARROW}|fp16 bf16"),
    Rows(f"fp16 {_NARROW} bf16"),
    Rows(f"{_ANY_FLOAT} {_ANY_FLOAT} fp32"),
)
_ZERO_POINTS = (constant("A_zp", "A_t"), constant("B_zp", "B_t"))
_CHECKS = (zero_point_of("A_zp", "A"), zero_point_of("B_zp", "B"))


def product_shape(a: Shape, b: Shape, transposed: bool) -> Shape:
    """The shape of a matrix product, with batch dimensions broadcast as in NumPy."""
    depth, width = (b[-1], b[-2]) if transposed else b[-2:]
    if a[-1] != depth:
        raise Violation(DIMENSION, f"A has C = {a[-1]}, but B has C = {depth}; they must be equal")
    rank = max(len(a), len(b))
    batches = [(1,) * (rank - len(shape)) + shape[:-2] for shape in (a, b)]
    return *broadcast(batches), a[-2], width


def macs(op: Call) -> int:
    return op.output.size * op.inputs[0].shape[-1]


ACCURACY = dot_product_accuracy(lambda op: op.inputs[0].shape[-1])


def multiply(op: Call, a: Array, b: Array, a_zp: int = 0, b_zp: int = 0) -> Array:
    """`(a - a_zp) @ (b - b_zp)`."""
    pair = factors(op, a, a_zp, b, b_zp, (-2,))
    terms = ((..., product) for product in pair.products(pair.left, pair.right))
    return accumulate(op, op.output.shape, pair.left, terms, pair.watched)


def _output_shape(op: Call) -> list[Shape]:
    return [product_shape(op.shape("A"), op.shape("B"), op.operator.name == "MATMUL_T")]


def _matmul(op: Call, a: Array, b: Array, a_zp: Array, b_zp: Array) -> Array:
    if op.operator.name == "MATMUL_T":
        b = b.swapaxes(-1, -2)
    return multiply(op, a, b, a_zp.item(), b_zp.item())


Operator(
    "MATMUL",
    inputs=(Operand("A", "A_t", "N,H,C"), Operand("B", "B_t", "N,C,W"), *_ZERO_POINTS),
    outputs=(Operand("output", "out_t", "N,H,W"),),
    types=_TYPES,
    checks=_CHECKS,
    infer=_output_shape,
    macs=macs,
    compute=_matmul,
    accuracy=ACCURACY,
    until=Version.V1_0,
    traits=Trait.MATRIX_PRODUCT,
)

for _name, _types in (("MATMUL", _TYPES), ("MATMUL_T", _TRANSPOSED_TYPES)):
    Operator(
        _name,
        inputs=(Operand("A", "A_t", min_rank=2), Operand("B", "B_t", min_rank=2), *_ZERO_POINTS),
        outputs=(Operand("output", "out_t", min_rank=2),),
        types=_types,
        checks=_CHECKS,
        infer=_output_shape,
        macs=macs,
        compute=_matmul,
        accuracy=ACCURACY,
        since=Version.V1_1,
        traits=Trait.MATRIX_PRODUCT,
    )
