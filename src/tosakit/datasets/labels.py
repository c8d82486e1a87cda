"""The class of each sample, from a file as people save one, or from the folders of a set."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosakit.datasets.sets import LABEL_NAMES, DataSet, FolderSet
from tosakit.errors import UnusableError, malformed, naming
from tosakit.files import read_bytes
from tosakit.formats.arrays import archive_members, is_npy, read_array
from tosakit.formats.text import decoded
from tosakit.numerics.dtypes import Array
from tosakit.runtime.model import TensorInfo

Classes = Mapping[str, int]
"""The number of each class, by its name in lower case."""

_NUMBER = re.compile(r"[+-]?\d{1,18}([.,]\d*)?(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_HEADINGS = (*LABEL_NAMES, "category", "class_id", "class_index", "label_id", "ground_truth", "gt")
_KEYS: tuple[Callable[[str], str], ...] = (
    lambda path: path,
    lambda path: "/".join(path.split("/")[-2:]),
    lambda path: path.rpartition("/")[2],
    lambda path: _stem(path),
    lambda path: _stem(path).lstrip("0"),  # a spreadsheet drops the zeros of a number
)
"""The parts of its path by which a table may name a file."""


@dataclass(frozen=True, slots=True)
class Labels:
    values: Array
    """An integer for each sample, in the set's order."""
    source: Path
    folders: int | None = None
    """If they only number the set's folders, how many there are. The model must have as many."""

    def shifted(self, offset: int) -> "Labels":
        return Labels(self.values + offset, self.source) if offset else self


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_labels(path: Path, data: DataSet, classes: Classes | None = None) -> Labels:
    with naming(path):
        if (members := archive_members(path)) is not None:
            named = [each for each in members if each.lower() in LABEL_NAMES]
            labels = _from_array(read_array(path, named[0] if len(named) == 1 else "labels"), data)
        elif is_npy(content := read_bytes(path)):
            labels = _from_array(read_array(path), data)
        else:
            labels = _from_text(decoded(content), data, classes or {})
        if len(labels) != len(data):
            raise _unusable(f"it has {len(labels):,} labels, but there are {len(data):,} samples")
    return Labels(np.array(labels, np.int64), path)


def read_classes(path: Path, outputs: Sequence[TensorInfo] = (), offset: int = 0) -> Classes:
    """From a file with a class on each line. A line's first word names it too, if no other's is.

    One line too many or too few would shift the classes, so `outputs` must have as many scores.
    """
    lines = decoded(read_bytes(path), str(path)).casefold().strip().split("\n")
    names = [line.strip() for line in lines if line.strip()]
    if (counts := score_counts(outputs)) and len(names) + offset not in counts:
        shifted = f", --label-offset adds {offset}" if offset else ""
        facts = f"it lists {len(names):,} classes{shifted}, but the model has {counts[0]:,} scores"
        raise malformed("labels", f"{facts}; list every class, without a title", file=path)
    classes: dict[str, int] = {}
    for keys in ([name.split()[0] for name in names], names):
        uses = Counter(keys)
        classes |= {key: number for number, key in enumerate(keys) if uses[key] == 1}
    return classes


def score_counts(outputs: Sequence[TensorInfo]) -> list[int]:
    """The length of each output that is a row of scores. A dynamic axis is taken for the batch."""
    long_axes = ([size for size in port.sizes or () if size > 1] for port in outputs)
    return [sizes[0] for sizes in long_axes if len(sizes) == 1]


def folder_labels(data: DataSet, classes: Classes | None = None) -> Labels | None:
    """If every sample lies in a subfolder: by `classes`, by its number, or by sorted order."""
    parts = [name.partition("/") for name in _file_names(data)]
    names = sorted({folder for folder, _, _ in parts})
    if len(names) < (1 if classes else 2) or not all(rest for _, _, rest in parts):
        return None
    numbers = dict(zip(names, _labels(names, classes or {}), strict=True))
    if unknown := [name for name in names if numbers[name] is None]:
        if classes:
            raise _unusable(f"the folder {unknown[0]!r} is not the name of one class")
        numbers = {name: at for at, name in enumerate(names)}
    values = np.array([numbers[folder] for folder, _, _ in parts], np.int64)
    return Labels(values, data.path, len(names) if unknown else None)


def _file_names(data: DataSet) -> list[str]:
    return list(map(data.name, range(len(data)))) if isinstance(data, FolderSet) else []


def _from_array(array: Array, data: DataSet) -> list[int]:
    if array.dtype.kind not in "biuf":
        raise _unusable(f"it holds {array.dtype}; save numbers, or names as text")
    array = array.reshape(1, -1) if len(data) == 1 and array.size > 1 else array.squeeze()
    if array.ndim == 2 and _is_one_hot(array):
        array = array.argmax(1)
    if array.ndim > 1:
        raise _unusable(f"it has shape {list(array.shape)}, but is not one-hot")
    for at, number in enumerate(numbers := array.ravel().tolist()):
        if not abs(number) < 1 << 62 or number != int(number):
            raise _unusable(f"label {at} is {number}, which is not a class's number")
    return [int(number) for number in numbers]


def _is_one_hot(table: Array) -> bool:
    return bool((((table == 1).sum(1) == 1) & ((table != 0).sum(1) == 1)).all())


def _from_text(text: str, data: DataSet, classes: Classes) -> list[int]:
    rows = list(_rows(text, classes))
    if not rows:
        raise _unusable("it holds no labels")
    last = rows[-1]
    in_a_line = _labels([cell for cell in last.cells if cell], classes)
    if len(in_a_line) == len(data) > len(rows) and None not in in_a_line:
        return [label or 0 for label in in_a_line]
    heading, rows = _below_heading(rows, classes)
    if not rows:
        advice = "for names, list the classes in a file, and give that with --classes"
        raise _unusable(f"there is no label in {' '.join(last.cells)!r}; {advice}", last.line)
    width = max(len(row.cells) for row in rows)
    table = list(zip(*(row.cells + [""] * (width - len(row.cells)) for row in rows), strict=True))
    columns = {at: cells for at, cells in enumerate(table) if any(cells)}
    values = {at: [_label(cell, classes) for cell in cells] for at, cells in columns.items()}
    if len(values) > 1 and not any(None in each for each in values.values()):
        numbers = np.array(list(values.values())).T
        if _is_one_hot(numbers):
            return _from_array(numbers.argmax(1), data)
    chosen = _label_column(heading, values)
    cells, labels = columns.pop(chosen), []
    del values[chosen]
    for row, cell, label in zip(rows, cells, _labels(cells, classes), strict=True):
        if label is None:
            raise _unusable(f"{cell!r} is not a class's number or one of --classes", row.line)
        labels.append(label)
    return _in_order(labels, columns, values, data)


def _rows(text: str, classes: Classes) -> Iterator[_Row]:
    """Those that hold anything. The last one shows what stands between the cells."""
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):  # as Python prints a list
        text = re.sub(r"[\[\],\s]+", "\n", text)
    lines = {
        number: line.rstrip()
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(' \t;,|"\xa0\x1a') and not line.lstrip().startswith(("#", "```"))
    }
    last = next(reversed(lines.values()), "")
    delimiter = next((each for each in "\t;|," if each in re.sub('"[^"]*"', "", last)), None)
    for number, line in lines.items():
        if line.strip().casefold() in classes:
            cells = [line]
        elif delimiter:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise _unusable(str(error), number) from None
        else:  # a file's name may hold spaces
            cells = line.split()
            cells = cells if _NUMBER.fullmatch(cells[0]) else line.rsplit(maxsplit=1)
        yield _Row(number, [cell.strip().strip("\"'") for cell in cells])


def _below_heading(rows: list[_Row], classes: Classes) -> tuple[list[str], list[_Row]]:
    """The names of the columns, if any, and the rows from the first that is like most others."""
    widths = [sum(map(bool, row.cells)) for row in rows]
    usual = sorted(widths)[len(widths) // 2]
    heading: list[str] = []
    for at, row in enumerate(rows):
        is_headed = sum(map(bool, heading)) == usual > 1 and any(x in _HEADINGS for x in heading)
        has_label = any(_label(cell, classes) is not None for cell in row.cells)
        names = [re.sub(r"[ -]", "_", cell.lower()) for cell in row.cells]
        if (widths[at] == usual and has_label) or (is_headed and set(names).isdisjoint(_HEADINGS)):
            return heading, rows[at:]
        heading = names
    return heading, []


def _label_column(heading: Sequence[str], values: Mapping[int, list[int | None]]) -> int:
    """By its heading, or else the only one that holds labels and does not just count the rows."""
    numeric = [at for at, each in values.items() if 2 * each.count(None) <= len(each)]
    named = [at for at in values if at < len(heading) and heading[at] in _HEADINGS]
    uncounted = [at for at in numeric if at != min(values) or not _numbers_rows(values[at])]
    for candidates in (set(named) & set(numeric), named, numeric, uncounted):
        if len(candidates) == 1:
            return min(candidates)
    raise _unusable("it is not clear which column holds the labels; head that one `label`")


def _numbers_rows(column: Sequence[int | None]) -> bool:
    """Whether it has each row's number once, counting from 0 or from 1."""
    return set(column) in (set(range(len(column))), set(range(1, len(column) + 1)))


def _in_order(
    labels: list[int],
    columns: Mapping[int, Sequence[str]],
    values: Mapping[int, list[int | None]],
    data: DataSet,
) -> list[int]:
    """By the column that names the samples, if there is one."""
    names = [name.casefold() for name in _file_names(data)]
    for cells in columns.values() if names else ():
        if found := _by_name(labels, [cell.casefold().replace("\\", "/") for cell in cells], names):
            return found
    if values and _numbers_rows(numbers := values[min(values)]):
        return [labels[at] for at in np.argsort(np.array(numbers))]
    return labels


def _by_name(labels: list[int], cells: list[str], names: list[str]) -> list[int] | None:
    """The labels of the files with these names, or None if the cells do not name files."""
    missing = []
    for key in _KEYS:
        given, wanted = list(map(key, cells)), Counter(map(key, names))
        known = dict(zip(given, labels, strict=True))
        missing.append([name for name in names if key(name) not in known or wanted[key(name)] > 1])
        if not missing[-1]:
            for each, label in zip(given, labels, strict=True):
                if each in wanted and known[each] != label:
                    raise _unusable(f"it has two labels for {each!r}")
            return [known[key(name)] for name in names]
    fewest = min(missing, key=len)
    has_suffixes = any(not cell.endswith(_stem(cell)) for cell in cells)
    if has_suffixes or (len(fewest) < len(names) and not all(map(str.isdigit, cells))):
        raise _unusable(f"it has no label that is clearly that of {fewest[0]!r}")
    return None


def _stem(path: str) -> str:
    return re.sub(r"\.[a-z]\w*$", "", path.rpartition("/")[2])


def _labels(cells: Sequence[str], classes: Classes) -> list[int | None]:
    """If all are names of classes, so are those that look like numbers."""
    named = [classes.get(cell.casefold()) for cell in cells]
    return [_label(cell, classes) for cell in cells] if None in named else named


def _label(cell: str, classes: Classes) -> int | None:
    if not _NUMBER.fullmatch(cell):
        return classes.get(cell.casefold())
    number = float(cell.replace(",", "."))
    return int(number) if number.is_integer() and abs(number) < 1 << 53 else None


def _unusable(message: str, line: int | None = None) -> UnusableError:
    return malformed("labels", message, place=f"line {line}" if line else None)
