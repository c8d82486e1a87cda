"""From descriptions of kernels to their code: through the cache, and in parallel."""

import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from tosakit.kernels.cache import CodeCache, symbol
from tosakit.kernels.kernel import Function
from tosakit.kernels.targets import Target

_KERNELS_PER_HELPER = 10
"""Starting a helper process takes about as long as compiling a few kernels."""
_MAX_HELPERS = 7

Report = Callable[[int, int], None]
"""Told how many kernels are compiled, of how many."""


class Library:
    """The code for a set of functions. Like ones share theirs."""

    def __init__(self, functions: Iterable[Function], target: Target) -> None:
        self.target = target
        self._cache = CodeCache()
        self.symbols = {function: symbol(function, target) for function in set(functions)}
        cached = {name: self._cache.read(name) for name in self.symbols.values()}
        self.objects = {name: code for name, code in cached.items() if code is not None}

    @property
    def missing(self) -> list[Function]:
        return [function for function, name in self.symbols.items() if name not in self.objects]

    def compile(self, processes: int = 1, report: Report | None = None) -> None:
        """Compile what the cache lacked. LLVM is behind a lock, so helpers are processes."""
        from tosakit.kernels.llvm import compile_source

        waiting = deque(self.missing)
        total = len(waiting)
        if not total:
            return

        def work(compiler: Callable[[str, str], bytes]) -> None:
            while function := _take(waiting):
                name = self.symbols[function]
                code = compiler(function.to_ir(name, self.target), self.target.triple)
                self.objects[name] = code
                self._cache.write(name, code)
                if report:
                    report(total - len(self.missing), total)

        count = min(processes - 1, total // _KERNELS_PER_HELPER, _MAX_HELPERS)
        helpers = [threading.Thread(target=_help, args=(work,), daemon=True) for _ in range(count)]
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


def _take(waiting: deque[Function]) -> Function | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _help(work: Callable[[Callable[[str, str], bytes]], None]) -> None:
    """Do `work` with a compiler in another process, for as long as that process works."""
    if not sys.executable or getattr(sys, "frozen", False):
        return
    command = [sys.executable, "-P", str(Path(__file__).with_name("llvm.py"))]
    pipe = subprocess.PIPE
    with (
        suppress(OSError, EOFError, pickle.UnpicklingError),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as helper,
    ):

        def compile_there(source: str, triple: str) -> bytes:
            assert helper.stdin is not None and helper.stdout is not None
            pickle.dump((source, triple), helper.stdin)
            helper.stdin.flush()
            code: bytes = pickle.load(helper.stdout)
            return code

        work(compile_there)
