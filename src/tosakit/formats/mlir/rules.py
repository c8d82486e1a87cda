"""What can be wrong with an MLIR file, besides what the operators' own rules say."""

from dataclasses import replace
from enum import Enum

from tosakit.errors import Diagnostic, Kind, UnusableError
from tosakit.ir.graph import Node
from tosakit.limits import Limit


class MlirRule(Enum):
    SYNTAX = Kind.MALFORMED, "The text is MLIR, and holds a function."
    SYMBOL = Kind.MALFORMED, "Each value, alias, function and variable is defined exactly once."
    DATA = Kind.MALFORMED, "A constant has as many elements as its type, and each fits."
    ENTRY = Kind.MALFORMED, "It is clear which function is meant."
    TYPE = Kind.INVALID, "A value has a type of TOSA, and the same one wherever it is named."
    UNSIGNED = Kind.INVALID, "Unsigned values are only rescaled, cast or moved."
    DIALECT = Kind.UNSUPPORTED, "Each operation is TOSA's, a call or a return."
    ELIDED = Kind.UNSUPPORTED, "Each constant's data is in the file."
    RECURSION = Kind.UNSUPPORTED, "No function calls itself."
    OPERAND = Kind.UNSUPPORTED, "An operand that the graph's version has as an attribute is known."
    BYTECODE = Kind.UNSUPPORTED, "`tosa-opt` is installed, and reads the bytecode."

    def __init__(self, kind: Kind, summary: str) -> None:
        self.id = f"mlir-{self.name.lower()}"
        self.kind = kind
        self.summary = summary

    def error(self, message: str, place: str | None = None) -> UnusableError:
        """For a fault that ends the reading."""
        return UnusableError(Diagnostic(self.kind, self.id, message, place=place))

    def about(self, node: Node, message: str, tensor: str | None = None) -> Diagnostic:
        """For a fault that leaves the rest of the graph to be checked."""
        return node.problem(self.kind, self.id, message, tensor)


def enforce(limit: Limit, amount: int, what: str, place: str) -> None:
    try:
        limit.enforce(amount, what)
    except UnusableError as error:
        raise UnusableError(replace(error.diagnostics[0], place=place)) from None
