"""The standard `onnx.backend` interface. Use this module as the backend."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from tosakit.errors import TosaError, malformed
from tosakit.onnx import open_model
from tosakit.runtime.model import Model
from tosakit.runtime.session import Session


class PreparedModel(base.BackendRep):
    def __init__(self, model: Model, graph: onnx.GraphProto, **options: Any) -> None:
        self._session = Session(model, **options)
        stored = {each.name for each in graph.initializer}
        self._inputs = [each.name for each in graph.input if each.name not in stored]
        self._outputs = [each.name for each in graph.output]
        self._results = base.namedtupledict("Outputs", self._outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, one array, or a list in the order of those without an initializer."""
        if not isinstance(inputs, Mapping):
            inputs = [inputs] if isinstance(inputs, np.ndarray | np.generic) else list(inputs)
            if len(inputs) == len(self._inputs):  # None is an empty optional
                inputs = {k: x for k, x in zip(self._inputs, inputs, strict=True) if x is not None}
        outputs = self._session.run(inputs)
        return self._results(*(outputs[name] for name in self._outputs))


class Backend(base.Backend):
    """Of the keyword arguments, `threads`, `engine` and `level` are those of `tosakit.Session`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except TosaError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise malformed("option", f"the device is {device!r}; tosakit runs on the CPU")
        graph = open_model(model.SerializeToString(), "binary", None)
        options = {key: kwargs[key] for key in ("threads", "engine", "level") if key in kwargs}
        return PreparedModel(graph, model.graph, **options)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` is the node's opset, by default the newest."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=False))
        arrays = {name: np.asarray(each) for name, each in inputs.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = 1 if node.domain else onnx.defs.onnx_opset_version()
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        return cls.run_model(
            helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs
        )


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
