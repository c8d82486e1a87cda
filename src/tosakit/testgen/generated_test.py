"""A test in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from tosakit.formats.dumps import TensorStems
from tosakit.judge.reference_run import BoundsSession, ReferenceRun
from tosakit.ops.profiles import Needs
from tosakit.ops.rules import Rule
from tosakit.testgen.example import Example
from tosakit.validate.analysis import analyze


@dataclass(frozen=True, eq=False)
class GeneratedTest:
    """An example with its results, or with the rule that it breaks."""

    example: Example
    run: ReferenceRun | None = None
    broken: Rule | None = None
    needs: frozenset[Needs] = frozenset()
    operator: str | None = None
    """What it tests, if that is one operator."""
    place: PurePosixPath = field(default_factory=PurePosixPath)
    """Its folder within a suite."""
    tags: tuple[str, ...] = ()

    @classmethod
    def solved(cls, example: Example) -> "GeneratedTest":
        """Raises if the example has no defined result."""
        run = BoundsSession(example.graph).expect(example.inputs)
        operator = example.operations[0].op if len(example.operations) == 1 else None
        return cls(example, run, None, frozenset(analyze(example.graph).needs), operator)

    @property
    def output_files(self) -> dict[str, str]:
        """What a run must write for each output."""
        stems = TensorStems(self.example.graph.main.tensors, self.example.graph.main.outputs)
        return {name: f"ref-{stem}.npy" for name, stem in stems.items()}


def extensions_of(all_needs: Iterable[Needs]) -> set[str]:
    return {name for needs in all_needs for name in needs.extensions}
