"""What a format must say for its models to be lowered to TOSA."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from tosakit.errors import Diagnostic, Kind
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import Value
from tosakit.symbolic.value import Use

Translate = Callable[[Mapping[str, object], Sequence[str]], Mapping[str, object]]
"""From some tensors of a model, and the names of others, to those others."""


class Need(NamedTuple):
    """A computed value that TOSA needs constant."""

    refusal: Diagnostic
    """Its reader's, less the message."""
    value: Value
    use: Use


class Stop(NamedTuple):
    """An operator of the main graph that waits for values."""

    name: str
    needs: Sequence[Need]
    reads: Sequence[str]
    outputs: Sequence[str]
    is_compound: bool
    """Whether it runs other operators."""


class Rest(NamedTuple):
    """What it takes to go on in a later stage, whose inputs are the `known` tensors."""

    known: Mapping[str, object]
    """The tensors that are still needed, but for those that follow from the weights alone."""
    stops: Sequence[Stop]
    translate: Translate


class Blocked(Exception):
    """A model has operators that cannot be lowered, or not before some values are known."""

    def __init__(self, problems: Iterable[Diagnostic] = (), needs: Iterable[Need] = ()) -> None:
        self.problems = list(problems)
        self.needs = list(needs)
        self.rest: Rest | None = None
        """If the importer can go on from here. If not, the model is specialised to its inputs."""


class Importer(Protocol):
    """A file's model as plain data, which can be pickled."""

    @property
    def format(self) -> str:
        """What its rule ids start with, such as `onnx`."""

    @property
    def description(self) -> str: ...

    @property
    def data_files(self) -> Sequence[Path]:
        """As `Model.data_files`."""

    @property
    def inputs(self) -> tuple[TensorInfo, ...]: ...

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """As declared. Lowering settles their types and shapes."""

    def survey(self) -> list[Diagnostic]:
        """The problems that show without any shape. Those of the interface name no operator."""

    def translate(self, inputs: Mapping[str, Value]) -> Mapping[str, object]:
        """The outputs, for values that stand for the inputs or for what a `Rest` knows.

        Raises:
            Blocked: With every operator that fails though its own inputs are known.
        """


def port_problem(format: str, side: str, name: str, reason: object) -> Diagnostic:
    """Why TOSA cannot have an input or an output."""
    rule, place = f"{format}-interface", f"{side} {name!r}"
    return Diagnostic(Kind.UNSUPPORTED, rule, str(reason), place=place, tensor=name)
