"""Tensors of TOSA under the names, layouts and types that they have in their source model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tosakit.ir.graph import Graph
from tosakit.ir.source import SourceTensor
from tosakit.ir.types import TensorType
from tosakit.mismatch.diagnosis import Diagnosis
from tosakit.numerics.dtypes import UNSIGNED, Array
from tosakit.numerics.fixed_point import as_unsigned
from tosakit.reference.expectation import Expectation
from tosakit.runtime.model import Model

Sources = Mapping[str, SourceTensor]
"""By the names of the TOSA tensors."""


def source_tensors(model: Model, graph: Graph) -> dict[str, SourceTensor]:
    """The ports and computed tensors of a bound graph that stand for tensors of the model."""
    main = graph.main
    sources = {
        name: source
        for name, tensor in main.tensors.items()
        if main.constant(name) is None and (source := model.source_of(tensor))
    }
    for port in (*model.all_inputs, *model.outputs):
        if port.name in main.tensors:
            own = sources.get(port.name)
            is_unsigned = port.dtype.kind == "u" or bool(own and own.is_unsigned)
            sources[port.name] = SourceTensor(
                port.name, scale=port.scale, zero_point=port.zero_point, is_unsigned=is_unsigned
            )
    return sources


def as_held(array: Array, source: SourceTensor, declared: TensorType) -> Array:
    """The source's tensor, which has the right number of elements, as TOSA holds it."""
    array = array.reshape(source_type(declared, source).shape)
    array = array.transpose(np.argsort(source.axes)) if source.axes else array
    array = array.reshape(declared.shape)
    held = array.astype(declared.numpy, order="C")  # unsigned integers keep their bits
    return np.asarray(held ^ declared.dtype.limits[0]) if source.is_offset else held


def as_source(array: Array, source: SourceTensor) -> Array:
    """A tensor that TOSA holds, as the source has it."""
    if array.dtype.kind == "i" and (source.is_offset or source.is_unsigned):
        array = as_unsigned(np.asarray(array ^ np.iinfo(array.dtype).min * source.is_offset))
    if source.shape is not None:
        return array.reshape(source.shape)
    return array.transpose(source.axes) if source.axes else array


def source_type(declared: TensorType, source: SourceTensor) -> TensorType:
    shape = tuple(declared.shape[axis] for axis in source.axes) or declared.shape
    is_unsigned = source.is_offset or source.is_unsigned
    dtype = UNSIGNED.get(declared.dtype, declared.dtype) if is_unsigned else declared.dtype
    return replace(declared, dtype=dtype, shape=shape if source.shape is None else source.shape)


def source_expectation(expected: Expectation, source: SourceTensor) -> Expectation:
    reference, bounds = expected.reference, expected.bounds
    return replace(
        expected,
        type=source_type(expected.type, source),
        reference=as_source(reference, source),
        bounds=None
        if bounds is None
        else as_source(np.broadcast_to(bounds, reference.shape), source),
    )


def renamed(diagnoses: list[Diagnosis], sources: Sources) -> list[Diagnosis]:
    """One for each of the source's tensors. TOSA may hold one again in another layout."""
    firsts: dict[str, Diagnosis] = {}
    for found in diagnoses:
        found = _renamed(found, sources) if found.name in sources else found
        firsts.setdefault(found.name, found)
    return list(firsts.values())


def _renamed(found: Diagnosis, sources: Sources) -> Diagnosis:
    source = sources[found.name]
    # A step within a layer goes by the name of that layer's result.
    layer, layers = source.name, {}
    for name in reversed(found.span):
        layer = layers[name] = sources[name].name if name in sources else layer
    return replace(
        found,
        name=source.name,
        type=source_type(found.type, source),
        span=tuple(dict.fromkeys(layers[name] for name in found.span)),
        causes=tuple(replace(x, tensor=layers.get(x.tensor, source.name)) for x in found.causes),
    )
