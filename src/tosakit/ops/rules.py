"""Rules: the conditions that the specification puts on a graph, each under a stable id."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tosakit.errors import Kind
from tosakit.versions import NEWEST, OLDEST, Version

if TYPE_CHECKING:
    from tosakit.ops.call import Call

Judge = Callable[["Call"], Iterable[str]]
"""Yields a message for each way in which a call breaks a rule."""

RULES: dict[str, "Rule"] = {}
"""Every rule about graphs, by id."""


@dataclass(frozen=True, slots=True)
class Rule:
    """An ERROR_IF (invalid), or a REQUIRE or level check (unpredictable)."""

    id: str
    summary: str
    kind: Kind = Kind.INVALID

    def __post_init__(self) -> None:
        RULES.setdefault(self.id, self)

    def check(self, since: Version = OLDEST, until: Version = NEWEST) -> Callable[[Judge], "Check"]:
        """Decorates a function that looks for breaches of this rule, in these versions."""
        return lambda judge: Check(self, judge, since, until)


@dataclass(frozen=True, slots=True)
class Check:
    """A test of a rule that needs no tensor data but that of compile-time constants."""

    rule: Rule
    judge: Judge
    since: Version
    until: Version


class Violation(Exception):
    """A rule was found broken while a shape or a result was being worked out."""

    def __init__(self, rule: Rule, message: str) -> None:
        super().__init__(message)
        self.rule = rule


def rule(
    id: str, kind: Kind = Kind.INVALID, since: Version = OLDEST, until: Version = NEWEST
) -> Callable[[Judge], Check]:
    """Makes a function the one check of a new rule, which its docstring sums up."""
    return lambda judge: Rule(id, judge.__doc__ or "", kind).check(since, until)(judge)


def requirement(id: str, summary: str) -> Rule:
    """A rule whose breach makes the result unpredictable."""
    return Rule(id, summary, Kind.UNPREDICTABLE)
