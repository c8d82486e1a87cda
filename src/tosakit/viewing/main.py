"""The extension that `model-explorer --extensions=tosakit.viewing` loads, by this module's name."""

from typing import Any

import dacite
from model_explorer import Adapter, AdapterMetadata, graph_builder

from tosakit.api import check, load
from tosakit.viewing.document import document
from tosakit.viewing.drawing import draw
from tosakit.viewing.overlays import problem_overlay


class TosakitAdapter(Adapter):  # type: ignore[misc]
    metadata = AdapterMetadata(
        id="tosakit",
        name="tosakit",
        description="Any graph that tosakit reads, as TOSA operators, with its problems in red",
        fileExts=["tosa", "json", "mlir", "onnx", "onnxtxt", "tflite", "pte"],
    )

    def convert(self, model_path: str, settings: dict[str, Any]) -> dict[str, Any]:
        model = load(model_path)
        drawings = draw(model)
        graphs = document(model_path, drawings, [problem_overlay(drawings, check(model))])["graphs"]
        strictly = dacite.Config(strict=True)
        return {"graphs": [dacite.from_dict(graph_builder.Graph, it, strictly) for it in graphs]}
