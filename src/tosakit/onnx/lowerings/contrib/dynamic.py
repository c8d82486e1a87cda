"""Products of quantised weights that give floats."""

from collections.abc import Sequence

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.quantization import dequantize, dynamic_quantize, matmul_integer
from tosakit.onnx.lowerings.recurrent import lstm
from tosakit.onnx.registry import Byte, Real, Whole, lowers, require_rank, require_shape
from tosakit.symbolic import Value


@lowers("com.microsoft::MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Byte,
    b: Byte,
    a_scale: Real,
    b_scale: Real,
    a_zero: Byte | None = None,
    b_zero: Byte | None = None,
    bias: Real | None = None,
) -> Value:
    require_shape(b.shape[-1:], bias=bias)
    scale = sym.as_float32(a_scale) * sym.as_float32(b_scale)
    scale = sym.reshape(scale, []) if scale.size == 1 else scale
    result = sym.as_float32(matmul_integer(a, b, a_zero, b_zero)) * scale
    return sym.cast(result + sym.as_float32(bias) if bias else result, a_scale.dtype)


@lowers("com.microsoft::DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Real, b: Byte, b_scale: Real, b_zero: Byte | None = None, bias: Real | None = None
) -> Value:
    codes, scale, zero = dynamic_quantize(sym.as_float32(a))
    return sym.cast(matmul_integer_to_float(codes, b, scale, b_scale, zero, b_zero, bias), a.dtype)


@lowers("com.microsoft::DynamicQuantizeLSTM")
def dynamic_quantize_lstm(
    x: Real,
    w: Byte,
    r: Byte,
    b: Real | None,
    lengths: Whole | None,
    initial_h: Real | None,
    initial_c: Real | None,
    peepholes: Real | None,
    w_scale: Real,
    w_zero: Byte,
    r_scale: Real,
    r_zero: Byte,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
) -> tuple[Value, ...]:
    """The input and each hidden state are quantised, and then multiplied as floats."""
    require_rank(3, W=w, R=r)

    def weights(codes: Value, scale: Value, zero: Value) -> Value:
        scale, zero = (
            sym.reshape(sym.as_float32(each), (codes.shape[0], 1, -1)) for each in (scale, zero)
        )
        return sym.move_axis((sym.as_float32(codes) - zero) * scale, 1, 2)

    return lstm(
        *(x, weights(w, w_scale, w_zero), weights(r, r_scale, r_zero)),
        *(b, lengths, initial_h, initial_c, peepholes),
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        activations=activations,
        clip=clip,
        direction=direction,
        input_forget=input_forget,
        coarsened=lambda operand: dequantize(*dynamic_quantize(operand)),
    )
