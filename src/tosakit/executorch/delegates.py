"""The TOSA in a delegate, and how a call's arguments reach it: as they lie in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tosakit.errors import Diagnostic, TosaError, error_for
from tosakit.executorch.frame import HELD_AS, Frame, inverse
from tosakit.formats import tosa
from tosakit.formats.pte.program import Delegate, Instruction, Method, ProgramTensor, ProgramValue
from tosakit.formats.pte.rules import ProgramRule, origin_of
from tosakit.formats.tosa.layout import IDENTIFIER
from tosakit.ir.graph import Graph, Tensor
from tosakit.ir.types import Shape
from tosakit.validate.structure import structure_problems
from tosakit.versions import Version

_MOST_NAMED = 16
_COMPILED = {
    "EthosUBackend": ("an Ethos-U NPU", "Vela's command stream", "EthosU"),
    "VgfBackend": ("Vulkan", "a VGF module", "Vgf"),
}


def holds_tosa(delegate: Delegate) -> bool:
    return delegate.backend == "TOSABackend" or delegate.payload[4:8] == IDENTIFIER


def option(delegate: Delegate, key: str) -> str | None:
    value = delegate.options.get(key)
    return None if value is None else str(value[:200], "utf-8", "replace")


def why_no_tosa(delegate: Delegate) -> str:
    """And how to get it."""
    spec = option(delegate, "tosa_spec") or "TOSA-1.0+INT"
    lower = f"lower the model with TOSAPartitioner(TosaCompileSpec({spec!r}))"
    if delegate.backend not in _COMPILED:
        return f"{delegate.name} holds no TOSA; to get that, {lower}"
    target, content, prefix = _COMPILED[delegate.backend]
    return (
        f"{delegate.name} is compiled for {target}: it holds {content}, and no TOSA. To get that, "
        f"export again with dump_intermediate_artifacts_to(FOLDER) on the {prefix}CompileSpec and "
        f"open the .tosa file there, or {lower}"
    )


def hides_a_transposition(method: Method, call: Instruction, delegate: Delegate) -> bool:
    """Before ExecuTorch 1.0, a payload took images as NHWC while the program passed NCHW.

    A program does not give its release, but each of those left a mark in the delegate's options.
    """
    is_old = (
        "permute_memory_format" in delegate.options  # up to 0.5
        or (option(delegate, "tosa_spec") or "").startswith("TOSA-0.")  # 0.6
        or option(delegate, "compile_flags") == ""  # 0.7
    )
    tensors = (method.values[number] for number in call.arguments)
    images = (x.shape[-3:] for x in tensors if isinstance(x, ProgramTensor) and len(x.shape) > 3)
    return is_old and any(channels > 1 and height * width > 1 for channels, height, width in images)


def located(problems: Iterable[Diagnostic], delegate: Delegate) -> tuple[Diagnostic, ...]:
    """A payload's problems, as places in the program."""
    return tuple(
        replace(each, place=" of ".join(filter(None, (each.place, delegate.name))))
        for each in problems
    )


def read_payload(delegate: Delegate, version: Version | None = None) -> Graph:
    try:
        return tosa.read(delegate.payload, None, version)
    except TosaError as error:
        raise type(error)(*located(error.diagnostics, delegate)) from None


@dataclass(frozen=True, slots=True)
class Connection:
    """The payload's inputs and outputs, each with the number of the value that is passed for it."""

    graph: Graph
    inputs: Sequence[tuple[Tensor, int]]
    outputs: Sequence[tuple[Tensor, int]]

    @classmethod
    def fitted(cls, method: Method, call: Instruction, graph: Graph) -> "Connection | None":
        main = graph.main
        if not all(name in main.tensors for name in main.inputs + main.outputs):
            return None
        takes, gives = ([main.tensors[name] for name in x] for x in (main.inputs, main.outputs))
        split = max(len(call.arguments) - len(gives), 0)
        inputs = _matched(method, takes, call.arguments[:split])
        outputs = _matched(method, gives, call.arguments[split:])
        # A payload leaves out the inputs that it does not use, so the rest must fit in one way.
        backwards = _matched(method, takes[::-1], call.arguments[:split][::-1])
        if inputs is None or outputs is None or inputs[::-1] != backwards:
            return None
        return cls(graph, inputs, outputs)

    def run(self, frame: Frame, owner: str) -> None:
        builder, given = frame.builder, []
        for port, number in self.inputs:
            x = builder.transpose(frame.read(number), frame.tensor(number).dim_order)
            is_padded = x.type.is_static and port.type.is_static
            given.append(builder.reshape(x, port.type.shape) if is_padded else x)
        results = builder.splice(self.graph, given, owner)
        for x, (_, number) in zip(results, self.outputs, strict=True):
            tensor = frame.tensor(number)
            if x.variable:
                x = builder.apply("IDENTITY", x)
            if x.type.is_static:
                x = builder.reshape(x, _stored_shape(tensor))
            frame.write(number, builder.transpose(x, inverse(tensor.dim_order)))


def misfit(method: Method, call: Instruction, delegate: Delegate, graph: Graph) -> TosaError:
    """The error for a call that has no `Connection`."""
    main = graph.main
    if problems := (*graph.problems, *structure_problems(main)):
        return error_for(located(problems, delegate))
    passed = ", ".join(str(method.values[number]) for number in call.arguments[:_MOST_NAMED])
    takes, gives = (
        ", ".join(str(main.tensors[name].type) for name in side[:_MOST_NAMED])
        for side in (main.inputs, main.outputs)
    )
    facts = f"it is passed ({passed}), but its graph takes ({takes}) and gives ({gives})"
    message = f"{facts}; --entry {delegate.name} opens that graph alone"
    return ProgramRule.ARGUMENTS.breach(message, origin_of(call))


def _stored_shape(tensor: ProgramTensor) -> Shape:
    return tuple(tensor.shape[axis] for axis in tensor.dim_order)


def _fits(port: Tensor, value: ProgramValue) -> bool:
    if not isinstance(value, ProgramTensor) or value.dtype not in HELD_AS:
        return False
    declared, shape = port.type, _stored_shape(value)
    if declared.element != HELD_AS[value.dtype].label or not declared.ranked:
        return False
    sizes, wanted = ([size for size in each if size != 1] for each in (shape, declared.shape))
    return sizes == wanted or (value.is_dynamic and declared.admits_shape(shape))


def _matched(
    method: Method, ports: Sequence[Tensor], numbers: Sequence[int]
) -> list[tuple[Tensor, int]] | None:
    """For each port in turn, the next value that fits it."""
    rest, pairs = iter(numbers), []
    for port in ports:
        number = next((each for each in rest if _fits(port, method.values[each])), None)
        if number is None:
            return None
        pairs.append((port, number))
    return pairs
