"""The graph and the data that `diff`, `extract` and `shrink` start from."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosakit.cli import options
from tosakit.formats.options import ReadOptions

if TYPE_CHECKING:
    from tosakit.cli.subject import Subject
    from tosakit.ir.graph import Tensor
    from tosakit.numerics.dtypes import Array
    from tosakit.runtime.model import Model
    from tosakit.testgen.example import Example


@dataclass(frozen=True)
class GraphArguments:
    path: Path
    input_files: tuple[str, ...]
    seed: int | None
    reading: ReadOptions

    @cached_property
    def subject(self) -> "Subject":
        from tosakit.cli.subject import Subject

        return Subject.open(self.path, self.reading)

    def model(self) -> "Model":
        """With the starting values that a test gives its variables as their initial ones."""
        from tosakit.ir.graph import Constant
        from tosakit.runtime.model import TosaModel
        from tosakit.transform.rewriter import retyped

        if not (given := self.subject.variables()):
            return self.subject.model
        graph = self.subject.model.graph
        starts = {graph.variable_named(name).variable: Constant.of(x) for name, x in given.items()}

        def started(tensor: "Tensor") -> "Tensor":
            return replace(tensor, data=starts.get(tensor.variable, tensor.data))

        return TosaModel(retyped(graph, started))

    def inputs(self) -> dict[str, "Array"]:
        return self.subject.inputs(self.input_files, self.seed)

    def example(self) -> "Example":
        from tosakit.testgen.cutting import example_of

        return example_of(self.model(), self.inputs())


def with_source(callback: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the options of a `GraphArguments`, which takes `path` too and is the first argument."""

    @options.inputs
    @options.random_inputs
    @options.reading
    @wraps(callback)
    def gather(**values: Any) -> int | None:
        source = GraphArguments(*(values.pop(field.name) for field in fields(GraphArguments)))
        return callback(source, **values)

    return gather
