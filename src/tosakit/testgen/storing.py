"""Writing tests into folders."""

import filecmp
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from tosakit.conformance.descriptor import DESCRIPTOR_NAME
from tosakit.errors import malformed
from tosakit.files import atomic_write, explained
from tosakit.formats import tosa
from tosakit.formats.dumps import TensorStems
from tosakit.formats.tensor_files import write_tensor
from tosakit.numerics.dtypes import Array
from tosakit.numerics.precision import is_real
from tosakit.ops.accuracy import EXACT
from tosakit.reference.expectation import Expectation
from tosakit.testgen.description import describe
from tosakit.testgen.generated_test import GeneratedTest

GRAPH_FILE = "test.tosa"


def write_files(test: GeneratedTest, folder: Path, with_results: bool = True) -> None:
    """Write a test into a folder. The descriptor comes last, so that it marks a whole test."""
    example, graph = test.example, test.example.graph
    tosa.write(graph, folder / GRAPH_FILE)

    def write(name: str, array: Array, file: str) -> str:
        # Not by the stamp that the graph was read with: the new file has its own.
        write_tensor(folder / file, array, example.type(name), graph.version)
        return file

    fields: dict[str, Any] = {
        "tosa_file": GRAPH_FILE,
        "ifm_name": list(example.inputs),
        "ifm_file": [
            write(name, array, f"input-{number}.npy")
            for number, (name, array) in enumerate(example.inputs.items())
        ],
        "ofm_name": list(test.output_files),
        "ofm_file": list(test.output_files.values()),
        **describe(test),
    }
    if with_results:
        outputs = test.run.outputs if test.run else {}
        stems = TensorStems(graph.main.tensors, outputs)
        fields["expected_result_file"] = [
            write(name, array, f"expected-{stems[name]}.npy") for name, array in outputs.items()
        ]
        for name, expected in test.run.expectations.items() if test.run else ():
            _write_references(expected, folder, stems[name])
    with atomic_write(folder / DESCRIPTOR_NAME) as file:
        # A line for each key: `indent` would turn to the slow encoder, and to a line for each size.
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
        file.write(b"{\n%s\n}\n" % ",\n".join(lines).encode())


class SingleTestFolder:
    """A folder for one test, of which a later version may take the place."""

    def __init__(self, path: Path) -> None:
        """A test's files have common names, so the folder must be new or empty."""
        with explained(path, "write"):
            if path.exists() and any(path.iterdir()):
                message = "the folder is not empty; name a new one with -o"
                raise malformed("file", message, file=path)
        self.path = path
        self._files: set[str] = set()

    def store(self, test: GeneratedTest) -> None:
        """If the test cannot be written in full, the folder keeps what it had."""
        with _draft(test, self.path) as draft, explained(self.path, "write"):
            files = {path.name for path in draft.iterdir()}
            (self.path / DESCRIPTOR_NAME).unlink(missing_ok=True)
            for name in self._files - files:
                (self.path / name).unlink(missing_ok=True)
            for name in (*files - {DESCRIPTOR_NAME}, DESCRIPTOR_NAME):
                (draft / name).replace(self.path / name)
        self._files = files


@contextmanager
def _draft(test: GeneratedTest, parent: Path, with_results: bool = True) -> Iterator[Path]:
    """A test in a hidden folder. What is not moved away from there is removed."""
    draft = parent / f".{os.urandom(8).hex()}.partial"
    with explained(parent, "write"):
        parent.mkdir(parents=True, exist_ok=True)
    try:
        write_files(test, draft, with_results)
        yield draft
    finally:
        if draft.exists():
            shutil.rmtree(draft, ignore_errors=True)


def _write_references(expected: Expectation, folder: Path, stem: str) -> None:
    """What Arm's `tosa_verify` compares a result with, where that is not the stored result."""
    declared = expected.type
    if is_real(declared.dtype) or expected.criterion != EXACT:
        write_tensor(folder / f"precise-{stem}.npy", expected.reference, declared)
    if expected.bounds is not None:
        write_tensor(folder / f"bounds-{stem}.npy", expected.bounds, declared)


class Suite:
    """A folder that tests are added to. A test that is there already is never overwritten."""

    def __init__(self, root: Path, with_results: bool = True) -> None:
        self.root, self._with_results = root, with_results
        self.created: set[Path] = set()
        self._taken: set[Path] = set()
        """Also those that an earlier run left with the same content."""

    def add(self, test: GeneratedTest) -> Path:
        """Store a test under its name or, if another has that, as `<name>_v2` and so on."""
        wanted = self.root / test.place
        with (
            _draft(test, wanted.parent, self._with_results) as draft,
            explained(wanted, "write"),
        ):
            for number in count(1):
                folder = wanted.with_name(f"{wanted.name}_v{number}") if number > 1 else wanted
                if not folder.exists():
                    self.created.add(draft.rename(folder))
                    break
                if folder not in self._taken and _are_alike(draft, folder):
                    break
        self._taken.add(folder)
        return folder


def _are_alike(new: Path, old: Path) -> bool:
    names = [path.name for path in new.iterdir()]
    return len(filecmp.cmpfiles(new, old, names, shallow=False)[0]) == len(names)
