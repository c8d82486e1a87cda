"""Rotary position embedding."""

from tosakit import symbolic as sym
from tosakit.onnx.registry import Real, Whole, lowers, require_positive, require_rank, require_shape
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import INT32


def rotated(x: Value, positions: Value, cos: Value, sin: Value, interleaved: int) -> Value:
    """`x` is `[batch, position, head, feature]`. Features beyond the tables' pairs stay."""
    require_rank(2, cos_cache=cos, position_ids=positions)
    require_shape(cos.shape, sin_cache=sin)
    half, data = cos.shape[1], sym.promoted(x)
    if 2 * half > x.shape[3] or sym.broadcast_shape(positions.shape, x.shape[:2]) != x.shape[:2]:
        raise Malformed(f"the cache {cos} and the positions {positions} do not fit heads of {x}")
    places = sym.reshape(sym.cast(sym.clamp(positions, -1, cos.shape[0]), INT32), (1, -1))
    cos, sin = (
        sym.reshape(sym.gather_rows(sym.unsqueeze(table, 0), places), (*positions.shape, 1, half))
        for table in (cos, sin)
    )
    cos, sin = sym.promoted(cos), sym.promoted(sin)
    axis, pairs = (4, (half, 2)) if interleaved else (3, (2, half))
    turning = sym.reshape(sym.section(data, 3, 0, 2 * half), (*x.shape[:3], *pairs))
    real, imaginary = (sym.element(turning, axis, at) for at in range(2))
    turned = sym.stack([real * cos - imaginary * sin, imaginary * cos + real * sin], axis)
    rest = sym.section(data, 3, 2 * half, x.shape[3])
    return sym.demoted(sym.concat([sym.reshape(turned, (*x.shape[:3], 2 * half)), rest], 3), x)


@lowers("com.microsoft::RotaryEmbedding")
def rotary_embedding(
    x: Real,
    positions: Whole,
    cos: Real,
    sin: Real,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    """Not with packed batches. `scale` has no effect, as in onnxruntime."""
    if is_packed_batching:
        raise Refusal("tosakit has no lowering for packed batches")
    require_rank(3, or_more=True, input=x)
    require_rank(2, cos_cache=cos)
    if x.rank == 3:
        size = x.shape[2] // num_heads if num_heads else 2 * cos.shape[1]
        require_positive(head_size=size)
        heads = sym.reshape(x, (*x.shape[:2], x.shape[2] // size, size))
    else:
        heads = sym.transpose(x, (0, 2, 1, 3))
    require_shape((cos.shape[0], (rotary_embedding_dim or heads.shape[3]) // 2), cos_cache=cos)
    if positions.rank < 2:  # that of the first token
        positions = sym.reshape(positions, []) + sym.cast(
            sym.iota(heads.shape[1], 1, 2), positions.dtype
        )
    result = rotated(heads, positions, cos, sin, interleaved)
    return sym.reshape(result, x.shape) if x.rank == 3 else sym.transpose(result, (0, 2, 1, 3))
