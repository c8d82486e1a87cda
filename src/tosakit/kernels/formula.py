"""Elementwise formulas: the body of a fused chain, and the epilogue of every other kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tosakit.kernels.dsl import Index, KernelValue
from tosakit.kernels.instructions import multiply_high, round_to_whole
from tosakit.kernels.kernel import KernelCall
from tosakit.kernels.pointers import Access, Pointer
from tosakit.kernels.types import BOOL, I32, I64, Type

_BINARY = {"add", "sub", "mul", "sdiv", "and", "or", "xor", "shl", "lshr", "ashr"}
_COMPARISONS = {"eq", "ne", "slt", "sle"}
_INTRINSICS = {"smin", "smax", "fmuladd", "sqrt", "fabs", "copysign"}


class Term(NamedTuple):
    """One operation on earlier terms, which `arguments` gives by their places.

    Most are named as LLVM names them for signed integers, and serve floats too. The others:

    - `constant`, `load`, `size`, which is an extent, and `total`, the kernel's own sum.
    - `gather(offset, limit)`: an operand's element `offset` further on, but at most `limit`.
    - `convert`, `zero_extend` and `reinterpret`, each to the term's type.
    - `multiply_high(value, factor, addend)`, `leading_zeros` and `select`.
    - `require(value, condition)`: the value, and the call is flagged unless the condition holds.
    """

    operation: str
    type: Type
    arguments: tuple[int, ...] = ()
    number: int = 0
    """Which operand a `load` or `gather` reads, a `size`, or a `constant`: a float's bits."""


@dataclass(frozen=True)
class Formula:
    """Terms in order of evaluation, the last being the result, and the operands that they read."""

    terms: tuple[Term, ...]
    operands: tuple[Access, ...]

    @property
    def type(self) -> Type:
        return self.terms[-1].type

    @property
    def cost(self) -> int:
        """Roughly the instructions for one register of results."""
        weights = {"constant": 0, "size": 0, "total": 0, "multiply_high": 7, "gather": 8}
        return sum(weights.get(term.operation, 1) for term in self.terms)


@dataclass(frozen=True)
class Epilogue:
    """A formula, and where its results go. The output is the operand after the formula's own."""

    formula: Formula
    output: Access


class BoundFormula:
    """A formula within one kernel. Making it takes its operands from the call."""

    def __init__(self, call: KernelCall, formula: Formula) -> None:
        self._call = call
        self._formula = formula
        self._pointers = [call.operand(access.element) for access in formula.operands]

    def at(
        self, position: Sequence[Index], lanes: int, total: KernelValue | None = None
    ) -> KernelValue:
        """The results for `lanes` elements from `position` on. `total` is the kernel's own sum."""
        values: list[KernelValue] = []
        for term in self._formula.terms:
            arguments = [values[index] for index in term.arguments]
            if term.operation == "total":
                assert total is not None
                values.append(total)
            elif term.operation in ("load", "gather"):
                access = self._formula.operands[term.number]
                pointer = self._pointers[term.number] + access.offset(position)
                if term.operation == "load":
                    values.append(pointer.load(lanes, access.step))
                else:
                    values.append(_gather(pointer, lanes, access.step, *arguments))
            else:
                values.append(self._compute(term, arguments))
        return values[-1].splat(lanes)

    def _compute(self, term: Term, arguments: list[KernelValue]) -> KernelValue:
        code = self._call.code
        match term.operation:
            case "size":
                return code.alike(term.number)[0].to(term.type)
            case "constant":
                bits = np.array(term.number, Type(max(term.type.bits, 8)).numpy)
                number = bits.view(term.type.numpy) if term.type.is_float else bits
                return code.constant(term.type, number.item())
            case "convert":
                return arguments[0].to(term.type)
            case "zero_extend":
                return arguments[0].to(term.type, unsigned=True)
            case "reinterpret":
                return arguments[0].view(term.type)
            case "select":
                return code.select(*arguments)
            case "multiply_high":
                return multiply_high(code, *arguments)
            case "floor" | "ceil":
                return round_to_whole(term.operation, *arguments)
            case "leading_zeros":
                (value,) = arguments
                name = f"llvm.ctlz.{value.type.suffix}"
                return code.call(name, value.type, value, code.constant(BOOL, 0))
            case "require":
                self._call.require(arguments[1])
                return arguments[0]
            case operation if operation in _BINARY:
                return code.binary(operation, *arguments)
            case operation if operation in _COMPARISONS:
                return code.compare(operation, *arguments)
            case operation:
                assert operation in _INTRINSICS, operation
                return code.lanewise(operation, *arguments)


def _gather(
    pointer: Pointer, lanes: int, step: int, offset: KernelValue, limit: KernelValue
) -> KernelValue:
    """Elements moved on by a computed offset, which cannot pass its limit whatever the data."""
    code = pointer.address.code
    offset = code.lanewise("umin", offset, limit)
    if offset.type.lanes == 1:
        return (pointer + offset.to(I64)).load(lanes, step)
    if step:
        offset = offset.to(I64) + code.constants(I64, range(lanes)) * step
    return pointer.gather(offset if offset.type.bits >= 32 else offset.to(I32))


class BoundEpilogue:
    """An epilogue within one kernel. Making it takes its operands from the call."""

    def __init__(self, call: KernelCall, epilogue: Epilogue) -> None:
        self._formula = BoundFormula(call, epilogue.formula)
        self._access = epilogue.output
        self._output = call.operand(epilogue.output.element, read_only=False)

    def store(
        self, position: Sequence[Index], lanes: int, total: KernelValue | None = None
    ) -> None:
        """Write the results for `lanes` elements from `position` on."""
        result = self._formula.at(position, lanes, total)
        (self._output + self._access.offset(position)).store(result, self._access.step)
