"""Runs a checked, static graph in TOSA 1.0 or 1.1 form, node by node."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tosakit.errors import Diagnostic, Kind, error_for
from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Graph, Node, Tensor
from tosakit.limits import LOOP_TURNS
from tosakit.numerics.dtypes import Array
from tosakit.numerics.precision import in_fp64
from tosakit.ops import operator_named
from tosakit.ops.call import Call
from tosakit.ops.profiles import NO_LEVEL, Level
from tosakit.ops.rules import Violation, requirement
from tosakit.reference.custom import CustomOperator, call_custom
from tosakit.reference.variables import VariableState
from tosakit.validate.calls import judge
from tosakit.validate.structure import schedule
from tosakit.versions import NEWEST, Version

VARIABLE_UNWRITTEN = requirement("variable-unwritten", "A variable has a value before it is read.")

Observer = Callable[[str, Array], None]
"""Is shown each tensor of the entry block, by name, as it gets its value."""


@dataclass(frozen=True, slots=True)
class _Step:
    node: Node
    expiring: tuple[str, ...]
    """The tensors that no later node reads."""


@dataclass(eq=False)
class Interpreter:
    """The reference engine. Only `variables` changes as it runs."""

    graph: Graph
    level: Level = NO_LEVEL
    loop_limit: int = field(default_factory=lambda: LOOP_TURNS.value)
    custom: Mapping[str, CustomOperator] = field(default_factory=dict)
    variables: VariableState = field(default_factory=VariableState)
    precise: bool = False
    """Keep every floating-point tensor in fp64, without rounding to its type."""
    _steps: dict[Block, list[_Step]] = field(default_factory=dict, init=False)

    @property
    def written_version(self) -> Version:
        return self.graph.written_version

    def run(self, inputs: Mapping[str, Array], observe: Observer | None = None) -> dict[str, Array]:
        """The graph's outputs, for inputs that already have their natural dtypes and shapes."""
        main = self.graph.main
        outputs = self._run(main, [inputs[name] for name in main.inputs], observe)
        return dict(zip(main.outputs, outputs, strict=True))

    def run_block(self, name: str, inputs: Sequence[Array]) -> list[Array]:
        return self._run(self.graph.blocks[name], inputs, None)

    def run_custom(self, op: Call, inputs: Sequence[Array]) -> list[Array]:
        return call_custom(self.custom, op, inputs)

    def run_node(self, block: Block, node: Node, arrays: Sequence[Array | None]) -> list[Array]:
        """One node's outputs. The array given for a variable is ignored: its state is used."""
        try:
            return self._run_node(block, node, arrays)
        except Violation as violation:
            problem = node.problem(violation.rule.kind, violation.rule.id, str(violation))
            raise error_for([problem]).in_file(self.graph.source) from violation.__cause__
        except MemoryError:
            shapes = ", ".join(str(block.tensors[name].type) for name in node.outputs)
            problem = node.problem(Kind.UNSUPPORTED, "memory", f"not enough memory for {shapes}")
            raise error_for([problem]).in_file(self.graph.source) from None

    def _run(self, block: Block, inputs: Sequence[Array], observe: Observer | None) -> list[Array]:
        values: dict[str, Array] = {}

        def assign(names: Sequence[str], arrays: Sequence[Array]) -> None:
            for name, array in zip(names, arrays, strict=False):
                values[name] = array
                if observe:
                    observe(name, array)

        declared = [block.tensors[name] for name in block.inputs]
        assign(block.inputs, [self._held(*pair) for pair in zip(declared, inputs, strict=True)])
        self._write_variables(declared, inputs)
        for step in self._steps_of(block):
            node = step.node
            assign(node.outputs, self.run_node(block, node, list(map(values.get, node.inputs))))
            for name in step.expiring:
                values.pop(name, None)
        try:
            return [self._read(block.tensors[name], values.get(name)) for name in block.outputs]
        except Violation as violation:
            problem = Diagnostic(violation.rule.kind, violation.rule.id, str(violation))
            raise error_for([problem]).in_file(self.graph.source) from None

    def _run_node(self, block: Block, node: Node, arrays: Sequence[Array | None]) -> list[Array]:
        targets = [block.tensors[name] for name in node.outputs]
        if node.op in CONSTANT_OPERATORS and targets[0].data and not targets[0].variable:
            return [self._held(targets[0], targets[0].data.array)]
        sources = [block.tensors[name] for name in node.inputs]
        inputs = [self._read(*pair) for pair in zip(sources, arrays, strict=True)]
        known = dict(zip(node.inputs, inputs, strict=True))
        # An upgraded graph may hold an operator that only 1.1 has again.
        operator = operator_named(node.op, self.graph.version) or operator_named(node.op, NEWEST)
        assert operator is not None, "graphs are checked before they run"
        op = Call(
            operator,
            node,
            max(self.graph.version, operator.since),
            [tensor.type for tensor in sources],
            [tensor.type for tensor in targets],
            lambda name: known[name] if name in known else block.constant(name),
            self.graph.blocks,
            self,
        )
        operands = zip(op.operands, node.inputs, strict=True)
        if any(operand.constant and block.constant(name) is None for operand, name in operands):
            self._check_with_values(op)
        outputs = self._evaluate(op, inputs)
        self._write_variables(targets, outputs)
        return outputs

    def _evaluate(self, op: Call, inputs: Sequence[Array]) -> list[Array]:
        return op.evaluate(inputs, self.precise)

    def _check_with_values(self, op: Call) -> None:
        """Apply the rules that had to wait for an operand that is usually a constant."""
        before = judge(replace(op, lookup=lambda name: None), self.level).findings
        verdict = judge(op, self.level)
        # An upgraded node answers to its own version's types, which were checked already.
        verdict.findings = [finding for finding in verdict.findings if finding not in before]
        if verdict.findings:
            raise error_for(verdict.problems(op)).in_file(self.graph.source)

    def _held(self, tensor: Tensor, array: Array) -> Array:
        is_plain_float = tensor.type.dtype.is_float and not tensor.type.scale
        return in_fp64(array, tensor.type.dtype) if self.precise and is_plain_float else array

    def _read(self, tensor: Tensor, array: Array | None) -> Array:
        if tensor.variable is None:
            assert array is not None, "a checked block writes each tensor before it is read"
            return array
        if tensor.variable in self.variables:
            return self.variables[tensor.variable]
        initial = self.graph.variables[tensor.variable].data
        if initial is None:
            message = f"the variable {tensor.variable!r} is read before anything is written to it"
            raise Violation(VARIABLE_UNWRITTEN, message)
        return self._held(tensor, initial.array)

    def _write_variables(self, tensors: Sequence[Tensor], arrays: Sequence[Array]) -> None:
        for tensor, array in zip(tensors, arrays, strict=False):
            if tensor.variable is not None:
                state = self.variables[tensor.variable] = array.copy()
                state.flags.writeable = False  # so that it is copied again on its way to a caller

    def _steps_of(self, block: Block) -> list[_Step]:
        if block not in self._steps:
            steps, needed = [], set(block.outputs)
            for node in reversed(schedule(block)):
                expiring = tuple({*node.inputs, *node.outputs} - needed)
                needed.update(expiring)
                steps.append(_Step(node, expiring))
            self._steps[block] = steps[::-1]
        return self._steps[block]
