"""The results of a data set as files with a row for each sample, which survive an interruption.

They grow in a hidden folder, beside a file with a byte for each sample that is set once its rows
are on the disk. They move out when the run is complete.
"""

import io
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tosakit.errors import malformed
from tosakit.files import explained, resolved
from tosakit.formats.arrays import write_npy_header
from tosakit.ir.types import format_shape
from tosakit.numerics.dtypes import Array

_SECONDS_BETWEEN_SAVES = 1.0


@dataclass(frozen=True, slots=True)
class _RowFile:
    file: BinaryIO
    header: bytes
    like: Array

    def size(self, rows: int) -> int:
        return len(self.header) + rows * self.like.nbytes

    def read(self, index: int) -> bytes:
        self.file.seek(self.size(index))
        return self.file.read(self.like.nbytes)

    def write(self, index: int, row: Array) -> None:
        self.file.seek(self.size(index))
        self.file.write(row.tobytes())


class ResultRows:
    """`job` stands for all that the results depend on. Only the same job is resumed."""

    def __init__(self, folder: Path, paths: Mapping[str, Path], count: int, job: str) -> None:
        self.draft = folder / f".rows-{job}.partial"
        self.done = np.zeros(count, np.bool_)
        self._folder, self._paths = folder, paths
        self._files: dict[str, _RowFile] = {}
        self._open, self._unsaved, self._saved_at = ExitStack(), list[int](), time.monotonic()
        with explained(folder, "write"):
            self.draft.mkdir(parents=True, exist_ok=True)
            self._marks = self._opened("done")

    @property
    def likes(self) -> dict[str, Array]:
        """A row of each output, once there is one."""
        return {name: each.like for name, each in self._files.items()}

    def begin(self, index: int, rows: Mapping[str, Array], may_resume: bool) -> int:
        """Store the first result. If an earlier run got the same, keep and count what it did."""
        with explained(self._folder, "write"):
            for other in set(self._folder.glob(".rows-*.partial")) - {self.draft}:
                shutil.rmtree(other, ignore_errors=True)
            marks = np.frombuffer(self._marks.read(), np.uint8) != 0
            may_resume = may_resume and marks.size == self.done.size and bool(marks[index])
            for name, row in rows.items():
                header = io.BytesIO()
                # NumPy cannot load its own name for fp8e5m2.
                descr = row.dtype.str.replace("<f1", "|u1")
                write_npy_header(header, (self.done.size, *row.shape), descr)
                file = self._opened(self._paths[name].name)
                stored = self._files[name] = _RowFile(file, header.getvalue(), row)
                may_resume &= file.read(header.tell()) == stored.header
                may_resume &= stored.read(index) == row.tobytes()
                may_resume &= file.seek(0, os.SEEK_END) == stored.size(self.done.size)
            if may_resume:
                self.done |= marks
                return int(marks.sum())
            self._marks.truncate(0)
            self._marks.truncate(self.done.size)
            for each in self._files.values():
                each.file.seek(0)
                each.file.write(each.header)
                each.file.truncate(each.size(self.done.size))
        self.add(index, rows)
        return 0

    def add(self, index: int, rows: Mapping[str, Array]) -> None:
        """Raises if they are not shaped like the first."""
        for name, each in self._files.items():
            have, first = rows[name].shape, each.like.shape
            if have not in (first, (1, *first)) and (1, *have) != first:
                facts = f"has shape {format_shape(have)}, but {format_shape(first)} for the first"
                raise malformed("output-shape", f"the output {name!r} {facts}", tensor=name)
        try:
            for name, each in self._files.items():
                each.write(index, rows[name])
            self.done[index] = True
            self._unsaved.append(index)
            if time.monotonic() > self._saved_at + _SECONDS_BETWEEN_SAVES:
                self._save()
        except OSError as error:  # no fault of this sample
            raise OSError(error.errno, error.strerror, str(self._folder)) from error

    def rows_of(self, name: str) -> Iterator[Array]:
        each = self._files[name]
        return (np.frombuffer(each.read(at), each.like.dtype) for at in range(self.done.size))

    def finish(self) -> None:
        """Move the files into place. The row of a sample that failed is NaN, or else zero.

        If all failed there are no files, and older ones must not pass for this run's.
        """
        with explained(self._folder, "write"):
            for each in self._files.values():
                blank = np.zeros_like(each.like)
                if "float" in blank.dtype.name:
                    blank[...] = np.nan
                for index in np.flatnonzero(~self.done).tolist():
                    each.write(index, blank)
                each.file.close()
            self._unsaved.clear()
            self._marks.truncate(0)
            self.close()
            for name in self._files:
                target = resolved(self._paths[name])
                if target.is_file():
                    shutil.copymode(target, self.draft / self._paths[name].name)
                elif target.exists():
                    raise malformed("file", "cannot write: it is not a plain file", file=target)
                shutil.move(self.draft / self._paths[name].name, target)
            for path in () if self._files else self._paths.values():
                if path.is_file():
                    path.unlink()
            shutil.rmtree(self.draft)

    def close(self) -> None:
        """Keep what is done for a later run."""
        with explained(self._folder, "write"), self._open:
            if self._unsaved:
                self._save()

    def _opened(self, name: str) -> BinaryIO:
        (self.draft / name).touch()
        return self._open.enter_context((self.draft / name).open("r+b"))

    def _save(self) -> None:
        for each in self._files.values():
            each.file.flush()
            os.fsync(each.file.fileno())
        for index in self._unsaved:
            self._marks.seek(index)
            self._marks.write(b"\1")
        self._marks.flush()
        self._unsaved.clear()
        self._saved_at = time.monotonic()
