"""ONNX's side of an `ImportedModel`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from tosakit.errors import Diagnostic
from tosakit.onnx.model import OnnxModel
from tosakit.onnx.quantized.interface import scales_in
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
    def data_files(self) -> tuple[Path, ...]:
        return self.model.data_files

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._with_scales(self.model.inputs)

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._with_scales(self.model.outputs)

    def _with_scales(self, ports: tuple[TensorInfo, ...]) -> tuple[TensorInfo, ...]:
        scales = scales_in(self.model.main)
        return tuple(
            replace(x, scale=scales[x.name][0], zero_point=scales[x.name][1])
            if x.name in scales
            else x
            for x in ports
        )

    def survey(self) -> list[Diagnostic]:
        return survey(self.model)

    def translate(self, inputs: Mapping[str, Value]) -> Mapping[str, object]:
        return translate(self.model, inputs)
