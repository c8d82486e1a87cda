"""Comparing a converted model's results with those of its source on another runtime."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from tosakit.errors import unsupported
from tosakit.numerics.dtypes import Array
from tosakit.onnx.importer import OnnxImporter

# As shares of a tensor's largest magnitude.
FLOAT32_TOLERANCE = 1e-4
ROUNDED_TOLERANCE = 2e-2  # of narrow floats, and of a layer that rounds on its way
_QUANTIZED_TOLERANCE = 5e-2  # one value that rounds the other way moves all those after it

_MASK = 1e30  # a larger magnitude stands for infinity, and sets no scale

_BYTE_PRODUCTS = (
    "MatMulInteger",
    "QGemm",
    "QLinearConv",
    "QLinearMatMul",
    "QAttention",
    "MatMulIntegerToFloat",
    "DynamicQuantizeMatMul",
    "DynamicQuantizeLSTM",
)


class Difference(NamedTuple):
    largest: float
    allowed: float

    @property
    def is_acceptable(self) -> bool:
        return self.largest <= self.allowed


def peer_name() -> str:
    return "onnxruntime" if find_spec("onnxruntime") else "onnx.reference"


def peer_results(
    path: Path,
    source: OnnxImporter,
    inputs: Mapping[str, Array],
    outputs: list[str],
    exposed: bytes | None = None,
) -> dict[str, Array]:
    """The source model's outputs, with as little of the peer's own rewriting as can be.

    For inner tensors, onnxruntime needs a model that has `exposed` them as outputs.
    """
    has_byte_products = any(node.op_type in _BYTE_PRODUCTS for node in source.model.main.nodes)
    model = str(path) if source.from_text is None else source.from_text
    try:
        results = _peer(model, exposed, has_byte_products).run(outputs, dict(inputs))
    except Exception as error:  # the peers' errors share no narrower type
        message = f"{peer_name()} cannot run the model, so nothing was compared: {error}"
        raise unsupported("onnx-check", message, file=path) from None
    return {name: np.asarray(result) for name, result in zip(outputs, results, strict=True)}


def _peer(model: str | onnx.ModelProto, exposed: bytes | None, has_byte_products: bool) -> Any:
    if peer_name() == "onnx.reference":
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(onnx.load(model, "protobuf") if isinstance(model, str) else model)
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if has_byte_products:  # with AVX2, uint8 by int8 saturates in 16 bits unless it is rewritten
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = 4
    source = exposed or (model if isinstance(model, str) else model.SerializeToString())
    if exposed and isinstance(model, str):
        setting = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(setting, str(Path(model).absolute().parent))
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def difference(result: Array, expected: Array, is_quantized: bool) -> Difference:
    """A NaN or an infinity in only one of them, or another shape, is an infinite difference."""
    if result.shape != expected.shape:
        return Difference(np.inf, 0)
    dtype, gaps = expected.dtype, gaps_between(result, expected)
    if dtype.kind in "biu":
        is_code = is_quantized and dtype.kind != "b" and dtype.itemsize <= 2
        allowed = max(_QUANTIZED_TOLERANCE * magnitude(expected), 1) if is_code else 0
        return Difference(float(gaps.max(initial=0)), allowed)
    share = FLOAT32_TOLERANCE if dtype.itemsize >= 4 else ROUNDED_TOLERANCE
    share = _QUANTIZED_TOLERANCE if is_quantized else share
    sizes = np.abs(expected.astype(float))
    is_close_mask = (sizes >= _MASK) & (gaps < share * sizes)
    return Difference(float(gaps[~is_close_mask].max(initial=0)), share * magnitude(expected))


def gaps_between(result: Array, expected: Array) -> Array:
    """Zero where they are the same, and nowhere else."""
    ours, theirs = result.astype(float), expected.astype(float)
    is_same = (result == expected) | (np.isnan(ours) & np.isnan(theirs))
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf)
    return np.where(is_same, 0, np.maximum(gaps, expected.dtype.kind in "biu"))


def magnitude(array: Array) -> float:
    """The largest, but for masks."""
    sizes = np.abs(array.astype(float))
    return float(sizes[sizes < _MASK].max(initial=0))
