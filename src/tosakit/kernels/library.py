"""From descriptions of kernels to their code: through the cache, and in parallel."""

from collections import deque
from collections.abc import Callable, Iterable
from threading import Thread

from tosakit.kernels.cache import CodeCache, symbol
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.kernel import NativeFunction

_KERNELS_PER_HELPER = 10
"""Starting a helper process takes about as long as compiling a few kernels."""
_MAX_HELPERS = 7

Report = Callable[[int, int], None]
"""Told how many kernels are compiled, of how many."""


class Library:
    """The code for a set of functions. Like ones share theirs."""

    def __init__(self, functions: Iterable[NativeFunction], target: CpuTarget) -> None:
        self.target = target
        self._cache = CodeCache()
        self.symbols = {function: symbol(function, target) for function in set(functions)}
        cached = {name: self._cache.read(name) for name in self.symbols.values()}
        self.objects = {name: code for name, code in cached.items() if code is not None}

    @property
    def missing(self) -> list[NativeFunction]:
        return [function for function, name in self.symbols.items() if name not in self.objects]

    def compile(self, processes: int = 1, report: Report | None = None) -> None:
        """Compile what the cache lacked. Up to `processes` share the work, this one included."""
        waiting = deque(self.missing)
        total = len(waiting)
        if not total:
            return
        from tosakit.kernels.helper import Compiler, lend_compiler
        from tosakit.kernels.llvm import compile_source

        def work(compiler: Compiler) -> None:
            while function := _take(waiting):
                name = self.symbols[function]
                code = compiler(function.to_ir(name, self.target), self.target.triple)
                self.objects[name] = code
                self._cache.write(name, code)
                if report:
                    report(total - len(self.missing), total)

        count = min(processes - 1, total // _KERNELS_PER_HELPER, _MAX_HELPERS)
        helpers = [Thread(target=lend_compiler, args=(work,), daemon=True) for _ in range(count)]
        for helper in helpers:
            helper.start()
        try:
            work(compile_source)
        finally:
            waiting.clear()
            for helper in helpers:
                helper.join()
        waiting.extend(self.missing)  # what a helper that failed had taken
        work(compile_source)
        self._cache.trim()


def _take(waiting: deque[NativeFunction]) -> NativeFunction | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
