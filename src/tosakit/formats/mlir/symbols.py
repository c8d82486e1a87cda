"""What a function refers to by name: other functions, and locations."""

import re
from collections.abc import Mapping
from typing import Any

from tosakit.formats.mlir import dialect
from tosakit.formats.mlir.functions import Function, Module
from tosakit.formats.mlir.rules import MlirRule, enforce
from tosakit.formats.mlir.scanner import STRING, unescaped
from tosakit.formats.mlir.syntax import DialectAttribute, Operation, as_text
from tosakit.limits import NESTING, OPERATORS

_ALIAS = re.compile(rf"{STRING}|#[\w$.]+")
_NAME = re.compile(STRING)
_LONGEST_LOCATION = 4096


def callee_of(call: Operation, module: Module) -> Operation:
    name = as_text(call.attributes.get("callee"))
    if name is None or name not in module.functions:
        raise MlirRule.SYMBOL.error(f"the function {name!r} is not defined", call.place)
    return module.functions[name]


def require_within_limits(function: Function) -> None:
    """Refuse, before any of it is done, what inlining every call would make too large."""
    sizes: dict[Operation, tuple[int, int] | None] = {}

    def size(owner: Operation, depth: int) -> tuple[int, int]:
        """How many operations are in its regions, and how deep those go."""
        enforce(NESTING, depth, "the depth of nested blocks and calls", owner.place)
        sizes[owner] = None
        count, height = 0, 0
        for op in (op for region in owner.regions for op in region.operations):
            count += 1
            inner = callee_of(op, function.module) if op.name in dialect.CALLS else op
            if inner.regions:
                if (known := sizes[inner] if inner in sizes else size(inner, depth + 1)) is None:
                    raise MlirRule.RECURSION.error("this call leads back to itself", op.place)
                count, height = count + known[0], max(height, known[1] + 1)
        enforce(OPERATORS, count, "the number of operators", owner.place)
        enforce(NESTING, depth + height, "the depth of nested blocks and calls", owner.place)
        sizes[owner] = count, height
        return count, height

    size(function.op, 0)


class Locations:
    """Locations as text, with their aliases written out."""

    def __init__(self, aliases: Mapping[str, Any]) -> None:
        self._written_out: dict[str, str] = {}
        for name, value in aliases.items():
            if isinstance(value, DialectAttribute) and value.name == "loc":
                self._written_out[name] = self._expanded(value.body)

    def text(self, body: str) -> str | None:
        expanded = self._expanded(body)
        if _NAME.fullmatch(expanded):
            return unescaped(expanded[1:-1]).decode(errors="replace") or None
        return None if expanded == "unknown" else f"loc({expanded})"

    def _expanded(self, body: str) -> str:
        """Aliases can double a location at each step, so it is cut short."""
        room = _LONGEST_LOCATION

        def written_out(alias: re.Match[str]) -> str:
            nonlocal room
            text = self._written_out.get(alias[0])
            if text is None or len(text) > room:
                return alias[0]
            room -= len(text)
            return text

        return _ALIAS.sub(written_out, body) if "#" in body else body
