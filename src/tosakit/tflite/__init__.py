"""TFLite models, lowered to TOSA with the arithmetic of their reference kernels."""

from tosakit.errors import naming
from tosakit.formats.options import ReadOptions
from tosakit.formats.text import Buffer, CleanText
from tosakit.importing.model import ImportedModel
from tosakit.tflite import lowerings  # noqa: F401 (fills the registry)
from tosakit.tflite.c_array import array_bytes
from tosakit.tflite.importer import TfliteImporter


def open_model(
    content: Buffer | CleanText, source: str | None, options: ReadOptions
) -> ImportedModel:
    """From the bytes of a .tflite file, or the text of a C array that holds them."""
    with naming(source):
        notices: tuple[str, ...] = ()
        if isinstance(content, CleanText):
            notices, content = content.notices, array_bytes(content.text)
        importer = TfliteImporter(content, options.entry, options.match)
        return ImportedModel(importer, source, (*notices, *importer.notices), options.shapes)
