"""The operators that onnxruntime's optimiser and quantisers add, as its CPU kernels define them."""

from tosakit.onnx.lowerings.contrib import (  # noqa: F401
    attention,
    dynamic,
    fused,
    normalization,
    packed,
    rotary,
)
