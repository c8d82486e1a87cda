"""A walk over a whole graph that finds its problems and works out its dynamic shapes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from tosakit import limits
from tosakit.errors import Diagnostic, Kind, error_for
from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Graph, Node, Origin
from tosakit.ir.types import Shape, TensorType
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operator_named
from tosakit.ops.call import Call
from tosakit.ops.definition import DEFINITIONS, Operator
from tosakit.ops.folding import fold
from tosakit.ops.profiles import Level, Needs
from tosakit.ops.rules import Rule, Violation
from tosakit.validate.calls import TENSOR_SIZE, CallAnalysis, judge
from tosakit.validate.signature import Finding, attribute_findings, count_findings
from tosakit.validate.structure import UNDECLARED, schedule, structure_problems
from tosakit.validate.target import COMPILE_TIME_CONSTANT, Target
from tosakit.versions import Version

OPERATOR = Rule("operator", "The operator exists in the graph's version.")
CONSTANT_DATA = Rule("constant-data", "The tensor of a CONST has a known shape, and data.")
BLOCK_NAME = Rule("block-name", "A block that an operator names exists and does not call itself.")
NESTING = Rule("nesting", "Blocks nest no deeper than the level allows.")
VARIABLE = Rule("variable", "A variable has one type, and the VARIABLE operators name one.")

_VERSIONS_WITH_OPEN_SHAPES = (Version.V0_70, Version.V0_80, Version.V1_1)


@dataclass(frozen=True, slots=True)
class Analysis:
    """What a graph's own rules say about it."""

    graph: Graph
    """With every dynamic dimension filled in that could be."""
    problems: list[Diagnostic]
    needs: set[Needs]

    def valid_graph(self) -> Graph:
        """The graph, or the error that its problems call for."""
        if self.problems:
            raise error_for(self.problems)
        return self.graph


def analyze(
    graph: Graph,
    target: Target | None = None,
    shapes: Mapping[str, Shape] | None = None,
    values: Mapping[str, Array] | None = None,
) -> Analysis:
    """Check a graph, given the shapes of any dynamic inputs and the values of any shape inputs."""
    walk = _Analyzer(graph, target or Target())
    walk.visit(graph.main, shapes or {}, values or {})
    for block in graph.blocks.values():
        if block.name not in walk.resolved:
            walk.visit(block, {}, {})
    problems = [replace(each, file=each.file or graph.source) for each in walk.problems]
    if any(each.kind is Kind.INVALID for each in problems):
        # An empty tensor is unpredictable once it is touched, and an error stops the graph first.
        problems = [
            replace(each, kind=Kind.INVALID) if each.rule == TENSOR_SIZE.id else each
            for each in problems
        ]
    blocks = {key: walk.resolved[block.name] for key, block in graph.blocks.items()}
    return Analysis(replace(graph, blocks=blocks), problems, walk.needs)


def has_open_shapes(graph: Graph) -> bool:
    """Whether its operators may leave dimensions of their outputs dynamic."""
    inputs = (graph.main.tensors.get(name) for name in graph.main.inputs)
    return graph.version in _VERSIONS_WITH_OPEN_SHAPES or any(
        tensor and not tensor.type.is_static for tensor in inputs
    )


class _KnownTensors:
    """What is known so far about the tensors of one block."""

    def __init__(self, block: Block, values: Mapping[str, Array]) -> None:
        self.block = block
        self.tensors = dict(block.tensors)
        self.folded = dict(values)
        self.sound: dict[Hashable, CallAnalysis] = {}
        """By `likeness`."""

    def likeness(self, op: Call) -> Hashable:
        """All that the rules see of a call without blocks. Like layers share it."""
        known = (x if x in self.folded or self.tensors[x].data else None for x in op.node.inputs)
        return op.node.op, repr(op.node.attrs), *known, *op.inputs, *op.outputs

    def types(self, names: Sequence[str]) -> list[TensorType]:
        return [self.tensors[name].type for name in names]

    def value(self, name: str) -> Array | None:
        return self.folded[name] if name in self.folded else self.block.constant(name)

    def narrow(self, name: str, shape: Shape) -> None:
        tensor = self.tensors.get(name)
        if tensor and not tensor.type.is_static and tensor.type.admits_shape(shape):
            self.tensors[name] = replace(
                tensor, type=replace(tensor.type, shape=shape, ranked=True)
            )

    def is_compile_time_constant(self, name: str) -> bool:
        producer = self.block.producers.get(name)
        is_shape = self.tensors[name].type.dtype is DType.SHAPE
        return producer is not None and (producer.op in CONSTANT_OPERATORS or is_shape)


class _Analyzer:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.graph = graph
        self.target = target
        self.problems: list[Diagnostic] = list(graph.problems)
        self.needs: set[Needs] = set()
        self.resolved: dict[str, Block] = {}
        self._callees: dict[str, Block] = {}
        self._callers: list[Block] = []
        self._heights: dict[str, int] = {}  # how deep the calls from a block go
        self._variables: dict[str, TensorType] = {}
        self._explained = {problem.tensor for problem in graph.problems}
        self._refused = {problem.place for problem in graph.problems if problem.operator}
        self._open_shapes = has_open_shapes(graph)

    def visit(self, block: Block, shapes: Mapping[str, Shape], values: Mapping[str, Array]) -> None:
        self.problems += [
            problem
            for problem in structure_problems(block)
            if problem.rule != UNDECLARED.id or problem.tensor not in self._explained
        ]
        scope = _KnownTensors(block, values)
        for name, shape in shapes.items():
            scope.narrow(name, shape)
        self._callers.append(block)
        self._heights[block.name] = 0
        for node in schedule(block):
            findings = self._judge(scope, node)
            self.problems += [node.problem(rule.kind, rule.id, text) for rule, text in findings]
        self._callers.pop()
        self.resolved[block.name] = replace(block, tensors=scope.tensors)

    def _judge(self, scope: _KnownTensors, node: Node) -> list[Finding]:
        if node.origin.place in self._refused:
            return []  # the reader has said what is wrong with it
        version = self.graph.version
        operator = operator_named(node.op, version)
        if operator is None:
            return [(OPERATOR, absence(node.op, version))]
        op = Call(operator, node, version, (), (), scope.value, self._callees)
        if not all(name in scope.tensors for name in node.inputs + node.outputs):
            return list(count_findings(op))
        op.inputs, op.outputs = scope.types(node.inputs), scope.types(node.outputs)
        if operator.subgraphs and (
            findings := list(attribute_findings(op)) or self._enter_callees(op)
        ):
            return findings
        if not all(_declares_interface(op.blocks[op.attr(name)]) for name in operator.subgraphs):
            return []  # which that block's own problems say
        verdict = self._verdict(scope, op)
        findings = verdict.findings + self._storage_findings(scope, op)
        if verdict.needs:
            findings += self._target_findings(scope, op, verdict.needs)
        if verdict.shapes is not None:
            for name, shape in zip(node.outputs, verdict.shapes, strict=True):
                scope.narrow(name, shape)
            if not verdict.findings:
                findings += _fold_shape(scope, op)
        return findings

    def _verdict(self, scope: _KnownTensors, op: Call) -> CallAnalysis:
        """Half the nodes of a network are constants, and sound ones of a type are all alike."""
        options = self.target.level, self._open_shapes
        if op.node.op in CONSTANT_OPERATORS and not op.inputs and len(op.outputs) == 1:
            is_plain = all(type(size) is int for size in op.output.shape)
            if is_plain and (sound := _constant(op.operator, op.version, op.output, *options)):
                return sound
        if op.operator.subgraphs or not op.inputs:
            return judge(op, *options)
        likeness = scope.likeness(op)
        verdict = scope.sound.get(likeness) or judge(op, *options)
        if not verdict.findings:
            scope.sound[likeness] = verdict
        return verdict

    def _enter_callees(self, op: Call) -> list[Finding]:
        """Visit the blocks that a call names, with the shapes that it passes."""
        findings: list[Finding] = []
        caller, level = self._callers[-1], self.target.level
        for attribute in op.operator.subgraphs:
            name = op.attr(attribute)
            block = self.graph.blocks.get(name)
            if block is None or block in self._callers:
                fault = "calls itself" if block else "does not exist"
                findings.append((BLOCK_NAME, f"{attribute} is the block {name!r}, which {fault}"))
                continue
            depth = len(self._callers) + self._heights.get(block.name, 0)
            if depth > level.nesting:
                message = f"blocks nest more than {level.nesting} deep, level {level.name}'s limit"
                return [(NESTING, message)]
            limits.NESTING.enforce(depth, "the depth of nested blocks", self.graph.source)
            if block.name not in self.resolved:
                passed = zip(block.inputs, op.types("input_list"), strict=False)
                self.visit(block, {name: each.shape for name, each in passed if each.ranked}, {})
            height = self._heights[block.name] + 1
            self._heights[caller.name] = max(self._heights[caller.name], height)
            self._callees[name] = self.resolved[block.name]
        return findings

    def _storage_findings(self, scope: _KnownTensors, op: Call) -> list[Finding]:
        tensors = [scope.tensors[name] for name, _ in op.tensors()]
        findings: list[Finding] = []
        for tensor in tensors if op.node.op in CONSTANT_OPERATORS else ():
            if not tensor.type.is_static:
                message = f"its tensor is {tensor.type}; a constant's shape must be known"
                findings.append((CONSTANT_DATA, message))
            elif tensor.data is None and tensor.name not in self._explained:
                findings.append((CONSTANT_DATA, "its tensor holds no data"))
        accessed = {"VARIABLE_READ": op.node.inputs, "VARIABLE_WRITE": op.node.outputs}
        for name in accessed.get(op.node.op, ()):
            if not scope.tensors[name].variable:
                findings.append((VARIABLE, f"{name!r} must be declared as a variable"))
        variables = {tensor.variable: tensor.type for tensor in tensors if tensor.variable}
        for name, given in variables.items():
            if given != (first := self._variables.setdefault(name, given)):
                findings.append(
                    (VARIABLE, f"the variable {name!r} is {given} here, but {first} elsewhere")
                )
        return findings

    def _target_findings(self, scope: _KnownTensors, op: Call, needs: Needs) -> list[Finding]:
        if any(scope.tensors[name].variable for name, _ in op.tensors()):
            needs = needs.plus("EXT-VARIABLE")
        dynamic = [
            f"{operand.name} is {name!r}, which is not a constant; that needs EXT-DYNAMIC"
            for operand, name in zip(op.operands, op.node.inputs, strict=True)
            if operand.constant and not scope.is_compile_time_constant(name)
        ]
        self.needs.add(needs.plus("EXT-DYNAMIC") if dynamic else needs)
        if op.version < Version.V1_0_RC:
            return list(self.target.shortfalls(Needs(needs.profiles)))  # extensions came later
        findings = list(self.target.shortfalls(needs))
        if "EXT-DYNAMIC" not in self.target.extensions:
            findings += [(COMPILE_TIME_CONSTANT, message) for message in dynamic]
        return findings


@lru_cache(maxsize=1024)
def _constant(
    operator: Operator, version: Version, declared: TensorType, level: Level, open_shapes: bool
) -> CallAnalysis | None:
    """The verdict on any constant of this type, if it is sound."""
    node = Node(operator.name, (), ("",), {}, Origin(operator.name, ""))
    call = Call(operator, node, version, (), [declared], lambda name: None)
    verdict = judge(call, level, open_shapes)
    return None if verdict.findings else verdict


def _declares_interface(block: Block) -> bool:
    return all(name in block.tensors for name in block.inputs + block.outputs)


def _fold_shape(scope: _KnownTensors, op: Call) -> list[Finding]:
    """Work out a shape value now, if its operands allow, since later rules need it."""
    if op.node.op in CONSTANT_OPERATORS or [each.dtype for each in op.outputs] != [DType.SHAPE]:
        return []
    op.outputs = scope.types(op.node.outputs)
    try:
        scope.folded.update(zip(op.node.outputs, fold(op) or (), strict=False))
    except Violation as violation:
        return [(violation.rule, str(violation))]
    return []


def absence(name: str, version: Version) -> str:
    """That a version lacks an operator, and which have it."""
    definitions = DEFINITIONS.get(name, ())
    spans = ", ".join(f"{each.since} to {each.until}" for each in definitions)
    return f"TOSA {version} has no such operator" + (spans and f"; it exists in {spans}")
