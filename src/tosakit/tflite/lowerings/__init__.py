"""The lowerings, a module for each family. Importing this fills the registry."""

from tosakit.tflite.lowerings import (  # noqa: F401
    activations,
    arithmetic,
    compression,
    control_flow,
    convolution,
    custom,
    fourier,
    functions,
    indexing,
    matrices,
    normalization,
    quantization,
    recurrent,
    reductions,
    resize,
    shapes,
    spectra,
    streams,
)
