"""Compiling in another process, since llvmlite lets only one thread at a time into LLVM."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

Compiler = Callable[[str, str], bytes]
"""From IR and a target triple to an object file."""


class _HelperFailed(Exception):
    pass


def lend_compiler(work: Callable[[Compiler], None]) -> None:
    """Do `work` with a compiler in a new process. If that process fails, log why and return."""
    if not sys.executable or getattr(sys, "frozen", False):
        return
    try:
        with ExitStack() as cleanup:
            work(_start_helper(cleanup))
    except _HelperFailed as failure:
        import logging

        message = "tosakit compiles in fewer processes, since a helper process failed: %s"
        logging.getLogger(__name__).warning(message, failure)


def _start_helper(cleanup: ExitStack) -> Compiler:
    command = [sys.executable, "-P", str(Path(__file__).with_name("llvm.py"))]
    pipe = subprocess.PIPE
    try:
        log = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # In a session of its own, it ends when its input does, and Ctrl-C is no failure of it.
        helper = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
        )
    except OSError as error:
        raise _HelperFailed(error) from error
    requests, answers = helper.stdin, helper.stdout
    assert requests is not None and answers is not None

    def stop() -> int:
        answers.close()
        with suppress(OSError):  # a request that it did not live to read
            requests.close()
        return helper.wait()

    def compile_there(source: str, triple: str) -> bytes:
        try:
            pickle.dump((source, triple), requests)
            requests.flush()
            code: bytes = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            status = stop()
            log.seek(0)
            messages = log.read().decode(errors="replace")
            raise _HelperFailed(f"exit status {status}\n{messages}".strip()) from error
        return code

    cleanup.callback(stop)
    return compile_there
