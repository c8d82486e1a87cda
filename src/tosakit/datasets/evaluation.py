"""A whole run of a data set: its rows, its failures, its accuracy and the table of its samples."""

import codecs
import csv
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path

from tosakit.datasets.accuracy import LabelAccuracy, prediction
from tosakit.datasets.labels import Labels
from tosakit.datasets.rows import ResultRows
from tosakit.datasets.running import Outcome, SetRunner, Task
from tosakit.datasets.sets import DataSet, FolderSet, unsigned_outputs
from tosakit.errors import TosaError, malformed, printable
from tosakit.files import atomic_write, file_stems, require_distinct
from tosakit.numerics.dtypes import Array
from tosakit.numerics.fixed_point import as_unsigned
from tosakit.progress import Progress
from tosakit.runtime.model import Model

TABLE_NAME = "samples.csv"


class Evaluation:
    """Runs a set into a folder. `note` takes what the user should know."""

    def __init__(
        self, data: DataSet, folder: Path, model: Model, note: Callable[[str], None]
    ) -> None:
        outputs, self._unsigned = [port.name for port in model.outputs], unsigned_outputs(model)
        self.paths = {name: folder / f"{stem}.npy" for name, stem in file_stems(outputs).items()}
        self.failures: dict[int, TosaError] = {}
        self.likes: dict[str, Array] = {}
        """A row of each output."""
        self.accuracy: LabelAccuracy | None = None
        self._data, self._folder, self._note = data, folder, note

    def run(
        self,
        task: Task,
        labels: Labels | None,
        read: Iterable[Path],
        settings: str,
        cores: int,
        scheduler: str | None = None,
    ) -> None:
        """An earlier run is resumed if its `settings`, the set and the files `read` are alike."""
        data, files = self._data, [*read, *self._data.files()]
        written = [*self.paths.values(), self._folder / TABLE_NAME]
        require_distinct(written, [*files, *([labels.source] if labels else [])])
        job = _fingerprint(settings, files)
        del files
        runner = SetRunner(task, data, cores, scheduler)
        with (
            closing(ResultRows(self._folder, self.paths, len(data), job)) as rows,
            closing(Progress("samples")) as progress,
        ):
            progress.show(0, len(data))
            for index, outputs in map(runner.run_one, data.samples()):
                if not isinstance(outputs, TosaError):
                    if kept := rows.begin(index, outputs, may_resume=not task.keeps_state):
                        self._note(f"resuming after {kept:,} of {len(data):,} samples")
                    break
                self._take((index, outputs), rows)
                progress.show(index + 1, len(data))
            self.likes = rows.likes
            scores = self._scores(labels) if labels and self.likes else None
            left = (at for at in range(index + 1, len(data)) if not rows.done[at])
            begun = int(rows.done[index:].sum()) + len(self.failures)
            with closing(runner.run(left, len(data) - begun, rows.draft)) as outcomes:
                for count, outcome in enumerate(outcomes, begun + 1):
                    self._take(outcome, rows)
                    progress.show(count, len(data))
            self._write_table(rows, labels, scores)
            rows.finish()

    def _take(self, outcome: Outcome, rows: ResultRows) -> None:
        index, outputs = outcome
        if not isinstance(outputs, TosaError):
            try:
                return rows.add(index, outputs)
            except TosaError as error:
                outputs = error
        data = self._data
        is_file = isinstance(data, FolderSet)
        where = str(data.path / data.name(index)) if is_file else f"{data.path}, sample {index}"
        self.failures[index] = type(outputs)(*(replace(x, file=where) for x in outputs.diagnostics))
        return None

    def _scores(self, labels: Labels) -> str | None:
        """The first output that has a score for every class, or else one that is a class."""
        low, high = int(labels.values.min()), int(labels.values.max())
        vectors = _sizes(self.likes, lambda row: row.squeeze().ndim == 1)
        classes = _sizes(self.likes, lambda row: row.size == 1 and row.dtype.kind in "iu")
        if labels.folders is not None:
            name = next((name for name in vectors if vectors[name] == labels.folders), None)
            folders = f"the {labels.folders:,} folders"
            if name is None:
                self._note(f"no output has a score for each of {folders}; see --classes")
            else:
                self._note(f"{folders} are taken as the classes, in sorted order")
            return name
        name = next((name for name in vectors if vectors[name] > high), next(iter(classes), None))
        if name is not None and low >= 0:
            if len(self.likes) > 1:
                self._note(f"the accuracy is that of the output {name!r}")
            return name
        if vectors:
            facts = f"the classes from 0 to {max(vectors.values()) - 1}; see --label-offset"
            message = f"the labels run from {low} to {high}, but {facts}"
        else:
            message = "no output is a row of scores or a class, so the labels cannot be used"
        if labels.source != self._data.path:
            raise malformed("labels", message, file=labels.source)
        self._note(message)  # nobody asked for the folders to be labels
        return None

    def _write_table(self, rows: ResultRows, labels: Labels | None, scores: str | None) -> None:
        accuracy = LabelAccuracy()
        results: Iterator[Array | None] = repeat(None) if scores is None else rows.rows_of(scores)
        with atomic_write(self._folder / TABLE_NAME) as file:
            table = csv.writer(codecs.getwriter("utf-8")(file))
            table.writerow(["row", "sample", "label", "prediction", "error"])
            for index, row in zip(range(len(self._data)), results, strict=False):
                label, predicted, failure = None, None, self.failures.get(index)
                if labels and row is not None:
                    label = int(labels.values[index])
                    if failure is None:
                        row = as_unsigned(row) if scores in self._unsigned else row
                        accuracy.count(row, label)
                        predicted = prediction(row)
                error = _cell(failure.diagnostics[0].message) if failure else None
                table.writerow([index, _cell(self._data.name(index)), label, predicted, error])
        self.accuracy = accuracy if accuracy.samples else None


def _sizes(rows: Mapping[str, Array], is_wanted: Callable[[Array], bool]) -> dict[str, int]:
    return {name: row.size for name, row in rows.items() if is_wanted(row)}


def _cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return ("'" if text.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(text)


def _fingerprint(settings: str, files: Iterable[Path]) -> str:
    digest = hashlib.sha256(ascii(settings).encode())
    for path in files:
        digest.update(os.fsencode(path.absolute()))
        with suppress(OSError):  # the sample's run will say so
            status = path.stat()
            digest.update(b"\0%d %d\0" % (status.st_size, status.st_mtime_ns))
    return digest.hexdigest()[:16]
