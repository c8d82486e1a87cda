"""The lowerings, a module for each family. Importing this fills the registry."""

from tosakit.tflite.lowerings import (  # noqa: F401
    activations,
    arithmetic,
    control_flow,
    convolution,
    custom,
    functions,
    indexing,
    matrices,
    normalization,
    quantization,
    recurrent,
    reductions,
    resize,
    shapes,
)
