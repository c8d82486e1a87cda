"""Turning the deliberate exceptions of a lowering into problems. Any other is a bug in tosakit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tosakit.errors import Diagnostic, Kind
from tosakit.importing.importer import Blocked, Need
from tosakit.ir.graph import Origin
from tosakit.ops.rules import Violation
from tosakit.symbolic.errors import Malformed, Refusal
from tosakit.symbolic.value import ORIGIN, NeedsValue


def node_problem(
    format: str, origin: Origin, tensor: str | None, kind: Kind, message: str
) -> Diagnostic:
    """Why a source's operator, whose first output is `tensor`, cannot be lowered."""
    rule = f"{format}-operator" if kind is Kind.UNSUPPORTED else f"{format}-node"
    place, location = origin.place, origin.location
    return Diagnostic(kind, rule, message, None, origin.operator, place, tensor, location)


@contextmanager
def collecting(format: str, origin: Origin, tensor: str | None, blocked: Blocked) -> Iterator[None]:
    """Lower one operator inside this. Whatever stops it on purpose is added to `blocked`."""

    def problem(kind: Kind, reason: object) -> Diagnostic:
        return node_problem(format, origin, tensor, kind, str(reason))

    token = ORIGIN.set(origin)
    try:
        yield
    except Blocked as inner:
        blocked.problems += inner.problems
        blocked.needs += inner.needs
    except NeedsValue as need:
        blocked.needs.append(Need(problem(Kind.UNSUPPORTED, ""), need.value, need.use))
    except Refusal as refusal:
        blocked.problems.append(problem(Kind.UNSUPPORTED, refusal))
    except MemoryError:
        blocked.problems.append(problem(Kind.UNSUPPORTED, "there is not enough memory for it"))
    except Malformed as fault:
        blocked.problems.append(problem(Kind.MALFORMED, fault))
    except Violation as violation:  # while constants were folded: the same verdict as in a run
        rule = violation.rule
        blocked.problems.append(replace(problem(rule.kind, violation), rule=rule.id))
    finally:
        ORIGIN.reset(token)
