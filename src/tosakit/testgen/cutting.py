"""Any graph as an example, and the parts that can be cut out of it."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

from tosakit.errors import malformed, naming
from tosakit.ir.graph import Graph, Node
from tosakit.numerics.dtypes import Array, DType
from tosakit.runtime.boundary import take_inputs
from tosakit.runtime.model import Model, as_model
from tosakit.runtime.session import Session
from tosakit.testgen.example import Example
from tosakit.transform.cutting import Cutter
from tosakit.upgrade.conversion import convert, default_target
from tosakit.validate.analysis import analyze
from tosakit.validate.shapes import require_admitted
from tosakit.versions import Version


def example_of(model: Model | Graph, inputs: Mapping[str, Array]) -> Example:
    """A checked graph in TOSA with every shape known. Tensors keep their names."""
    with naming(model.source):
        binding = as_model(model, "example_of").bind(inputs)
        graph = replace(binding.graph, source=model.source)
        analyze(graph).valid_graph()
        arrays = take_inputs(graph, binding.inputs)
        shapes = {name: array.shape for name, array in arrays.items()}
        require_admitted(graph, shapes)
        types = {name: graph.main.tensors[name].type for name in arrays}
        values = {name: x for name, x in arrays.items() if types[name].dtype is DType.SHAPE}
        return Example(analyze(graph, None, shapes, values).valid_graph(), arrays)


def writable(example: Example, version: Version | None = None) -> Example:
    """In `version`. By default that is its own if files of that can be written, or else 1.0."""
    graph = convert(example.graph, version or default_target(example.graph))
    types = {name: graph.main.tensors[name].type for name in example.inputs}
    return Example(graph, {name: x.view(types[name].numpy) for name, x in example.inputs.items()})


def values_of(example: Example, names: Container[str] | None = None) -> dict[str, Array]:
    """What the reference engine gives these tensors, or all of them."""
    values = {}

    def keep(name: str, array: Array) -> None:
        if names is None or name in names:
            values[name] = array

    Session(example.graph, engine="reference").run(example.inputs, observe=keep)
    return values


def extract(example: Example, sources: Collection[str], targets: Sequence[str]) -> Example:
    """The operators that lead from some tensors to others, fed what they get in the whole graph.

    Without `sources`, they start from the graph's inputs.
    """
    example, targets = writable(example), list(dict.fromkeys(targets))
    for name in (*sources, *targets):
        if name not in example.graph.main.tensors:
            message = unknown_tensor(example.graph, name)
            raise malformed("tensor-name", message, file=example.graph.source)
    for name in sources:
        example = _with_input(example, name)
    cutter = Cutter(example.graph)
    nodes = cutter.ancestors(targets, sources)
    read = {name for node in nodes for name in node.inputs}
    if unread := [name for name in sources if name not in read]:
        message = f"{unread[0]!r} does not lead to {' or '.join(map(repr, targets))}"
        raise malformed("option", message, file=example.graph.source)
    if sources:
        # What joins in from the side is fed too, unless constants alone make it.
        after_sources = _descendants(nodes, sources)
        fed = _descendants(nodes, cutter.needs(nodes)) - after_sources - set(targets)
        nodes = cutter.ancestors(targets, {*sources, *fed})
    if not nodes:
        message = f"no operator lies before {' or '.join(map(repr, targets))} that could run alone"
        raise malformed("option", message, file=example.graph.source)
    part = cutter.cut(nodes, targets)
    return Example.fed(part, values_of(example, set(part.main.inputs)))


def _with_input(example: Example, name: str) -> Example:
    """Ready for a tensor to be fed. A constant becomes an input here, a result when it is cut."""
    main = example.graph.main
    if example.type(name).dtype is DType.SHAPE and name not in example.inputs:
        message = f"{name!r} is a shape value, which cannot become an input"
        raise malformed("option", message, file=example.graph.source)
    values = main.constant(name)
    if values is None:
        return example
    fed = Example(example.graph, {**example.inputs, name: values}).with_main(
        inputs=(*main.inputs, name),
        nodes=tuple(node for node in main.nodes if name not in node.outputs),
    )
    return fed.with_tensors(replace(main.tensors[name], data=None))


def _descendants(nodes: Iterable[Node], names: Iterable[str]) -> set[str]:
    reached = set(names)
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
    return reached


def unknown_tensor(graph: Graph, name: str) -> str:
    """That there is no such tensor, with a guess. An ONNX name may have gained an ending."""
    longer = [each for each in graph.main.tensors if each.startswith(f"{name}:")]
    near = longer or get_close_matches(name, graph.main.tensors, 1, 0.8)
    return f"the graph has no tensor {name!r}" + (f"; did you mean {near[0]!r}?" if near else "")
