"""A test as one MLIR file, to paste in a bug report."""

from collections.abc import Sequence
from pathlib import Path

from tosakit.files import atomic_write, require_distinct
from tosakit.formats import mlir
from tosakit.formats.mlir import literals
from tosakit.testgen.cutting import writable
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.testgen.storing import SingleTestFolder
from tosakit.versions import Version


class SnippetFile:
    """The graph, and then its inputs and results as comments."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def store(self, test: GeneratedTest) -> None:
        example = writable(test.example, max(test.example.graph.version, Version.V1_0))
        sides = {"input": example.inputs, "expected": test.run.outputs if test.run else {}}
        with atomic_write(self.path) as file:
            file.write(mlir.to_text(example.graph).encode())
            for side, arrays in sides.items():
                for name, array in arrays.items():
                    declared = example.type(name)
                    data = literals.dense(array.view(declared.numpy), declared)
                    file.write(f"// {side} {literals.quoted(name)}: {''.join(data)}\n".encode())


def destination(path: Path, read: Sequence[Path]) -> SingleTestFolder | SnippetFile:
    """Where one test goes, by the name that the user gave. `read` are the job's own files."""
    if path.suffix.lower() != ".mlir":
        return SingleTestFolder(path)
    require_distinct([path], read)
    return SnippetFile(path)
