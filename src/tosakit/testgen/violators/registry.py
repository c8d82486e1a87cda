"""For each rule, a way to break it."""

from collections.abc import Callable
from dataclasses import dataclass

from tosakit.ops.definition import Operator
from tosakit.ops.rules import RULES, Rule
from tosakit.testgen.tampering import Tampering
from tosakit.versions import Version

Tamper = Callable[[Tampering], None]


@dataclass(frozen=True, slots=True)
class Violator:
    """It only proposes: the checker and the reference engine decide if the rule is broken."""

    rule: Rule
    tamper: Tamper
    also_for: Callable[[Operator], bool]
    """The operators that have the rule without listing a check of it."""

    def applies(self, operator: Operator, version: Version) -> bool:
        return self.also_for(operator) or any(
            check.rule.id == self.rule.id and check.since <= version <= check.until
            for check in (*operator.checks, *operator.shape_checks)
        )


VIOLATORS: dict[str, Violator] = {}


def breaks(rule: str, on: str | Callable[[Operator], bool] = "") -> Callable[[Tamper], Tamper]:
    """Decorates the violator of a rule. `on` names or tells its further operators."""

    def register(tamper: Tamper) -> Tamper:
        also_for = on if callable(on) else lambda operator: operator.name in on.split()
        VIOLATORS[rule] = Violator(RULES[rule], tamper, also_for)
        return tamper

    return register
