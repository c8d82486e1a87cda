"""What a format must say for its models to be lowered to TOSA."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tosakit.errors import Diagnostic, Kind
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import Value


class Blocked(Exception):
    """A model has operators that cannot be lowered, or not before some values are known."""

    def __init__(
        self, problems: Iterable[Diagnostic] = (), needs: Iterable[tuple[Diagnostic, Value]] = ()
    ) -> None:
        self.problems = list(problems)
        self.needs = list(needs)
        """Each value that TOSA needs constant, with its reader's refusal, less the message."""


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
        """The outputs, for values that stand for the inputs.

        Raises:
            Blocked: With every operator that fails though its own inputs are known.
        """


def port_problem(format: str, side: str, name: str, reason: object) -> Diagnostic:
    """Why TOSA cannot have an input or an output."""
    rule, place = f"{format}-interface", f"{side} {name!r}"
    return Diagnostic(Kind.UNSUPPORTED, rule, str(reason), place=place, tensor=name)
