"""The fast engine, and the choice of when it is worth its start."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tosakit.engine.locks import ForkSafeLock
from tosakit.ir.graph import Graph
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Interpreter, Observer
from tosakit.validate.description import _macs as count_macs

if TYPE_CHECKING:
    from tosakit.engine.build import Build
    from tosakit.engine.executor import Executable

# Rough costs in seconds. They decide only how soon an answer comes, and which graphs with floats
# count as large.
_LOADING = 0.2
_COMPILING_A_KERNEL = 0.03
_REFERENCE_NODE = 5e-5
_REFERENCE_ELEMENT = 8e-9
_REFERENCE_PRODUCT = 1e-10
_LARGE_FLOAT_GRAPH = 0.01


class FastProgram:
    """Runs a checked, static graph in TOSA 1.0 or 1.1 form on generated code.

    Unless it is `eager`, it compiles only where that pays. An integer graph runs on the reference
    engine until that has taken as long as getting the code would. For a graph with floats, whose
    last bits depend on the engine, the graph's size alone decides.
    """

    def __init__(
        self, graph: Graph, interpreter: Interpreter, *, threads: int, eager: bool
    ) -> None:
        self._graph = graph
        self._interpreter = interpreter
        self._threads = threads
        self._lock = ForkSafeLock()
        self._builds: dict[bool, Build] = {}
        self._executables: dict[bool, Executable] = {}
        block = graph.main
        self._reference_seconds = _estimate_reference_seconds(graph)
        self._seconds_spent = 0.0
        self._has_floats = any(tensor.type.dtype.is_float for tensor in block.tensors.values())
        is_large = self._reference_seconds >= _LARGE_FLOAT_GRAPH
        self._is_eager = eager or (self._has_floats and is_large)
        ports = (block.tensors[name] for name in (*block.inputs, *block.outputs))
        self.can_compile = all(port.variable is None for port in ports)

    def run(self, inputs: Mapping[str, Array], observe: Observer | None = None) -> dict[str, Array]:
        """The outputs, for C-contiguous inputs of the right shapes and natural dtypes."""
        observed = observe is not None
        executable = self._executables.get(observed)
        if executable is None:
            if not self._should_compile(observed):
                start = time.perf_counter()
                outputs = self._interpreter.run(inputs, observe)
                self._seconds_spent += time.perf_counter() - start
                return outputs
            executable = self.executable(observed=observed)
        variables = dict(self._interpreter.variables)
        tensors = executable.run(inputs)
        if tensors is None:  # flagged: the reference engine explains why, or finds all is well
            self._interpreter.variables.clear()
            self._interpreter.variables.update(variables)
            return self._interpreter.run(inputs, observe)
        if observe is not None:
            for name, array in tensors.items():
                observe(name, array)
        return {name: tensors[name] for name in self._graph.main.outputs}

    def executable(self, *, observed: bool = False) -> "Executable":
        """The loaded code, compiled now if need be."""
        with self._lock:
            if observed not in self._executables:
                self._executables[observed] = self._build(observed).finish(self._threads)
                del self._builds[observed]
            return self._executables[observed]

    def _build(self, observed: bool) -> "Build":
        from tosakit.engine.build import Build

        if observed not in self._builds:
            self._builds[observed] = Build(self._graph, self._interpreter, observed=observed)
        return self._builds[observed]

    def _should_compile(self, observed: bool) -> bool:
        if not self.can_compile:
            return False
        if self._is_eager or self._has_floats:
            return self._is_eager
        at_stake = self._seconds_spent + self._reference_seconds
        if at_stake < 2 * _LOADING and self._seconds_spent < _LOADING:
            return False
        with self._lock:
            return at_stake >= len(self._build(observed).library.missing) * _COMPILING_A_KERNEL


def _estimate_reference_seconds(graph: Graph) -> float:
    block = graph.main
    working = [node for node in block.nodes if node.inputs]
    elements = sum(block.tensors[name].type.size for node in working for name in node.outputs)
    return (
        len(working) * _REFERENCE_NODE
        + elements * _REFERENCE_ELEMENT
        + count_macs(graph, block) * _REFERENCE_PRODUCT
    )
