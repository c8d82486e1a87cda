"""A compiler pass as a system under test: what it writes must compute what it was given."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from tosakit.api import load
from tosakit.errors import EXIT_INVALID, EXIT_VALID, TosaError, malformed
from tosakit.formats import mlir
from tosakit.mismatch.system import Response
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array
from tosakit.process.commands import Command, Ending
from tosakit.runtime.session import Session
from tosakit.testgen.cutting import writable
from tosakit.testgen.example import Example
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.versions import Version


@dataclass(frozen=True, slots=True)
class PassSystem:
    """A command that reads MLIR from `{graph}`, and writes a graph of any format to `{out}`."""

    command: Command
    seconds: float

    def __post_init__(self) -> None:
        text = " ".join(self.command.arguments)
        if "{graph}" not in text or "{out}" not in text or "{desc}" in text:
            example = "mlir-opt --canonicalize {graph} -o {out}"
            raise malformed("option", f"a pass takes {{graph}} and {{out}}, as in {example!r}")

    def __call__(self, test: GeneratedTest) -> Response:
        if test.broken:  # a pass may count on a valid graph
            return Response(Ending(EXIT_INVALID, ""))
        example = writable(test.example, max(test.example.graph.version, Version.V1_0))
        with tempfile.TemporaryDirectory(prefix="tosakit-", ignore_cleanup_errors=True) as scratch:
            paths = {"graph": Path(scratch, "before.mlir"), "out": Path(scratch, "after")}
            mlir.write(example.graph, paths["graph"])
            ending = self.command.run(paths, self.seconds)
            if ending.status != EXIT_VALID:
                return Response(ending)
            try:
                return Response(ending, _results(paths["out"], example, test.example))
            except TosaError as error:
                fault = f"the pass's graph has no result: {error.diagnostics[0].message}"
                return Response(ending, {}, dict.fromkeys(example.graph.main.outputs, fault))


def _results(path: Path, given: Example, original: Example) -> dict[str, Array]:
    """Ports go by their order, since a pass may drop their names."""
    outputs = Session(load(path), engine="reference").run(list(given.inputs.values()))
    names = original.graph.main.outputs
    if len(outputs) != len(names):
        raise malformed("output", f"it has {len(outputs)} outputs, not {len(names)}")
    pairs = zip(names, outputs.values(), strict=True)
    return {name: to_natural(array, original.type(name), name) for name, array in pairs}
