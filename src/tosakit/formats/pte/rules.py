"""What a program must keep to for tosakit to run it."""

from enum import Enum

from tosakit.errors import Diagnostic, Kind, UnusableError
from tosakit.formats.pte.program import Delegate, Instruction
from tosakit.ir.graph import Origin


class ProgramRule(Enum):
    ARGUMENTS = "A call passes what its operator or delegate takes."
    BACKEND = "Each delegate holds TOSA."
    ENTRY = "The program has a method `forward` or only one, or an entry is named."
    OPERATOR = "Outside its delegates, a method only quantises, dequantises and copies."
    TENSOR = "A tensor has a type of TOSA and the layout that it states; its data is in the file."
    VERSION = "The format is ET12, with the instructions that it has had from the start."

    @property
    def id(self) -> str:
        return f"pte-{self.name.lower()}"

    @property
    def kind(self) -> Kind:
        return Kind.MALFORMED if self is ProgramRule.ARGUMENTS else Kind.UNSUPPORTED

    def breach(self, message: str, origin: Origin | None = None) -> UnusableError:
        operator, place = (origin.operator, origin.place) if origin else (None, None)
        return UnusableError(Diagnostic(self.kind, self.id, message, None, operator, place))


def origin_of(instruction: Instruction) -> Origin:
    callee = instruction.callee
    return Origin(callee.backend if isinstance(callee, Delegate) else callee, instruction.place)
