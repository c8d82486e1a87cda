"""The graphs of recent calls, kept prepared. No call can tell whether its graph was."""

from collections.abc import Sequence
from functools import cache

from tosakit.api import load
from tosakit.limits import KEPT_BYTES, LOOP_TURNS
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Observer
from tosakit.runtime.cores import available_cores
from tosakit.runtime.locks import ForkSafeLock
from tosakit.runtime.session import Session
from tosakit.validate.description import count_macs

_MOST_KEPT = 64
_SMALLEST_NETWORK = 100_000
"""In multiply-accumulates. A network that is run twice is about to be run over a data set."""
_BYTES_PER_TENSOR = 2048

_cores = cache(available_cores)


class PreparedGraph:
    def __init__(self, binary: bytes, level: str) -> None:
        self.key = binary, level, LOOP_TURNS.value
        self.model = load(binary)
        self._level = level
        self._session = Session(self.model, _cores(), level=level)
        self._lock = ForkSafeLock() if self.model.variables else None
        self._calls = 0
        blocks = self.model.graph.blocks.values()
        self._types = [each.type for block in blocks for each in block.tensors.values()]
        largest = max((x.size * x.numpy.itemsize for x in self._types), default=0)
        self.bytes = 3 * len(binary) + 4 * largest + _BYTES_PER_TENSOR * len(self._types)
        """Roughly the file, its weights decoded and packed, the arena and the graph itself."""

    def run(self, inputs: Sequence[Array], observe: Observer | None) -> dict[str, Array]:
        self._calls += 1
        if self._calls == 2 and self._is_integer_network():
            self._session = Session(self.model, _cores(), "fast", level=self._level)
        session = self._session
        if self._lock is None:
            return session.run(inputs, observe=observe)
        with self._lock:
            session.reset()
            return session.run(inputs, observe=observe)

    @property
    def is_static(self) -> bool:
        return all(each.is_static for each in self._types)

    def _is_integer_network(self) -> bool:
        """Floats stay on the engine that their first call had, so that their bits do."""
        graph = self.model.graph
        is_integer = not any(each.dtype.is_float for each in self._types)
        return is_integer and count_macs(graph, graph.main) >= _SMALLEST_NETWORK


class RecentGraphs:
    def __init__(self) -> None:
        self._kept: list[PreparedGraph] = []
        """The latest first. Comparing files is far quicker than hashing them."""
        self._lock = ForkSafeLock()

    def prepared(self, binary: bytes, level: str) -> PreparedGraph:
        key = binary, level, LOOP_TURNS.value
        found = next((each for each in self._kept if each.key == key), None)
        if found is None or found is not self._kept[0]:
            found = found or PreparedGraph(binary, level)
            self._keep(found)
        return found

    def _keep(self, latest: PreparedGraph) -> None:
        room = KEPT_BYTES.value - latest.bytes
        if room < 0 or not latest.is_static:  # what a dynamic graph holds depends on its calls
            return
        with self._lock:
            kept = [latest]
            for each in self._kept:
                if each is not latest and each.bytes <= room and len(kept) < _MOST_KEPT:
                    kept.append(each)
                    room -= each.bytes
            self._kept = kept


RECENT = RecentGraphs()
