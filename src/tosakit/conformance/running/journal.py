"""The file in which a run's results are recorded as they come, a line of JSON each."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from tosakit.conformance.running.record import Outcome, Record
from tosakit.errors import TosaError, malformed
from tosakit.files import cache_root, explained

_FORMAT = {"format": "tosakit-test-journal", "version": 1}
_RUNS_KEPT = 20


class JournalEntry(NamedTuple):
    offset: int
    outcome: Outcome
    stamp: int
    """Of the test's files when it was run: see `stamps`."""
    is_of_this_build: bool = True


class Journal:
    """Records stay on disk: only their places are held. A test's last record counts."""

    def __init__(self, file: IO[bytes], path: Path, build: int) -> None:
        self._file, self._path, self._build = file, path, build
        self.entries: dict[str, JournalEntry] = {}

    def add(self, record: Record, stamp: int) -> None:
        offset = self._write({"stamp": stamp, "build": self._build, "record": record.to_json()})
        self.entries[record.test] = JournalEntry(offset, record.outcome, stamp)

    def read(self, test: str) -> Record:
        self._file.seek(self.entries[test].offset)
        return Record.from_json(json.loads(self._file.readline())["record"])

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Take up what the file holds, which must be of a run with the same settings."""
        header = {**_FORMAT, "settings": settings}
        self._file.seek(0)
        first_line = self._file.readline()
        if not first_line:
            self._write(header)
            return
        if first_line != _line(header):
            message = "it is not the journal of a run with these tests and options; use another"
            raise malformed("journal", message, file=self._path)
        offset = len(first_line)
        with suppress(ValueError, LookupError, TypeError):  # a line cut short by the interruption
            while (line := self._file.readline()).endswith(b"\n"):
                plain = json.loads(line)
                record = Record.from_json(plain["record"])
                is_current = plain.get("build") == self._build
                self.entries[record.test] = JournalEntry(
                    offset, record.outcome, plain["stamp"], is_current
                )
                offset += len(line)
        self._file.truncate(offset)

    def _write(self, plain: Mapping[str, Any]) -> int:
        with explained(self._path, "write"):
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(_line(plain))
            self._file.flush()
        return offset


@contextmanager
def open_journal(
    path: Path | None, settings: Mapping[str, Any], build: int, resume: bool
) -> Iterator[Journal]:
    """The journal at `path`, or else the one in the cache folder for a run with these settings.

    `build` is the stamp of what is being tested. Without `resume`, the journal starts empty.
    """
    location = path or _cached_path(settings)
    try:
        file = _opened(location, resume)
    except TosaError:
        if path:
            raise
        # A run can do without the cache folder.
        file = tempfile.TemporaryFile()  # noqa: SIM115
    with file:
        journal = Journal(file, location, build)
        journal.begin(settings)
        yield journal


def _line(plain: Mapping[str, Any]) -> bytes:
    return f"{json.dumps(plain)}\n".encode()


def _opened(path: Path, resume: bool) -> IO[bytes]:
    with explained(path, "write"):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():
            raise malformed("journal", "a journal must be a plain file", file=path)
        if not resume:
            path.unlink(missing_ok=True)  # a like run that is still going keeps its own file
        return path.open("a+b")


def _cached_path(settings: Mapping[str, Any]) -> Path:
    """The journal's place in the cache folder, from which those of the oldest runs are removed."""
    folder = cache_root() / "runs"
    path = folder / f"{hashlib.sha256(_line(settings)).hexdigest()[:16]}.jsonl"
    with suppress(OSError):
        others = sorted({*folder.glob("*.jsonl")} - {path}, key=lambda file: file.stat().st_mtime)
        for old in others[:-_RUNS_KEPT]:
            old.unlink()
    return path
