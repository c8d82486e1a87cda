"""The operators that TOSA cannot say, by reason."""

from tosakit.onnx.registry import REFUSALS

REFUSALS["ImageDecoder"] = "the shape of its output depends on data, and TOSA's shapes are static"
for _name in ("RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"):
    REFUSALS[_name] = "it works on strings, and TOSA has none"
