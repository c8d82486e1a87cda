"""Sizes that are given at run time, and that code written for integers can work with.

An `Extent` is a polynomial in a call's dimensions. Arithmetic on it stays symbolic. A comparison
that its bounds do not settle is answered for the call at hand, and the `Trace` in force records
the answer as a guard. Whatever needs a plain integer gets the call's, with a guard that pins it.
So what is made from extents is right for every call whose sizes pass those guards.

Where either answer leads to a right result, ask `same` or `typical`, which record nothing.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from itertools import repeat
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

Sizes = tuple[int, ...]
"""The size of each dimension in one call."""
Relation = Literal["==", ">="]

LEAST_SIZE = 2
"""An axis of 0 or 1 elements is never a dimension, since it vanishes or broadcasts."""
_GREATEST_SIZE = 1 << 62
_TYPICAL_SIZES = (1_000_003,) * 4096
_CEILINGS = (1 << 24, 1 << 30)
_REMEMBERED = 1 << 14


class ExtentOracle(Protocol):
    """What answers for the call at hand."""

    def holds(self, extent: "Extent", relation: Relation) -> bool:
        """Whether the extent stands in this relation to 0."""

    def pin(self, extent: "Extent") -> int: ...

    def simplified(self, extent: "Extent") -> int:
        """Without the dimensions that were found to follow from others."""


ORACLE: ContextVar[ExtentOracle] = ContextVar("oracle")


class _Atom(str):
    """A dimension, or a function of sizes that is no polynomial. It is its own Python source."""

    low: int
    high: int
    remake: Callable[..., int] | None
    operands: tuple[int, ...]
    """The sizes that `remake` takes. For a dimension, its number."""


_Product = tuple[_Atom, ...]
_Terms = dict[_Product, int]

if TYPE_CHECKING:  # it stands wherever a size does
    _Size = int
else:
    _Size = object


class Extent(_Size):
    """A size that is not a constant. Those that are written alike hash alike."""

    __slots__ = ("high", "low", "source", "terms")

    def __init__(self, terms: _Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (-len(term[0]), term[0])))
        """The coefficient of each product of atoms, the highest degree first."""
        self.low = self.high = 0
        parts = []
        for product, coefficient in self.terms.items():
            ends = [coefficient]
            for atom in product:
                ends = [end * by for end in (min(ends), max(ends)) for by in (atom.low, atom.high)]
            self.low, self.high = self.low + min(ends), self.high + max(ends)
            factors = product if product and coefficient == 1 else (str(coefficient), *product)
            parts.append("*".join(factors))
        self.source = "+".join(parts).replace("+-", "-")

    def __repr__(self) -> str:
        return self.source

    def __format__(self, specification: str) -> str:
        return self.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __add__(self, other: Any) -> Any:
        return _arithmetic(_sum, operator.add, self, other)

    def __mul__(self, other: Any) -> Any:
        return _arithmetic(_product, operator.mul, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> int:
        return _product(self, -1)

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def __sub__(self, other: Any) -> Any:
        return _arithmetic(_difference, operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return _arithmetic(_difference, operator.sub, other, self)

    def __floordiv__(self, other: Any) -> Any:
        return _arithmetic(_divide, operator.floordiv, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _arithmetic(_divide, operator.floordiv, other, self)

    def __mod__(self, other: Any) -> Any:
        return _arithmetic(_remainder, operator.mod, self, other)

    def __rmod__(self, other: Any) -> Any:
        return _arithmetic(_remainder, operator.mod, other, self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __eq__(self, other: Any) -> Any:
        if type(other) is int and other < self.low:  # nearly every comparison, as with 0 or 1
            return False
        is_alike = isinstance(other, Extent) and self.source == other.source
        return is_alike or _arithmetic(_is_equal, operator.eq, self, other)

    def __ge__(self, other: Any) -> Any:
        return _arithmetic(_is_at_least, operator.ge, self, other)

    def __le__(self, other: Any) -> Any:
        return _arithmetic(_is_at_least, operator.ge, other, self)

    def __gt__(self, other: Any) -> Any:
        return _arithmetic(_is_greater, operator.gt, self, other)

    def __lt__(self, other: Any) -> Any:
        return _arithmetic(_is_greater, operator.gt, other, self)

    def __bool__(self) -> bool:
        return not _is_equal(self, 0)

    def __index__(self) -> int:
        return ORACLE.get().pin(self)

    def __truediv__(self, other: Any) -> Any:
        return int(self) / other

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self)

    def __pow__(self, exponent: Any, modulus: None = None) -> Any:  # type: ignore[override]
        return int(self) ** exponent

    def bit_length(self) -> int:
        return int(self).bit_length()


def _arithmetic(symbolic: Callable[..., Any], plain: Callable[..., Any], a: Any, b: Any) -> Any:
    """An operator with an extent on either side. A float on the other pins it."""
    other = b if isinstance(a, Extent) else a
    if isinstance(other, (int, Extent)):  # a union would be built anew for each call
        return symbolic(a, b)
    if isinstance(other, np.integer):
        return symbolic(*(each if isinstance(each, Extent) else int(each) for each in (a, b)))
    if isinstance(other, float | np.floating):
        return plain(float(a), float(b))
    return NotImplemented


def _terms(size: int) -> _Terms:
    return size.terms if isinstance(size, Extent) else {(): int(size)}


def _collected(terms: Iterable[tuple[_Product, int]]) -> int:
    total: _Terms = {}
    for product, coefficient in terms:
        total[product] = total.get(product, 0) + coefficient
    total = {product: coefficient for product, coefficient in total.items() if coefficient}
    return Extent(total) if any(total) else total.get((), 0)


def _atom(
    source: str, ends: Sequence[int], remake: Callable[..., int] | None, *operands: int
) -> int:
    atom = _Atom(source)
    atom.low, atom.high, atom.remake, atom.operands = min(ends), max(ends), remake, operands
    return atom.low if atom.low == atom.high else Extent({(atom,): 1})


@lru_cache(_REMEMBERED)
def dimension(number: int) -> int:
    """The size that a call gives at this place of its `Sizes`."""
    return _atom(f"s[{number}]", (LEAST_SIZE, _GREATEST_SIZE), None, number)


def bounds(size: int) -> tuple[int, int]:
    """What it lies between in any call."""
    return (size.low, size.high) if isinstance(size, Extent) else (size, size)


@lru_cache(_REMEMBERED, typed=True)
def _sum(a: int, b: int) -> int:
    return _collected([*_terms(a).items(), *_terms(b).items()])


@lru_cache(_REMEMBERED, typed=True)
def _difference(a: int, b: int) -> int:
    return _sum(a, _product(b, -1))


@lru_cache(_REMEMBERED, typed=True)
def _product(a: int, b: int) -> int:
    return _collected(
        (tuple(sorted(left + right)), one * other)
        for left, one in _terms(a).items()
        for right, other in _terms(b).items()
    )


def _divide(a: int, b: int) -> int:
    if b == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    return _quotient(simplified(a), simplified(b))


def _remainder(a: int, b: int) -> int:
    return simplified(a - _divide(a, b) * b)


@lru_cache(_REMEMBERED, typed=True)
def _quotient(a: int, b: int) -> int:
    whole, rest = _long_division(a, b)
    if not isinstance(b, Extent):
        common = math.gcd(b, *_terms(rest).values())
        rest, b = _long_division(rest, common)[0], b // common
        if not isinstance(rest, Extent):
            return whole + rest // b
    elif _is_zero(rest):
        return whole
    else:  # a quotient with a negative remainder would have poor bounds
        whole, rest = 0, a
    divisors = bounds(b) if bounds(b)[0] > 0 or bounds(b)[1] < 0 else (-1, 1)
    ends = [end // divisor for end in bounds(rest) for divisor in divisors]
    return whole + _atom(f"(({rest})//({b}))", ends, operator.floordiv, rest, b)


def _long_division(a: int, b: int) -> tuple[int, int]:
    """A quotient and a remainder, none of whose terms is a multiple of the first of `b`."""
    (leading, coefficient), *_ = _terms(b).items()
    for product, multiple in _terms(a).items():
        is_multiple = all(product.count(atom) >= leading.count(atom) for atom in leading)
        if multiple and is_multiple and multiple % coefficient == 0:
            others = list(product)
            for atom in leading:
                others.remove(atom)
            term = _collected([(tuple(others), multiple // coefficient)])
            whole, rest = _long_division(a - term * b, b)
            return term + whole, rest
    return 0, a


def _is_zero(size: int) -> bool:
    return not isinstance(size, Extent) and size == 0


def _decide(a: int, b: int, relation: Relation) -> bool:
    (low, high), (least, most) = bounds(a), bounds(b)
    if high < least or low > most:
        return relation == ">=" and low > most
    difference = simplified(a - b)
    if not isinstance(difference, Extent):
        return difference >= 0 if relation == ">=" else difference == 0
    if difference.high < 0 or difference.low > 0 or (difference.low == 0 and relation == ">="):
        return relation == ">=" and difference.low >= 0
    return ORACLE.get().holds(difference, relation)


def _is_equal(a: int, b: int) -> bool:
    return _decide(a, b, "==")


def _is_at_least(a: int, b: int) -> bool:
    return _decide(a, b, ">=")


def _is_greater(a: int, b: int) -> bool:
    return not _decide(b, a, ">=")


def simplified(size: int) -> int:
    """Without the dimensions that the trace in force has found to follow from others."""
    if isinstance(size, Extent) and (oracle := ORACLE.get(None)):
        return oracle.simplified(size)
    return size


def is_tracing() -> bool:
    """Whether there may be extents about."""
    return ORACLE.get(None) is not None


def is_fixed(*sizes: object) -> bool:
    """Whether they are all plain integers."""
    return all(map(isinstance, sizes, repeat((int, np.integer))))


def same(a: int, b: int) -> bool:
    """Whether two sizes are equal in every call. False may also mean that this cannot be told."""
    if isinstance(a, Extent) or isinstance(b, Extent):
        return _is_zero(simplified(a - b))
    return a == b


def same_shape(a: Sequence[int], b: Sequence[int]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def typical(size: int) -> int:
    """A magnitude to make choices by. It takes dimensions as large, whatever a call gives."""
    if not isinstance(size, Extent):
        return abs(size)
    try:
        return max(abs(value_of(size, _TYPICAL_SIZES)), 2)
    except ZeroDivisionError:  # by a difference of dimensions, which are all alike here
        return _TYPICAL_SIZES[0]


def ceiling(size: int) -> int:
    """A plain integer that it does not exceed, and that leaves room in an int32 if it can."""
    if not isinstance(size, Extent):
        return size
    return next((limit for limit in _CEILINGS if size <= limit), None) or int(size)


def larger(a: int, b: int) -> int:
    """Like `max`, but the choice is left to each call."""
    if not (isinstance(a, Extent) or isinstance(b, Extent)):
        return max(a, b)
    low, high = bounds(a - b)
    if low >= 0 or high <= 0:
        return a if low >= 0 else b
    return _atom(f"max({a},{b})", list(map(max, bounds(a), bounds(b))), larger, a, b)


def smaller(a: int, b: int) -> int:
    return -larger(-a, -b)


def substituted(size: int, dimensions: Callable[[int], int]) -> int:
    """With each dimension replaced by what a function gives for its number."""

    def replaced(atom: _Atom) -> int:
        if atom.remake is None:
            return dimensions(*atom.operands)
        return atom.remake(*(substituted(each, dimensions) for each in atom.operands))

    terms = _terms(size).items()
    return sum(coefficient * math.prod(map(replaced, product)) for product, coefficient in terms)


@lru_cache(_REMEMBERED)
def compiled(source: str) -> Callable[[Sizes], Any]:
    """The function of a call's sizes that an expression of extents' sources stands for."""
    function: Callable[[Sizes], Any] = eval(f"lambda s: {source}", {"__builtins__": {"max": max}})
    return function


def value_of(size: int, sizes: Sizes) -> int:
    return int(compiled(size.source)(sizes)) if isinstance(size, Extent) else size


def shape_at(shape: Iterable[int], sizes: Sizes) -> tuple[int, ...]:
    return tuple([value_of(size, sizes) for size in shape])
