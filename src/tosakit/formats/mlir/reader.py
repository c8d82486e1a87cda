"""From a text, or bytecode, to a graph in the version of TOSA that fits it best."""

import re
import shutil
import subprocess
import sysconfig
from dataclasses import replace
from itertools import islice

from tosakit.collector import collector_paused
from tosakit.errors import naming
from tosakit.formats.mlir import dialect
from tosakit.formats.mlir.decode import decode
from tosakit.formats.mlir.functions import Function, find_entry
from tosakit.formats.mlir.old_forms import has_old_forms, modernised
from tosakit.formats.mlir.old_strides import with_windows_fitted
from tosakit.formats.mlir.open_sizes import needs_shape_arithmetic, with_sizes_stated
from tosakit.formats.mlir.ports import with_port_codings
from tosakit.formats.mlir.rules import MlirRule
from tosakit.formats.mlir.signatures import in_version, unknown_attributes
from tosakit.formats.mlir.syntax import DialectAttribute, as_text
from tosakit.formats.text import Buffer, CleanText
from tosakit.ir.graph import Graph
from tosakit.ops import operator_named
from tosakit.ops.call import Call
from tosakit.ops.profiles import NO_LEVEL
from tosakit.validate.analysis import has_open_shapes
from tosakit.validate.calls import judge
from tosakit.versions import Version

_CURRENT = (Version.V1_0, Version.V1_1)
_WITH_OLD_FORMS = (Version.V0_80, Version.V1_0_RC, *_CURRENT)
_STATED = re.compile(r'(?:^|specification_version\s*=\s*")(1\.[01])\b')
_TO_TEXT = ("--mlir-print-op-generic", "--mlir-print-debuginfo")
_MOST_SECONDS = 600
_MOST_NOTICES = 5


def read(text: CleanText, source: str | None, entry: str | None, version: Version | None) -> Graph:
    with naming(source), collector_paused():
        function, notices = find_entry(text.text, entry)
        graph = with_port_codings(_graph_of(function, version), function.op)
    return replace(graph, source=source, notices=(*text.notices, *notices, *graph.notices))


def _graph_of(function: Function, version: Version | None) -> Graph:
    """Without a version, given or stated, it is the first in which the least is wrong."""
    graph = decode(function)
    is_old = has_old_forms(graph)
    if is_old:
        graph = modernised(graph) if version else with_windows_fitted(modernised(graph))
    else:
        graph = replace(graph, notices=tuple(islice(unknown_attributes(graph), _MOST_NOTICES)))
    graph = with_sizes_stated(graph)
    if not (version or is_old or needs_shape_arithmetic(graph)):
        version = _stated_version(function)
    if version:
        return in_version(graph, version, is_old or version < Version.V1_0)
    readings = []
    for each in _WITH_OLD_FORMS if is_old else _CURRENT:
        reading = in_version(graph, each, is_old)
        readings.append((_count_faults(reading), reading))
        if readings[-1][0] == len(set(graph.problems)):
            break
    return min(readings, key=lambda each: each[0])[1]


def bytecode_as_text(data: Buffer, source: str | None) -> CleanText:
    tool = shutil.which("tosa-opt") or shutil.which("tosa-opt", path=sysconfig.get_path("scripts"))
    advice = f"make text of it with `mlir-opt {source or 'FILE'} -o model.mlir`, or with iree-opt"
    with naming(source):
        if tool is None:
            message = f"this is MLIR bytecode, and tosa-opt is not installed to read it; {advice}"
            raise MlirRule.BYTECODE.error(message)
        try:
            done = subprocess.run(
                [tool, *_TO_TEXT], input=bytes(data), capture_output=True, timeout=_MOST_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise MlirRule.BYTECODE.error(f"tosa-opt cannot be used: {error}; {advice}") from error
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
            raise MlirRule.BYTECODE.error(f"tosa-opt cannot read this bytecode: {reason}; {advice}")
    notice = f"lines and columns are those of what `tosa-opt {' '.join(_TO_TEXT)}` prints"
    return CleanText(done.stdout.decode(errors="replace"), (notice,))


def _stated_version(function: Function) -> Version | None:
    attributes = function.module.attributes
    target = attributes.get("tosa.target_env")
    text = target.body if isinstance(target, DialectAttribute) else None
    stated = _STATED.search(text or as_text(attributes.get(dialect.VERSION)) or "")
    return Version.parse(stated[1]) if stated else None


def _count_faults(graph: Graph) -> int:
    """Roughly, and quickly: of calls with the same operator and types, only one is judged."""
    faults, seen, open_shapes = len(graph.problems), set[object](), has_open_shapes(graph)
    faulty = {problem.place for problem in graph.problems}
    for block in graph.blocks.values():
        for node in block.nodes:
            tensors = [block.tensors.get(name) for name in node.inputs + node.outputs]
            types = [tensor.type for tensor in tensors if tensor]
            key = (node.op, node.attrs.get("acc_type"), *types)
            if key in seen or len(types) < len(tensors) or node.origin.place in faulty:
                continue
            seen.add(key)
            operator, count = operator_named(node.op, graph.version), len(node.inputs)
            if operator is None:
                faults += 2  # worse than a call that is wrong
            elif not operator.subgraphs:
                op = Call(
                    operator, node, graph.version, types[:count], types[count:], block.constant
                )
                faults += bool(judge(op, NO_LEVEL, open_shapes).findings)
    return faults
