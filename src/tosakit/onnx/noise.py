"""Random numbers. TOSA has none, so those that a node draws are an optional input of the model."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.onnx.model import Body, OnnxModel, OnnxNode
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32
from tosakit.symbolic.value import made_from

_RANDOM = (
    *("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike"),
    *("RandomUniform", "RandomUniformLike"),
)
_BELOW_ONE = 1 - 2.0**-24


def input_name(node: OnnxNode) -> str:
    return f"{node.tensor}:noise"


@dataclass(frozen=True, slots=True)
class Noise:
    """Where one node's random numbers come from."""

    name: str | None
    """Its input. None inside a subgraph or a function, which would need one for each call."""
    given: Value | None = None

    def draw(self, shape: Shape, seed: float | None, is_normal: bool = False) -> Value:
        """float32s from the standard normal distribution, or else evenly from 0 up to 1."""
        if self.name is None:
            raise Refusal("it draws random numbers, which only the main graph can take as input")
        count, given = math.prod(shape), self.given
        if given is None:
            return made_from(partial(_seeded, self._number(seed), is_normal), shape, shape, FLOAT32)
        if given.shape != shape and (given.rank != 1 or given.size < count):
            wanted = f"the shape {list(shape)}, or be a vector of at least {count} elements"
            raise Malformed(f"the input {self.name!r} is {given}; it must have {wanted}")
        return sym.reshape(sym.section(sym.reshape(given, [given.size]), 0, 0, count), shape)

    def _number(self, seed: float | None) -> int:
        is_whole = seed is not None and seed % 1 == 0
        return int(seed or 0) if is_whole else zlib.crc32(f"{seed or self.name}".encode())


def _seeded(seed: int, is_normal: bool, *shape: int) -> Array:
    """NumPy promises that RandomState's numbers never change."""
    state = np.random.RandomState(seed % 2**32)
    if is_normal:
        return state.standard_normal(shape)
    return np.asarray(np.minimum(state.random_sample(shape), _BELOW_ONE))


def with_noise_inputs(model: OnnxModel) -> tuple[OnnxModel, tuple[str, ...]]:
    """The model with an input for each node that may draw, and a notice if there are any."""
    main = model.main
    wanted = (input_name(node) for node in main.nodes if _may_draw(node, main))
    names = [name for name in wanted if name not in main.inputs]
    if not names:
        return model, ()
    ports = (TensorInfo(name, None, FLOAT32, optional=True) for name in names)
    main = replace(main, inputs=(*main.inputs, *names))
    listed = ", ".join(map(repr, names))
    notice = f"its random numbers are seeded, and alike in every run, unless given as {listed}"
    return replace(model, main=main, inputs=(*model.inputs, *ports)), (notice,)


def _may_draw(node: OnnxNode, body: Body) -> bool:
    if node.operator != "Dropout":
        return node.operator in _RANDOM
    flag = "".join(node.inputs[2:3])
    if flag in body.constants:
        return bool(body.constants[flag].any())
    writer = next((each for each in body.nodes if flag and flag in each.outputs), None)
    if writer and writer.operator == "Constant":
        return any(np.any(each.value) for each in writer.attributes.values())
    return bool(flag)
