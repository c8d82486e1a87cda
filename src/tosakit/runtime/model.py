"""What `load` gives: a file's model in its own terms, which binds to a graph of TOSA."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tosakit.errors import Diagnostic, TosaError, UnusableError, malformed, unsupported
from tosakit.ir.extents import Sizes
from tosakit.ir.graph import Constant, Graph, Tensor
from tosakit.ir.source import SourceTensor
from tosakit.ir.tracing import generalised
from tosakit.ir.types import DYNAMIC, Shape, TensorType
from tosakit.numerics.dtypes import Array, DType
from tosakit.runtime.boundary import take_inputs
from tosakit.validate.analysis import analyze
from tosakit.validate.shapes import with_shapes
from tosakit.validate.target import Target
from tosakit.versions import Version

if TYPE_CHECKING:
    from tosakit.runtime.operators import OperatorInfo

_MOST_ELEMENTS_PRINTED = 16


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """An input or an output of a model, in its own format's terms, or of an operator."""

    name: str
    shape: tuple[int | str | None, ...] | None
    """A dynamic dimension is its name, or None if it has none. None where the rank is open."""
    dtype: np.dtype[Any]
    scale: float | None = None
    """If it is quantised, the integer `q` stands for `(q - zero_point) * scale`."""
    zero_point: int | None = None
    optional: bool = field(default=False, repr=False)
    tosa_type: TensorType | None = field(default=None, repr=False)
    """If the format is TOSA itself, whose types have their own conventions in files."""
    usual_shape: Shape | None = field(default=None, repr=False, compare=False)
    """If the file gives one besides a dynamic shape. It holds until inputs or the user differ."""
    data: Constant | None = field(default=None, repr=False, compare=False)

    @property
    def value(self) -> Array | None:
        """The read-only array of an operator's input that is a constant."""
        return None if self.data is None else self.data.array

    @property
    def sizes(self) -> Shape | None:
        """The shape, with `DYNAMIC` for each dynamic dimension."""
        if self.shape is None:
            return None
        return tuple(size if isinstance(size, int) else DYNAMIC for size in self.shape)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(size, int) for size in self.shape)

    @property
    def element(self) -> str:
        return self.tosa_type.element if self.tosa_type else self.dtype.name

    @property
    def type_text(self) -> str:
        """Such as `float32[batch,?,3]`."""
        if self.shape is None:
            return f"{self.element}[*]"
        sizes = ("?" if size is None else str(size) for size in self.shape)
        return f"{self.element}[{','.join(sizes)}]"


class Binding(NamedTuple):
    """One call of a model, said in TOSA."""

    graph: Graph
    """The same object for calls that lower alike."""
    inputs: Mapping[str, ArrayLike]
    finish: Callable[[dict[str, Array]], dict[str, Array]]
    """Turns the graph's outputs into the model's."""


class SizedBinding(NamedTuple):
    """One call of a model, on a graph that serves other sizes too."""

    graph: Graph
    shapes: tuple[tuple[str, Shape], ...]
    """With extents, for those inputs whose shapes the graph leaves open."""
    sizes: Sizes
    inputs: dict[str, Array]
    """Checked, and as an engine takes them."""
    finish: Callable[[dict[str, Array]], dict[str, Array]]


RunStage = Callable[[Binding | SizedBinding], dict[str, Array] | None]
"""Gives the finished outputs. It may decline a `SizedBinding`, and is then given a static one."""


class Stages(NamedTuple):
    """One call of a model with shapes that depend on data. Each stage settles sizes of the next."""

    run: Callable[[RunStage, Callable[[str], None] | None], dict[str, Array] | None]
    """Given a second function, it tells that of each cut. None means that the call needs `bind`."""


class Model(ABC):
    """A graph of any format, from `tosakit.load`. It never changes, so threads may share it."""

    source: str | None
    """The file's name, for messages."""
    notices: tuple[str, ...]
    """What the user should know about how the file was read, a line each."""

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """Those that a run must be given, in the source's order."""
        return tuple(port for port in self.all_inputs if not port.optional)

    @property
    @abstractmethod
    def all_inputs(self) -> tuple[TensorInfo, ...]:
        """With those that have a value of their own unless they are given one."""

    @property
    @abstractmethod
    def outputs(self) -> tuple[TensorInfo, ...]:
        """In the source's order."""

    @property
    def description(self) -> str | None:
        """The format if it is not TOSA, such as `ONNX opset 17`."""
        return None

    @property
    def contents(self) -> Mapping[str, Any]:
        """What else the file holds, as facts for `info`."""
        return {}

    @property
    def data_files(self) -> Sequence[Path]:
        """The files besides `source` that its constants were read from."""
        return ()

    @property
    def payload(self) -> Array | None:
        """The bytes of a TOSA file, if the model is one that lies inside another file."""
        return None

    @property
    def awaits(self) -> Sequence[str]:
        """The inputs whose shapes or values must be known before there is a `graph`."""
        return ()

    @property
    @abstractmethod
    def graph(self) -> Graph:
        """The model in TOSA, for its inputs as declared. Raises if it `awaits` any."""

    @property
    def tensors(self) -> Mapping[str, Tensor]:
        """Those of the entry block, as far as they are known before a run."""
        return {} if self.awaits else self.graph.main.tensors

    @property
    def variables(self) -> Mapping[str, Tensor]:
        """The state that lasts from one run to the next."""
        return {} if self.awaits else self.graph.variables

    @property
    def operators(self) -> tuple["OperatorInfo", ...]:
        """The TOSA operators of every block, in the order in which they run, without constants."""
        from tosakit.runtime.operators import operators_of

        return tuple(operators_of(self.graph))

    def cuts(self) -> list[str]:
        """The operators at which a run's stages end, as far as that shows without data."""
        return []

    def problems(self, target: Target) -> list[Diagnostic]:
        """Those that can be found without data."""
        return [] if self.awaits else analyze(self.graph, target).problems

    def source_of(self, tensor: Tensor) -> SourceTensor | None:
        """Which of the source's tensors a tensor of a bound graph is, and in what form."""
        return tensor.source

    def with_port_sources(self, graph: Graph) -> Graph:
        """A `standalone` graph whose ports are unsigned or quantised as the model's are."""
        main, tensors = graph.main, dict(graph.main.tensors)
        for port in (*self.all_inputs, *self.outputs):
            is_unsigned = port.dtype.kind == "u"
            held = tensors.get(port.name)
            if (
                held
                and held.type.numpy.itemsize == port.dtype.itemsize
                and (is_unsigned or port.scale)
            ):
                source = SourceTensor(
                    port.name, (), False, port.scale, port.zero_point, is_unsigned
                )
                tensors[port.name] = replace(held, source=source)
        return replace(graph, blocks={**graph.blocks, main.name: replace(main, tensors=tensors)})

    @abstractmethod
    def with_shapes(self, shapes: Mapping[str, Shape]) -> "Model":
        """The model with these input shapes, and whatever follows from them."""

    @abstractmethod
    def standalone(self, version: Version) -> Graph:
        """The graph from which a file of this version is to be made."""

    @abstractmethod
    def bind(self, inputs: Mapping[str, ArrayLike]) -> Binding:
        """The graph that runs these inputs."""

    def bind_any_size(self, inputs: Mapping[str, ArrayLike]) -> SizedBinding | Stages | None:
        """Like `bind`, with extents for the dynamic sizes. None if that gains nothing."""
        return None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __str__(self) -> str:
        """MLIR text without the data of large constants, or the `repr` if there is no graph yet."""
        from tosakit.formats import mlir

        try:
            return mlir.to_text(self.graph, _MOST_ELEMENTS_PRINTED).rstrip("\n")
        except TosaError:
            return repr(self)

    def _repr_html_(self) -> str:
        from tosakit.report.notebook import graph_html

        return graph_html(self)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name!r}: {port.type_text}" for port in side)
            for side in (self.inputs, self.outputs)
        )
        return f"<Graph {self.source or self.description or 'TOSA'} ({inputs}) -> ({outputs})>"


class PartlyRead(UnusableError):
    """A sound file that gives no model. `info` still shows its `facts`."""

    def __init__(self, *diagnostics: Diagnostic, facts: Mapping[str, Any] | None = None) -> None:
        super().__init__(*diagnostics)
        self.facts = dict(facts or {})


class TosaModel(Model):
    """A model whose format is TOSA itself."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.source = graph.source
        self.notices = graph.notices

    @property
    def graph(self) -> Graph:
        return self._graph

    @cached_property
    def all_inputs(self) -> tuple[TensorInfo, ...]:
        return self._ports(self._graph.main.inputs)

    @cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._ports(self._graph.main.outputs)

    def source_of(self, tensor: Tensor) -> SourceTensor | None:
        return tensor.source or SourceTensor.from_label(tensor.name, tensor.type)

    def with_shapes(self, shapes: Mapping[str, Shape]) -> "TosaModel":
        return type(self)(with_shapes(self._graph, shapes))

    def standalone(self, version: Version) -> Graph:
        return self._graph

    def bind(self, inputs: Mapping[str, ArrayLike]) -> Binding:
        return Binding(self._graph, inputs, _unchanged)

    def bind_any_size(self, inputs: Mapping[str, ArrayLike]) -> SizedBinding | None:
        if not (ports := self._ports_of_any_size):
            return None
        arrays = take_inputs(self._graph, inputs)
        given = [(arrays[port.name].shape, port) for port in ports]
        if not all(port.tosa_type and port.tosa_type.admits_shape(x) for x, port in given):
            return None
        shapes, sizes = generalised((shape, port.shape) for shape, port in given)
        named = tuple(zip((port.name for port in ports), shapes, strict=True))
        return SizedBinding(self._graph, named, sizes, arrays, _unchanged) if sizes else None

    @cached_property
    def _ports_of_any_size(self) -> list[TensorInfo]:
        """An older graph is upgraded for each size, and a shape as an input decides others."""
        takes_shapes = any(port.element == DType.SHAPE.label for port in self.all_inputs)
        if self._graph.version < Version.V1_0 or takes_shapes:
            return []
        return [port for port in self.all_inputs if not port.is_static]

    def _ports(self, names: Sequence[str]) -> tuple[TensorInfo, ...]:
        tensors = self._graph.main.tensors
        return tuple(tensor_info(tensors[name]) for name in names if name in tensors)


def _unchanged(outputs: dict[str, Array]) -> dict[str, Array]:
    return outputs


def tensor_info(tensor: Tensor) -> TensorInfo:
    declared, source = tensor.type, tensor.source
    shape = tuple(None if size == DYNAMIC else size for size in declared.shape)
    port = TensorInfo(
        tensor.name, shape if declared.ranked else None, declared.numpy, tosa_type=declared
    )
    return replace(port, scale=source.scale, zero_point=source.zero_point) if source else port


def as_model(given: object, taker: str) -> Model:
    """Refuses what a caller gave in place of a graph, most likely its path."""
    if isinstance(given, Graph):
        return TosaModel(given)
    if not isinstance(given, Model):
        raise malformed("option", f"{taker} takes a graph; get one from tosakit.load")
    return given


def missing_shapes(ports: Sequence[TensorInfo], file: str | None) -> UnusableError:
    """The error for dynamic inputs. It asks for as few shapes as settle every named dimension."""
    open_sizes = {
        port: {
            size or (port.name, axis)
            for axis, size in enumerate((None,) if port.shape is None else port.shape)
            if not isinstance(size, int)
        }
        for port in ports
    }
    unsettled, asked = set().union(*open_sizes.values()), []
    while unsettled:
        asked.append(max(open_sizes, key=lambda port: len(open_sizes[port] & unsettled)))
        unsettled -= open_sizes[asked[-1]]
    listed = ", ".join(f"{port.name!r} ({port.type_text})" for port in asked)
    flags = " ".join(
        f"--shape {port.name}={'x'.join(str(abs(size)) for size in port.sizes or (1, 3, 224, 224))}"
        for port in asked
    )
    message = f"the shape of {listed} is open; give it as with {flags}, or to tosakit.load"
    return unsupported("input-shape", message, file=file, tensor=asked[0].name)
