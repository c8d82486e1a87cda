"""The file in which a run's results are recorded as they come, a line of JSON each."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from tosakit.conformance.running.record import Outcome, Record
from tosakit.errors import TosaError, malformed
from tosakit.files import atomic_write, cache_root, explained, standard_stream

_FORMAT = {"format": "tosakit-test-journal", "version": 1}
_SIGNATURE = b'{"format": "tosakit-test-journal"'
_RUNS_KEPT = 20


class JournalEntry(NamedTuple):
    offset: int
    size: int
    outcome: Outcome
    stamp: int
    """Of the test's files when it was run: see `stamps`."""
    is_of_this_build: bool = True


class Journal:
    """Records stay on disk: only their places are held. A test's last record counts."""

    def __init__(self, file: IO[bytes], path: Path, build: int) -> None:
        """`file` has no buffer, so that it can still be read after a write has failed."""
        self._file, self._path, self._build = file, path, build
        self.entries: dict[str, JournalEntry] = {}

    def add(self, record: Record, stamp: int) -> None:
        line = _line({"stamp": stamp, "build": self._build, "record": record.to_json()})
        offset = self._append(line)
        self.entries[record.test] = JournalEntry(offset, len(line), record.outcome, stamp)

    def read(self, test: str) -> Record:
        entry = self.entries[test]
        with explained(self._path, "read"):
            self._file.seek(entry.offset)
            line = self._file.read(entry.size)
        return Record.from_json(json.loads(line)["record"])

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Take up what the file holds, which must be of a run with the same settings."""
        header = _line({**_FORMAT, "settings": settings})
        with explained(self._path, "read"), open(self._file.fileno(), "rb", closefd=False) as lines:
            lines.seek(0)
            first_line = lines.read(len(header))
            if not header.startswith(first_line):
                message = "it is not the journal of a run with these tests and options; use another"
                raise malformed("journal", message, file=self._path)
            end = self._take_up(lines, len(header)) if first_line == header else 0
        with explained(self._path, "write"):
            self._file.truncate(end)
        if not end:
            self._append(header)

    def _take_up(self, lines: Iterable[bytes], offset: int) -> int:
        """Enter the records, and return where they end: an interruption may have cut a line."""
        for number, line in enumerate(lines, 2):
            if not line.endswith(b"\n"):
                break
            try:
                plain = json.loads(line)
            except ValueError:
                break
            try:
                record, stamp = Record.from_json(plain["record"]), plain["stamp"]
            except (LookupError, TypeError, ValueError) as error:
                message = f"line {number} is not a test's record ({error!r}); run without resuming"
                raise malformed("journal", message, file=self._path) from error
            is_current = plain.get("build") == self._build
            entry = JournalEntry(offset, len(line), record.outcome, stamp, is_current)
            self.entries[record.test] = entry
            offset += len(line)
        return offset

    def _append(self, line: bytes) -> int:
        with explained(self._path, "write"):
            offset = self._file.seek(0, os.SEEK_END)
            while line:
                line = line[self._file.write(line) :]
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
        # A run does not need the cache folder.
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        location = Path(tempfile.gettempdir())
    with file:
        journal = Journal(file, location, build)
        journal.begin(settings)
        yield journal


def _line(plain: Mapping[str, Any]) -> bytes:
    return f"{json.dumps(plain)}\n".encode()


def _opened(path: Path, resume: bool) -> IO[bytes]:
    with explained(path, "write"):
        if path.exists():
            _require_journal(path)
        if not resume or not path.exists():
            with atomic_write(path):  # a like run that is still going keeps its own file
                pass
        return path.open("a+b", buffering=0)


def _require_journal(path: Path) -> None:
    if not path.is_file() or standard_stream(path):
        raise malformed("journal", "a journal must be a plain file of its own", file=path)
    with path.open("rb") as file:
        if not _SIGNATURE.startswith(file.read(len(_SIGNATURE))):
            message = "this file is not a journal, so it is left as it is; name a new file"
            raise malformed("journal", message, file=path)


def _cached_path(settings: Mapping[str, Any]) -> Path:
    """The journal's place in the cache folder, from which those of the oldest runs are removed."""
    folder = cache_root() / "runs"
    path = folder / f"{hashlib.sha256(_line(settings)).hexdigest()[:16]}.jsonl"
    with suppress(OSError):
        others = sorted({*folder.glob("*.jsonl")} - {path}, key=lambda file: file.stat().st_mtime)
        for old in others[:-_RUNS_KEPT]:
            old.unlink()
    return path
