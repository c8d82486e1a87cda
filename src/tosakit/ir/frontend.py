"""How a model of another format, lowered to TOSA, meets its callers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tosakit.ir.graph import Graph
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.versions import Version


@dataclass(frozen=True, slots=True)
class Port:
    """An input or output as the model's own format declares it."""

    name: str
    dtype: np.dtype[Any]
    shape: Shape | None
    """With `DYNAMIC` for symbolic dimensions; None where even the rank is open."""
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Binding:
    """One call of a model, said in TOSA."""

    graph: Graph
    """Static, without a frontend, and the same object for calls that lower alike."""
    inputs: Mapping[str, Array]
    finish: Callable[[Mapping[str, Array]], dict[str, Array]]
    """Turns the graph's outputs into the model's."""


class Frontend(Protocol):
    """A source model. Its TOSA form may depend on the shapes and values of the inputs."""

    @property
    def description(self) -> str:
        """The format, such as `ONNX opset 17`."""

    @property
    def inputs(self) -> Sequence[Port]: ...

    @property
    def outputs(self) -> Sequence[Port]: ...

    @property
    def awaits(self) -> Sequence[str]:
        """The inputs whose shape or value lowering waits for. Until then the graph is empty."""

    def with_shapes(self, shapes: Mapping[str, Shape]) -> Graph:
        """The graph for these input shapes, again with a frontend."""

    def standalone(self, version: Version) -> Graph:
        """The graph to write as this version, without a frontend. Raises if there is none yet."""

    def bind(self, inputs: Mapping[str, Array]) -> Binding:
        """Check a caller's inputs and lower the model for them."""
