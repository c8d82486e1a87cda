"""TFLite's side of an `ImportedModel`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from tosakit.errors import Diagnostic, Kind, malformed
from tosakit.formats.text import Buffer
from tosakit.importing.importer import port_problem
from tosakit.importing.refusals import node_problem
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import Refusal, Value
from tosakit.tflite.invocation import PROJECTS
from tosakit.tflite.model import TfliteModel, TfliteSignature, TfliteSubgraph, read_model
from tosakit.tflite.registry import FORMAT, refusal_of
from tosakit.tflite.tensors import TfliteTensor
from tosakit.tflite.translate import translate

BEFORE_CUSTOM = "before-custom"
"""The entry that ends where the custom operators start."""


class TfliteImporter:
    """`data` are the bytes of a .tflite file."""

    format = FORMAT
    data_files = ()

    def __init__(self, data: Buffer, entry: str | None, match: str) -> None:
        self.data, self.entry, self.match = data, entry, match
        self.model = read_model(data)
        self.signature = _chosen(self.model, entry)
        """What is run, and under which names."""
        self.inputs = tuple(_port(*each) for each in self.signature.inputs.items())
        self.outputs = tuple(_port(*each) for each in self.signature.outputs.items())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (bytes(self.data), self.entry, self.match)

    @property
    def description(self) -> str:
        return f"TFLite, as {PROJECTS[self.match]} computes it"

    @property
    def notices(self) -> Iterator[str]:
        if self.entry is None and len(self.model.signatures) > 1:
            listed = ", ".join(map(repr, self.model.signatures))
            yield f"this is the main subgraph; --entry picks one of the signatures {listed}"
        operators = self.signature.subgraph.operators
        if names := dict.fromkeys(x.custom_name for x in operators if x.name == "CUSTOM"):
            advice = f"give Session(custom=) a function, or stop short with --entry {BEFORE_CUSTOM}"
            yield f"the model has custom operators ({', '.join(names)}); {advice}"

    def survey(self) -> list[Diagnostic]:
        problems = []
        for name, tensor in self.signature.inputs.items():
            try:
                tensor.require_usable()
            except Refusal as refusal:
                problems.append(port_problem(FORMAT, "input", name, refusal))
        return problems + [
            node_problem(FORMAT, each.origin, each.tensor, Kind.UNSUPPORTED, reason)
            for subgraph in _reached(self.model, self.signature.subgraph)
            for each in subgraph.operators
            if (reason := refusal_of(each))
        ]

    def translate(self, inputs: Mapping[str, Value]) -> Mapping[str, object]:
        named = self.signature
        subgraph = replace(
            named.subgraph,
            inputs=tuple(named.inputs.values()),
            outputs=tuple(named.outputs.values()),
        )
        results = translate(self.model, subgraph, [inputs[x] for x in named.inputs], self.match)
        return dict(zip(named.outputs, results, strict=True))


def _port(name: str, tensor: TfliteTensor) -> TensorInfo:
    shape = tuple(
        size if axis not in tensor.dynamic_axes else None if axis else "batch"
        for axis, size in enumerate(tensor.shape)
    )
    scale, zero_point = tensor.coding
    return TensorInfo(name, shape, tensor.dtype, scale, zero_point, usual_shape=tensor.shape)


def _by_name(tensors: Iterable[TfliteTensor]) -> dict[str, TfliteTensor]:
    """A tensor that is listed again gets its position after its name."""
    named: dict[str, TfliteTensor] = {}
    for at, tensor in enumerate(tensors):
        named[f"{tensor.name}_{at}" if tensor.name in named else tensor.name] = tensor
    return named


def _chosen(model: TfliteModel, entry: str | None) -> TfliteSignature:
    main = model.subgraphs[0]
    whole = TfliteSignature(main, _by_name(main.inputs), _by_name(main.outputs))
    if entry is None or entry in model.signatures:
        return whole if entry is None else model.signatures[entry]
    key, _, last = entry.rpartition(":")
    if last == BEFORE_CUSTOM and (not key or key in model.signatures):
        return _before_custom(model.signatures[key] if key else whole)
    listed = ", ".join(map(repr, model.signatures))
    known = f"its signatures are {listed}" if listed else "it has no signatures"
    raise malformed("option", f"the model has no entry {entry!r}; {known}")


def _before_custom(whole: TfliteSignature) -> TfliteSignature:
    """Without what depends on a custom operator. What that reads of the rest becomes an output."""
    later, kept, reads = set[TfliteTensor | None](), [], []
    for operator in whole.subgraph.operators:
        if operator.name == "CUSTOM" or later.intersection(operator.inputs):
            later.update(operator.outputs)
            reads += [x for x in operator.inputs if x and x not in later and x.data is None]
        else:
            kept.append(operator)
    outputs = {name: tensor for name, tensor in whole.outputs.items() if tensor not in later}
    outputs |= {tensor.name: tensor for tensor in reads if tensor not in outputs.values()}
    return TfliteSignature(replace(whole.subgraph, operators=tuple(kept)), whole.inputs, outputs)


def _reached(model: TfliteModel, first: TfliteSubgraph) -> list[TfliteSubgraph]:
    """With those that its operators may call."""
    found, seen = [first], set[int]()
    for subgraph in found:
        for operator in subgraph.operators:
            for key, at in (operator.options or {}).items():
                if key.endswith("_subgraph") and at not in seen and 0 <= at < len(model.subgraphs):
                    seen.add(at)
                    found.append(model.subgraphs[at])
    return found
