"""Running a model on every sample, a chunk of them at a time.

Threads that share a session start at once, and suffice where the time goes to kernels. If they
leave cores idle, as Python's lock does with a small model, worker processes take over.
"""

import hashlib
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path

from tosakit.datasets.preparation import Preparation
from tosakit.datasets.sets import DataSet, Sample
from tosakit.errors import TosaError, malformed
from tosakit.files import atomic_write, read_bytes
from tosakit.numerics.dtypes import Array
from tosakit.process.pool import Lost, map_work
from tosakit.process.worker import INTERNAL_ERROR
from tosakit.runtime.model import TensorInfo
from tosakit.runtime.session import Session

Rows = dict[str, Array]
Outcome = tuple[int, Rows | TosaError]
"""A sample's index, with its outputs or with why it has none."""
_Chunk = list[Sample]
_Timed = tuple[float, list[Outcome]]
"""The seconds that a chunk took, and its outcomes."""

_TRIAL_SECONDS, _BUSY_SHARE = 0.5, 0.8
_WORKERS_PAY_SECONDS = 3.0
_SAMPLES_PER_THREAD = 4  # with fewer, the threads are better spent within each sample
_CHUNK_SECONDS, _CHUNK_BYTES, _CHUNK_SAMPLES = 0.25, 1 << 20, 1000
_CARRYING_CHUNKS = 64  # under way at once on a cluster, where they hold their samples' data


@dataclass(frozen=True, slots=True)
class Task:
    """What is done with each sample."""

    make_session: Callable[[int], Session]
    """For a number of threads."""
    ports: Sequence[TensorInfo]
    """The inputs that a sample gives."""
    preparation: Preparation
    fixed: Mapping[str, Array]
    """The other inputs."""
    keeps_state: bool = False
    is_stateless: bool = False
    """Whether the model is known to have no variables, so that threads can share a session."""

    def run(self, session: Session, sample: Sample) -> Outcome:
        """If the sample has no batch axis, neither have its outputs."""
        try:
            inputs, lacks_batch = sample.prepared(self.ports, self.preparation)
            if not self.keeps_state:
                session.reset()
            outputs = session.run({**self.fixed, **inputs})
        except TosaError as error:
            return sample.index, type(error)(*error.diagnostics)  # without its frames
        return sample.index, {
            name: array[0, ...] if lacks_batch and array.shape[:1] == (1,) else array
            for name, array in outputs.items()
        }

    def run_chunk(self, session: Session, samples: _Chunk) -> _Timed:
        start = time.perf_counter()
        outcomes = [self.run(session, sample) for sample in samples]
        return time.perf_counter() - start, outcomes


class SetRunner:
    def __init__(self, task: Task, data: DataSet, cores: int, scheduler: str | None = None) -> None:
        self._task, self._data = task, data
        self._cores, self._scheduler = cores, scheduler
        has_many = len(data) >= _SAMPLES_PER_THREAD * cores
        self._threads = cores if task.is_stateless and has_many and not scheduler else 1
        self._session: Session | None = task.make_session(cores // self._threads)
        self._seconds, self._row_bytes = 0.0, 0

    def run_one(self, sample: Sample) -> Outcome:
        assert self._session is not None
        return self._noted(self._task.run_chunk(self._session, [sample]))[0]

    def run(
        self, indices: Iterable[int], count: int, scratch: Path
    ) -> Generator[Outcome, None, None]:
        """The outcomes of `count` samples, as they finish. Any workers must see `scratch`."""
        samples = self._data.samples(indices)
        chunks = iter(lambda: list(islice(samples, self._chunk_size())), [])
        if not self._scheduler:
            here = self._until_workers_pay(chunks, count)
            if self._threads > 1:
                yield from self._run_in_threads(here)
            else:
                yield from (self.run_one(sample) for chunk in here for sample in chunk)
        if first := next(chunks, None):
            self._session = None  # its memory is better left to the workers
            yield from self._run_in_workers(chain([first], chunks), scratch)

    def _until_workers_pay(self, chunks: Iterable[_Chunk], count: int) -> Iterator[_Chunk]:
        """One idle spell may be the compiler's. Two in a row, with enough left to do, end it."""
        wall, cpu, idle_spells = time.perf_counter(), time.process_time(), 0
        may_spread = self._cores > 1 and not self._task.keeps_state
        for chunk in chunks:
            yield chunk
            count -= len(chunk)
            if may_spread and (spent := time.perf_counter() - wall) > _TRIAL_SECONDS:
                is_idle = time.process_time() - cpu < _BUSY_SHARE * self._cores * spent
                idle_spells = idle_spells + 1 if is_idle else 0
                if idle_spells > 1 and count * self._seconds > _WORKERS_PAY_SECONDS * self._threads:
                    return
                wall, cpu = time.perf_counter(), time.process_time()

    def _run_in_threads(self, chunks: Iterable[_Chunk]) -> Iterator[Outcome]:
        assert self._session is not None
        pool, pending = ThreadPoolExecutor(self._threads), deque[Future[_Timed]]()
        try:
            for chunk in chunks:
                pending.append(pool.submit(self._task.run_chunk, self._session, chunk))
                if len(pending) >= 2 * self._threads:
                    yield from self._noted(pending.popleft().result())
            while pending:
                yield from self._noted(pending.popleft().result())
        finally:
            pool.shutdown(cancel_futures=True)

    def _run_in_workers(self, chunks: Iterable[_Chunk], scratch: Path) -> Iterator[Outcome]:
        path, content = scratch.absolute() / "task.pickle", pickle.dumps(self._task)
        with atomic_write(path) as file:
            file.write(content)
        work = partial(_run_in_worker, path, hashlib.sha256(content).digest())
        del content
        lost: list[int] = []
        for chunk, answer in self._map(work, chunks):
            if isinstance(answer, Lost):
                lost += (sample.index for sample in chunk)
            else:
                yield from answer
        singly = ([sample] for sample in self._data.samples(sorted(lost)))
        for (sample,), answer in self._map(work, singly) if lost else ():
            if isinstance(answer, Lost):
                answer = [(sample.index, malformed("worker", answer.reason))]
            yield from answer

    def _map(
        self, work: Callable[[_Chunk], _Timed | TosaError], chunks: Iterable[_Chunk]
    ) -> Iterator[tuple[_Chunk, list[Outcome] | Lost]]:
        ahead = _CARRYING_CHUNKS if self._scheduler and self._data.carried_bytes else None
        answers = map_work(work, chunks, jobs=self._cores, scheduler=self._scheduler, ahead=ahead)
        with closing(answers):
            for chunk, answer in answers:
                if isinstance(answer, TosaError):
                    raise answer
                if isinstance(answer, Lost) and answer.reason.startswith(INTERNAL_ERROR):
                    raise RuntimeError(answer.reason)
                yield chunk, answer if isinstance(answer, Lost) else self._noted(answer)

    def _noted(self, timed: _Timed) -> list[Outcome]:
        """The outcomes. What they took decides the size of later chunks."""
        seconds, outcomes = timed
        rows = outcomes[-1][1]
        if not isinstance(rows, TosaError):
            self._seconds = seconds / len(outcomes)
            self._row_bytes = sum(row.nbytes for row in rows.values())
        return outcomes

    def _chunk_size(self) -> int:
        by_time = _CHUNK_SECONDS / max(self._seconds, _CHUNK_SECONDS / _CHUNK_SAMPLES)
        by_size = _CHUNK_BYTES / max(self._data.carried_bytes + self._row_bytes, 1)
        return max(int(min(by_time, by_size)), 1)


def _run_in_worker(path: Path, digest: bytes, samples: _Chunk) -> _Timed | TosaError:
    """An error is why this worker cannot run any sample."""
    try:
        task, session = _opened(path, digest)
    except TosaError as error:
        return error
    return task.run_chunk(session, samples)


@lru_cache(1)
def _opened(path: Path, digest: bytes) -> tuple[Task, Session]:
    """Others may be able to write to the folder, so only the expected bytes are unpickled."""
    if not path.is_file() or hashlib.sha256(content := read_bytes(path)).digest() != digest:
        advice = "every worker must see the set and the folder of results at the same paths"
        raise malformed(
            "cluster", f"a worker does not find what was written here; {advice}", file=path
        )
    task: Task = pickle.loads(content)
    return task, task.make_session(1)
