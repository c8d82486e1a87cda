"""The process in which one piece of work after another is done. `pool` starts it."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, NoReturn

GRACE_SECONDS = 3
BEGUN, RESULT, FAILURE = "begun", "result", "failure"
INTERNAL_ERROR = "internal error in tosakit"

_PR_SET_CHILD_SUBREAPER = 36
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def serve() -> NoReturn:
    """For each pickled request on standard input, say that it has begun, then give the answer."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: SimpleQueue[bytes | None] = SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    _import_numpy_for_one_thread()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    try:
        for number, request in enumerate(iter(requests.get, None)):
            _answer(request, answers, is_first=not number)
    finally:
        _end_orphans()
        os._exit(0)


def _answer(request: bytes, answers: IO[bytes], is_first: bool) -> None:
    def send(kind: str, content: Any = None) -> None:
        answers.write(pickle.dumps((kind, content)))
        answers.flush()

    try:
        function, item = pickle.loads(request)
        if is_first:
            gc.freeze()  # the modules just imported need never be scanned again
        send(BEGUN)
        try:
            result = function(item)
        finally:
            _end_orphans()
        send(RESULT, result)
    except MemoryError:
        send(FAILURE, "there is not enough memory")
    except Exception as error:
        if os.environ.get("TOSAKIT_TRACEBACK"):
            traceback.print_exception(error)
        send(FAILURE, f"{INTERNAL_ERROR}: {type(error).__name__}: {error}")


def _listen(requests: SimpleQueue[bytes | None]) -> None:
    """Pass on requests. Once there can be no more, as when the parent is killed, stop the work."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:  # on Windows `os.kill` would end this process at once, and leave its command running
        signal.raise_signal(signal.SIGTERM)
        requests.put(None)  # there a signal does not end a wait
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _import_numpy_for_one_thread() -> None:
    """Workers share the cores. The commands that they start keep the user's environment."""
    unset = [name for name in _THREAD_VARIABLES if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "1"))
    import_module("numpy")
    for name in unset:
        del os.environ[name]


def _end_orphans() -> None:
    """Kill what a command left behind, which Linux hands to this process as its own children."""
    with suppress(ChildProcessError):
        while sys.platform == "linux":
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.wait()


def _children() -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(stat.parent.name))
    return children


if __name__ == "__main__":
    serve()
