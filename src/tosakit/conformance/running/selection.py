"""What a test is about, and whether the user wants it."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from tosakit.conformance.case import Case
from tosakit.conformance.running.record import UNKNOWN
from tosakit.conformance.settings import Settings
from tosakit.errors import malformed
from tosakit.ir.graph import CONSTANT_OPERATORS, Graph, Node
from tosakit.numerics.dtypes import DTYPES
from tosakit.ops.definition import DEFINITIONS
from tosakit.ops.profiles import ANY_PROFILE, Needs
from tosakit.validate.analysis import analyze
from tosakit.validate.target import Target

SEVERAL = "(several)"

_SHORT_TYPE = re.compile(r"^(i|u|f|b$)(?=\d|$)")
_LONG_PREFIXES = {"i": "int", "u": "uint", "f": "fp", "b": "bool"}


@dataclass(frozen=True, slots=True)
class Filters:
    """The user's filters. An empty one lets everything through."""

    operators: frozenset[str] = frozenset()
    types: frozenset[str] = frozenset()
    names: tuple[str, ...] = ()
    target: Target | None = None

    @classmethod
    def parse(
        cls,
        operators: Iterable[str],
        types: Iterable[str],
        names: Iterable[str],
        profiles: tuple[str, ...],
        extensions: tuple[str, ...],
    ) -> "Filters":
        """From the words of the command line, in which a type may be `i8` or `int8`."""
        chosen = frozenset(word.upper() for word in _words(operators))
        if unknown := chosen - DEFINITIONS.keys():
            raise malformed("option", f"{min(unknown)} is not a TOSA operator")
        labels = frozenset(
            _SHORT_TYPE.sub(lambda short: _LONG_PREFIXES[short[1]], word.lower())
            for word in _words(types)
        )
        if unknown := frozenset(each for each in labels if each.split("-")[-1] not in DTYPES):
            message = f"unknown type {min(unknown)!r}; the types are {', '.join(DTYPES)}"
            raise malformed("option", message)
        is_open = not profiles and not extensions
        target = None if is_open else Target.parse(profiles, extensions or None, "none")
        return cls(chosen, labels, tuple(names), target)

    def admits_name(self, test: Path, root: Path) -> bool:
        """Whether a pattern matches the test's name or path, or is a part of the path.

        A plain word is sought only below `root`, whose own path would match every test.
        """
        if not self.names:
            return True
        path = str(test)
        below = test.name if test == root else str(test.relative_to(root))
        return any(
            fnmatchcase(test.name, pattern)
            or fnmatchcase(path, pattern)
            or fnmatchcase(below, pattern)
            or pattern in (path if os.sep in pattern else below)
            for pattern in self.names
        )

    def admits(self, case: Case) -> bool:
        """Whether the test is about a chosen operator and a chosen type."""
        operator, element = subject_of(case)
        operators = {operator}
        if operator == SEVERAL:
            operators = {node.op for block in case.graph.blocks.values() for node in block.nodes}
        return (not self.operators or bool(operators & self.operators)) and (
            not self.types or element in self.types
        )

    def shortfall(self, case: Case) -> str | None:
        """What the test needs beyond the chosen profiles and extensions."""
        if self.target is None:
            return None
        lacks = (message for needs in _needs(case) for _, message in self.target.shortfalls(needs))
        return min(lacks, default=None)


def subject_of(case: Case) -> tuple[str, str]:
    """The operator that a test is about, and the element type of its data."""
    main = case.graph.main
    nodes = [node for node in main.nodes if node.op not in CONSTANT_OPERATORS] or list(
        main.nodes[-1:]
    )
    stated = Settings(case.descriptor.fields).child("test_details").get("operator", str, "").upper()
    nodes = [node for node in nodes if node.op == stated][:1] or nodes
    if not nodes:
        return UNKNOWN, UNKNOWN
    return nodes[0].op if len(nodes) == 1 else SEVERAL, _element(case.graph, nodes[0])


def _element(graph: Graph, node: Node) -> str:
    operands = node.inputs[1:] if node.op in ("SELECT", "COND_IF") else node.inputs
    tensors = graph.main.tensors
    known = (tensors[name].type.element for name in (*operands, *node.outputs) if name in tensors)
    return next(known, UNKNOWN)


def _needs(case: Case) -> Iterable[Needs]:
    stated = Settings(case.descriptor.fields).child("test_requirements")
    if "profiles_supported" not in stated:
        return analyze(case.graph).needs
    profiles, extensions = (
        frozenset(name.upper().removeprefix("TOSA-") for name in stated.items(key, str, []))
        for key in ("profiles_supported", "extensions_required")
    )
    return [Needs(profiles or ANY_PROFILE, extensions)]


def _words(texts: Iterable[str]) -> Iterator[str]:
    return (word.strip() for text in texts for word in text.split(","))
