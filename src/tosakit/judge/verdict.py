"""What judging a result finds."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from tosakit.errors import printable


@dataclass(frozen=True, slots=True)
class Miss:
    """One wrong element. The numbers are text, which keeps NaN and every digit in any format."""

    index: tuple[int, ...]
    actual: str
    expected: str
    error: str
    bound: str

    def __str__(self) -> str:
        facts = f"got {self.actual}, expected {self.expected}, error {self.error}"
        return f"at {list(self.index)}: {facts}, bound {self.bound}"


@dataclass(frozen=True, slots=True)
class Finding:
    """The verdict on one tensor."""

    name: str
    rule: str
    """The criterion, in words."""
    fault: str | None = None
    """What is wrong, or None if the tensor passes."""
    worst: tuple[Miss, ...] = ()
    notes: tuple[str, ...] = ()
    heat_map: Mapping[str, Any] | None = None
    """Where the errors are: see `heat_map.heat_map`."""

    @property
    def passed(self) -> bool:
        return self.fault is None

    @property
    def headline(self) -> str:
        return printable(f"{self.name} ({self.rule}): {self.fault or 'pass'}")

    def noting(self, note: str | None) -> "Finding":
        """The same with one more note, if there is one."""
        return replace(self, notes=(*self.notes, note)) if note else self

    def lines(self) -> Iterator[str]:
        yield self.headline
        yield from (f"  {miss}" for miss in self.worst)
        yield from (f"  note: {printable(note)}" for note in self.notes)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "passed": self.passed}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Finding":
        worst = tuple(Miss(**{**each, "index": tuple(each["index"])}) for each in fields["worst"])
        name, rule, fault, notes = (fields[key] for key in ("name", "rule", "fault", "notes"))
        return cls(name, rule, fault, worst, tuple(notes), fields["heat_map"])


@dataclass(frozen=True, slots=True)
class Verdict:
    """The findings on a graph's outputs. It is true if all of them pass."""

    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(line for finding in self.findings for line in finding.lines())
