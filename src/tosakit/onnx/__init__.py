"""ONNX models, lowered to TOSA. Needs the `onnx` extra."""

from tosakit.errors import naming
from tosakit.formats.text import Buffer, CleanText
from tosakit.importing.model import ImportedModel
from tosakit.onnx import doubles, lowerings  # noqa: F401 (fills the registry)
from tosakit.onnx.importer import OnnxImporter
from tosakit.onnx.model import read_model
from tosakit.onnx.noise import with_noise_inputs
from tosakit.onnx.parsing import parse


def open_model(content: Buffer | CleanText, form: str, source: str | None) -> ImportedModel:
    """External data is looked for beside `source`."""
    with naming(source):
        parsed = parse(content, form)
        text = parsed.proto if isinstance(content, CleanText) else None
        model, notices = with_noise_inputs(read_model(parsed, source))
        notices = *parsed.notices, *notices, *doubles.notices(model)
        return ImportedModel(OnnxImporter(model, text), source, notices)
