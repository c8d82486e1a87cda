"""A model of another format: lowered at once if it can be, and else when inputs arrive."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tosakit.errors import (
    Diagnostic,
    Kind,
    TosaError,
    UnusableError,
    error_for,
    malformed,
    naming,
    unsupported,
)
from tosakit.importing import boundary
from tosakit.importing.importer import Importer
from tosakit.importing.lowering import Lowered
from tosakit.importing.signature import CallInputs, Input, Signature
from tosakit.importing.stages import Lowerings
from tosakit.ir.graph import Graph
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import DType
from tosakit.runtime.model import Binding, Model, SizedBinding, Stages, TensorInfo, missing_shapes
from tosakit.symbolic import Value
from tosakit.symbolic.emit import emit
from tosakit.symbolic.types import INT64
from tosakit.symbolic.value import inputs_behind
from tosakit.versions import Version


class ImportedModel(Model):
    """`shapes` are given for dynamic inputs. `narrow_int64` takes every int64 to fit int32."""

    def __init__(
        self,
        importer: Importer,
        source: str | None = None,
        notices: tuple[str, ...] = (),
        shapes: Mapping[str, Shape] | None = None,
        narrow_int64: bool = False,
    ) -> None:
        self.importer = importer
        self.source = source
        self._file_notices = notices
        self.shapes = dict(shapes or {})
        self.narrow_int64 = narrow_int64
        self._lowerings = Lowerings(importer, narrow_int64)
        with naming(source):
            self._admitted = _with_shapes(importer.inputs, self.shapes)
            self._ports = tuple(map(_as_usual, self._admitted))
            self._unshaped = [port for port in self.inputs if not port.is_static]
            declared = tuple(Input(x.name, x.dtype, x.sizes or ()) for x in self.inputs)
            self._declared = Signature(declared, narrow_int64=narrow_int64)
            self._lowered = self._lower_as_declared()
        self.notices = (*notices, *self._lowered.notices)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (
            self.importer,
            self.source,
            self._file_notices,
            self.shapes,
            self.narrow_int64,
        )

    def _lower_as_declared(self) -> Lowered:
        problems = self.importer.survey()
        lowered = Lowered(awaits=tuple(port.name for port in self._unshaped))
        is_interface_sound = all(problem.operator for problem in problems)
        try:
            if not self._unshaped and is_interface_sound:
                lowered = self._lowerings.static(self._declared)
        except TosaError as error:
            problems += error.diagnostics
        if problems:
            raise error_for(dict.fromkeys(problems))
        return lowered

    @cached_property
    def graph(self) -> Graph:
        self._require_lowered()
        return replace(self._lowered.graph, source=self.source)

    @property
    def description(self) -> str:
        return self.importer.description

    @property
    def data_files(self) -> Sequence[Path]:
        return self.importer.data_files

    @property
    def all_inputs(self) -> tuple[TensorInfo, ...]:
        return self._ports

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self.importer.outputs if self.awaits else self._lowered.ports

    @property
    def awaits(self) -> Sequence[str]:
        return self._lowered.awaits

    def cuts(self) -> list[str]:
        first = self._lowered.cut
        return self._lowerings.cuts(self._declared) or [str(first)] if first else []

    def with_shapes(self, shapes: Mapping[str, Shape]) -> "ImportedModel":
        shapes = {**self.shapes, **shapes}
        notices = self._file_notices
        return ImportedModel(self.importer, self.source, notices, shapes, self.narrow_int64)

    def bind(self, inputs: Mapping[str, ArrayLike]) -> Binding:
        return self._lowerings.whole(CallInputs(boundary.take_inputs(self._admitted, inputs)))

    def bind_any_size(self, inputs: Mapping[str, ArrayLike]) -> SizedBinding | Stages | None:
        declared, is_cut = self._dynamic_declarations, self._lowered.cut is not None
        if not (declared or is_cut):
            return None
        arrays = boundary.take_inputs(self._admitted, inputs)
        is_as_loaded = not self._unshaped and all(
            arrays[x.name].shape == x.shape for x in self.inputs
        )
        if is_as_loaded and not is_cut:
            return None
        return self._lowerings.for_any_size(CallInputs(arrays, {} if is_as_loaded else declared))

    @cached_property
    def _dynamic_declarations(self) -> dict[str, Iterable[object] | None]:
        """Each input's shape as calls may have it, unless all are static."""
        is_static = all(port.is_static for port in self._admitted)
        return {} if is_static else {port.name: port.shape for port in self._admitted}

    def standalone(self, version: Version) -> Graph:
        lowered = self.lowered_for(version)
        graph = emit(lowered.inputs, lowered.outputs, lowered.writes, to_run=False)
        return replace(graph, source=self.source)

    def lowered_for(self, version: Version) -> Lowered:
        """The lowering that a file of this version is to hold."""
        with naming(self.source):
            self._require_complete()
            if version < Version.V1_1 and (obstacles := self.needs_int64()):
                raise UnusableError(*obstacles)
            has_wide_inputs = any(boundary.may_exceed_int32(x.dtype) for x in self._declared.inputs)
            if version >= Version.V1_1 and has_wide_inputs and not self.narrow_int64:
                return self._lowerings.static(self._declared._replace(inputs_fit_int32=False))
        return self._lowered

    def _require_lowered(self) -> None:
        if self._unshaped:
            raise missing_shapes(self._unshaped, self.source)
        if self.awaits:
            raise error_for(self._lowered.obstacles).in_file(self.source)

    def _require_complete(self) -> None:
        self._require_lowered()
        for port in self.outputs:
            if port.name not in self._lowered.outputs:
                message = f"the output {port.name!r} is empty, and TOSA has no empty tensors"
                raise unsupported(f"{self.importer.format}-interface", message)

    def needs_int64(self) -> list[Diagnostic]:
        """What stands in the way of TOSA 1.0: values that are not proven to fit int32."""
        graph, advice = self._lowered.graph, "write TOSA 1.1, or pass --narrow-int64 if they do"
        if self.narrow_int64:
            advice = "write TOSA 1.1"
        sources = {
            node.origin: node
            for block in graph.blocks.values()
            for node in block.nodes
            if any(block.tensors[name].type.dtype is DType.INT64 for name in node.outputs)
        }
        message = f"its int64 values are not proven to fit int32; {advice}"
        problems = [node.problem(Kind.UNSUPPORTED, "int64", message) for node in sources.values()]
        for name, value in self._lowered.outputs.items():
            if not self.narrow_int64 and not problems and _passes_on_int64(value):
                message = f"the output {name!r} passes on int64 input; {advice}"
                problems.append(Diagnostic(Kind.UNSUPPORTED, "int64", message, tensor=name))
        return problems


def _with_shapes(
    ports: tuple[TensorInfo, ...], shapes: Mapping[str, Shape]
) -> tuple[TensorInfo, ...]:
    """A size given for a named dimension holds for the other inputs that have that name."""
    boundary.require_known(ports, shapes)
    sizes: dict[object, int] = {}
    for port in ports:
        if port.name in shapes:
            boundary.require_shape(port, shapes[port.name])
            if min(shapes[port.name], default=0) < 0:
                raise malformed("input-shape", f"a size of {port.name!r} is negative")
            named = zip(port.shape or (), shapes[port.name], strict=False)
            sizes.update((name, size) for name, size in named if isinstance(name, str))

    def bound(port: TensorInfo) -> TensorInfo:
        if port.name in shapes:  # an optional input that had no shape is now to be given
            optional = port.optional and port.shape is not None
            return replace(port, shape=shapes[port.name], optional=optional)
        if port.shape is None:
            return port
        return replace(port, shape=tuple(sizes.get(each, each) for each in port.shape))

    return tuple(map(bound, ports))


def _as_usual(port: TensorInfo) -> TensorInfo:
    """With the sizes that the file gives its dynamic dimensions, if it gives any."""
    if port.shape is None or port.usual_shape is None:
        return port
    pairs = zip(port.shape, port.usual_shape, strict=True)
    return replace(port, shape=tuple(x if isinstance(x, int) else usual for x, usual in pairs))


def _passes_on_int64(output: Value) -> bool:
    """Whether it fits int32 only because an int64 input was taken to."""
    if output.dtype != INT64 or not set(output.bounds) & set(DType.INT32.limits):
        return False
    return any(each.dtype == INT64 for each in inputs_behind(output))
