"""Problems as data, and the exceptions that carry them."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Self

from tosakit.locations import brief

EXIT_VALID = 0
EXIT_UNPREDICTABLE = 1
EXIT_INVALID = 2
EXIT_UNUSABLE = 3
EXIT_INTERNAL = 70


class Kind(StrEnum):
    """What sort of problem it is."""

    MALFORMED = "malformed"  # a file or a call that cannot be used
    UNSUPPORTED = "unsupported"  # may be sound, but is beyond tosakit or past a limit
    UNPREDICTABLE = "unpredictable"  # breaks a REQUIRE or a level check
    INVALID = "invalid"  # breaks an ERROR_IF, a type row or the structure of a graph


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One problem. The message holds the actual numbers and what would be right."""

    kind: Kind
    rule: str
    message: str
    file: str | None = None
    operator: str | None = None
    """The operator's name as the user wrote it, such as `CONV2D`."""
    place: str | None = None
    """Where in the file: a line and column, a byte offset, or an operator's number and block."""
    tensor: str | None = None
    location: str | None = None
    """The source location that the graph's producer recorded for the operator."""

    def __str__(self) -> str:
        subject = " ".join(filter(None, (self.operator, self.place)))
        if self.operator and self.tensor:
            subject += f" ({self.tensor!r})"
        parts = (self.file, subject, f"{self.kind} [{self.rule}]", self.message)
        source = f" (from {brief(self.location)})" if self.location else ""
        return printable(": ".join(filter(None, parts)) + source)

    def to_json(self) -> dict[str, str | None]:
        """The fields, ready for `json.dumps`."""
        return asdict(self)


class TosaError(Exception):
    """Base of every error that tosakit raises on purpose."""

    exit_code = EXIT_UNUSABLE

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        """A line for each problem, but only one for operators that are refused for one reason."""
        groups: dict[object, list[Diagnostic]] = {}
        for number, each in enumerate(self.diagnostics):
            is_refusal = each.kind is Kind.UNSUPPORTED and each.operator
            key = (each.file, each.operator, each.message) if is_refusal else number
            groups.setdefault(key, []).append(each)
        return "\n".join(
            f"{first} (and {len(rest)} more like it)" if rest else str(first)
            for first, *rest in groups.values()
        )

    def in_file(self, file: object) -> Self:
        """The same error, naming `file` wherever it names no file yet."""
        name = None if file is None else str(file)
        return type(self)(*(replace(each, file=each.file or name) for each in self.diagnostics))


class UnusableError(TosaError):
    """A file, an input or a call cannot be used."""


class InvalidGraphError(TosaError):
    """The specification calls the graph an error."""

    exit_code = EXIT_INVALID


class UnpredictableError(TosaError):
    """The specification gives the graph no defined result on these inputs or at this level."""

    exit_code = EXIT_UNPREDICTABLE


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Have the errors raised inside name `file`, unless they name one already."""
    try:
        yield
    except TosaError as error:
        raise error.in_file(file) from error.__cause__


def error_for(diagnostics: Iterable[Diagnostic]) -> TosaError:
    """The exception for one or more problems: unpredictable outranks invalid, as in TOSA."""
    problems = tuple(diagnostics)
    kinds = {problem.kind for problem in problems}
    if Kind.MALFORMED not in kinds:
        if Kind.UNPREDICTABLE in kinds:
            return UnpredictableError(*problems)
        if Kind.INVALID in kinds:
            return InvalidGraphError(*problems)
    return UnusableError(*problems)


def malformed(
    rule: str,
    message: str,
    *,
    file: object = None,
    place: str | None = None,
    tensor: str | None = None,
) -> UnusableError:
    """The error for a file or call that makes no sense."""
    name = None if file is None else str(file)
    return UnusableError(Diagnostic(Kind.MALFORMED, rule, message, name, None, place, tensor))


def unsupported(
    rule: str, message: str, *, file: object = None, tensor: str | None = None
) -> UnusableError:
    """The error for something that may be sound but that tosakit cannot or may not do."""
    name = None if file is None else str(file)
    return UnusableError(Diagnostic(Kind.UNSUPPORTED, rule, message, name, tensor=tensor))


def missing_extra(user: str, extra: str, *, file: object = None) -> UnusableError:
    """The command names this interpreter, whose environment may not be the shell's.

    There pip reads the extra from the installed tosakit, wherever that came from.
    """
    command = f'{sys.executable} -m pip install "tosakit[{extra}]"'
    return unsupported("extra", f"{user} needs the `{extra}` extra: {command}", file=file)


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a name cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
