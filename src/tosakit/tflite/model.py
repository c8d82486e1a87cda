"""A .tflite file as plain data, in which every index has been checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tosakit import limits
from tosakit.errors import UnusableError, malformed, unsupported
from tosakit.formats.flatbuffers.binary_reader import read_binary
from tosakit.formats.flatbuffers.schema import Document, Table, Vector
from tosakit.formats.text import Buffer
from tosakit.ir.graph import Origin
from tosakit.numerics.dtypes import Array
from tosakit.tflite import layout
from tosakit.tflite.tensors import TfliteTensor

_SCHEMA_VERSION = 3
_COMPRESSION = "COMPRESSION_METADATA"

_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True, eq=False)
class TfliteOperator:
    name: str
    """Such as CONV_2D or SignalWindow. CUSTOM is one whose function the user supplies."""
    inputs: tuple[TfliteTensor | None, ...]
    outputs: tuple[TfliteTensor, ...]
    intermediates: tuple[TfliteTensor, ...]
    options: Mapping[str, Any] | None
    """Those that the file states, by their names in the layout."""
    custom_name: str
    custom_options: Array
    origin: Origin

    @property
    def tensor(self) -> str | None:
        """The one by which messages name it."""
        return self.outputs[0].name if self.outputs else None


@dataclass(frozen=True, slots=True, eq=False)
class TfliteSubgraph:
    tensors: tuple[TfliteTensor, ...]
    inputs: tuple[TfliteTensor, ...]
    outputs: tuple[TfliteTensor, ...]
    operators: tuple[TfliteOperator, ...]


@dataclass(frozen=True, slots=True)
class TfliteSignature:
    subgraph: TfliteSubgraph
    inputs: Mapping[str, TfliteTensor]
    outputs: Mapping[str, TfliteTensor]


@dataclass(frozen=True, slots=True)
class TfliteModel:
    subgraphs: tuple[TfliteSubgraph, ...]
    """The main one comes first."""
    signatures: Mapping[str, TfliteSignature]


def read_model(data: Buffer) -> TfliteModel:
    """Its constants are views of `data`."""
    document = read_binary(memoryview(data), layout.MODEL, strict=False, on_list=_limit_operators)
    if (version := document.get("version", 0)) != _SCHEMA_VERSION:
        message = f"the model has schema version {version}; TFLite reads only {_SCHEMA_VERSION}"
        raise unsupported("tflite-model", message)
    if any(each.get("name") == _COMPRESSION for each in document.get("metadata", ())):
        message = "its weights are compressed for TFLite Micro; give the model from before that"
        raise unsupported("tflite-model", message)
    if not document.get("subgraphs"):
        raise _fault("the model has no subgraph")
    reader = _ModelReader(np.frombuffer(data, np.uint8), document)
    subgraphs = tuple(reader.subgraph(*each) for each in enumerate(document["subgraphs"]))
    signatures = document.get("signatures", ())
    return TfliteModel(subgraphs, {x.get("key", ""): _signature(x, subgraphs) for x in signatures})


def _limit_operators(vector: Vector, count: int) -> None:
    if isinstance(vector.element, Table) and vector.element.name == "Operator":
        limits.OPERATORS.enforce(count, "the number of operators")


def _fault(message: str, place: str | None = None) -> UnusableError:
    return malformed("tflite-model", message, place=place)


def _picked(items: Sequence[_Item], index: int, what: str, place: str) -> _Item:
    if not 0 <= index < len(items):
        raise _fault(f"it names {what} {index}, but there are {len(items)}", place)
    return items[index]


def _signature(document: Document, subgraphs: Sequence[TfliteSubgraph]) -> TfliteSignature:
    place = f"signature {document.get('key', '')!r}"
    subgraph = _picked(subgraphs, document.get("subgraph", 0), "subgraph", place)

    def named(side: str, ports: Sequence[TfliteTensor]) -> dict[str, TfliteTensor]:
        """In the subgraph's order."""
        order = {tensor: at for at, tensor in enumerate(ports)}
        pairs = [
            (x.get("name", ""), _picked(subgraph.tensors, x.get("tensor", 0), "tensor", place))
            for x in document.get(side, ())
        ]
        return dict(sorted(pairs, key=lambda pair: order.get(pair[1], len(ports))))

    return TfliteSignature(
        subgraph, named("inputs", subgraph.inputs), named("outputs", subgraph.outputs)
    )


class _ModelReader:
    def __init__(self, file: Array, document: Document) -> None:
        self._file = file
        self._codes = document.get("operator_codes", ())
        self._buffers: Sequence[Document] = document.get("buffers") or ({},)

    def subgraph(self, number: int, document: Document) -> TfliteSubgraph:
        place, by_name = f"subgraph {number}", dict[str, TfliteTensor]()
        for at, each in enumerate(document.get("tensors", ())):
            name = each.get("name") or f"tensor_{at}"
            while name in by_name:
                name = f"{name}_{at}"
            by_name[name] = self._tensor(each, name)
        tensors = tuple(by_name.values())
        inputs, outputs = (
            tuple(_picked(tensors, at, "tensor", place) for at in document.get(side, ()))
            for side in ("inputs", "outputs")
        )
        operators = tuple(
            self._operator(each, tensors, f"#{at}" + (f" in {place}" if number else ""))
            for at, each in enumerate(document.get("operators", ()))
        )
        return TfliteSubgraph(tensors, inputs, outputs, operators)

    def _tensor(self, document: Document, name: str) -> TfliteTensor:
        place, shape = f"tensor {name!r}", document.get("shape", ())
        limits.RANK.enforce(len(shape), f"the rank of {name!r}")
        if min(shape, default=0) < 0:
            raise _fault(f"its shape {list(shape)} has a negative size", place)
        buffer = _picked(self._buffers, document.get("buffer", 0), "buffer", place)
        data = self._bytes(buffer.get("data"), buffer.get("offset"), buffer.get("size"), place)
        quantization = document.get("quantization", {})
        scales = np.array(quantization.get("scale", ()), np.float32)
        zero_points = np.array(quantization.get("zero_point") or [0], np.int64)
        if scales.size and zero_points.size not in (1, scales.size):
            raise _fault(f"it has {scales.size} scales, but {zero_points.size} zero points", place)
        obstacle = None
        if document.get("external_buffer"):
            obstacle = "has its data in another file"
        elif quantization.get("details_type"):
            obstacle = "is quantised in blocks or in a custom way"
        signature = document.get("shape_signature", ())[: len(shape)]
        return TfliteTensor(
            name=name,
            type=document.get("type", "FLOAT32"),
            shape=shape,
            dynamic_axes=tuple(axis for axis, size in enumerate(signature) if size < 0),
            scales=scales,
            zero_points=zero_points,
            axis=quantization.get("axis", 0),
            data=data if data.size else None,
            sparsity=document.get("sparsity"),
            is_variable=document.get("is_variable", False),
            obstacle=obstacle,
        )

    def _bytes(
        self, within: memoryview | None, offset: int | None, size: int | None, place: str
    ) -> Array:
        """Data that lies within the FlatBuffer, or after it. An offset of 1 stands for none."""
        if (offset or 0) <= 1:
            return np.frombuffer(within or b"", np.uint8)
        if (end := (offset or 0) + (size or 0)) > self._file.size:
            facts = f"its data ends at byte {end:,}, but the file has {self._file.size:,}"
            raise malformed("truncated", f"the file is truncated or damaged: {facts}", place=place)
        return self._file[offset:end]

    def _operator(
        self, document: Document, tensors: Sequence[TfliteTensor], place: str
    ) -> TfliteOperator:
        where = f"operator {place}"
        codes = _picked(self._codes, document.get("opcode_index", 0), "operator code", where)
        code = max(codes.get("old_code", 0), codes.get("code", 0))  # the old field stops at 127
        name = layout.OPERATORS[code] if code < len(layout.OPERATORS) else f"BUILTIN_{code}"
        custom_name = codes.get("custom_code", "") if name == "CUSTOM" else ""
        inputs = tuple(
            None if at == -1 else _picked(tensors, at, "tensor", where)
            for at in document.get("inputs", ())
        )
        outputs, intermediates = (
            tuple(_picked(tensors, at, "tensor", where) for at in document.get(side, ()))
            for side in ("outputs", "intermediates")
        )
        custom = (document.get(f"custom_{key}") for key in ("options", "offset", "size"))
        return TfliteOperator(
            name=custom_name if custom_name in layout.MICRO_OPERATORS else name,
            inputs=inputs,
            outputs=outputs,
            intermediates=intermediates,
            options=document.get("options", document.get("more_options")),
            custom_name=custom_name,
            custom_options=self._bytes(next(custom), next(custom), next(custom), where),
            origin=Origin(custom_name or name, place),
        )
