"""A graph of TOSA 1.x, whose integers are signless, from a file that calls some ports unsigned."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from numpy.typing import ArrayLike

from tosakit.ir.graph import Graph
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import UNSIGNED, Array
from tosakit.runtime.model import Binding, SizedBinding, TensorInfo, TosaModel


def model_of(graph: Graph) -> TosaModel:
    main = graph.main
    has_any = any(_is_unsigned(graph, name) for name in main.inputs + main.outputs)
    return UnsignedPortsModel(graph) if has_any else TosaModel(graph)


class UnsignedPortsModel(TosaModel):
    def bind(self, inputs: Mapping[str, ArrayLike]) -> Binding:
        return Binding(self.graph, self._given(inputs), self._finish)

    def bind_any_size(self, inputs: Mapping[str, ArrayLike]) -> SizedBinding | None:
        binding = super().bind_any_size(self._given(inputs))
        return binding and binding._replace(finish=self._finish)

    def _given(self, inputs: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
        """Checked against the unsigned range. The graph then takes their bits."""
        return dict(inputs) | {
            port.name: to_natural(inputs[port.name], port.tosa_type, port.name)
            for port in self.all_inputs
            if port.name in inputs and port.tosa_type and _is_unsigned(self.graph, port.name)
        }

    def _finish(self, outputs: dict[str, Array]) -> dict[str, Array]:
        return outputs | {port.name: outputs[port.name].view(port.dtype) for port in self.outputs}

    def _ports(self, names: Sequence[str]) -> tuple[TensorInfo, ...]:
        return tuple(map(self._as_declared, super()._ports(names)))

    def _as_declared(self, port: TensorInfo) -> TensorInfo:
        if port.tosa_type is None or not _is_unsigned(self.graph, port.name):
            return port
        declared = replace(port.tosa_type, dtype=UNSIGNED[port.tosa_type.dtype])
        return replace(port, dtype=declared.numpy, tosa_type=declared)


def _is_unsigned(graph: Graph, name: str) -> bool:
    tensor = graph.main.tensors.get(name)
    if tensor is None or tensor.source is None:
        return False
    return tensor.source.is_unsigned and tensor.type.dtype in UNSIGNED
