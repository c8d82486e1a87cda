"""The fast engine, and the choice of when it is worth its start."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from tosakit.ir.extents import Sizes, value_of
from tosakit.ir.graph import Graph
from tosakit.ir.tracing import Variants, graph_at
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Interpreter, Observer
from tosakit.runtime.locks import ForkSafeLock
from tosakit.transform.variables import can_lose_variables
from tosakit.validate.description import count_macs

if TYPE_CHECKING:
    from tosakit.runtime.build import Build
    from tosakit.runtime.executor import Executable

# Rough costs in seconds. They decide only how soon an answer comes.
_LOADING = 0.2
_COMPILING_A_KERNEL = 0.03
_REFERENCE_NODE = 5e-5
_REFERENCE_ELEMENT = 8e-9
_REFERENCE_MAC = 1e-10

_STATIC_GRAPHS_KEPT = 4
_LARGE_FLOAT_GRAPH = 1_000_000
"""A graph with floats is compiled if it has this many multiply-accumulates and results."""


def _compiled(graph: Graph, interpreter: Interpreter, threads: int) -> "Executable":
    from tosakit.runtime.build import Build

    return Build(graph, interpreter, observed=False).finish(threads)


def _at_sizes(interpreter: Interpreter, sizes: Sizes) -> Interpreter:
    return replace(interpreter, graph=graph_at(interpreter.graph, sizes))


class FastProgram:
    """Runs a checked graph in TOSA 1.0 or 1.1 form on generated code.

    A graph with extents is given the `sizes` of each call, and cannot be observed.

    Unless it is `eager`, it compiles only where that pays. An integer graph runs on the reference
    engine until that has taken as long as getting the code would. For a graph with floats, whose
    last bits depend on the engine, the graph's size alone decides. A loop may take any time, so
    a graph with one is compiled at once.
    """

    def __init__(
        self, graph: Graph, interpreter: Interpreter, *, threads: int, eager: bool
    ) -> None:
        self.graph = graph
        self.threads = threads
        self._interpreter = interpreter
        self._lock = ForkSafeLock()
        self._builds: dict[bool, Build] = {}
        self._executables: dict[bool, Executable] = {}
        self._plans = Variants(partial(_compiled, graph, interpreter, threads), "planning")
        self._interpreter_at = lru_cache(_STATIC_GRAPHS_KEPT)(partial(_at_sizes, interpreter))

        block = graph.main
        macs = count_macs(graph, block)
        working = [node for node in block.nodes if node.inputs]
        results = sum(block.tensors[name].type.size for node in working for name in node.outputs)
        self._counts = len(working), results, macs
        self._seconds_spent = 0.0
        blocks = graph.blocks.values()
        self._has_floats = any(x.type.dtype.is_float for b in blocks for x in b.tensors.values())
        self._is_eager = eager
        self._has_loop = any(node.op == "WHILE_LOOP" for b in blocks for node in b.nodes)
        self.can_compile = not graph.variables or can_lose_variables(graph)

    def run(
        self, inputs: Mapping[str, Array], observe: Observer | None = None, sizes: Sizes = ()
    ) -> dict[str, Array]:
        """The outputs, for C-contiguous inputs of the right shapes and natural dtypes."""
        observed = observe is not None
        tensors = None
        with suppress(MemoryError):  # the reference engine will say which tensor is too large
            if observed in self._executables or self._should_compile(observed, sizes):
                tensors = self.executable(observed=observed, sizes=sizes).run(inputs, None, sizes)
        if tensors is None:  # perhaps flagged: the reference engine explains, or finds all well
            start = time.perf_counter()
            interpreter = self._interpreter_at(sizes) if sizes else self._interpreter
            outputs = interpreter.run(inputs, observe)
            self._seconds_spent += time.perf_counter() - start
            return outputs
        if observe is not None:
            for name, array in tensors.items():
                observe(name, array)
        return {name: tensors[name] for name in self.graph.main.outputs}

    def executable(self, *, observed: bool = False, sizes: Sizes = ()) -> "Executable":
        """The loaded code, compiled now if need be. If `observed`, it gives every tensor."""
        if sizes:
            with self._lock:
                return self._plans.at(sizes)
        if observed not in self._executables:
            with self._lock:
                if observed not in self._executables:
                    self._executables[observed] = self._build(observed).finish(self.threads)
                    del self._builds[observed]
        return self._executables[observed]

    @property
    def loaded(self) -> "Executable | None":
        """The code of plain runs, once there is any."""
        return self._executables.get(False)

    def _build(self, observed: bool) -> "Build":
        from tosakit.runtime.build import Build

        if observed not in self._builds:
            self._builds[observed] = Build(self.graph, self._interpreter, observed=observed)
        return self._builds[observed]

    def _should_compile(self, observed: bool, sizes: Sizes) -> bool:
        if not self.can_compile:
            return False
        if self._has_loop and (self._has_floats or not observed):  # kernels show tensors late
            return True
        nodes, results, macs = (value_of(count, sizes) for count in self._counts)
        if self._is_eager or self._has_floats:
            return self._is_eager or macs + results >= _LARGE_FLOAT_GRAPH
        per_run = nodes * _REFERENCE_NODE + results * _REFERENCE_ELEMENT + macs * _REFERENCE_MAC
        # Even finding out what the cache holds takes loading, which a single run should not risk.
        if self._seconds_spent < _LOADING and per_run < 2 * _LOADING:
            return False
        if sizes:  # the code will serve other sizes too
            return True
        with self._lock:
            if observed in self._executables:  # another thread has just finished it
                return True
            missing = len(self._build(observed).library.missing)
        return self._seconds_spent + per_run >= missing * _COMPILING_A_KERNEL
