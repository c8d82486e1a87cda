"""Making a failing test as small and as plain as its failure allows."""

import hashlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tosakit.errors import TosaError
from tosakit.formats import tosa
from tosakit.numerics.block_scale import real
from tosakit.testgen import reductions
from tosakit.testgen.example import Example
from tosakit.testgen.generated_test import GeneratedTest, extensions_of
from tosakit.testgen.reductions import Move
from tosakit.validate.analysis import analyze

Phase = Callable[[Example], Iterable[Move]]

OPERATORS_ONLY: tuple[Phase, ...] = (reductions.operator_moves,)
EVERYTHING: tuple[Phase, ...] = (
    reductions.operator_moves,
    reductions.shape_moves,
    reductions.argument_moves,
    reductions.shape_moves,
    reductions.value_moves,
)

_MOST_GROWTH = 4  # plainer arguments may give larger results, until the inputs follow


def shrink(
    example: Example, fails: Callable[[GeneratedTest], bool], phases: Iterable[Phase] = EVERYTHING
) -> Iterator[GeneratedTest]:
    """Ever smaller tests that are valid and still fail. The caller may stop at any of them.

    None needs an extension that the example does not, since it might then fail for lack of that.
    """
    extensions = extensions_of(analyze(example.graph).needs)
    tried: set[bytes] = set()
    cost = _cost(example)

    def first_failing(candidates: Iterable[Example]) -> GeneratedTest | None:
        for candidate in candidates:
            if not _cost(candidate) < cost or _is_inflated(candidate, example):
                continue
            try:
                if (fingerprint := _fingerprint(candidate)) in tried:
                    continue
                tried.add(fingerprint)
                test = GeneratedTest.solved(candidate)
            except TosaError:
                continue
            if extensions_of(test.needs) <= extensions and fails(test):
                return test
        return None

    before = None
    while cost != before:
        before = cost
        for phase in phases:
            for move in phase(example):
                while smaller := first_failing(move(example)):
                    example, cost = smaller.example, _cost(smaller.example)
                    yield smaller


def _cost(example: Example) -> tuple[float, ...]:
    """Each step must lower it, so shrinking ends."""
    sources = example.sources.values()
    with np.errstate(invalid="ignore"):
        values = np.concatenate([np.abs(real(x)).ravel() for x in sources] or [np.zeros(0)])
    values = np.nan_to_num(values, nan=1e300, posinf=1e300)
    return (
        len(example.operations),
        reductions.argument_weight(example),
        sum(x.size for x in sources),
        sum(x.ndim for x in sources),
        int(np.count_nonzero(values)),
        int(np.count_nonzero(values % 1)),
        float(np.log1p(values).sum()),
    )


def _is_inflated(candidate: Example, example: Example) -> bool:
    is_as_long = len(candidate.operations) == len(example.operations)
    return is_as_long and candidate.size > _MOST_GROWTH * example.size + 4096


def _fingerprint(example: Example) -> bytes:
    data = (x.tobytes() for x in example.inputs.values())
    return hashlib.sha256(b"".join([tosa.to_bytes(example.graph), *data])).digest()
