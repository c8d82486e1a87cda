"""Whether two graphs agree on a sample, and if not, where they part."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from tosakit.comparing.layers import is_identical, reals
from tosakit.comparing.pairing import TensorPair
from tosakit.comparing.sides import Arrays, Side
from tosakit.ir.types import TensorType
from tosakit.judge.findings import judge
from tosakit.judge.verdict import Finding
from tosakit.mismatch.causes import Cause
from tosakit.mismatch.diagnosis import Diagnosis, Status
from tosakit.mismatch.differ import diagnose
from tosakit.mismatch.source_terms import as_source, source_expectation
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.accuracy import EXACT, Tolerance
from tosakit.reference.expectation import Expectation, default_tolerance
from tosakit.testgen.example import Example


@dataclass(frozen=True, slots=True)
class Divergence:
    """Where two graphs part, by B's TOSA names."""

    first: str
    finding: Finding
    causes: tuple[Cause, ...] = ()
    differing: frozenset[str] = frozenset()


class Referee:
    """Integers must be equal, and floats within the specification's bounds for A's operators.

    If B `is_approximation` of A there are no such bounds, and a tolerance decides.
    """

    def __init__(
        self, a: Side, b: Side, pairs: Mapping[str, TensorPair], tolerance: float | None
    ) -> None:
        self._a, self._b, self._pairs, self._tolerance = a, b, pairs, tolerance
        self._outputs = [pairs[name] for name in b.main.outputs if name in pairs]
        recoded = [pair for pair in pairs.values() if pair.is_recoded]
        self.is_approximation = 4 * len(recoded) >= len(pairs) > 0 or any(
            pair.basis == "port" for pair in recoded
        )
        dtypes = {x.dtype for p in pairs.values() for x in (a.type(p.a), b.type(p.b))}
        shares = (default_tolerance(x).share for x in {DType.FP32, *dtypes} if x.is_float)
        self.share = max(shares) if tolerance is None else tolerance
        self.used_tolerance = False

    def is_clear(self, a: Arrays, b: Arrays) -> bool:
        """Whether the outputs alone show that the graphs agree."""
        if self.is_approximation:
            return self.far_output(a, b) is None
        return all(is_identical(pair, a, b) for pair in self._outputs)

    def far_output(self, a: Arrays, b: Arrays) -> Finding | None:
        """On the first that differs. The tolerance decides for floats."""
        others = [pair for pair in self._outputs if not is_identical(pair, a, b)]
        self.used_tolerance |= bool(others)
        findings = (self._finding(pair, a, b) for pair in others)
        return next((each for each in findings if not each.passed), None)

    def divergence(self, inputs: Arrays, a: Arrays, b: Arrays) -> Divergence | None:
        """`inputs` are A's. `a` and `b` hold every paired tensor."""
        if self.is_clear(a, b):
            return None
        unequal = [pair for pair in self._pairs.values() if not is_identical(pair, a, b)]
        findings = {pair.b: self._finding(pair, a, b) for pair in unequal}
        far = {name for name, finding in findings.items() if not finding.passed}
        if self.is_approximation:
            first = self._first(far)
            return Divergence(first, findings[first], (), frozenset(far))
        example, alike = Example(self._a.graph, inputs), [x for x in unequal if not x.is_recoded]
        if far.isdisjoint(self._b.main.outputs):
            # With the outputs near, a tensor that is far off is no counterpart, or does not matter.
            alike, far = [pair for pair in alike if pair.b not in far], set()
        equal = [pair for name, pair in self._pairs.items() if name not in findings]
        found = self._diagnose(example, equal, alike, b)
        differing = (far - found.keys()) | {x for x in found if found[x].status != Status.AGREES}
        if differing.isdisjoint(self._b.main.outputs):
            self.used_tolerance |= any(each.is_unbounded for each in found.values())
            return None
        first = self._first(differing)
        finding, diagnosis = findings[first], found.get(first)
        if finding.passed and diagnosis:  # near, but beyond the bound
            finding = replace(diagnosis.finding or finding, name=finding.name)
            finding = replace(finding, fault=finding.fault or diagnosis.message)
        causes = diagnosis.causes if diagnosis else ()
        return Divergence(first, finding, causes, frozenset(differing))

    def _diagnose(
        self, example: Example, equal: list[TensorPair], unequal: list[TensorPair], b: Arrays
    ) -> dict[str, Diagnosis]:
        """B is judged as another implementation of A. Its equal tensors say where to start from."""
        changed = {pair.b for pair in unequal}
        # Of several with one counterpart, the last here is judged.
        outputs = (pair for pair in self._outputs if pair.b in changed)
        chosen = {pair.a: pair for pair in (*equal, *reversed(unequal), *outputs)}

        def read(name: str, declared: TensorType) -> Array:
            pair = chosen[name]
            return pair.arrangement.to_a(b[pair.b]).view(declared.numpy)

        found = diagnose(example, chosen, read, self._tolerance)
        return {chosen[x.name].b: x for x in found if chosen[x.name].b in changed}

    def _first(self, differing: Collection[str]) -> str:
        """A tensor counts only if no tensor that agrees lies between it and the outputs."""
        outputs = [pair.b for pair in self._outputs if pair.b in differing]
        nodes = self._b.cutter.ancestors(outputs, self._pairs.keys() - set(differing))
        reached = {*outputs, *(name for node in nodes for name in node.inputs + node.outputs)}
        return next(name for name in self._pairs if name in reached and name in differing)

    def _finding(self, pair: TensorPair, a: Arrays, b: Arrays) -> Finding:
        """In B's own layout. Plain integers are held to equality, and the rest to the tolerance."""
        declared, actual = self._b.type(pair.b), b[pair.b]
        is_plain = not pair.is_recoded or not (pair.a_scale.origin or pair.b_scale.origin)
        is_integer = not declared.dtype.is_float and not self._a.type(pair.a).dtype.is_float
        if is_plain and is_integer and not (self.is_approximation and self._tolerance):
            wanted = pair.arrangement.to_b(a[pair.a])
            expected = Expectation(
                declared, EXACT, wanted if pair.is_recoded else wanted.view(actual.dtype)
            )
        else:
            wanted, actual = reals(pair, a[pair.a], actual)
            expected = Expectation(
                TensorType(DType.FP32, actual.shape), Tolerance(self.share), wanted
            )
        if self._b.is_imported and (source := self._b.sources.get(pair.b)):
            expected, actual = source_expectation(expected, source), as_source(actual, source)
        return replace(judge(self._b.label(pair.b), expected, actual), notes=())
