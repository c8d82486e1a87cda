"""What became of one test."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import PurePath
from typing import Any

from tosakit.judge.verdict import Finding

UNKNOWN = "?"


class Outcome(StrEnum):
    PASS = "pass"
    WRONG_RESULT = "wrong-result"
    WRONGLY_ACCEPTED = "wrongly-accepted"
    WRONGLY_REFUSED = "wrongly-refused"
    CRASH = "crash"
    TIMEOUT = "timeout"
    BROKEN_TEST = "broken-test"
    SKIPPED = "skipped"

    @property
    def is_failure(self) -> bool:
        return self not in (Outcome.PASS, Outcome.SKIPPED)

    @property
    def words(self) -> str:
        return self.replace("-", " ")


@dataclass(frozen=True, slots=True)
class Record:
    test: str
    """The test's folder, as the user's arguments lead to it."""
    outcome: Outcome
    message: str = ""
    """Why it failed or was skipped. For a pass, anything that the user should know."""
    operator: str = UNKNOWN
    type: str = UNKNOWN
    seconds: float = 0.0
    findings: tuple[Finding, ...] = ()
    """On the outputs that fail or have notes."""
    is_independent: bool = True
    """False if the reference engine had nothing but its own result to compare with."""
    graph: tuple[str, ...] = ()
    """For a failure, its operators as text."""
    output: str = ""
    """For a failure, the end of the command's messages."""

    @property
    def short_name(self) -> str:
        return PurePath(self.test).name or self.test

    def details(self) -> list[str]:
        return [line for finding in self.findings for line in finding.lines()] or [self.message]

    def to_json(self) -> dict[str, Any]:
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        return plain | {"findings": [finding.to_json() for finding in self.findings]}

    @classmethod
    def from_json(cls, plain: Mapping[str, Any]) -> "Record":
        typed = {
            "outcome": Outcome(plain["outcome"]),
            "findings": tuple(map(Finding.from_json, plain["findings"])),
            "graph": tuple(plain["graph"]),
        }
        return cls(**{**plain, **typed})
