"""What a comparison of two graphs finds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from tosakit.comparing.measures import ErrorMeasures, Histogram
from tosakit.comparing.reasons import Reason
from tosakit.comparing.scales import Scale
from tosakit.judge.verdict import Finding
from tosakit.mismatch.causes import Cause
from tosakit.numerics.dtypes import Array


@dataclass(frozen=True, slots=True)
class TensorComparison:
    """A tensor of B beside its counterpart in A."""

    name: str
    counterpart: str
    type: str
    operator: str | None
    """An input has none."""
    paired_by: str
    """`port`, `name`, `values` or `structure`."""
    differs: bool
    """On the sample that is the counterexample."""
    accumulated: ErrorMeasures | None
    own: ErrorMeasures | None
    """With both graphs' layers fed the same inputs. None for one that reads a variable."""
    reason: Reason | None
    """For the error that it adds."""
    misled: tuple[str, ...]
    """The layers that read it and have a bias for another scale. Their errors count against it."""
    span: tuple[str, ...]
    """The tensors that B computes in this layer, itself the last."""
    scale: Scale | None = field(repr=False)
    histogram: Histogram = field(repr=False)


@dataclass(frozen=True, slots=True)
class Counterexample:
    """The first sample on which the graphs differ."""

    sample: str
    inputs: Mapping[str, Array] = field(repr=False)
    """As A takes them."""
    finding: Finding
    """On the first tensor that differs."""
    causes: tuple[Cause, ...] = ()


@dataclass(frozen=True, slots=True)
class ChangedSample:
    number: int
    sample: str
    label: int
    a: int
    b: int


@dataclass(slots=True)
class Accuracies:
    """Of the class with the top score."""

    samples: int = 0
    a_right: int = 0
    b_right: int = 0
    changed: list[ChangedSample] = field(default_factory=list)

    @property
    def a(self) -> float:
        return self.a_right / self.samples

    @property
    def b(self) -> float:
        return self.b_right / self.samples


@dataclass(frozen=True, slots=True)
class GraphComparison:
    """What `tosakit.compare` gives. It is true if the graphs agree."""

    sources: tuple[str, str]
    tensors: tuple[TensorComparison, ...]
    """In the order in which B computes them."""
    unpaired: tuple[int, int]
    """How many tensors of A, and of B, have no counterpart."""
    samples: int
    traced: int
    """How many of the samples the figures of the layers are from."""
    is_approximation: bool
    """Whether the graphs hold their numbers in different ways, as after quantisation."""
    counterexample: Counterexample | None = None
    accuracy: Accuracies | None = None
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.counterexample is None

    @property
    def first(self) -> str | None:
        """The first tensor that differs."""
        return self.counterexample.finding.name if self.counterexample else None

    @property
    def ranking(self) -> list[TensorComparison]:
        """The layers that add an error, the worst first."""
        levels = {x.name: x.own.sqnr for x in self.tensors if x.own and x.own.sqnr is not None}
        lossy = (each for each in self.tensors if each.name in levels)
        return sorted(
            lossy, key=lambda x: min(levels.get(y, math.inf) for y in (x.name, *x.misled))
        )

    @property
    def worst(self) -> str | None:
        """The layer that adds most error. Graphs that are the same have none."""
        is_same = self.passed and not self.is_approximation
        return next((each.name for each in self.ranking if not is_same), None)

    def __bool__(self) -> bool:
        return self.passed
