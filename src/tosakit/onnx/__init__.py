"""ONNX models, lowered to TOSA. Needs the `onnx` extra."""

from tosakit.errors import naming
from tosakit.formats.detect import Format
from tosakit.formats.text import Buffer
from tosakit.ir.graph import Graph
from tosakit.onnx import lowerings  # noqa: F401 (fills the registry)
from tosakit.onnx.frontend import OnnxFrontend
from tosakit.onnx.model import read_model
from tosakit.onnx.parsing import parse


def load_model(data: Buffer, form: Format, source: str | None) -> Graph:
    """The model as a graph with a frontend. External data is looked for beside `source`."""
    with naming(source):
        parsed = parse(data, form)
        return OnnxFrontend(read_model(parsed, source), source, parsed.notices).graph
