"""Seeded graphs of nested loops and branches, with variables, for comparing the engines.

Every tensor that a block takes or gives is a table of int32, so any may stand for any other.
"""

import numpy as np

from tests.support.random_graphs import BOOL, I8, I32, GraphMaker
from tosakit.ir.graph import Constant
from tosakit.ir.types import TensorType
from tosakit.transform.builder import Builder

TABLE = TensorType(I32, (2, 5, 3))
COUNTER = TensorType(I32, ())


class _Flow(GraphMaker):
    """Each `_add_` method makes tables from those in `pool`, within the block of `builder`."""

    def __init__(self, seed, variables):
        super().__init__(seed)
        self.blocks = self.builder.blocks
        self.starts = {f"v{n}": Constant.of(self.table()) for n in range(variables)}

    def table(self):
        return self.rng.integers(-9, 9, TABLE.shape, np.int32)

    def grow(self, pool, depth):
        adders = [getattr(self, name) for name in dir(self) if name.startswith("_add_")]
        pool = list(pool)
        for _ in range(self.number(0, 5) + 3 * (depth == 0)):
            pool += self.pick(*adders)(pool, depth)
        return pool

    def latest(self, pool):
        return self.pick(pool[-1], self.pick(*pool))

    def block(self, types, fill):
        """The name of a new block, whose outputs `fill` makes from its inputs."""
        outer, name = self.builder, f"block{len(self.blocks)}"
        self.builder = Builder(name=name)
        self.builder.blocks, self.blocks[name] = self.blocks, None
        self.blocks[name] = self.builder.block(fill(*map(self.builder.input, types)))
        self.builder = outer
        return name

    def results(self, given, depth):
        pool = self.grow(given, depth + 1)
        return [self.pick(own, self.latest(pool), self.latest(pool)) for own in given]

    def corner(self, x):
        b = self.builder
        return b.add(
            "RESHAPE", [b.add("SLICE", [x, b.shape([1, 2, 0]), b.shape([1] * 3)]), b.shape([])]
        )

    def variable(self):
        name = self.pick(*self.starts)
        return self.builder.declare(TABLE, name, data=self.starts[name], variable=name)

    def _add_arithmetic(self, pool, depth):
        b, x = self.builder, self.latest(pool)
        if self.number(0, 19) == 0:  # so that a later sum may overflow
            return [b.add("MUL", [x, b.const([[[2**28 - 1]]], I32), b.const([0], I8)])]
        other = self.pick(*pool, b.const(self.table(), I32))
        return [b.add(self.pick("ADD", "SUB", "BITWISE_XOR"), [x, other])]

    def _add_move(self, pool, depth):
        op, attrs = self.pick(("IDENTITY", {}), ("REVERSE", {"axis": self.number(0, 2)}))
        return [self.builder.add(op, [self.latest(pool)], **attrs)]

    def _add_scatter(self, pool, depth, values=None):
        b, count = self.builder, self.number(1, 2)
        rows = [self.rng.choice(5, count, replace=self.number(0, 19) == 0) for _ in range(2)]
        updates = b.add("SLICE", [self.pick(*pool), b.shape([0, 1, 0]), b.shape([2, count, 3])])
        return [b.add("SCATTER", [values or self.latest(pool), b.const(rows, I32), updates])]

    def _add_reference_operator(self, pool, depth):
        if self.number(0, 3):
            return []
        return [self.builder.add("CUSTOM", [self.latest(pool)], TABLE, operator_name="flip")]

    def _add_variable(self, pool, depth):
        if not self.starts:
            return []
        variable = self.variable()
        old = self.builder.add("IDENTITY", [variable])
        if self.pick(False, True):
            new = self.pick(self.latest(pool), *self._add_scatter(pool, depth, old))
            self.builder.node("IDENTITY", [new], [variable])
            return [new]
        return [old]

    def _add_rows_of_variable(self, pool, depth):
        if not self.starts:
            return []
        variable = new = self.variable()
        for _ in range(self.number(1, 2)):
            (new,) = self._add_scatter(pool, depth, new)
        self.builder.node("IDENTITY", [new], [variable])
        return [self.builder.add("BITWISE_NOT", [new])]

    def _add_branch(self, pool, depth):
        if depth > 1:
            return []
        given = [self.latest(pool) for _ in range(self.number(1, 3))]
        types = [TABLE] * len(given)
        blocks = {
            key: self.block(types, lambda *inputs: self.results(inputs, depth))
            for key in ("then_graph", "else_graph")
        }
        corners = [self.corner(self.pick(*pool)) for _ in "ab"]
        condition = self.builder.add("GREATER", corners, BOOL)
        return self.builder.add_many("COND_IF", [condition, *given], types, **blocks)

    def _add_loop(self, pool, depth):
        if depth > 1:
            return []
        given = [self.latest(pool) for _ in range(self.number(1, 3))]
        types = [COUNTER] + [TABLE] * len(given)

        def goes_on(left, *_):
            return [self.builder.add("GREATER", [left, self.builder.const(0, I32)], BOOL)]

        def turn(left, *tables):
            fewer = self.builder.add("SUB", [left, self.builder.const(1, I32)])
            return [fewer, *self.results(tables, depth)]

        blocks = {"cond_graph": self.block(types, goes_on), "body_graph": self.block(types, turn)}
        turns = self.builder.add("BITWISE_AND", [self.corner(pool[0]), self.builder.const(3, I32)])
        return self.builder.add_many("WHILE_LOOP", [turns, *given], types, **blocks)[1:]


CUSTOM = {"flip": lambda inputs, _: [~inputs[0]]}


def flow_graph(seed):
    """A graph, which needs `CUSTOM`, and the inputs of a few runs."""
    flow = _Flow(seed, variables=seed % 3)
    inputs = [flow.builder.input(TABLE) for _ in range(2)]
    pool = flow.grow(inputs, 0)
    graph = flow.builder.graph(dict.fromkeys((pool[-1], flow.pick(*pool))))
    return graph, [{x.name: flow.table() for x in inputs} for _ in range(3)]
