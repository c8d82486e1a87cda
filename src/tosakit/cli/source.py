"""The graph and the data that `diff`, `extract` and `shrink` start from."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosakit.cli import options

if TYPE_CHECKING:
    from tosakit.cli.subject import Subject
    from tosakit.ir.graph import Graph, Tensor
    from tosakit.numerics.dtypes import Array
    from tosakit.testgen.example import Example


@dataclass(frozen=True)
class Source:
    path: Path
    input_files: tuple[str, ...]
    seed: int | None
    shapes: dict[str, tuple[int, ...]]
    tosa_version: str | None

    @cached_property
    def subject(self) -> "Subject":
        from tosakit.cli.subject import Subject

        return Subject.open(self.path, self.tosa_version, self.shapes)

    def graph(self) -> "Graph":
        """With the starting values that a test gives its variables as their initial ones."""
        from tosakit.ir.graph import Constant
        from tosakit.transform.rewriter import retyped

        graph, given = self.subject.graph, self.subject.variables()
        starts = {graph.variable_named(name).variable: Constant.of(x) for name, x in given.items()}

        def started(tensor: "Tensor") -> "Tensor":
            return replace(tensor, data=starts.get(tensor.variable, tensor.data))

        return retyped(graph, started) if starts else graph

    def inputs(self) -> dict[str, "Array"]:
        return self.subject.inputs(self.input_files, self.seed)

    def example(self) -> "Example":
        from tosakit.testgen.cutting import example_of

        return example_of(self.graph(), self.inputs())


def with_source(callback: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the options of a `Source`, which takes `path` too and is the first argument."""

    @options.inputs
    @options.random_inputs
    @options.shapes
    @options.tosa_version
    @wraps(callback)
    def gather(**values: Any) -> int | None:
        source = Source(*(values.pop(field.name) for field in fields(Source)))
        return callback(source, **values)

    return gather
