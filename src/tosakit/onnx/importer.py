"""ONNX's side of an `ImportedModel`."""

from collections.abc import Mapping
from dataclasses import dataclass

import onnx

from tosakit.errors import Diagnostic
from tosakit.onnx.model import OnnxModel
from tosakit.onnx.survey import survey
from tosakit.onnx.translate import translate
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import Value


@dataclass(frozen=True, slots=True)
class OnnxImporter:
    model: OnnxModel
    from_text: onnx.ModelProto | None = None
    """What a text file held, for the runtimes that read only binaries."""
    format: str = "onnx"

    @property
    def description(self) -> str:
        version = self.model.opsets.get("")
        return f"ONNX opset {version}" if version else "ONNX"

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self.model.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self.model.outputs

    def survey(self) -> list[Diagnostic]:
        return survey(self.model)

    def translate(self, inputs: Mapping[str, Value]) -> Mapping[str, object]:
        return dict(zip(self.model.main.outputs, translate(self.model, inputs), strict=True))
