"""Activations with a bias, and products with an activation or a transposition."""

from collections.abc import Mapping, Sequence
from typing import Any

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.activations import gelu, swish
from tosakit.onnx.lowerings.arithmetic import add
from tosakit.onnx.lowerings.convolution import conv
from tosakit.onnx.lowerings.matrices import gemm, matmul
from tosakit.onnx.registry import LOWERINGS, Real, in_float32, lowers, require_rank, require_shape
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.folding import affine

_ACTIVATIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}
"""With their parameters."""


def _biased(x: Value, bias: Value | None) -> Value:
    require_shape(x.shape[-1:], bias=bias)
    return add(x, bias) if bias else x


@lowers("com.microsoft::Gelu", "com.microsoft::BiasGelu")
@in_float32
def bias_gelu(x: Real, bias: Real | None = None) -> Value:
    return gelu(_biased(x, bias))


@lowers("com.microsoft::FastGelu")
@in_float32
def fast_gelu(x: Real, bias: Real | None = None) -> Value:
    return gelu(_biased(x, bias), approximate="tanh")


@lowers("com.microsoft::QuickGelu")
def quick_gelu(x: Real, *, alpha: float = 1.702) -> Value:
    return swish(x, alpha=alpha)


def _activated(x: Value, activation: str, parameters: Mapping[str, float | None]) -> Value:
    if not activation:
        return x
    if activation not in _ACTIVATIONS:
        raise Refusal(f"its activation is {activation!r}; {', '.join(_ACTIVATIONS)} are known")
    given: dict[str, Any] = {"opset": 11} if activation == "Clip" else {}
    given |= {k: parameters[k] for k in _ACTIVATIONS[activation] if parameters.get(k) is not None}
    result: Value = LOWERINGS[activation].function(x, **given)
    return result


@lowers("com.microsoft::FusedConv")
@in_float32
def fused_conv(
    x: Real,
    w: Real,
    b: Real | None = None,
    z: Real | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    names = _ACTIVATIONS.get(activation, ())
    if len(activation_params) < len(names):
        raise Malformed(f"activation_params must give {activation} its {' and '.join(names)}")
    geometry: dict[str, Any] = {"dilations": dilations, "pads": pads, "strides": strides}
    result = conv(x, w, b, auto_pad=auto_pad, group=group, kernel_shape=kernel_shape, **geometry)
    require_shape(result.shape, Z=z)
    parameters = dict(zip(names, activation_params, strict=False))
    return _activated(result + z if z else result, activation, parameters)


@lowers("com.microsoft::FusedGemm")
@in_float32
def fused_gemm(
    a: Real,
    b: Real,
    c: Real | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    product = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    parameters = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(product, activation, parameters)


@lowers("com.microsoft::FusedMatMul", "com.microsoft::TransposeMatMul")
@in_float32
def fused_matmul(
    a: Real,
    b: Real,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    def arranged(x: Value, transposed: int, batch_is_inside: int) -> Value:
        if batch_is_inside:
            require_rank(3, or_more=True, A=a, B=b)
            x = sym.move_axis(x, 0, -2)
        return sym.move_axis(x, -1, -2) if transposed and x.rank > 1 else x

    product = matmul(arranged(a, transA, transBatchA), arranged(b, transB, transBatchB))
    return affine(product, sym.constant(alpha, product.dtype), None)
