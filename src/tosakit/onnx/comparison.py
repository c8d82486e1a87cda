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

# As shares of an output's largest magnitude.
_FLOAT32_TOLERANCE = 1e-4
_NARROW_FLOAT_TOLERANCE = 2e-2
_QUANTIZED_TOLERANCE = 5e-2  # one value that rounds the other way moves all those after it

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
    is_integer = expected.dtype.kind in "biu"
    ours, theirs = result.astype(float), expected.astype(float)
    is_same = (result == expected) | (np.isnan(ours) & np.isnan(theirs))
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf)
    largest = np.maximum(gaps, is_integer)[~is_same].max(initial=0)
    magnitude = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return Difference(float(largest), _allowance(expected.dtype, float(magnitude), is_quantized))


def _allowance(dtype: np.dtype[Any], magnitude: float, is_quantized: bool) -> float:
    if dtype.kind in "biu":
        is_code = is_quantized and dtype.kind != "b" and dtype.itemsize <= 2
        return max(_QUANTIZED_TOLERANCE * magnitude, 1) if is_code else 0
    if is_quantized:
        return _QUANTIZED_TOLERANCE * magnitude
    return (_FLOAT32_TOLERANCE if dtype.itemsize == 4 else _NARROW_FLOAT_TOLERANCE) * magnitude
