"""The functions of a file, and which of them is meant."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tosakit.errors import UnusableError
from tosakit.formats.mlir import dialect
from tosakit.formats.mlir.parser import parse_chunk
from tosakit.formats.mlir.rules import MlirRule
from tosakit.formats.mlir.scanner import Scanner
from tosakit.formats.mlir.syntax import Chunk, Operation, as_text

_SEPARATOR = re.compile(r"// (?:-----(?!-)|\*\*\* IR Dump )(.{0,200})")
_DIAGNOSTIC = re.compile(
    r"\n(?:\S++(?<=\d:) (?:error|warning|note|remark): |PLEASE submit a bug|LLVM ERROR)"
)
"""A compiler prints these to the same stream as its dumps."""
_MOST_LISTED = 20


@dataclass(frozen=True, slots=True, eq=False)
class Module:
    """What a function sees around it."""

    chunk: Chunk
    attributes: Mapping[str, Any]
    operations: Sequence[Operation]
    functions: Mapping[str, Operation]
    is_dump: bool


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    name: str
    op: Operation
    module: Module


def find_entry(text: str, entry: str | None) -> tuple[Function, list[str]]:
    """The function that `entry` names or that stands out, and notices on how it was chosen."""
    functions, faults = parse_functions(text)
    counts, seen = Counter(each.name for each in functions), Counter[str]()
    labelled = {}
    for each in functions:
        seen[each.name] += 1
        labelled[f"{each.name}#{seen[each.name]}" if counts[each.name] > 1 else each.name] = each
    name = entry and entry.removeprefix("@")
    if name is None:
        found = _public(labelled)
        found = [label for label in found if labelled[label].name == "main"] or found
    else:
        found = [label for label, each in labelled.items() if name in (label, each.name)]
    if faults and (name is None or not found or name.partition("#")[0] != name or len(found) > 1):
        raise faults[0]  # a function in the chunk that cannot be read would have counted
    if not functions:
        raise MlirRule.SYNTAX.error("there is no function with a body; put the operations in one")
    is_history = len({labelled[label].name for label in found}) == 1 and all(
        labelled[label].module.is_dump for label in found[1:]
    )
    if len(found) != 1 and not is_history:
        fault = f"there is no function {name!r}" if name and not found else "there are several"
        choices = _listed(found or list(labelled))
        raise MlirRule.ENTRY.error(f"{fault}; choose a function with --entry: {choices}")
    chosen = labelled[found[-1]]
    notices = [f"ignored a chunk that cannot be read: {fault}" for fault in faults[:1]]
    if name != found[-1] and len(others := _public(labelled)) > 1:
        choices = f"--entry picks among {_listed(others)}"
        notices.append(f"read {found[-1]} at {chosen.op.place}; {choices}")
    return chosen, notices


def parse_functions(text: str) -> tuple[list[Function], list[UnusableError]]:
    """Those with a body, and the syntax error of each chunk that has one."""
    marks = [each for each in _SEPARATOR.finditer(text) if _starts_line(text, each.start())]
    starts = [0, *(each.start() for each in marks)]
    headers = ["", *(each[0] for each in marks)]
    scanner, functions, faults = Scanner(text), list[Function](), []
    for start, end, header in zip(starts, [*starts[1:], len(text)], headers, strict=True):
        is_dump = "IR Dump" in header
        diagnostic = _DIAGNOSTIC.search(text, start, end) if is_dump else None
        scanner.select(start, diagnostic.start() if diagnostic else end)
        try:
            chunk = parse_chunk(scanner)
            functions += list(_functions(chunk, chunk.operations, {}, is_dump))
        except UnusableError as fault:
            faults.append(fault)
    return functions, faults


def walk(operations: Sequence[Operation]) -> Iterator[Operation]:
    """With those in their regions."""
    for op in operations:
        yield op
        for region in op.regions:
            yield from walk(region.operations)


def _starts_line(text: str, position: int) -> bool:
    return text[max(position - 80, 0) : position].rstrip(" \t")[-1:] in ("", "\n")


def _functions(
    chunk: Chunk, operations: Sequence[Operation], attributes: Mapping[str, Any], is_dump: bool
) -> Iterator[Function]:
    named: dict[str, Operation] = {}
    module = Module(chunk, attributes, operations, named, is_dump)
    for op in operations:
        if op.name in dialect.MODULES and op.regions:
            yield from _functions(chunk, op.regions[0].operations, op.attributes, is_dump)
        elif op.name in dialect.FUNCTIONS:
            name = as_text(op.attributes.get("sym_name")) or ""
            if named.setdefault(name, op) is not op:
                raise MlirRule.SYMBOL.error(f"the function {name!r} is defined twice", op.place)
            if op.regions and op.regions[0].operations:
                yield Function(name, op, module)


def _public(functions: Mapping[str, Function]) -> list[str]:
    """Those that are not there just to be called, if there are any."""
    if len(functions) == 1:
        return list(functions)
    called = {
        (each.module, as_text(op.attributes.get("callee")))
        for each in functions.values()
        for op in walk([each.op])
        if op.name in dialect.CALLS
    }
    return [
        label
        for label, each in functions.items()
        if (each.module, each.name) not in called
        and each.op.attributes.get("sym_visibility") != b"private"
    ] or list(functions)


def _listed(labels: Sequence[str]) -> str:
    rest = len(labels) - _MOST_LISTED
    return ", ".join(labels[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")
