"""What a comparison with another implementation finds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from tosakit.ir.graph import Origin
from tosakit.ir.types import TensorType
from tosakit.judge.verdict import Finding
from tosakit.mismatch.causes import Cause
from tosakit.mismatch.patterns import Pattern


class Status(StrEnum):
    AGREES = "agrees"
    WRONG = "wrong"
    """It does not follow from the other side's own earlier tensors."""
    INHERITED = "inherited"
    """It differs from ours only because an earlier tensor is wrong."""
    UNUSABLE = "unusable"
    """It cannot be read as this tensor, or the command did not give it."""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The verdict on one of the other side's tensors."""

    name: str
    type: TensorType
    status: Status
    origin: Origin | None = None
    """Its operator. An input has none."""
    message: str = ""
    span: tuple[str, ...] = ()
    """The results of the operators that were rerun to judge it, itself the last."""
    finding: Finding | None = None
    causes: tuple[Cause, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    is_unbounded: bool = False
    """Whether a tolerance decided, since the specification has no bound for it."""


def tolerance_notes(diagnoses: Iterable[Diagnosis]) -> list[str]:
    """A verdict by a tolerance is weaker than it looks, so a report must own up to it."""
    names = [each.name for each in diagnoses if each.is_unbounded]
    if not names:
        return []
    others = f" and {len(names) - 1:,} more" if names[1:] else ""
    return [
        f"a tolerance decided on {names[0]!r}{others}, since the specification bounds single "
        "operators only; --tolerance sets it"
    ]


@dataclass(frozen=True, slots=True)
class Report:
    source: str
    diagnoses: tuple[Diagnosis, ...]
    """In the order in which the tensors are computed."""
    strays: tuple[str, ...] = ()
    """A line about each dump that goes with no tensor."""
    notes: tuple[str, ...] = ()

    @property
    def faults(self) -> list[Diagnosis]:
        return [each for each in self.diagnoses if each.status in (Status.WRONG, Status.UNUSABLE)]

    @property
    def first(self) -> Diagnosis | None:
        return next(iter(self.faults), None)

    @property
    def passed(self) -> bool:
        return not self.strays and all(each.status is Status.AGREES for each in self.diagnoses)

    def counts(self) -> Counter[Status]:
        return Counter(each.status for each in self.diagnoses)

    def causes(self) -> list[tuple[Cause, int]]:
        """Each cause where it first shows, and how many tensors it reproduces. The most first."""
        found = [cause for each in self.faults for cause in each.causes]
        firsts = {cause.id: cause for cause in reversed(found)}
        return [
            (firsts[id], count) for id, count in Counter(each.id for each in found).most_common()
        ]
