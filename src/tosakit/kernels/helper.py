"""Compiling in another process, since llvmlite lets only one thread at a time into LLVM."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

Compiler = Callable[[str, str], bytes]
"""From IR and a target triple to an object file."""


def lend_compiler(work: Callable[[Compiler], None]) -> None:
    """Do `work` with a compiler in a new process, for as long as that process works."""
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
