"""A small vector language that prints LLVM IR.

Python runs while the kernel is written: a `for` over `code.range` becomes a loop, a `for` over
`range` unrolls, and arithmetic on Python numbers costs nothing. A scalar that meets a vector is
repeated in each lane.

An instruction without side effects is printed once, in the outermost loop that has its operands.
So kernels can be written plainly, and LLVM's optimiser, which costs more time than its code
generator, is not needed.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.types import BOOL, I32, I64, Type

Operand: TypeAlias = "KernelValue | int | float"
Index: TypeAlias = "KernelValue | int"

_FLOAT_OPCODES = {"add": "fadd", "sub": "fsub", "mul": "fmul", "sdiv": "fdiv"}
_FLOAT_PREDICATES = {"eq": "oeq", "ne": "une", "slt": "olt", "sle": "ole"}


class KernelValue:
    """A scalar or vector that the kernel computes."""

    __slots__ = ("code", "depth", "name", "terms", "type")

    def __init__(self, code: "Code", type: Type, name: str, depth: int = 0) -> None:
        self.code = code
        self.type = type
        self.name = name
        self.depth = depth
        """How many scopes enclose its definition."""
        self.terms: tuple[KernelValue, int] | None = None
        """For an index, the variable and the constant whose sum it is."""

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __add__(self, other: Operand) -> "KernelValue":
        if self.type != I64 or isinstance(other, float):
            return self.code.binary("add", self, other)
        # Constants move to the outside of an index, where they become free displacements.
        left, offset = self.terms or (self, 0)
        right, more = split_index(other)
        variable = left if right is None else self.code.binary("add", left, right)
        if offset + more == 0:
            return variable
        total = self.code.binary("add", variable, offset + more)
        total.terms = variable, offset + more
        return total

    def __mul__(self, other: Operand) -> "KernelValue":
        if isinstance(other, int) and other == 1:
            return self
        if isinstance(other, int) and self.terms:
            return self.terms[0] * other + self.terms[1] * other
        return self.code.binary("mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Operand) -> "KernelValue":
        return self.code.binary("sub", self, other)

    def __rsub__(self, other: Operand) -> "KernelValue":
        return self.code.binary("sub", other, self)

    def __floordiv__(self, divisor: Index) -> "KernelValue":
        """The quotient of an index, which must not be negative."""
        return self if divisor == 1 else self.code.binary("udiv", self, divisor)

    def __rfloordiv__(self, dividend: int) -> "KernelValue":
        return self.code.binary("udiv", dividend, self)

    def __mod__(self, divisor: Index) -> "KernelValue":
        return self.code.binary("urem", self, divisor)

    def __rmod__(self, dividend: int) -> "KernelValue":
        return self.code.binary("urem", dividend, self)

    def __rshift__(self, amount: Operand) -> "KernelValue":
        return self.code.binary("ashr", self, amount)

    def __or__(self, other: Operand) -> "KernelValue":
        return self.code.binary("or", self, other)

    def __and__(self, other: Operand) -> "KernelValue":
        return self.code.binary("and", self, other)

    def to(self, element: Type, *, unsigned: bool = False) -> "KernelValue":
        """Each lane converted: integers are extended or truncated, floats go towards zero."""
        source, result = self.type, element.times(self.type.lanes)
        if source == result:
            return self
        widens = result.bits > source.bits
        if source.is_float != result.is_float:
            opcode = "fptosi" if source.is_float else "sitofp"
        elif source.is_float:
            opcode = "fpext" if widens else "fptrunc"
        elif widens:
            opcode = "zext" if unsigned or source.bits == 1 else "sext"
        else:
            opcode = "trunc"
        return self.code.pure(result, f"{opcode} {self} to {result}", self)

    def view(self, element: Type) -> "KernelValue":
        """The same bits, cut into elements of another type."""
        result = element.times(self.type.bits * self.type.lanes // element.bits)
        if result == self.type:
            return self
        return self.code.pure(result, f"bitcast {self} to {result}", self)

    def splat(self, lanes: int) -> "KernelValue":
        """A scalar repeated in each lane; a vector of that many lanes as it is."""
        if lanes == self.type.lanes:
            return self
        if not self.name.startswith("%"):
            return KernelValue(self.code, self.type.times(lanes), f"splat ({self})")
        return self.code.vector([self], 2).shuffle([0] * lanes)

    def shuffle(self, lanes: Sequence[int], other: "KernelValue | None" = None) -> "KernelValue":
        """The chosen lanes, numbered on through `other`."""
        if other is None and list(lanes) == list(range(self.type.lanes)):
            return self
        if self.type.lanes == 1:
            return self.code.vector([self, other or self]).shuffle(lanes)
        result = self.type.times(len(lanes))
        if len(lanes) == 1:
            return self.code.pure(result, f"extractelement {self}, i32 {lanes[0]}", self)
        second, mask = other or self, self.code.constants(I32, lanes)
        return self.code.pure(result, f"shufflevector {self}, {second}, {mask}", self, second)

    def part(self, start: int, lanes: int) -> "KernelValue":
        return self.shuffle(range(start, start + lanes))


def split_index(index: Index) -> tuple[KernelValue | None, int]:
    """The variable and the constant part of an index."""
    if isinstance(index, int):
        return None, index
    return index.terms or (index, 0)


def join(parts: Sequence[KernelValue]) -> KernelValue:
    """One vector of the lanes of several of the same type."""
    if len(parts) == 1:
        return parts[0]
    lanes = parts[0].type.lanes * len(parts)
    # A shuffle takes two vectors of one type, so the second is filled up with lanes to spare.
    half = 1 << ((len(parts) - 1).bit_length() - 1)
    second = [*parts[half:], *parts[: 2 * half - len(parts)]]
    return join(parts[:half]).shuffle(range(lanes), join(second))


class Variable:
    """A value that changes from one turn of a loop to the next. It ends up in a register."""

    def __init__(self, initial: KernelValue) -> None:
        self._code = initial.code
        self._type = initial.type
        self._slot = self._code.reserve(initial.type, 1)
        self.value = initial

    @property
    def value(self) -> KernelValue:
        return self._code.effect(self._type, f"load {self._type}, ptr {self._slot}")

    @value.setter
    def value(self, value: KernelValue) -> None:
        self._code.line(f"store {value}, ptr {self._slot}")


@dataclass
class _CodeScope:
    """The body of the function, a loop or a condition, and the pure values defined in it."""

    floor: int
    """The depth of the innermost scope that may be skipped: loads must not leave that one."""
    lines: list[str] = field(default_factory=list)
    known: dict[str, KernelValue] = field(default_factory=dict)


class Code:
    """The body of one function."""

    def __init__(self, target: CpuTarget) -> None:
        self.target = target
        self._scopes = [_CodeScope(0)]
        self._declarations: dict[str, None] = {}
        self._names = 0

    def module(self, name: str, parameters: str, result: KernelValue) -> str:
        """The finished IR, in which the function returns `result`."""
        header = f"define {result.type} @{name}({parameters}) {self.target.attributes} {{"
        lines = [*self._declarations, header, *self._scopes[0].lines, f"ret {result}", "}"]
        return "\n".join(lines)

    def _name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def line(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def effect(self, type: Type, text: str) -> KernelValue:
        """An instruction that has to stay where it is written."""
        value = KernelValue(self, type, self._name(), len(self._scopes) - 1)
        self.line(f"{value.name} = {text}")
        return value

    def pure(
        self, type: Type, text: str, *operands: KernelValue, may_fault: bool = False
    ) -> KernelValue:
        """An instruction whose result depends on its operands alone.

        It is lifted out of loops and conditions; with `may_fault`, out of no scope that may be
        skipped.
        """
        depth = self._scopes[-1].floor if may_fault else 0
        for operand in operands:
            depth = max(depth, operand.depth)
        scope = self._scopes[depth]
        value = scope.known.get(text)
        if value is None:
            value = scope.known[text] = KernelValue(self, type, self._name(), depth)
            scope.lines.append(f"{value.name} = {text}")
        return value

    def reserve(self, type: Type, count: int) -> str:
        """The name of room on the stack for `count` values."""
        name = self._name()
        alignment = ", align 64" if count > 1 else ""
        self._scopes[0].lines.insert(0, f"{name} = alloca {type}, i32 {count}{alignment}")
        return name

    def constant(self, type: Type, number: float) -> KernelValue:
        return KernelValue(self, type.times(1), _literal(type, number)).splat(type.lanes)

    def constants(self, element: Type, numbers: Sequence[int]) -> KernelValue:
        if len(numbers) == 1:
            return self.constant(element, numbers[0])
        name = str(element)
        lanes = ", ".join(f"{name} {number}" for number in numbers)
        return KernelValue(self, element.times(len(numbers)), f"<{lanes}>")

    def vector(self, scalars: Sequence[KernelValue], lanes: int = 0) -> KernelValue:
        """A vector that starts with these scalars."""
        result = KernelValue(self, scalars[0].type.times(lanes or len(scalars)), "poison")
        for lane, scalar in enumerate(scalars):
            text = f"insertelement {result}, {scalar}, i32 {lane}"
            result = self.pure(result.type, text, result, scalar)
        return result

    def alike(self, *operands: Operand) -> list[KernelValue]:
        """The operands as values of one type. Numbers alone are indices."""
        types = [each.type for each in operands if isinstance(each, KernelValue)]
        type = max(types, default=I64)
        return [
            each.splat(type.lanes) if isinstance(each, KernelValue) else self.constant(type, each)
            for each in operands
        ]

    def binary(self, opcode: str, left: Operand, right: Operand) -> KernelValue:
        """Arithmetic, by the name that LLVM has for it on signed integers."""
        a, b = self.alike(left, right)
        opcode = _FLOAT_OPCODES[opcode] if a.type.is_float else opcode
        return self.pure(a.type, f"{opcode} {a}, {b.name}", a, b)

    def compare(self, predicate: str, left: Operand, right: Operand) -> KernelValue:
        """`eq`, `ne`, `slt` or `sle`, and `ult` for integers. With NaN, only `ne` holds."""
        a, b = self.alike(left, right)
        test = f"fcmp {_FLOAT_PREDICATES[predicate]}" if a.type.is_float else f"icmp {predicate}"
        return self.pure(BOOL.times(a.type.lanes), f"{test} {a}, {b.name}", a, b)

    def select(self, condition: KernelValue, chosen: Operand, otherwise: Operand) -> KernelValue:
        a, b = self.alike(chosen, otherwise)
        lanes = max(condition.type.lanes, a.type.lanes)
        a, b, condition = a.splat(lanes), b.splat(lanes), condition.splat(lanes)
        return self.pure(a.type, f"select {condition}, {a}, {b}", condition, a, b)

    def call(self, name: str, result: Type, *operands: KernelValue) -> KernelValue:
        """An intrinsic without side effects, by its full name."""
        self.declare(f"{result} @{name}({', '.join(str(each.type) for each in operands)})")
        text = f"call {result} @{name}({', '.join(map(str, operands))})"
        return self.pure(result, text, *operands)

    def declare(self, signature: str) -> None:
        self._declarations[f"declare {signature}"] = None

    def lanewise(self, name: str, *operands: Operand) -> KernelValue:
        """An intrinsic such as `smax` or `fmuladd`, whose operands and result share a type."""
        values = self.alike(*operands)
        return self.call(f"llvm.{name}.{values[0].type.suffix}", values[0].type, *values)

    def minimum(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return min(left, right)
        return self.lanewise("smin", left, right)

    def maximum(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return max(left, right)
        return self.lanewise("smax", left, right)

    @contextmanager
    def _scope(self, *, may_skip: bool) -> Iterator[list[str]]:
        """Lines that join the enclosing scope last, after whatever was lifted out of them."""
        scope = _CodeScope(len(self._scopes) if may_skip else self._scopes[-1].floor)
        self._scopes.append(scope)
        yield scope.lines
        self._scopes.pop()
        self._scopes[-1].lines += scope.lines

    @contextmanager
    def when(self, condition: KernelValue) -> Iterator[None]:
        """Code that runs only if a scalar condition holds."""
        then, end = self._name(), self._name()
        with self._scope(may_skip=True) as lines:
            lines += [f"br {condition}, label {then}, label {end}", f"{then[1:]}:"]
            yield
            lines += [f"br label {end}", f"{end[1:]}:"]

    @contextmanager
    def below(self, ends: Sequence[tuple[Index, int]]) -> Iterator[None]:
        """Code that runs only if each index is below its end."""
        with ExitStack() as conditions:
            for index, end in ends:
                conditions.enter_context(self.when(self.compare("slt", index, end)))
            yield

    @contextmanager
    def repeat(self) -> Iterator[Variable]:
        """A loop that runs once, and again whenever its body sets the variable given to it."""
        top, end = self._name(), self._name()
        with self._scope(may_skip=False) as lines:
            lines += [f"br label {top}", f"{top[1:]}:"]
            again = Variable(self.constant(BOOL, 0))
            yield again
            self.line(f"br {again.value}, label {top}, label {end}")
            lines.append(f"{end[1:]}:")

    def range(self, count: Index, *, unroll: int = 1) -> Iterator[Index]:
        """The indices below `count`, as a loop. A known count may be unrolled."""
        if isinstance(count, KernelValue):
            with self.when(self.compare("slt", 0, count)):
                yield from self.count_up(count)
            return
        turns = count // unroll if count >= 2 * unroll else 0
        if turns:
            for turn in self.count_up(turns):
                yield from (turn * unroll + step for step in range(unroll))
        yield from range(turns * unroll, count)

    def count_up(self, count: Index) -> Iterator[KernelValue]:
        """Like `range`, for a count that is sure to be positive."""
        counter = Variable(self.constant(I64, 0))
        with self.repeat() as again:
            index = counter.value
            yield index
            counter.value = following = self.effect(I64, f"add nuw nsw {index}, 1")
            again.value = self.compare("ne", following, count)


def _literal(type: Type, number: float) -> str:
    if type.is_float:
        rounded = float(type.numpy.type(number))
        return f"0x{struct.pack('>d', rounded).hex()}"
    return str(int(number))
