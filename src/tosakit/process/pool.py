"""Mapping work over local processes or a Dask cluster.

Each piece runs in a worker process of our own, on Dask too, so that one which hangs or crashes can
be stopped and costs no other.
"""

import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any, TypeVar

from tosakit.errors import malformed, missing_extra
from tosakit.process.commands import describe_status, kill_group
from tosakit.process.worker import BEGUN, FAILURE, GRACE_SECONDS

Item = TypeVar("Item")
Result = TypeVar("Result")

_QUEUED_PER_JOB = 4
_QUEUED_ON_CLUSTER = 1024
_BATCH_SECONDS = 1
_CONNECT_SECONDS = 10
_WATCH_SECONDS = 0.2

_Submit = Callable[[bytes, float | None], Future[Any]]


@dataclass(frozen=True, slots=True)
class Lost:
    """Stands for the result of work that did not finish."""

    reason: str
    timed_out: bool = False


def map_work(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    seconds: float | None = None,
    batch: int = 1,
    ahead: int | None = None,
) -> Generator[tuple[Item, Result | Lost], None, None]:
    """Each item with its result, as they finish. Closing the iterator stops the work.

    The function, the items and the results must be picklable. Items are taken only as needed.
    `seconds` limits the time for each. Items that take milliseconds and start no process go faster
    in a `batch`; those of a batch that proves slow or is lost are then done singly.
    `ahead` is the most items under way at once, for large ones.
    """
    window = ahead or (_QUEUED_ON_CLUSTER if scheduler else _QUEUED_PER_JOB * jobs)
    remaining, unfinished = iter(items), list[Item]()
    with _cluster(scheduler) if scheduler else _local(jobs) as submit:
        dispatcher = _Dispatcher(submit, window, seconds, scheduler)
        if batch > 1:
            batches = iter(lambda: list(islice(remaining, batch)), [])
            for group, results in dispatcher.map(partial(_while_quick, function), batches):
                finished = [] if isinstance(results, Lost) else results
                yield from zip(group, finished, strict=False)
                unfinished += group[len(finished) :]
        yield from dispatcher.map(function, chain(unfinished, remaining))


@dataclass(frozen=True, slots=True)
class _Dispatcher:
    """Keeps at most `window` pieces of work under way."""

    submit: _Submit
    window: int
    seconds: float | None
    scheduler: str | None

    def map(self, work: Callable[[Any], Any], pieces: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        pending: dict[Future[Any], Any] = {}
        while True:
            for piece in islice(pieces, self.window - len(pending)):
                pending[self.submit(pickle.dumps((work, piece)), self.seconds)] = piece
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), _result(future, self.scheduler)


def _while_quick(function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """The results of the first few items."""
    deadline = time.monotonic() + _BATCH_SECONDS
    return list(map(function, takewhile(lambda _: time.monotonic() < deadline, items)))


def _result(future: Future[Any], scheduler: str | None) -> Any:
    if scheduler and (future.cancelled() or future.exception()):
        from distributed import KilledWorker

        error = "the connection was lost" if future.cancelled() else future.exception()
        if isinstance(error, KilledWorker):
            return Lost("every Dask worker that tried it died")
        advice = "every worker needs this release of tosakit"
        raise malformed("cluster", f"the cluster failed: {error}; {advice}", file=scheduler)
    return future.result()


class _Worker:
    """A `worker` process, which ends when its standard input is closed."""

    def __init__(self) -> None:
        # In a session of its own, it is stopped in good order by its parent and not by Ctrl-C.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tosakit.process.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.is_stopped = False

    def call(self, request: bytes, seconds: float | None) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None and answers is not None
        timer = threading.Timer(
            min(seconds or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX), self.stop
        )
        try:
            pickle.dump(request, requests)
            requests.flush()
            kind, content = pickle.load(answers)
            if kind == BEGUN:  # starting up does not count against the limit
                timer.start()
                kind, content = pickle.load(answers)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            timed_out = self.is_stopped
            self.close()
            if timed_out:
                return Lost("stopped at the time limit", timed_out=True)
            return Lost(f"tosakit's worker ended: {describe_status(self._process.returncode)}")
        finally:
            timer.cancel()
        return Lost(content) if kind == FAILURE else content

    def ask_to_stop(self) -> None:
        self.is_stopped = True
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def stop(self) -> None:
        self.ask_to_stop()
        try:
            self._process.wait(2 * GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            kill_group(self._process)

    def close(self) -> None:
        self.stop()
        assert self._process.stdout is not None
        self._process.stdout.close()


class _ProcessPool:
    """A worker for each thread that calls."""

    def __init__(self) -> None:
        self._workers: dict[int, _Worker] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def call(self, request: bytes, seconds: float | None) -> Any:
        with self._lock:
            if self._is_closed:
                return Lost("interrupted")
            worker = self._workers.get(threading.get_ident())
            if worker is None or worker.is_stopped:
                worker = self._workers[threading.get_ident()] = _Worker()
        return worker.call(request, seconds)

    def interrupt(self, thread: int) -> None:
        """Stop the work that a thread is waiting for."""
        if worker := self._workers.get(thread):
            worker.stop()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for worker in self._workers.values():
            worker.ask_to_stop()  # all at once, since each may take its time
        for worker in self._workers.values():
            worker.close()


@contextmanager
def _local(jobs: int) -> Iterator[_Submit]:
    pool = _ProcessPool()
    with ThreadPoolExecutor(jobs) as threads:
        try:
            yield lambda request, seconds: threads.submit(pool.call, request, seconds)
        finally:
            pool.close()


_CLUSTER_POOL = _ProcessPool()
"""That of a Dask worker. Its processes end with the worker, whose pipes they read."""


def _call_on_cluster(request: bytes, seconds: float | None) -> Any:
    """When its client has gone, Dask marks a running task as cancelled, but lets it run on."""
    from distributed import get_worker

    host = get_worker()
    task = host.state.tasks[host.get_current_task()]
    caller, finished = threading.get_ident(), threading.Event()

    def watch() -> None:
        while not finished.wait(_WATCH_SECONDS):
            if task.state == "cancelled":
                _CLUSTER_POOL.interrupt(caller)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        return _CLUSTER_POOL.call(request, seconds)
    finally:
        finished.set()
        watcher.join()  # or it might stop this thread's next task


@contextmanager
def _cluster(address: str) -> Iterator[_Submit]:
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise missing_extra("--scheduler", "cluster") from error
    connect: Any = Client
    try:
        client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise malformed(
            "cluster", f"cannot reach a Dask scheduler: {error}", file=address
        ) from None
    with client:
        yield partial(client.get_executor(pure=False).submit, _call_on_cluster)
