"""Seeded data for a graph's inputs."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

import math
import zlib
from collections.abc import Container
from typing import Any

import numpy as np

from tosakit.ir.graph import Graph
from tosakit.ir.types import Shape, TensorType
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics.block_scale import quantize
from tosakit.numerics.dtypes import Array, DType
from tosakit.runtime.model import Model, as_model, missing_shapes

_WIDE_INTEGERS_UP_TO = 99
_WIDE_INTEGERS_OF_A_MODEL_UP_TO = 1


def random_inputs(graph: Model | Graph, seed: int, given: Container[str] = ()) -> dict[str, Array]:
    """Data for each input that is not `given`, which depends only on the seed, its name and type.

    Floats are uniform from -1 to 1, and integers of up to 16 bits over their whole range. Wider
    integers are from 0 to 99, because most get added up. In a model of another format they are
    0 or 1, because most are masks, or indices into tables that may have only two rows.
    """
    model, inputs = as_model(graph, "random_inputs"), {}
    ports = [port for port in model.inputs if port.name not in given]
    if dynamic := [port for port in ports if not port.is_static]:
        raise missing_shapes(dynamic, model.source)
    for port in ports:
        rng, shape = _generator(seed, port.name), port.sizes or ()
        what = f"the memory needed to make up {port.name!r}"
        TENSOR_BYTES.enforce(8 * math.prod(shape), what, model.source)  # floats are drawn in fp64
        if port.tosa_type:
            inputs[port.name] = _tensor(rng, port.tosa_type, shape)
        else:
            inputs[port.name] = _array(rng, port.dtype, shape, _WIDE_INTEGERS_OF_A_MODEL_UP_TO)
    return inputs


def _generator(seed: int, name: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])


def _tensor(rng: np.random.Generator, declared: TensorType, shape: Shape) -> Array:
    if declared.scale:
        return quantize(rng.uniform(-1, 1, shape), declared.dtype, declared.scale.size)
    if declared.dtype is DType.INT4:
        return rng.integers(-7, 7, shape, np.int8, endpoint=True)
    if declared.dtype is DType.FP8UE8M0:
        return np.asarray(np.exp2(rng.integers(-4, 4, shape))).astype(declared.numpy)
    return _array(rng, declared.numpy, shape, _WIDE_INTEGERS_UP_TO)


def _array(rng: np.random.Generator, dtype: np.dtype[Any], shape: Shape, wide_high: int) -> Array:
    if dtype.kind not in "biu":
        return rng.uniform(-1, 1, shape).astype(dtype)
    if dtype.kind == "b":
        low, high = 0, 1
    elif dtype.itemsize <= 2:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        low, high = 0, wide_high
    return rng.integers(low, high, shape, endpoint=True).astype(dtype)
