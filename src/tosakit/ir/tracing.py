"""Making something once for all the sizes that lead to the same choices."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tosakit.collector import collector_paused
from tosakit.ir import extents
from tosakit.ir.extents import LEAST_SIZE, ORACLE, Extent, Relation, Sizes, dimension, value_of
from tosakit.ir.graph import Block, Constant, Graph, Node, Tensor
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array, DType

_VARIANTS_KEPT = 16

_Made = TypeVar("_Made")


class Trace:
    """Answers questions on extents from one call's sizes, and keeps each answer as a guard."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self.guards: dict[str, str] = {}
        """Conditions on the sizes as Python source, each with the function that asked."""
        self._solved: dict[int, int] = {}
        self._simplified: dict[str, int] = {}

    def holds(self, extent: Extent, relation: Relation) -> bool:
        value = value_of(extent, self._sizes)
        if relation == ">=":
            self._record(f"{extent}{'>=' if value >= 0 else '<'}0")
            return value >= 0
        self._record(f"{extent}{'!=' if value else '=='}0")
        if not value:
            self._solve(extent)
        return not value

    def pin(self, extent: Extent) -> int:
        value = value_of(extent, self._sizes)
        is_equal = extent == value  # which records the guard
        assert is_equal
        return value

    def simplified(self, extent: Extent) -> int:
        if not self._solved:
            return extent
        if extent.source not in self._simplified:
            self._simplified[extent.source] = extents.substituted(extent, self._dimension)
        return self._simplified[extent.source]

    def _dimension(self, number: int) -> int:
        if number not in self._solved:
            return dimension(number)
        return extents.substituted(self._solved[number], self._dimension)

    def _record(self, guard: str) -> None:
        if guard not in self.guards:
            frame = sys._getframe()
            while frame.f_back and frame.f_globals["__name__"] in (__name__, extents.__name__):
                frame = frame.f_back
            self.guards[guard] = f"{frame.f_globals['__name__']}.{frame.f_code.co_qualname}"

    def _solve(self, zero: Extent) -> None:
        """Write one dimension in terms of the others: a total as a sum, if there is a choice."""
        common = math.gcd(*zero.terms.values())
        solutions = []
        for number in range(len(self._sizes)):
            unknown = dimension(number)
            for sign in (1, -1) if repr(unknown) in zero.source else ():
                rest = unknown - sign * (zero // common)
                if repr(unknown) not in repr(rest):
                    solutions.append((extents.bounds(rest)[0] >= LEAST_SIZE, number, rest))
        if solutions:
            _, number, self._solved[number] = max(solutions)
            self._simplified.clear()


class _Variant(NamedTuple):
    fits: Callable[[Sizes], bool]
    guards: Mapping[str, str]
    made: object


class Variants(Generic[_Made]):
    """What a function makes from extents: once for all the sizes that pass its guards.

    Sizes that pass them would have led it the same way, so nothing depends on which came first.
    """

    def __init__(self, make: Callable[[], _Made], activity: str) -> None:
        self._make = make
        self._activity = activity
        self._variants: deque[_Variant] = deque(maxlen=_VARIANTS_KEPT)

    def at(self, sizes: Sizes) -> _Made:
        variants = tuple(self._variants)
        found = next((each for each in variants if each.fits(sizes)), None)
        if found is None:
            if variants:
                self._explain(variants[0].guards, sizes)
            found = copy_context().run(self._trace, sizes)
            self._variants.appendleft(found)
        return found.made  # type: ignore[return-value]

    def _trace(self, sizes: Sizes) -> _Variant:
        trace = Trace(sizes)
        ORACLE.set(trace)
        with collector_paused():
            made = self._make()
        return _Variant(extents.compiled(" and ".join(trace.guards) or "True"), trace.guards, made)

    def _explain(self, guards: Mapping[str, str], sizes: Sizes) -> None:
        import logging

        guard = next(each for each in guards if not extents.compiled(each)(sizes))
        facts = self._activity, list(sizes), guards[guard], guard
        log = logging.getLogger("tosakit.extents")
        log.info("%s again for the sizes s = %s, since %s relied on %s", *facts)


def generalised(
    shapes: Iterable[tuple[Shape, Iterable[object] | None]],
) -> tuple[tuple[Shape, ...], Sizes]:
    """Shapes with a dimension for each dynamic size, and the sizes of those dimensions.

    Each shape comes with its declaration, in which an integer is a static size. Equal sizes that
    are declared with one name share a dimension.
    """
    numbers: dict[tuple[object, int], int] = {}
    general = []
    for shape, declaration in shapes:
        sizes = list(shape)
        for axis, declared in enumerate(
            [None] * len(shape) if declaration is None else declaration
        ):
            if type(declared) is not int and shape[axis] >= LEAST_SIZE:
                key = declared or len(numbers), shape[axis]
                sizes[axis] = dimension(numbers.setdefault(key, len(numbers)))
        general.append(tuple(sizes))
    return tuple(general), tuple(size for _, size in numbers)


class SizeTable:
    """Many sizes, of which each distinct extent is worked out once for a call."""

    def __init__(self, entries: Sequence[int]) -> None:
        numbers: dict[str, int] = {}
        places = {at: x for at, x in enumerate(entries) if isinstance(x, Extent)}
        picks = [numbers.setdefault(x.source, len(numbers)) for x in places.values()]
        self._fixed = np.array([0 if isinstance(x, Extent) else x for x in entries], np.int64)
        self._places, self._picks = np.array(list(places), np.intp), np.array(picks, np.intp)
        self._evaluate = extents.compiled(f"[{','.join(numbers)}]")

    def at(self, sizes: Sizes) -> Array:
        values = self._fixed.copy()
        values[self._places] = np.array(self._evaluate(sizes), np.int64)[self._picks]
        return values


def has_extents(array: Array) -> bool:
    """Whether it is a shape value that only a call settles."""
    return array.dtype == object


def array_at(array: Array, sizes: Sizes) -> Array:
    return np.array(extents.shape_at(array.flat, sizes), np.int64).reshape(array.shape)


def graph_at(graph: Graph, sizes: Sizes) -> Graph:
    """The static graph of one call."""
    return with_sizes(graph, partial(value_of, sizes=sizes))


def with_sizes(graph: Graph, change: Callable[[int], int]) -> Graph:
    """The graph with each extent changed: in types, in shape values and in attributes."""

    def tensor(old: Tensor) -> Tensor:
        if old.data and old.type.dtype is DType.SHAPE and has_extents(old.data.array):
            return replace(old, data=Constant.of(np.array(list(map(change, old.data.array)))))
        if Extent not in map(type, old.type.shape):
            return old
        return replace(old, type=replace(old.type, shape=tuple(map(change, old.type.shape))))

    def node(old: Node) -> Node:
        lists = ((key, each) for key, each in old.attrs.items() if isinstance(each, tuple))
        changed = {key: tuple(map(change, x)) for key, x in lists if Extent in map(type, x)}
        return replace(old, attrs={**old.attrs, **changed}) if changed else old

    def block(old: Block) -> Block:
        tensors = {name: tensor(each) for name, each in old.tensors.items()}
        return replace(old, nodes=tuple(map(node, old.nodes)), tensors=tensors)

    return replace(graph, blocks={key: block(each) for key, each in graph.blocks.items()})
