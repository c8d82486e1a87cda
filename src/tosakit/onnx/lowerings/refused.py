"""The operators that TOSA cannot say, by reason."""

from tosakit.onnx.registry import REFUSALS

for _reason, _operators in {
    "it draws random numbers, and TOSA has none": (
        "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
    ),
    "it works on strings, and TOSA has none": (
        "RegexFullMatch StringConcat StringNormalizer StringSplit"
    ),
    "the shape of its output depends on data, and TOSA's shapes are static": (
        "ImageDecoder NonMaxSuppression Unique"
    ),
}.items():
    REFUSALS.update(dict.fromkeys(_operators.split(), _reason))
