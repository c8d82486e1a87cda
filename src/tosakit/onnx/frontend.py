"""An ONNX model behind a `Graph`: lowered at once if it can be, and else when inputs arrive."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from tosakit.errors import (
    Diagnostic,
    Kind,
    TosaError,
    UnusableError,
    malformed,
    naming,
    unsupported,
)
from tosakit.ir.frontend import Binding, Port
from tosakit.ir.graph import Graph
from tosakit.ir.types import DYNAMIC, Shape
from tosakit.numerics.dtypes import Array, DType
from tosakit.onnx import boundary
from tosakit.onnx.model import Model
from tosakit.onnx.specialise import Case, Input, Lowered, specialise
from tosakit.onnx.survey import survey
from tosakit.symbolic import Value
from tosakit.symbolic.emit import emit
from tosakit.symbolic.types import INT64
from tosakit.symbolic.value import inputs_behind
from tosakit.versions import Version

_LOWERINGS_KEPT = 32


class OnnxFrontend:
    """Implements `ir.frontend.Frontend`. It never changes, so threads may share it."""

    def __init__(
        self,
        model: Model,
        source: str | None = None,
        notices: tuple[str, ...] = (),
        narrow_int64: bool = False,
    ) -> None:
        self.model = model
        self.source = source
        self.notices = notices
        self.narrow_int64 = narrow_int64
        self._lower = lru_cache(_LOWERINGS_KEPT)(partial(specialise, model))
        required = [port for port in model.inputs if not port.optional]
        self._unshaped = [x for x in required if x.shape is None or DYNAMIC in x.shape]
        declared = tuple(Input(x.name, x.dtype, x.shape or ()) for x in required)
        self._declared = Case(declared, narrow_int64=narrow_int64)
        self._lowered = self._lower_as_declared()

    def _lower_as_declared(self) -> Lowered:
        problems, lowered = (
            survey(self.model),
            Lowered(awaits=tuple(x.name for x in self._unshaped)),
        )
        is_interface_sound = all(problem.operator for problem in problems)
        try:
            if not self._unshaped and is_interface_sound:
                lowered = self._lower(self._declared)
        except TosaError as error:
            problems += error.diagnostics
        if problems:
            raise UnusableError(*dict.fromkeys(problems)).in_file(self.source)
        return lowered

    @property
    def graph(self) -> Graph:
        return replace(self._lowered.graph, source=self.source, notices=self.notices, frontend=self)

    @property
    def description(self) -> str:
        version = self.model.opsets.get("")
        return f"ONNX opset {version}" if version else "ONNX"

    @property
    def inputs(self) -> Sequence[Port]:
        return self.model.inputs

    @property
    def outputs(self) -> Sequence[Port]:
        return self._lowered.ports or self.model.outputs

    @property
    def awaits(self) -> Sequence[str]:
        return self._lowered.awaits

    def with_shapes(self, shapes: Mapping[str, Shape]) -> Graph:
        """A size given for a named dimension holds for the other inputs that have that name."""
        ports, symbols = self.model.inputs, self.model.symbols
        with naming(self.source):
            boundary.require_known(ports, shapes)
            sizes: dict[str, int] = {}
            for port in ports:
                if port.name in shapes:
                    boundary.require_shape(port, shapes[port.name])
                    if min(shapes[port.name], default=0) < 0:
                        raise malformed("input-shape", f"a size of {port.name!r} is negative")
                    sizes.update(zip(symbols[port.name], shapes[port.name], strict=False))

        def bound(port: Port) -> Port:
            if port.name in shapes or port.shape is None:
                return replace(port, shape=shapes.get(port.name))
            named = zip(symbols[port.name], port.shape, strict=True)
            return replace(
                port, shape=tuple(sizes.get(name, n) if name else n for name, n in named)
            )

        return self.with_options(model=replace(self.model, inputs=tuple(map(bound, ports)))).graph

    def with_options(
        self, narrow_int64: bool = False, model: Model | None = None
    ) -> "OnnxFrontend":
        """With the user's word that every int64 fits int32, or for an edited model."""
        narrow_int64 |= self.narrow_int64
        return OnnxFrontend(model or self.model, self.source, self.notices, narrow_int64)

    def bind(self, inputs: Mapping[str, Array]) -> Binding:
        arrays = boundary.take_inputs(self.model.inputs, inputs)
        fixed: set[str] = set()
        while (lowered := self._lower(self._case(arrays, fixed))).awaits:
            fixed.update(lowered.awaits)
        return Binding(lowered.graph, lowered.graph_inputs(arrays), lowered.model_outputs)

    def _case(self, arrays: Mapping[str, Array], fixed: Collection[str]) -> Case:
        inputs = tuple(
            Input(name, x.dtype, x.shape, x.tobytes() if name in fixed else None)
            for name, x in arrays.items()
        )
        is_wide = any(boundary.exceeds_int32(x) for name, x in arrays.items() if name not in fixed)
        return Case(inputs, not is_wide, self.narrow_int64 and not is_wide)

    def standalone(self, version: Version) -> Graph:
        lowered = self.lowered_for(version)
        return replace(emit(lowered.inputs, lowered.outputs, to_run=False), source=self.source)

    def lowered_for(self, version: Version) -> Lowered:
        """The lowering that a file of this version is to hold."""
        with naming(self.source):
            self._require_complete()
            if version < Version.V1_1 and (obstacles := self.needs_int64()):
                raise UnusableError(*obstacles)
            has_wide_inputs = any(boundary.may_exceed_int32(x.dtype) for x in self._declared.inputs)
            if version >= Version.V1_1 and has_wide_inputs and not self.narrow_int64:
                return self._lower(self._declared._replace(inputs_fit_int32=False))
        return self._lowered

    def _require_complete(self) -> None:
        listed = ", ".join(map(repr, self.awaits))
        if self._unshaped:
            port = self._unshaped[0]
            sizes = "x".join(str(abs(size)) for size in port.shape or (1, 3, 224, 224))
            advice = f"give shapes as with --shape {port.name}={sizes}, or to tosakit.load"
            raise malformed("input-shape", f"the model leaves the shape of {listed} open; {advice}")
        if self.awaits:
            advice = "make each an initializer, or run the model, which specialises it to them"
            message = f"TOSA needs constants that depend on the inputs {listed}; {advice}"
            raise unsupported("onnx-constant", message)
        for port in self.outputs:
            if port.name not in self._lowered.outputs:
                message = f"the output {port.name!r} is empty, and TOSA has no empty tensors"
                raise unsupported("onnx-interface", message)

    def needs_int64(self) -> list[Diagnostic]:
        """What stands in the way of TOSA 1.0: values that are not proven to fit int32."""
        graph, advice = self._lowered.graph, "write TOSA 1.1, or vouch for it with --narrow-int64"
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


def _passes_on_int64(output: Value) -> bool:
    """Whether it fits int32 only because an int64 input was taken to."""
    if output.dtype != INT64 or not set(output.bounds) & set(DType.INT32.limits):
        return False
    return any(each.dtype == INT64 for each in inputs_behind(output))
