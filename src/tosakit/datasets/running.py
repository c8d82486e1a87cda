"""Running a model on every sample: in this process at first, and in workers once those pay."""

import hashlib
import pickle
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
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

_TRIAL_SECONDS = 1.0
_WORKERS_PAY_SECONDS = 3.0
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


class SetRunner:
    def __init__(self, task: Task, data: DataSet, cores: int, scheduler: str | None = None) -> None:
        self._task, self._data = task, data
        self._cores, self._scheduler = cores, scheduler
        self._session: Session | None = task.make_session(cores)
        self._seconds, self._row_bytes = 0.0, 0

    def run_here(self, samples: Iterable[Sample]) -> Iterator[Outcome]:
        assert self._session is not None
        for sample in samples:
            start = time.perf_counter()
            outcome = self._task.run(self._session, sample)
            self._note(time.perf_counter() - start, [outcome])
            yield outcome

    def run(
        self, indices: Iterable[int], count: int, scratch: Path
    ) -> Generator[Outcome, None, None]:
        """The outcomes of `count` samples, as they finish. Any workers must see `scratch`."""
        samples, start = self._data.samples(indices), time.perf_counter()
        may_spread = not self._task.keeps_state and (self._scheduler or self._cores > 1)
        for done, outcome in enumerate(self.run_here(samples), 1):
            yield outcome
            spent = time.perf_counter() - start
            pays = spent > _TRIAL_SECONDS and self._seconds * (count - done) > _WORKERS_PAY_SECONDS
            if may_spread and done < count and (pays or self._scheduler):
                break
        else:
            return
        self._session = None  # its memory is better left to the workers
        yield from self._run_in_workers(samples, scratch)

    def _run_in_workers(self, samples: Iterator[Sample], scratch: Path) -> Iterator[Outcome]:
        path, content = scratch.absolute() / "task.pickle", pickle.dumps(self._task)
        with atomic_write(path) as file:
            file.write(content)
        work = partial(_run_chunk, path, hashlib.sha256(content).digest())
        del content
        lost: list[int] = []
        chunks = iter(lambda: list(islice(samples, self._chunk_size())), [])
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
        self, work: Callable[[list[Sample]], "_Answer"], chunks: Iterable[list[Sample]]
    ) -> Iterator[tuple[list[Sample], list[Outcome] | Lost]]:
        ahead = _CARRYING_CHUNKS if self._scheduler and self._data.carried_bytes else None
        answers = map_work(work, chunks, jobs=self._cores, scheduler=self._scheduler, ahead=ahead)
        with closing(answers):
            for chunk, answer in answers:
                if isinstance(answer, TosaError):
                    raise answer
                if not isinstance(answer, Lost):
                    self._note(*answer)
                elif answer.reason.startswith(INTERNAL_ERROR):
                    raise RuntimeError(answer.reason)
                yield chunk, answer if isinstance(answer, Lost) else answer[1]

    def _note(self, seconds: float, outcomes: Sequence[Outcome]) -> None:
        rows = outcomes[-1][1]
        if not isinstance(rows, TosaError):
            self._seconds = seconds / len(outcomes)
            self._row_bytes = sum(row.nbytes for row in rows.values())

    def _chunk_size(self) -> int:
        by_time = _CHUNK_SECONDS / max(self._seconds, _CHUNK_SECONDS / _CHUNK_SAMPLES)
        by_size = _CHUNK_BYTES / max(self._data.carried_bytes + self._row_bytes, 1)
        return max(int(min(by_time, by_size)), 1)


_Answer = tuple[float, list[Outcome]] | TosaError
"""The seconds that a chunk took and its outcomes, or why the worker cannot run any."""


def _run_chunk(path: Path, digest: bytes, samples: list[Sample]) -> _Answer:
    try:
        task, session = _opened(path, digest)
    except TosaError as error:
        return error
    start = time.perf_counter()
    outcomes = [task.run(session, sample) for sample in samples]
    return time.perf_counter() - start, outcomes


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
